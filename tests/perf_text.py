"""Writes lines as `perf script` prints them."""


def line(time_us, event, details="", tid=10, comm="pg"):
    time = f"{time_us // 10**6}.{time_us % 10**6:06}"
    return f"{comm:>16} {tid:>7} [000] {time:>12}: {event + ':':>36} {details}\n"


def call(name, start_us, duration_us, result=0, fd=None, **task):
    arguments = "flags: 0x00000000" if fd is None else f"fd: 0x{fd:08x}"
    return line(start_us, f"syscalls:sys_enter_{name}", arguments, **task) + line(
        start_us + duration_us, f"syscalls:sys_exit_{name}", hex(result % 2**64), **task
    )


def issue(time_us, sector, sectors, operation="WS", device="8,0", **task):
    details = f"{device} {operation} {sectors * 512} () {sector} + {sectors} [pg]"
    return line(time_us, "block:block_rq_issue", details, **task)


def complete(time_us, sector, sectors, operation="WS", device="8,0", error=0):
    details = f"{device} {operation} () {sector} + {sectors} [{error}]"
    return line(time_us, "block:block_rq_complete", details, tid=0, comm="swapper")


def loss(time_us):
    return f"pg 10 [000] {time_us // 10**6}.{time_us % 10**6:06}: PERF_RECORD_LOST lost 12\n"


def chain(*frames):
    """The lines of a call chain, leaf first."""
    return "".join(f"\t{0x401000 + i:16x} {frame}\n" for i, frame in enumerate(frames)) + "\n"
