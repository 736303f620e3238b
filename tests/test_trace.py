"""What `trace` makes of calls and block requests: its passes and its outputs."""

import csv
import io
import json
import math
import random
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from perf_text import call, chain, complete, issue, line, loss
from support import FIXTURES, PERFGLASS, perfglass, perfglass_json

CASES = json.loads((FIXTURES / "trace/cases.json").read_text())
SVG = "{http://www.w3.org/2000/svg}"


def rows(text, *options):
    output = perfglass("trace", "--format=json", *options, input=text).stdout
    return [json.loads(row) for row in output.splitlines()]


def column(key, text, *options):
    return [row[key] for row in rows(text, *options)]


def microseconds(text, *options):
    return [round(seconds * 1e6) for seconds in column("duration", text, *options)]


def unpaired(text):
    return perfglass_json("trace", "--summary", input=text)["quality"]["unpaired"]


def calls_lasting(*durations_us):
    return "".join(call("read", 10**6 * i, us, fd=i) for i, us in enumerate(durations_us))


@pytest.mark.parametrize("case", CASES, ids=lambda case: " ".join([case["file"], *case["args"]]))
def test_case(case):
    result = perfglass("trace", case["file"], *case["args"], cwd=FIXTURES / "trace", text=False)
    assert result.stdout.decode() == case["stdout"]
    assert bool(result.stderr) == case.get("warns", False)


def test_calls_pair_by_thread_and_name():
    text = (
        line(100, "syscalls:sys_enter_read", "fd: 0x3", tid=1)
        + line(110, "syscalls:sys_enter_read", "fd: 0x4", tid=2)
        + line(120, "syscalls:sys_enter_read", "fd: 0x5", tid=3)
        + line(130, "syscalls:sys_exit_read", "0x1", tid=2)
        + line(140, "syscalls:sys_exit_write", "0x1", tid=3)
        + line(150, "syscalls:sys_exit_read", "0x1", tid=1)
    )
    assert [(row["pid"], row["fd"], row["line"]) for row in rows(text)] == [(2, 4, 3), (1, 3, 5)]
    assert unpaired(text) == 2


def test_calls_that_have_one_end_by_nature_are_not_missing():
    text = call("clone", 100, 5, 11) + line(110, "syscalls:sys_exit_clone", "0x0", tid=11)
    assert unpaired(text + line(120, "syscalls:sys_enter_exit_group", "error_code: 0x0")) == 0


def test_nothing_pairs_backwards_or_between_files():
    enter, leave = call("read", 100, 50, fd=3).splitlines(keepends=True)
    assert unpaired(call("read", 100, -50, fd=3)) == 2
    Path("a").write_text(call("close", 10, 1, fd=3) + enter)
    Path("b").write_text(leave + call("close", 200, 2, fd=4))
    assert perfglass("trace", "a", "b").stdout == (
        "a:1        10         0.000011   0.001 close(fd=3) = 0 \n"
        "b:2        10         0.000202   0.002 close(fd=4) = 0 \n"
    )


def test_requests_match_by_device_operation_and_range():
    text = (
        issue(100, 64, 8, tid=1)
        + issue(200, 64, 8, "R", tid=2)
        + issue(300, 64, 8, device="8,16", tid=3)
        + issue(350, 512, 8)
        + complete(400, 64, 8, device="8,16")
        + complete(500, 64, 8, "RA")
        + complete(600, 64, 8)
        + complete(700, 4096, 8)
    )
    assert (column("pid", text), microseconds(text)) == ([3, 2, 1], [100, 300, 500])
    assert unpaired(text) == 2


def test_a_request_ends_with_its_last_part_and_keeps_an_error():
    text = issue(100, 64, 24) + complete(200, 64, 8, error=-5) + complete(400, 72, 16)
    (row,) = rows(text)
    assert (row["duration"], row["returncode"], row["detail"]) == (0.0003, 12288, "8,0 error=-5")
    assert perfglass_json("trace", "--summary", input=text)["calls"][0]["errors"] == 1


def test_the_empty_completion_after_a_flush_is_not_a_request():
    text = issue(100, 0, 0, "FF") + complete(300, 2**64 - 1, 0, "FF") + complete(301, 0, 0)
    assert (microseconds(text), unpaired(text)) == ([200], 0)


