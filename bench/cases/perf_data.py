"""A DWARF perf.data of a busy Redis to a named SVG, against `perf script` and the Perl scripts."""

import json
import shlex
import shutil
import subprocess
from pathlib import Path

from bench.measure import PERFGLASS, Unavailable, fastest, flamegraph_scripts, measure, show
from bench.servers import Redis, redis_server

SECONDS = 8


def record(server: Redis, file: Path, seconds: int) -> None:
    options = ["-q", "-N", "-e", "cpu-clock", "--call-graph", "dwarf", "-p", str(server.pid)]
    load = server.benchmark("-l", "-P", "16", "-r", "100000", "-t", "set,get,lpush,lpop,zadd")
    with subprocess.Popen(load, stdout=subprocess.DEVNULL) as clients:
        try:
            measure("perf", "record", *options, "-o", file, "sleep", seconds)
        except RuntimeError as error:
            raise Unavailable(str(error)) from error
        finally:
            clients.kill()


def count_samples(file: Path) -> int:
    output = file.with_suffix(".json")
    measure(PERFGLASS, "report", file, "-o", output)
    return int(json.loads(output.read_text())["profiles"][0]["samples"])


def perl_pipeline(file: Path, options: str) -> str:
    collapse, draw = (
        shlex.quote(str(flamegraph_scripts() / name))
        for name in ("stackcollapse-perf.pl", "flamegraph.pl")
    )
    return f"perf script {options} -i {shlex.quote(str(file))} | perl {collapse} | perl {draw}"


def run(folder: Path) -> None:
    flamegraph_scripts()
    for program in "perf", "redis-server", "redis-benchmark":
        if not shutil.which(program):
            raise Unavailable(f"{program} is not installed")
    long, short, svg = folder / "long.data", folder / "short.data", folder / "graph.svg"
    with redis_server() as server:
        record(server, long, SECONDS)
        record(server, short, SECONDS // 4)
    samples = count_samples(long)
    cost = fastest(5, PERFGLASS, "report", "--format=svg", long, output=svg)
    pictures = [svg.read_text()]
    for what, options, target in ("", "", 15), (" without inlined frames", "--no-inline", None):
        peer = measure("bash", "-o", "pipefail", "-c", perl_pipeline(long, options), output=svg)
        pictures.append(svg.read_text())
        detail = f"{cost.wall_s:.2f} s against {peer.wall_s:.1f} s for {samples} samples"
        show(
            f"faster than perf{what} by",
            peer.wall_s / cost.wall_s,
            "x",
            at_least=target,
            detail=detail,
        )
    if not all("processCommand" in picture for picture in pictures):
        raise RuntimeError("a flame graph lacks Redis's function names")
    small = measure(PERFGLASS, "report", "--format=svg", short)
    detail = f"{small.peak_mb:.0f} MB, then {cost.peak_mb:.0f} MB"
    what = f"memory for {samples / count_samples(short):.1f} times the samples"
    show(what, cost.peak_mb / small.peak_mb, "x", at_most=1.25, detail=detail)
