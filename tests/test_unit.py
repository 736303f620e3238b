"""Runs each case of the cmocka programs in tests/unit/."""

import re

import pytest

from support import BUILD, ROOT, run

CASES = [
    (source.stem, case)
    for source in sorted(ROOT.glob("tests/unit/test_*.c"))
    for case in re.findall(r"cmocka_unit_test\w*\(\s*(\w+)", source.read_text())
]


@pytest.mark.parametrize("program, case", CASES)
def test_unit(program, case):
    result = run(BUILD / "tests" / program, case, status=None)
    output = result.stdout + result.stderr
    if "[  SKIPPED ]" in output:
        pytest.skip(output)
    assert result.returncode == 0 and f"[       OK ] {case}" in output, output