@pytest.mark.parametrize("sector, sectors, operation", [(0, 0, "FF"), (64, 8, "WS")])
def test_a_request_that_is_handed_back_counts_from_its_second_issue(sector, sectors, operation):
    request = (sector, sectors, operation)
    text = issue(100, *request) + complete(110, *request).replace("complete", "requeue")
    text += issue(200, *request) + complete(230, *request)
    text += issue(500, *request) + complete(540, *request)
    assert (microseconds(text), unpaired(text)) == ([30, 40], 0)


def test_no_request_pairs_across_a_loss():
    text = issue(100, 64, 8) + issue(110, 0, 0, "FF") + loss(200)
    assert rows(text + complete(300, 64, 8) + complete(310, 0, 0, "FF")) == []


@pytest.mark.parametrize(
    "options, names",
    [
        (["--include=read"], "read"),
        (["--include=read*,fsync"], "read readv fsync"),
        (["--include=f*sync"], "fsync fdatasync"),
        (["--include=*read*", "--ignore=*v"], "read pread64"),
        (["--ignore=*r*,fsync"], "fdatasync"),
        (["--include=block_rq(W*"], "block_rq(WS)"),
    ],
)
def test_names_are_chosen_by_pattern(options, names):
    text = "".join(call(name, 1, 0) for name in "read readv pread64 fsync fdatasync".split())
    assert column("syscall", text + issue(1, 8, 8) + complete(2, 8, 8), *options) == names.split()


def test_top_is_slowest_first_and_stable():
    durations = random.Random(1).choices(range(40), k=300)
    expected = sorted(range(300), key=lambda i: -durations[i])
    for top in (0, 1, 25, 300, 1000):
        assert column("fd", calls_lasting(*durations), f"--top={top}") == expected[:top]


def test_before_shows_the_latest_calls_once_and_top_comes_after_it():
    text = calls_lasting(1, 2, 3, 4, 9000, 5, 8000, 7000, 6)
    options = ["--min-latency=1.5", "-B3"]
    assert microseconds(text, *options) == [2, 3, 4, 9000, 5, 8000, 7000]
    assert microseconds(text, *options, "--top=4") == [9000, 8000, 7000, 5]
    assert microseconds(text, "--min-latency=8") == [9000]


def test_bytes_count_per_descriptor_since_a_sync_or_close():
    steps = [
        ("write", 100, 5, 10),
        ("close", 0, 5, 10),
        ("writev", 20, 5, 10),
        ("write", -11, 5, 10),
        ("pwritev2", 4000, 6, 10),
        ("write", 7, 5, 11),
        ("fdatasync", 0, 5, 10),
        ("fsync", 0, 6, 10),
        ("pwrite64", 3, 6, 10),
        ("fdatasync", 0, 6, 10),
        ("fdatasync", 0, 5, 10),
    ]
    text = "".join(call(name, 1, 0, result, fd, tid=tid) for name, result, fd, tid in steps)
    assert column("detail", text, "--amount-datasync") == ["20", "3", "0"]
    assert "apply first" in perfglass("trace", "--amount", "--include=f*", input=text).stderr


def test_threads_of_one_process_share_descriptors():
    text = call("write", 1, 1, 50, 5, tid="7/8") + call("fdatasync", 5, 1, 0, 5, tid="7/9")
    assert column("detail", text, "--amount-datasync") == ["50"]


def test_a_first_sync_that_is_left_out_still_happened():
    text = (
        call("openat", 100, 1, 5)
        + call("openat", 110, 1, -2)
        + call("pwrite64", 200, 1, 9000, 5)
        + call("fdatasync", 250, 1, 0, 4)
        + call("fdatasync", 300, 10, 0, 5)
        + call("pwrite64", 400, 1, 8, 5)
        + call("fdatasync", 500, 1, 0, 5)
    )
    assert column("detail", text, "--ignore-first", "--amount") == ["0", "8"]
    assert column("detail", text, "--only-first", "--amount") == ["9000"]
    assert column("detail", text, "--ignore-first", "--delta") == [0.00019]


def test_no_gap_is_measured_across_a_loss():
    syncs = [call("fdatasync", start, 10, 0, 5) for start in (100, 300, 400)]
    assert column("detail", syncs[0] + loss(200) + syncs[1] + syncs[2], "--delta") == [0.00009]


