import json

import pytest

from support import FIXTURES, perfglass

CASES = json.loads((FIXTURES / "trace/cases.json").read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: " ".join([case["file"], *case["args"]]))
def test_case(case):
    result = perfglass("trace", case["file"], *case["args"], cwd=FIXTURES / "trace", text=False)
    assert result.stdout.decode() == case["stdout"]
    assert bool(result.stderr) == case.get("warns", False)
