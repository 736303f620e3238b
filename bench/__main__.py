"""Runs the cases of bench/cases/ that the arguments name, or all. Each has a `run(folder)`."""

import importlib
import sys
import tempfile
from pathlib import Path

from bench.measure import Unavailable


def main() -> int:
    known = sorted(path.stem for path in Path(__file__).parent.glob("cases/*.py"))
    names = sys.argv[1:] or known
    if not set(names) <= set(known):
        print(f"The cases are: {' '.join(known)}", file=sys.stderr)
        return 2
    for name in names:
        case = importlib.import_module(f"bench.cases.{name}")
        print(f"\n{name}: {case.__doc__}", flush=True)
        with tempfile.TemporaryDirectory(prefix="perfglass-bench-") as folder:
            try:
                case.run(Path(folder))
            except Unavailable as reason:
                print(f"  skipped: {reason}")
    return 0


sys.exit(main())
