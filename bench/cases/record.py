"""10 s of a busy Redis server to a flame graph, beside perf and the FlameGraph scripts"""

import os
import shlex
import signal
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bench.measure import PERFGLASS, Cost, flamegraph_scripts, measure, show
from bench.servers import Redis, redis_server

SECONDS = 10
TURN_SECONDS = 0.05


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


@contextmanager
def started(command: list[str], stop: signal.Signals) -> Iterator["subprocess.Popen[bytes]"]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
            if process.poll() is not None:
                raise RuntimeError(f"{command} ended early")
        finally:
            process.send_signal(stop)


@contextmanager
def server_with_turns() -> Iterator[tuple[Redis, Callable[[], float]]]:
    """Also gives a way to load it for a moment, which returns its requests a second."""
    cpus = os.sched_getaffinity(0)
    with redis_server() as server:
        load = server.benchmark("-t", "get", "-P", "16", "-n", "2000000000")
        with started(load, signal.SIGKILL) as client:
            os.sched_setaffinity(server.pid, {max(cpus)})
            os.sched_setaffinity(client.pid, {min(cpus)})
            client.send_signal(signal.SIGSTOP)

            def take_turn() -> float:
                before, start = server.requests_served(), time.monotonic()
                client.send_signal(signal.SIGCONT)
                time.sleep(TURN_SECONDS)
                client.send_signal(signal.SIGSTOP)
                seconds = time.monotonic() - start
                return (server.requests_served() - before) / seconds

            take_turn()
            yield server, take_turn


def compare_slowdown(folder: Path) -> None:
    """The machine's speed drifts by more than a profiler costs. So three servers take short turns,
    one under each profiler and one under none, and then change roles."""
    rates: list[list[float]] = [[], [], []]
    with ExitStack() as stack:
        servers = [stack.enter_context(server_with_turns()) for _ in rates]
        for shift in range(len(servers)):
            (first, _), (second, _), _ = roles = servers[shift:] + servers[:shift]
            os.sync()  # perf's last file must not be written out during these turns
            with (
                started(ours(first, folder / "load.glass")[:-1], signal.SIGINT),
                started(perf(second, folder / "load.data")[:-1], signal.SIGINT),
            ):
                for _ in range(round(SECONDS / TURN_SECONDS / len(roles))):
                    for rate, (_, take_turn) in zip(rates, roles):
                        rate.append(take_turn())
    with_ours, with_perf, alone = (statistics.mean(rate) for rate in rates)
    ratios = [mine / theirs for mine, theirs in zip(*rates[:2])]
    detail = f"standard error {statistics.stdev(ratios) / len(ratios) ** 0.5:.3f}; "
    detail += f"of unprofiled: {with_ours / alone:.1%}, perf {with_perf / alone:.1%}"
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
    compare_slowdown(folder)
