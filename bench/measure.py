"""Times commands, finds peers, and prints each figure beside its target."""

import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PERFGLASS = ROOT / "build/perfglass"
WORKLOADS = ROOT / "build/tests"
SHARED = ROOT.parent / "shared"


class Unavailable(Exception):
    """A case cannot run on this machine."""


@dataclass
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: float


def measure(*command: object, output: Path = Path(os.devnull)) -> Cost:
    """Runs a command, which must succeed. CPU time includes the children that it waited for."""
    with tempfile.NamedTemporaryFile("r") as report, output.open("wb") as stdout:
        # GNU time forks from a small process; a child of Python would inherit Python's peak.
        words = ["/usr/bin/time", "-f", "%M", "-o", report.name, *map(str, command)]
        start = time.monotonic()
        with subprocess.Popen(words, stdout=stdout, stderr=subprocess.PIPE) as process:
            assert process.stderr
            errors = process.stderr.read()
            _, status, usage = os.wait4(process.pid, 0)
        wall_s = time.monotonic() - start
        if status:
            raise RuntimeError(f"{command} failed:\n{errors.decode(errors='replace')}")
        return Cost(wall_s, usage.ru_utime + usage.ru_stime, int(report.read()) * 1024 / 1e6)


def fastest(runs: int, *command: object, output: Path = Path(os.devnull)) -> Cost:
    return min((measure(*command, output=output) for _ in range(runs)), key=lambda c: c.wall_s)


def peer(variable: str, what: str) -> Path:
    """The path that an environment variable gives for a peer."""
    if not os.environ.get(variable):
        raise Unavailable(f"set {variable} to {what}")
    return Path(os.environ[variable])


def flamegraph_scripts() -> Path:
    return peer("FLAMEGRAPH_DIR", "a folder with stackcollapse-perf.pl and flamegraph.pl")


def show(
    what: str,
    value: float,
    unit: str,
    *,
    at_least: float | None = None,
    at_most: float | None = None,
    detail: str = "",
) -> None:
    verdict = ""
    if at_least is not None:
        verdict = f"target >= {at_least:g}: {'met' if value >= at_least else 'MISSED'}"
    if at_most is not None:
        verdict = f"target <= {at_most:g}: {'met' if value <= at_most else 'MISSED'}"
    print(f"  {what:<52}{value:>9.2f} {unit:<4}{verdict:<24}{detail}".rstrip(), flush=True)
