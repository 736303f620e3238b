"""`trace` against perf-analysis.py, on a PostgreSQL WAL receiver's calls ten times over."""

import filecmp
import os
import subprocess
from pathlib import Path

from bench.measure import PERFGLASS, SHARED, Unavailable, fastest, measure, show

CORPUS = SHARED / "corpus/postgres/walreceiver.script.zst"
SCRIPT = ["/usr/bin/python3", SHARED / "predecessors/perf-analysis.py"]


def run(folder: Path) -> None:
    if not CORPUS.exists():
        raise Unavailable(f"{CORPUS} is absent")
    lines = subprocess.check_output(["zstd", "-dc", CORPUS]).splitlines(keepends=True)
    # The first line ends a call and the last starts one. Joined, they would give the script a
    # negative duration.
    once = b"".join(lines[1:-1])
    text = folder / "trace.script"
    text.write_bytes(once * 10)
    os.sync()  # or the kernel writes it out during some run, on one of our two cores
    size_mb = len(once) * 10 / 1e6

    peer_stats = measure(*SCRIPT, "--stats", text)
    stats = fastest(7, PERFGLASS, "trace", "--stats", text)
    detail = f"{stats.wall_s:.3f} s against {peer_stats.wall_s:.1f} s, for {size_mb:.0f} MB"
    show("--stats, faster by", peer_stats.wall_s / stats.wall_s, "x", at_least=50, detail=detail)
    show("wc -l, faster by", peer_stats.wall_s / fastest(3, "wc", "-l", text).wall_s, "x")

    theirs, ours = folder / "theirs.txt", folder / "ours.txt"
    peer_listing = measure(*SCRIPT, text, output=theirs)
    os.sync()
    listing = fastest(5, PERFGLASS, "trace", text, output=ours)
    if not filecmp.cmp(theirs, ours, shallow=False):
        raise RuntimeError("the listings differ")
    detail = f"{listing.wall_s:.3f} s against {peer_listing.wall_s:.1f} s, the same bytes"
    ratio = peer_listing.wall_s / listing.wall_s
    show("a full listing into a file, faster by", ratio, "x", at_least=25, detail=detail)
    show("peak resident memory", max(stats.peak_mb, listing.peak_mb), "MB", at_most=64)
