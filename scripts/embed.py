"""Writes the table of base/embedded.h. Usage: embed.py OUTPUT.c NAME... PATH..."""

import sys
from pathlib import Path


def main() -> None:
    output, *arguments = sys.argv[1:]
    half = len(arguments) // 2
    lines = ['#include "base/embedded.h"']
    rows = []
    for index, (name, path) in enumerate(sorted(zip(arguments[:half], arguments[half:]))):
        data = Path(path).read_bytes()
        lines.append(f"static const _Alignas(8) char file_{index}[] =")
        for start in range(0, len(data), 32):
            lines.append('"' + "".join(f"\\{byte:o}" for byte in data[start : start + 32]) + '"')
        lines.append('"";')
        rows.append(f'{{"{name}", {{file_{index}, {len(data)}}}}},')
    lines += ["const struct embedded_file embedded_files[] = {", *rows, "{0}};", ""]
    Path(output).write_text("\n".join(lines))


main()