def test_recv_to_send_follows_each_thread_and_overlapping_data():
    text = (
        call("recvfrom", 0, 100, 10, 5)
        + call("pwrite64", 100, 20, 10, 7)
        + call("recvfrom", 120, 10, 10, 5)
        + call("sendto", 130, 5, 1, 5, tid=11)
        + issue(131, 8, 8)
        + complete(170, 8, 8)
        + call("sendto", 170, 30, 1, 5)
        + call("pwrite64", 200, 20, 10, 7)
        + call("sendto", 220, 10, 1, 5)
        + call("sendto", 300, 10, 1, 5)
    )
    assert microseconds(text, "--recv-to-send") == [100, 100]
    assert column("detail", text, "--recv-to-send", "--top=2") == [
        "none: 40.0%, sendto: 30.0%, pwrite64: 20.0%, recvfrom: 10.0%",
        "sendto: 40.0%, none: 40.0%, pwrite64: 20.0%",
    ]


def test_shares_add_up_after_rounding():
    text = call("recvfrom", 0, 100, 1, 5) + call("pwrite64", 100, 10, 1, 7)
    assert column("detail", text + call("sendto", 120, 10, 1, 5), "--recv-to-send") == [
        "pwrite64: 33.4%, sendto: 33.3%, none: 33.3%"
    ]


def test_stats_in_every_format():
    text = calls_lasting(0, 1, 9, 10, 1000) + call("fdatasync", 10**7, 999)
    assert perfglass("trace", "--stats", "--base=10", input=text).stdout == (
        "latency [ms] read fdatasync\n"
        "       0.000    1          \n"
        "       0.001    2          \n"
        "       0.010    1          \n"
        "       0.100              1\n"
        "       1.000    1          \n"
    )
    table = perfglass("trace", "--stats", "--base=10", "--format=csv", input=text).stdout.split()
    assert (table[0], table[-2:]) == ("latency_ms,read,fdatasync", ["0.1,0,1", "1,1,0"])
    buckets = perfglass_json("trace", "--stats", "--base=10", input=text)["buckets"]
    assert buckets[-1] == {"name": "fdatasync", "latency_ms": 0.1, "from_ns": 100000, "count": 1}


