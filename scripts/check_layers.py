"""Fails if a folder of src/ includes one that comes later in LAYERS."""

import re
import sys
from pathlib import Path

LAYERS = "base model host symbols perf formats collect analyze render run cli".split()


def main() -> int:
    source = Path(__file__).resolve().parent.parent / "src"
    faults = []
    for path in sorted(source.rglob("*.[ch]")):
        layer = path.relative_to(source).parts[0]
        allowed = LAYERS[: LAYERS.index(layer) + 1]
        for included in re.findall(r'^#include "([^/"]+)/', path.read_text(), re.MULTILINE):
            if included not in allowed:
                faults.append(f"{path}: {layer} may not include {included}")
    print("\n".join(faults) or "layers: in order")
    return 1 if faults else 0


sys.exit(main())
