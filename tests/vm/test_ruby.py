"""Ruby on Linux 6.1, across a whole machine, and on a processor that is not supported."""

RUBY = "ruby --disable-gems -W0 -e"
WAIT = "sleep 1;"  # emulation is slow to notice a new process


def stacks(guest, options, script, before=""):
    command = f"{before} perfglass record -o r.glass {options} -- {RUBY} '{script}' >/dev/null"
    summary = guest.run(command).stderr
    lines = guest.run("perfglass report --format folded --count r.glass").stdout.splitlines()
    return {line.rsplit(" ", 1)[0]: int(line.rsplit(" ", 1)[1]) for line in lines}, summary


def count(found, part):
    return sum(value for stack, value in found.items() if part in stack)


def test_samples(x86):
    script = WAIT + "def spin = 1_000_000.times { }; spin"
    found, _ = stacks(x86, "-e cpu-clock -F 99", script)
    assert count(found, "ruby;<main>;spin;times") >= 5


def test_each_event_has_its_stack(x86):
    script = WAIT + "def a = Process.ppid; def b = (raise rescue 0); 20.times { a; b; b }"
    events = "-e syscalls:sys_enter_getppid -e uprobe:c:getppid -e usdt:ruby:raise"
    stacks(x86, events, script)
    for event, part, wanted in [
        ("syscalls:sys_enter_getppid", ";a;ppid;getppid", 20),
        ("uprobe:c:getppid", ";a;ppid;getppid", 20),
        ("usdt:ruby:raise", ";block in <main>;b", 40),
    ]:
        report = x86.run(f"perfglass report --format folded --event {event} r.glass").stdout
        (line,) = (line for line in report.splitlines() if part in line)
        assert line.endswith(f" {wanted}")


def test_whole_machine_finds_a_ruby_that_sleeps_and_one_that_starts(x86):
    x86.run(f"{RUBY} 'def old = sleep; File.write(%(up), 1); old' >/dev/null 2>&1 & echo $! >pid")
    x86.run("until [ -e up ]; do sleep 0.1; done; sleep 0.5")
    found, _ = stacks(x86, "--mode wall -F 99 -a", WAIT + "def young = sleep(0.1); young")
    x86.run("kill $(cat pid)")
    assert count(found, "ruby;<main>;old;sleep;") and count(found, "ruby;<main>;young;sleep;")


def test_in_a_pid_namespace(x86):
    script = WAIT + "def a = Process.ppid; Process.wait(fork { 7.times { a } })"
    found, _ = stacks(x86, "-e syscalls:sys_enter_getppid", script, "unshare -pf --mount-proc")
    assert count(found, ";a;ppid;getppid") == 7


def test_arm64_is_refused_clearly(arm):
    found, summary = stacks(arm, "-e cpu-clock", "1_000_000.times { }")
    assert "supported on x86-64 only; its stacks have native frames only" in summary
    assert count(found, ";rb_vm_exec") and not count(found, "<main>")
