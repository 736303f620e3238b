"""What `explain` costs a PostgreSQL primary with a synchronous standby, under pgbench."""

import re
from pathlib import Path

from bench.postgres import postgres_server
from bench.standby import standby_of
from bench.tracing import need_root, output_of, show_cost

ROUNDS = 9


def run(folder: Path) -> None:
    need_root()
    with postgres_server() as primary:
        primary.fill_for_pgbench(scale=4)
        with standby_of(primary):

            def transactions_per_second() -> float:
                report = output_of(*primary.client("pgbench", "-n", "--client=4", "--time=1"))
                return float(re.findall(r"tps = ([\d.]+)", report)[0])

            transactions_per_second()
            explain: list[object] = ["explain", "--port", primary.port]
            show_cost("throughput lost", transactions_per_second, explain, ROUNDS, at_most=5)
            syncs = [*explain, "--include=fdatasync", "--min-latency=0"]
            show_cost("with a stack for every fdatasync", transactions_per_second, syncs, ROUNDS)
