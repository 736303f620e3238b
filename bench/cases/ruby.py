"""How much a Ruby program that is 150 frames deep slows down, beside rbspy"""

import os
import shutil
import signal
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bench.measure import PERFGLASS, Unavailable, show

ROUNDS = 5
WINDOW_SECONDS = 0.4
SETTLE_SECONDS = 1  # a profiler's own start is not part of the steady cost
MOST_PERCENT = {99: 1, 999: 5}


@dataclass
class Window:
    rounds_per_second: float
    paused_share: float


def find_rbspy() -> str | None:
    cache = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    folder = Path(os.environ.get("PERFGLASS_RUBIES", cache / "perfglass/rubies"))
    return shutil.which("rbspy") or shutil.which(str(folder / "rbspy/bin/rbspy"))


def run_window(program: "subprocess.Popen[str]") -> Window:
    assert program.stdin and program.stdout
    print(WINDOW_SECONDS, file=program.stdin, flush=True)
    return Window(*map(float, program.stdout.readline().split()))


@contextmanager
def attached(command: list[str]) -> Iterator[None]:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as profiler:
        try:
            time.sleep(SETTLE_SECONDS)
            yield
        finally:
            profiler.send_signal(signal.SIGINT)
            errors = profiler.communicate()[1]
    if profiler.returncode:
        raise RuntimeError(f"{command} failed:\n{errors.decode(errors='replace')}")


def slowdown(program: "subprocess.Popen[str]", profiler: list[str]) -> tuple[float, float]:
    """In percent: by the work done, and by the pauses that the program saw. Each profiled window
    is set against the two beside it, since the machine's own speed drifts."""
    by_work, by_pauses = [], []
    before = run_window(program)
    for _ in range(ROUNDS):
        with attached(profiler):
            during = run_window(program)
        after = run_window(program)
        alone = (before.rounds_per_second + after.rounds_per_second) / 2
        by_work.append(alone / during.rounds_per_second - 1)
        running = 1 - (before.paused_share + after.paused_share) / 2
        by_pauses.append(running / (1 - during.paused_share) - 1)
        before = after
    return 100 * statistics.median(by_work), 100 * statistics.median(by_pauses)


def check_depth(capture: Path) -> None:
    report = [str(PERFGLASS), "report", "--format=folded", str(capture)]
    if ";level_122;serve;work" not in subprocess.run(report, capture_output=True, text=True).stdout:
        raise Unavailable("the profile has no Ruby frames; run as root")


def compare(program: "subprocess.Popen[str]", folder: Path, hz: int) -> None:
    capture, rbspy = folder / "ruby.glass", find_rbspy()
    ours = [str(PERFGLASS), "record", "-F", str(hz), "-p", str(program.pid), "-o", str(capture)]
    by_work, by_pauses = slowdown(program, ours)
    check_depth(capture)
    peer = "rbspy: run ./dev rubies"
    if rbspy:
        theirs = [rbspy, "record", "--silent", "-r", str(hz), "-p", str(program.pid)]
        theirs += ["-f", str(folder / "spy.svg"), "--raw-file", str(folder / "spy.raw")]
        peer = f"rbspy {slowdown(program, theirs)[0]:.1f}%"
    limit = MOST_PERCENT[hz]
    show(f"slowdown at {hz} Hz, by work done", by_work, "%", at_most=limit, detail=peer)
    show(f"slowdown at {hz} Hz, by the pauses that it saw", by_pauses, "%", at_most=limit)


def run(folder: Path) -> None:
    if not shutil.which("ruby"):
        raise Unavailable("ruby is not installed")
    command = ["ruby", str(Path(__file__).with_name("ruby_deep.rb"))]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as program:
        assert program.stdout and program.stdout.readline() == "ready\n"
        for hz in MOST_PERCENT:
            compare(program, folder, hz)
