"""A well-formed file may hold any number. The result is then valid output, or a plain refusal."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

import capture_maker as glass
from capture_maker import Capture, real, signed
from support import perfglass

LATEST_NS = 2**61 - 1
LARGEST = 2**63 - 1


def refuse_constant(name):
    raise AssertionError(f"{name} is not JSON")


def check(data, command):
    Path("input").write_bytes(data)
    result = perfglass(*command.split(), "input", status=None, timeout=120)
    assert result.returncode in (0, 1), result.stderr
    assert not re.search(r"\b(nan|inf)\b|-922337203685", result.stdout + result.stderr)
    if result.returncode == 0 and re.search("json|speedscope", command):
        json.loads(result.stdout, parse_constant=refuse_constant)
    if result.returncode == 0 and re.search("svg|plot", command):
        ElementTree.fromstring(result.stdout)
    return result


def described(number):
    capture = Capture()
    for key in "start_ns", "end_ns", "start_unix_ns", "cpu_count", "command_ns", "min_call_ns":
        capture.add(glass.PROPERTY, key, str(number))
    capture.add(glass.QUALITY, *[number] * 7)
    return capture


@pytest.mark.parametrize("value", [1.7e308, -1.7e308, 5e-324, 1e19])
@pytest.mark.parametrize(
    "command", [*(f"stat --format={form}" for form in ("text", "csv", "json", "svg")), "diff input"]
)
def test_counts(value, command):
    capture = described(LARGEST)
    for time_ns in 1, 2, LATEST_NS:
        for name, count in ("cycles", value), ("task-clock", value), ("instructions", 1e-300):
            fields = (
                name,
                "ns" * (name == "task-clock"),
                0,
                real(count),
                time_ns,
                2**64 - 1,
                1,
                0,
                1,
            )
            capture.event(glass.COUNTER, time_ns, *fields)
    check(capture.file(), command)


def test_the_longest_lists_of_cpus():
    capture = Capture()
    capture.add(glass.PROPERTY, "counted_cpus", "0-65535")
    capture.add(glass.PROPERTY, "sockets", "0:0-65535")
    for _ in range(100):
        capture.event(glass.COUNTER, 1, "cycles", "", 0, real(2), 1, 1, 1, 0, 0, cpu=65535)
    result = check(capture.file(), "stat --format=json")
    assert json.loads(result.stdout)["counters"][0]["value"] == 200


@pytest.mark.parametrize("weight, number", [(0, 0), (LARGEST // 2, LARGEST), (LARGEST // 2, 1)])
@pytest.mark.parametrize(
    "command",
    [f"report --format={form}" for form in ("text", "tree", "svg", "json", "speedscope")]
    + ["diff input", "diff input --format=json", "report --format=perfetto -o output"],
)
def test_samples(weight, number, command):
    capture = described(number)
    profile, stack = capture.define(glass.PROFILE, "wall", "nanoseconds"), capture.stack("f")
    for time_ns in LATEST_NS, 0:
        capture.event(glass.SAMPLE, time_ns, profile, weight, number // 2, 2, stack=stack)
    check(capture.file(), command)


@pytest.mark.parametrize(
    "command",
    [f"trace --plot={plot}" for plot in ("histogram", "ccdf", "timeline", "sync-size", "sync-gap")]
    + ["trace --plot=block-size", "trace --summary", "trace --stats", "explain", "sched"]
    + ["explain --format=json", "sched --format=json", "trace --format=html -o output"],
)
def test_durations(command):
    capture = described(LARGEST)
    for time_ns in [LATEST_NS, 0] * 5:
        for name in "pwrite64", "fdatasync":
            capture.event(glass.CALL, time_ns, name, signed(3), "", signed(LARGEST), LATEST_NS, 0)
        request = (8, "W", 2**64 - 1, 2**32 - 1, 2**32 - 1, 0, LATEST_NS, LATEST_NS)
        capture.event(glass.BLOCK, time_ns, *request)
        capture.event(glass.SWITCH, time_ns, 1, 10, 10, "app", 99, LATEST_NS, 0, 0, "", LATEST_NS)
    check(capture.file(), command)
