"""Helpers for the tests of `perfglass stat`."""

from pathlib import Path

from support import perfglass_json


def stat(*arguments, **options):
    return perfglass_json("stat", *arguments, **options)


def stat_of_text(text, *arguments, **options):
    Path("counts.txt").write_bytes(text.encode())
    return stat("counts.txt", *arguments, **options)


def counters(sheet):
    return {counter["event"]: counter for counter in sheet["counters"]}


def counts(sheet):
    return {counter["event"]: counter["value"] for counter in sheet["counters"]}


def metrics(sheet):
    return {metric["name"]: metric["value"] for metric in sheet["metrics"]}


def as_csv(values):
    """What `perf stat -x,` writes for one second with these counts."""
    values = {"duration_time": 10**9, **values}
    return "".join(f"{value},,{event},1000,100.00,,\n" for event, value in values.items())
