"""Live `trace` against perf record, on a tight loop of getppid."""

import subprocess
from pathlib import Path

from bench.measure import PERFGLASS, WORKLOADS, fastest, show
from bench.tracing import attached, lost_events, need_root, output_of

CALLS = 1_000_000
LOOP = [WORKLOADS / "waits", "getppid", CALLS // 1000]
# perf needs tracefs, and this mounts it for perf alone.
MOUNT = 'mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing; exec "$@"'
PERF = ["unshare", "--mount", "sh", "-c", MOUNT, "sh", "perf", "record", "-N"]
PERF += ["-e", "syscalls:sys_*"]


def ns_per_call(*observer: object) -> float:
    """By the loop's own clock, so start-up does not count."""
    return int(output_of(*observer, *LOOP).split()[-1]) / CALLS


def least_ns(*observer: object, runs: int = 3) -> float:
    return min(ns_per_call(*observer) for _ in range(runs))


def run(folder: Path) -> None:
    need_root()
    capture, data = folder / "calls.glass", folder / "perf.data"
    trace = [PERFGLASS, "trace", "-o", folder / "output"]
    plain = least_ns()
    perf = least_ns(*PERF, "-o", data, "--", runs=2) - plain

    kept, lost = [], 0
    for _ in range(3):
        kept.append(ns_per_call(*trace, "--summary", "--save", capture, "--") - plain)
        lost += lost_events(capture)
    detail = f"{min(kept):.0f} ns against {perf:.0f} ns, on a call of {plain:.0f} ns"
    show(
        "saving every call adds, of what perf adds",
        min(kept) / perf,
        "x",
        at_most=0.25,
        detail=detail,
    )
    show("calls lost", lost, "", at_most=0, detail=f"of {3 * CALLS:,}")
    listing, totals = ("listing every call", "--format=plain"), ("kernel totals", "--summary")
    for what, option in listing, totals:
        added = least_ns(*trace, option, "--") - plain
        show(f"{what} adds, of what perf adds", added / perf, "x", detail=f"{added:.0f} ns")

    peer_s = fastest(1, *PERF, "-o", data, "true").wall_s
    own_s = fastest(5, *trace, "--save", capture, "--", "true").wall_s
    show("starting and stopping", own_s, "s", at_most=0.3, detail=f"perf takes {peer_s:.2f} s")
    own_s = fastest(5, PERFGLASS, "explain", "--", "true").wall_s
    show("starting and stopping explain", own_s, "s", at_most=0.3)

    with subprocess.Popen(["sleep", "600"]) as idle:
        try:
            with attached("explain", "-p", idle.pid):
                beside = least_ns(runs=7)
        finally:
            idle.kill()
    plain = min(plain, least_ns(runs=4))
    added = beside - plain
    show("an untraced bystander pays, for each call", added, "ns", detail=f"{added / plain:.0%}")
