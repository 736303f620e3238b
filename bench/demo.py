"""Profiles a private Redis server while redis-benchmark keeps it busy."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from bench.servers import redis_server

CAPTURE = "build/demo.glass"


def may_profile_own_processes() -> bool:
    """Debian and Ubuntu forbid it by default."""
    return os.geteuid() == 0 or int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) <= 2


def main() -> int:
    with redis_server() as server:
        load = server.benchmark("-t", "set,get,lrange_100", "-P", "16", "-r", "100000", "-l")
        command = ["build/perfglass", "record", "-p", str(server.pid), "--duration", "3s"]
        command += ["-o", CAPTURE]
        needs_sudo = not may_profile_own_processes()
        if needs_sudo:
            print("kernel.perf_event_paranoid lets only root profile here, so this uses sudo.")
            command.insert(0, "sudo")
        print(f"Redis is running on port {server.port}, under load.\n$ {shlex.join(command)}\n")
        sys.stdout.flush()
        with subprocess.Popen(load, stdout=subprocess.DEVNULL) as client:
            status = subprocess.call(command)
            client.kill()
    if status == 0:
        if needs_sudo:
            subprocess.call(["sudo", "chown", str(os.getuid()), CAPTURE])
        print(f"\nOpen the flame graph in a browser: {Path(CAPTURE).with_suffix('.svg').resolve()}")
    return status


sys.exit(main())
