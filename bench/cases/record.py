"""10 s of a busy Redis server to a flame graph, beside perf and the FlameGraph scripts"""

import os
import shlex
import statistics
import subprocess
import time
from pathlib import Path

from bench.measure import PERFGLASS, Cost, flamegraph_scripts, measure, show
from bench.servers import Redis, redis_server

SECONDS = 10
SLOWDOWN_ROUNDS = 5


def ours(server: Redis, capture: Path) -> list[str]:
    return [str(PERFGLASS), "record", "-p", str(server.pid), "-o", str(capture), "--"]


def perf(server: Redis, data: Path) -> list[str]:
    options = ["-F", "999", "--call-graph", "dwarf", "-p", str(server.pid), "-o", str(data)]
    return ["perf", "record", *options, "--"]


def record_to_picture(server: Redis, capture: Path, seconds: int) -> tuple[Cost, float]:
    """Also gives the wait between the end of the recording and the end of the program."""
    stamp = capture.with_suffix(".end")
    timer = f"sleep {seconds}; date +%s.%N > {shlex.quote(str(stamp))}"
    cost = measure(*ours(server, capture), "sh", "-c", timer)
    return cost, time.time() - float(stamp.read_text())


def compare_costs(server: Redis, folder: Path, scripts: Path) -> None:
    capture, data = folder / "short.glass", folder / "perf.data"
    cost, wait_s = record_to_picture(server, capture, SECONDS)
    recording = measure(*perf(server, data), "sleep", SECONDS)
    pipeline = 'perf script -i "$1" | perl "$2/stackcollapse-perf.pl" | perl "$2/flamegraph.pl"'
    drawing = measure("sh", "-c", pipeline, "sh", data, scripts, output=folder / "perf.svg")
    long_cost, _ = record_to_picture(server, folder / "long.glass", 10 * SECONDS)

    size, perf_size = capture.stat().st_size, data.stat().st_size
    sizes = f"{size / 1e3:.0f} kB, {perf_size / 1e6:.0f} MB"
    show("capture smaller than perf.data", perf_size / size, "x", at_least=400, detail=sizes)
    perf_cpu_s = recording.cpu_s + drawing.cpu_s
    cpus = f"{cost.cpu_s:.2f} s, {perf_cpu_s:.2f} s"
    show("less CPU from start to picture", perf_cpu_s / cost.cpu_s, "x", at_least=5, detail=cpus)
    show("picture after the end", wait_s, "s", at_most=0.4, detail=f"perf {drawing.wall_s:.1f} s")
    show("peak memory", cost.peak_mb, "MB", at_most=100)
    show("peak memory, ten times longer", long_cost.peak_mb, "MB", at_most=100)


def requests_per_second(server: Redis, profiler: list[str], requests: int) -> float:
    load = server.benchmark("-t", "get", "-P", "16", "-n", str(requests), "--csv")
    output = subprocess.run(profiler + load, capture_output=True, text=True, check=True).stdout
    row = next(line for line in output.splitlines() if line.startswith('"GET"'))
    return float(row.split(",")[1].strip('"'))


def compare_slowdown(server: Redis, folder: Path) -> None:
    profilers: list[list[str]] = [
        [],
        ours(server, folder / "load.glass"),
        perf(server, folder / "load.data"),
    ]
    requests = int(SECONDS * requests_per_second(server, [], 1000000))
    rounds = []
    for _ in range(SLOWDOWN_ROUNDS):
        os.sync()  # perf's last file must not be written out during another's turn
        rounds.append([requests_per_second(server, profiler, requests) for profiler in profilers])
    alone, with_ours, with_perf = (statistics.median(rates) for rates in zip(*rounds))
    detail = f"of unprofiled: {with_ours / alone:.1%}, perf {with_perf / alone:.1%}"
    show("throughput against perf record's", with_ours / with_perf, "x", at_least=1, detail=detail)


def run(folder: Path) -> None:
    scripts = flamegraph_scripts()
    with redis_server() as server:
        load = server.benchmark("-t", "set,get", "-r", "100000", "-l")
        with subprocess.Popen(load, stdout=subprocess.DEVNULL) as client:
            try:
                compare_costs(server, folder, scripts)
            finally:
                client.kill()
        compare_slowdown(server, folder)