@pytest.mark.parametrize("base", [2, 3, 10, 1000])
def test_stats_buckets_are_exact(base):
    edges = [-(-(10**6) * base**up // base**down) for up in range(3) for down in range(13)]
    durations = sorted({us for edge in edges for us in (edge - 1, edge) if 0 < us < 10**11})
    expected = {}
    for us in durations:
        power = max(p for p in range(-21, 20) if us * base**21 >= 10**6 * base ** (p + 21))
        expected[power] = expected.get(power, 0) + 1
    text = "".join(call("read", 0, us) for us in durations)
    buckets = perfglass_json("trace", "--stats", f"--base={base}", input=text)["buckets"]
    powers = [round(math.log(bucket["latency_ms"] / 1000, base)) for bucket in buckets]
    assert dict(zip(powers, (bucket["count"] for bucket in buckets))) == expected


def test_summary_is_within_one_percent():
    generator = random.Random(2)
    durations = [int(generator.lognormvariate(5, 2)) for _ in range(5000)]
    text = "".join(call("read", 0, us, -11 if i < 7 else 1) for i, us in enumerate(durations))
    read, close = perfglass_json("trace", "--summary", input=call("close", 0, 1) + text)["calls"]
    durations.sort()
    assert (read["name"], read["count"], read["errors"], close["count"]) == ("read", 5000, 7, 1)
    assert (read["total_ns"], read["max_ns"]) == (sum(durations) * 1000, durations[-1] * 1000)
    for key, rank in [("p50_ns", 2500), ("p99_ns", 4950), ("p999_ns", 4995)]:
        assert read[key] == pytest.approx(durations[rank - 1] * 1000, rel=0.01)


def test_csv_and_json_hold_the_same_and_names_stay_text():
    name = '=a,"b".txt'
    Path(name).write_text(call("read", 5, 1, -2, 3) + issue(9, 8, 8) + complete(12, 8, 8))
    table = csv.DictReader(io.StringIO(perfglass("trace", name, "--format=csv").stdout))
    objects = [
        json.loads(row) for row in perfglass("trace", name, "--format=json").stdout.split("\n")[:-1]
    ]
    assert len(objects) == 2
    for cells, values in zip(table, objects, strict=True):
        assert (cells.pop("filename"), values.pop("filename")) == ("'" + name, name)
        assert list(cells) == list(values)
        for key, value in values.items():
            assert cells[key] == "" if value is None else type(value)(cells[key]) == value


def test_stacks_are_those_at_the_start_of_the_call():
    enter, leave = call("fsync", 100, 1000, fd=3).splitlines(keepends=True)
    text = enter + chain("fsync+0x1 (/lib/libc.so)", "a;b\x1b (/bin/x)", "[unknown] (/bin/x)")
    text += leave + chain("other (/bin/x)")
    assert perfglass("trace", "--stacks", input=text).stdout.splitlines()[1:] == [
        "\tfsync",
        "\ta;b\\x1b",
        "\t[x]",
    ]
    assert column("stack", text, "--stacks") == [["[x]", "a;b\x1b", "fsync"]]
    assert column("line", text) == [5]
    assert (
        ',"[x];a:b\\x1b;fsync"' in perfglass("trace", "--stacks", "--format=csv", input=text).stdout
    )
    assert "perf record -g" in perfglass("trace", "--stacks", input=enter + leave).stderr


def plot(kind, text):
    perfglass("trace", f"--plot={kind}", "-o", "plot.svg", input=text)
    return ElementTree.parse("plot.svg").getroot()


def workday():
    """100 small quick syncs and 10 large slow ones, each with a request of its size."""
    text = ""
    for i in range(110):
        start, size, us = (i * 10**6, 4096, 300) if i < 100 else (i * 10**6, 2**20, 30000)
        text += call("pwrite64", start, 5, size, 5) + issue(start + 6, 8, size // 512)
        text += complete(start + us, 8, size // 512) + call("fdatasync", start + 6, us, 0, 5)
    return text


@pytest.mark.parametrize(
    "kind, total, words",
    [
        ("histogram", 330, ["latency", "calls", "fdatasync (110)", "1 ms"]),
        ("timeline", 330, ["latency", "calls", "time since the first call ended", "1 min"]),
        ("sync-size", 110, ["latency", "syncs", "written since the last sync", "1 MiB"]),
        ("sync-gap", 109, ["latency", "syncs", "time since the last fdatasync ended", "1 s"]),
        ("block-size", 110, ["latency", "requests", "size of the request", "4 KiB"]),
        ("ccdf", 0, ["latency", "pwrite64", "fdatasync", "block_rq(WS)", "10%"]),
    ],
)
def test_plots_are_labelled_and_hold_every_call(kind, total, words):
    picture = plot(kind, workday())
    assert set(words) <= {text.text for text in picture.iter(f"{SVG}text")}
    assert sum(int(box[0].text) for box in picture.iter(f"{SVG}rect")) == total
    assert plot(kind, "").tag == f"{SVG}svg"


@pytest.mark.parametrize("kind", ["sync-size", "block-size"])
def test_cells_lie_where_the_axes_say(kind):
    picture = plot(kind, workday())
    ticks = {text.text: text.attrib for text in reversed(list(picture.iter(f"{SVG}text")))}
    boxes = {box[0].text: box.attrib for box in picture.iter(f"{SVG}rect")}
    for count, size, below, above in [
        ("100", "4 KiB", "200 µs", "500 µs"),
        ("10", "1 MiB", "20 ms", "50 ms"),
    ]:
        assert boxes[count]["x"] == ticks[size]["x"]
        assert float(ticks[above]["y"]) < float(boxes[count]["y"]) < float(ticks[below]["y"])


def test_a_plot_keeps_markup_in_names_as_text():
    name = "<script>&" + "é" * 40
    assert name in [title.text for title in plot("ccdf", call(name, 1, 5)).iter(f"{SVG}title")]


@pytest.mark.parametrize(
    "options",
    [
        "--stats --summary",
        "--base=1",
        "--top=-1",
        "-o x.svg",
        "--plot=ccdf --format=csv",
        "--plot=pie",
    ],
)
def test_wrong_usage(options):
    assert perfglass("trace", *options.split(), input="", status=2).stderr


def test_a_closed_pipe_ends_it_quietly(spawn):
    Path("long").write_text(call("read", 1, 1, fd=3) * 50000)
    process = spawn(PERFGLASS, "trace", "long", stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == (b"", 0)
