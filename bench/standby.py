"""A PostgreSQL standby of our own, on loopback, for the benchmarks and the tests."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager

from bench.postgres import Postgres, as_server_user, data_folder, serve


@contextmanager
def standby_of(primary: Postgres) -> Iterator[tuple[Postgres, int]]:
    """A standby that the primary's commits wait for, and the pid of its WAL receiver."""
    with data_folder() as data:
        options = ["--write-recovery-conf", "--no-sync", "--checkpoint=fast", f"--pgdata={data}"]
        command = primary.client("pg_basebackup", *options)
        subprocess.run(command, check=True, capture_output=True, **as_server_user())
        with serve(data) as standby:
            primary.query("alter system set synchronous_standby_names = '*'")
            primary.query("select pg_reload_conf()")
            deadline = time.monotonic() + 120
            while primary.query("select sync_state from pg_stat_replication") != "sync":
                if time.monotonic() > deadline:
                    raise RuntimeError("the standby did not start to stream")
                time.sleep(0.05)
            yield standby, int(standby.query("select pid from pg_stat_wal_receiver"))
