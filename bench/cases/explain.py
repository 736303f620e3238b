"""What `explain` costs a PostgreSQL primary with a synchronous standby, under pgbench."""

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.postgres import Postgres, postgres_server
from bench.standby import standby_of
from bench.tracing import need_root, show_cost

ROUNDS = 25
WINDOW_SECONDS = 0.8


@contextmanager
def under_pgbench(server: Postgres) -> Iterator[Callable[[], float]]:
    """Gives a way to measure transactions a second. One pgbench runs throughout, since new
    connections vary by more than the cost that is sought."""
    pgbench = server.client("pgbench", "-n", "--client=4", "--time=3600")
    pipe = subprocess.PIPE
    with (
        subprocess.Popen(server.client("psql", "-XAt"), stdin=pipe, stdout=pipe, text=True) as psql,
        subprocess.Popen(pgbench, stdout=subprocess.DEVNULL) as load,
    ):

        def progress() -> list[float]:
            assert psql.stdin and psql.stdout and load.poll() is None
            columns = "pg_snapshot_xmax(pg_current_snapshot()), extract(epoch from now())"
            print(f"select {columns};", file=psql.stdin, flush=True)
            return [float(value) for value in psql.stdout.readline().split("|")]

        def rate() -> float:
            first, start = progress()
            time.sleep(WINDOW_SECONDS)
            last, end = progress()
            return (last - first) / (end - start)

        try:
            time.sleep(2)
            yield rate
        finally:
            load.kill()


def run(folder: Path) -> None:
    need_root()
    with postgres_server() as primary:
        primary.fill_for_pgbench(scale=4)
        with standby_of(primary), under_pgbench(primary) as rate:
            explain: list[object] = ["explain", "--port", primary.port]
            show_cost("throughput lost", rate, explain, ROUNDS, at_most=5)
