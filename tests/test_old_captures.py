"""A capture of each released format version opens whole, and gives the results that it gave."""

import json

import pytest

from support import FIXTURES, perfglass_json

CASES = [
    pytest.param(path, id=f"{path.parent.name}/{path.stem}")
    for path in sorted(FIXTURES.glob("captures/v*/*.json"))
]


def assert_holds(actual, expected, place):
    """A later release may add fields, and change none."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(actual[key], value, f"{place}.{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), place
        for index, (found, value) in enumerate(zip(actual, expected)):
            assert_holds(found, value, f"{place}[{index}]")
    else:
        assert actual == expected, place


@pytest.mark.parametrize("path", CASES)
def test_an_old_capture(path):
    """NAME.COMMAND.json is what COMMAND printed for NAME.glass."""
    name, command = path.stem.split(".")
    options = {"trace": ["--summary"], "explain": ["--min-latency=5"]}.get(command, [])
    result = perfglass_json(command, *options, f"{name}.glass", cwd=path.parent)
    assert result["quality"]["complete"] and result["quality"]["skipped_records"] == 0
    assert_holds(result, json.loads(path.read_text()), command)
