"""`trace` on what the installed perf records of a real PostgreSQL server."""

import json
import os
import signal

import pytest

from bench.measure import Unavailable
from bench.postgres import postgres_server, program
from support import needs_root, perfglass, perfglass_json, run, tool

CALLS = ["pwrite64", "pwritev", "fdatasync", "fsync", "openat", "close"]
EVENTS = ",".join(f"syscalls:sys_{end}_{name}" for name in CALLS for end in ("enter", "exit"))
WAL_PAGE = 8192
TRANSACTIONS = 200


@pytest.fixture
def server():
    try:
        program("postgres")
    except Unavailable as reason:
        pytest.skip(str(reason))
    # Leave all writing of WAL to the one client's commits.
    with postgres_server(autovacuum="off", wal_writer_delay="10s", bgwriter_lru_maxpages=0) as pg:
        pg.fill_for_pgbench()
        # Have the next segments ready, so that none is made, and synced, on the way.
        pg.query("select pg_switch_wal()")
        pg.query("update pgbench_branches set bbalance = 0")
        yield pg


def record(spawn, pid):
    """Starts perf, and returns once it records."""
    orders, answers = os.pipe(), os.pipe()
    mount = "mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing"
    command = [tool("perf"), "record", "-q", "-m1024", "-D-1", "-e", EVENTS, "-p", pid]
    command += [f"--control=fd:{orders[0]},{answers[1]}"]
    shell = [tool("unshare"), "--mount", "sh", "-c", f'{mount}; exec "$@"', "sh"]
    perf = spawn(*shell, *command, pass_fds=[orders[0], answers[1]])
    os.close(answers[1])
    os.write(orders[1], b"enable\n")
    answer = os.read(answers[0], 16)
    for fd in (*orders, answers[0]):
        os.close(fd)
    return perf if answer else pytest.skip("perf cannot record system calls here")


def wal_position(server):
    return int(server.query("select pg_current_wal_flush_lsn() - '0/0'"))


@needs_root
def test_bytes_per_sync_agree_with_the_write_ahead_log(server, spawn):
    start = wal_position(server)
    perf = record(spawn, server.pid)
    run(*server.client("pgbench", "--no-vacuum", f"--transactions={TRANSACTIONS}"))
    perf.send_signal(signal.SIGINT)
    assert perf.wait() in (0, -signal.SIGINT)
    pages = -(-wal_position(server) // WAL_PAGE) - start // WAL_PAGE
    with open("calls.txt", "wb") as text:
        text.write(run(tool("perf"), "script", "--header", text=False).stdout)

    output = perfglass("trace", "calls.txt", "--amount-datasync", "--format=json").stdout
    amounts = [int(json.loads(row)["detail"]) for row in output.splitlines()]
    assert TRANSACTIONS <= len(amounts) <= TRANSACTIONS + 2
    assert all(amount >= WAL_PAGE and amount % WAL_PAGE == 0 for amount in amounts)
    # Each page is written once, and each sync but the first writes the open page again. A commit
    # that ends just at the end of a page, or a write by the WAL writer, moves that by one.
    assert sum(amounts) // WAL_PAGE == pytest.approx(pages + len(amounts) - 1, abs=4)

    calls = {row["name"]: row for row in perfglass_json("trace", "--summary", "calls.txt")["calls"]}
    assert (calls["fdatasync"]["count"], calls["fdatasync"]["errors"]) == (len(amounts), 0)
