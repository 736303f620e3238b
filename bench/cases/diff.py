"""False alarms of `diff --fail-over 10` on identical runs of Redis, and one real slowdown."""

import json
import subprocess
from pathlib import Path
from typing import Any

from bench.measure import PERFGLASS, measure, show
from bench.servers import redis_server

PAIRS = 20
SLOWDOWNS = 5
REQUESTS = "30000"


def record(path: Path, mode: str, policy: str) -> Path:
    with redis_server("--appendonly", "yes", "--appendfsync", policy) as server:
        load = server.benchmark("-t", "set", "-n", REQUESTS, "-c", "10")
        measure(PERFGLASS, "record", "--mode", mode, "-o", path, "-p", server.pid, "--", *load)
    return path


def compare(before: Path, after: Path) -> Any:
    command = [str(PERFGLASS), "diff", "--format=json", "--fail-over=10", str(before), str(after)]
    return json.loads(subprocess.run(command, capture_output=True).stdout)


def run(folder: Path) -> None:
    for mode in ("cpu", "wall"):
        runs = [record(folder / f"{mode}{i}.glass", mode, "no") for i in range(2 * PAIRS)]
        results = [compare(*pair) for pair in zip(runs[::2], runs[1::2])]
        totals = sorted(result["total"]["after"] / result["total"]["before"] for result in results)
        detail = f"totals changed by {totals[0] - 1:+.0%} to {totals[-1] - 1:+.0%}"
        tripped = sum(result["gate_tripped"] for result in results)
        show(f"{mode}: gates tripped by {PAIRS} pairs", tripped, "", at_most=1, detail=detail)
        slower = [
            compare(before, record(folder / "sync.glass", mode, "always"))
            for before in runs[:SLOWDOWNS]
        ]
        firsts = [result["findings"][0]["name"] for result in slower]
        show(
            f"{mode}: fdatasync comes first, in {SLOWDOWNS} slowdowns",
            sum("fdatasync" in name for name in firsts),
            "",
            at_least=SLOWDOWNS,
            detail=", ".join(firsts),
        )
