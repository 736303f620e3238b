"""The start-up of `stat`, and its CPU time for each interval, beside perf stat's"""

import shutil
import statistics
from pathlib import Path

from bench.measure import PERFGLASS, Cost, Unavailable, measure, show

STARTS = 21
# An interval's cost is the difference between a long run and a short one.
INTERVAL_MS = 10
INTERVALS = 200
EVENTS = "cpu-clock,context-switches,cpu-migrations,page-faults,cycles,instructions"


def in_turns(runs: int, folder: Path, *arguments: object) -> list[Cost]:
    """The median costs of ours and of perf's, which both write a table to a file."""
    rounds = [
        [measure(tool, "stat", "-o", folder / "out", *arguments) for tool in (PERFGLASS, "perf")]
        for _ in range(runs)
    ]
    return [
        Cost(
            statistics.median(cost.wall_s for cost in costs),
            statistics.median(cost.cpu_s for cost in costs),
            statistics.median(cost.peak_mb for cost in costs),
        )
        for costs in zip(*rounds)
    ]


def compare(what: str, ours: float, theirs: float, unit: str) -> None:
    show(what, ours / theirs, "x", at_most=1, detail=f"{ours:.3g} against {theirs:.3g} {unit}")


def run(folder: Path) -> None:
    if not shutil.which("perf"):
        raise Unavailable("perf is not installed")
    ours, theirs = in_turns(STARTS, folder, "--", "true")
    compare(
        "start-up with the default events, elapsed", ours.wall_s * 1e3, theirs.wall_s * 1e3, "ms"
    )
    compare("start-up with the default events, CPU", ours.cpu_s * 1e3, theirs.cpu_s * 1e3, "ms")
    compare("peak memory", ours.peak_mb, theirs.peak_mb, "MB")
    targets: dict[str, list[str]] = {"a command": [], "the machine": ["-a"]}
    for target, options in targets.items():
        options += ["-e", EVENTS, "-I", str(INTERVAL_MS), "--", "sleep"]
        short = in_turns(5, folder, *options, 0)
        long = in_turns(3, folder, *options, INTERVALS * INTERVAL_MS / 1000)
        ours_us, theirs_us = ((b.cpu_s - a.cpu_s) / INTERVALS * 1e6 for a, b in zip(short, long))
        compare(f"CPU for each interval, {target}", ours_us, theirs_us, "us")
