"""A PostgreSQL server of our own, on loopback, for the benchmarks and the tests."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.measure import Unavailable
from bench.servers import free_port


def program(name: str) -> str:
    """Debian keeps the server's programs out of PATH, in a folder for each version."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    initdb = str(found[-1]) if found else shutil.which("initdb")
    if not initdb:
        raise Unavailable("PostgreSQL is not installed")
    return str(Path(initdb).resolve().with_name(name))


def as_server_user() -> dict[str, Any]:
    """Options for subprocess: PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": [], "cwd": "/"}


@dataclass
class Postgres:
    pid: int
    port: int
    data: Path

    def client(self, name: str, *options: str) -> list[str]:
        """The command of a client program, such as pgbench, for this server."""
        address = ["-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres"]
        # pgbench alone would look for a database named after the login.
        return [program(name), *address, *options, *(["postgres"] if name == "pgbench" else [])]

    def query(self, sql: str) -> str:
        return subprocess.check_output(self.client("psql", "-XAtc", sql), text=True).strip()

    def fill_for_pgbench(self, scale: int = 1) -> None:
        command = self.client("pgbench", "--initialize", f"--scale={scale}")
        subprocess.run(command, check=True, capture_output=True)


@contextmanager
def data_folder() -> Iterator[Path]:
    """An empty folder that the server's user owns. /tmp may be in memory, where no sync waits."""
    with tempfile.TemporaryDirectory(prefix="perfglass-postgres-", dir="/var/tmp") as folder:
        if user := as_server_user():
            os.chown(folder, user["user"], user["group"])
        yield Path(folder)


@contextmanager
def serve(data: Path, **settings: object) -> Iterator[Postgres]:
    """Runs a server on a folder that already holds a cluster."""
    port = free_port()
    settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "", **settings}
    command = [program("postgres"), "-D", str(data), "-p", str(port)]
    command += [f"--{name}={value}" for name, value in settings.items()]
    with tempfile.TemporaryFile("a+") as log:
        with subprocess.Popen(command, stdout=log, stderr=log, **as_server_user()) as process:
            try:
                server = Postgres(process.pid, port, data)
                deadline = time.monotonic() + 120
                while subprocess.call(server.client("pg_isready", "-q")):
                    if process.poll() is not None or time.monotonic() > deadline:
                        log.seek(0)
                        raise RuntimeError(f"PostgreSQL did not start:\n{log.read()}")
                    time.sleep(0.05)
                yield server
            finally:
                process.send_signal(signal.SIGQUIT)  # ends its children too, without a checkpoint


@contextmanager
def postgres_server(**settings: object) -> Iterator[Postgres]:
    """A new cluster, with these settings of postgresql.conf."""
    with data_folder() as data:
        command = [program("initdb"), "--no-sync", "--no-locale", "-A", "trust", "-U", "postgres"]
        subprocess.run([*command, str(data)], check=True, capture_output=True, **as_server_user())
        with serve(data, **settings) as server:
            yield server
