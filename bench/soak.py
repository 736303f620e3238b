"""Fails if a long recording's memory or descriptors grow after its first quarter."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench.measure import PERFGLASS
from bench.servers import redis_server

READINGS = 20
MOST_GROWTH = 1.15


def usage(pid: int) -> tuple[float, int]:
    """Resident megabytes and open descriptors."""
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGESIZE") / 1e6, len(os.listdir(f"/proc/{pid}/fd"))


def watch(pid: int, capture: Path, minutes: float) -> list[tuple[float, int]]:
    readings = []
    print("minutes  memory MB  descriptors  capture MB")
    for step in range(1, READINGS + 1):
        time.sleep(minutes * 60 / READINGS)
        readings.append(usage(pid))
        memory, descriptors = readings[-1]
        size = capture.stat().st_size / 1e6
        print(f"{step * minutes / READINGS:7.1f} {memory:10.1f} {descriptors:12} {size:11.2f}")
        sys.stdout.flush()
    return readings


def main() -> int:
    minutes = float(sys.argv[1]) if len(sys.argv) > 1 else 20
    with redis_server() as server, tempfile.TemporaryDirectory() as folder:
        capture = Path(folder, "soak.glass")
        load = server.benchmark("-t", "set,get,incr", "-r", "100000", "-l")
        record = [str(PERFGLASS), "record", "-p", str(server.pid), "-o", str(capture)]
        with subprocess.Popen(load, stdout=subprocess.DEVNULL) as client:
            with subprocess.Popen(record, stdout=subprocess.DEVNULL) as recorder:
                try:
                    readings = watch(recorder.pid, capture, minutes)
                finally:
                    recorder.send_signal(signal.SIGINT)
                    client.kill()
    (early_memory, early_descriptors), (memory, descriptors) = readings[READINGS // 4], readings[-1]
    flat = memory <= early_memory * MOST_GROWTH and descriptors <= early_descriptors
    print("flat" if flat else "NOT FLAT")
    return recorder.returncode or not flat


sys.exit(main())
