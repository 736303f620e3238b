"""Profiles whose true answer is known, as the text of `perf script` or as folded stacks."""

from pathlib import Path

MS = 1_000_000
HOSTILE_NAMES = [
    "</script><script>alert(1)</script>",
    "]]><img src=x onerror=alert(2)>",
    "<!-- a&b &amp \\u0041",
    "operator()<größe>😀",
    "\x1b[31mred",
]


def sample(time_ms, *frames, comm="app", pid=10, tid=10, weight=MS, event="cpu-clock"):
    """Frames are root first. `k:name` is in the kernel, and `i:name` is inlined."""
    places = {"k:": "[kernel.kallsyms]", "i:": "inlined"}
    lines = [f"{comm} {pid}/{tid} [000] {100 + time_ms / 1000:.9f}: {weight} {event}: "]
    for frame in reversed(frames):
        name = frame[2:] if frame[:2] in places else frame
        address = "ffffffff81000000" if frame[:2] == "k:" else "401000"
        lines.append(f"\t{address} {name} ({places.get(frame[:2], '/bin/app')})")
    return "\n".join(lines) + "\n\n"


def calls(name, lengths_us, start_ms=0, gap_us=1000):
    text, now_us = "", 100_000_000 + start_ms * 1000
    for length_us in lengths_us:
        for edge, rest, step_us in (
            ("enter", "fd: 0x00000007", length_us),
            ("exit", "0x0", gap_us),
        ):
            text += f"app 10 [000] {now_us / 1e6:.6f}: syscalls:sys_{edge}_{name}: {rest}\n"
            now_us += step_us
    return text


def write(path, text):
    """`text` is text, pieces of it, or {stack: value} to fold."""
    if isinstance(text, dict):
        text = (f"{stack} {value}\n" for stack, value in text.items())
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(text))
    return path


def two_stages(path="stages.txt"):
    """One second of `parse` in thread 10, then one of `render` in thread 11, a quarter of which is
    in the kernel."""
    first = (sample(ms, "main", "parse") for ms in range(1000))
    second = (
        sample(ms, "main", "render", *(["k:sys_write"] if ms % 4 == 0 else []), comm="ui", tid=11)
        for ms in range(1000, 2000)
    )
    return write(path, [*first, *second])
