"""What `record --mode wall` costs a busy Redis."""

import re
from functools import partial
from pathlib import Path

from bench.servers import Redis, redis_server
from bench.tracing import need_root, output_of, show_cost

ROUNDS = 7


def requests_per_second(server: Redis, clients: int, requests: int) -> float:
    report = output_of(*server.benchmark("-t", "set", "-c", str(clients), "-n", str(requests)))
    return float(re.findall(r"([\d.]+) requests per second", report)[0])


def run(folder: Path) -> None:
    need_root()
    with redis_server() as server:
        wall: list[object] = ["record", "--mode=wall", "-p", server.pid, "-o", folder / "w.glass"]
        busy = partial(requests_per_second, server, 50, 100_000)
        show_cost("throughput lost, with 50 clients", busy, wall, ROUNDS)
        single = partial(requests_per_second, server, 1, 20_000)
        show_cost("with one client, so a wait for each request", single, wall, ROUNDS)
