"""Folding the stack text of `perf script`, against stackcollapse-perf.pl."""

from pathlib import Path

from bench.measure import PERFGLASS, SHARED, Unavailable, fastest, flamegraph_scripts, measure, show

CORPUS = SHARED / "corpus/perf-script"
SIZE_BYTES = 200_000_000


def total_weight(folded: Path) -> int:
    return sum(int(line.rsplit(b" ", 1)[1]) for line in folded.read_bytes().splitlines())


def compare(folder: Path, what: str, name: str) -> None:
    once = (CORPUS / name).read_bytes() + b"\n"
    text, theirs, ours = folder / "stacks.txt", folder / "theirs.folded", folder / "ours.folded"
    text.write_bytes(once * (SIZE_BYTES // len(once)))
    peer = measure("perl", flamegraph_scripts() / "stackcollapse-perf.pl", text, output=theirs)
    cost = fastest(7, PERFGLASS, "report", "--format=folded", text, output=ours)
    if total_weight(ours) != total_weight(theirs):
        raise RuntimeError(f"the totals of {name} differ")
    detail = f"{cost.wall_s:.3f} s against {peer.wall_s:.1f} s, in {cost.peak_mb:.0f} MB"
    show(f"200 MB of {what}, faster by", peer.wall_s / cost.wall_s, "x", at_least=40, detail=detail)


def run(folder: Path) -> None:
    if not CORPUS.exists():
        raise Unavailable(f"{CORPUS} is absent")
    compare(folder, "Java stacks", "perf-vertx-stacks-01.txt")
    compare(folder, "kernel stacks", "perf-iperf-stacks-pidtid-01.txt")
