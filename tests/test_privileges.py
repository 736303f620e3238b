"""`record` and `stat` with just the capabilities that docs/security.md lists."""

import json

from support import needs_root
from waiting import user_with

pytestmark = needs_root

IN_KERNEL = ["--", "dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=400000"]


def kernel_functions(*capabilities):
    with user_with(*capabilities) as perfglass_as_user:
        messages = perfglass_as_user(
            "record", "-e", "cpu-clock", "-o", "x.glass", *IN_KERNEL
        ).stderr
        report = json.loads(perfglass_as_user("report", "--format=json", "x.glass").stdout)
    functions = report["profiles"][0]["functions"]
    return {row["name"] for row in functions if row["module"] == "[kernel]"}, messages


def test_perfmon_and_syslog_give_named_kernel_frames():
    names, _ = kernel_functions("perfmon", "syslog")
    assert "vfs_read" in names


def test_without_syslog_kernel_frames_are_named_or_the_remedy_is():
    names, messages = kernel_functions("perfmon")
    assert "vfs_read" in names or (names == {"[kernel]"} and "CAP_SYSLOG" in messages)


def test_perfmon_and_ptrace_profile_another_user_s_process(spawn):
    process = spawn("sh", "-c", "while :; do echo >/dev/null; done")
    with user_with("perfmon", "sys_ptrace") as perfglass_as_user:
        result = perfglass_as_user("record", "-p", process.pid, "--duration", 2, "--top", 0)
    assert "__libc_start_main" in result.stdout


def test_perfmon_counts_the_whole_machine():
    with user_with("perfmon") as perfglass_as_user:
        command = ["stat", "-a", "-e", "context-switches", "--format=json", "--", "sleep", "0.1"]
        (counter,) = json.loads(perfglass_as_user(*command).stdout)["counters"]
    assert counter["value"] > 0
