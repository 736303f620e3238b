#include "tree.h"

#include "host/checkup.h"

static void put_quiet_machine(struct tree *tree)
{
    put(tree, "CapEff:\t000001ffffffffff", "/proc/self/status");
    put(tree, "Max locked memory   65536   65536   bytes", "/proc/self/limits");
    put(tree, "2", "/proc/sys/kernel/perf_event_paranoid");
    put(tree, "516", "/proc/sys/kernel/perf_event_mlock_kb");
    put(tree, "1", "/proc/sys/kernel/kptr_restrict");
    put(tree, "0", "/proc/sys/kernel/nmi_watchdog");
    put(tree, "cpu  900 0 90 5000 0 0 0 10 0 0", "/proc/stat");
    put(tree, "4", PMU_FOLDER "/cpu/type");
    put(tree, "performance", "/sys/devices/system/cpu/cpufreq/policy0/scaling_governor");
    put(tree, "BTF", "/sys/kernel/btf/vmlinux");
    put(tree, "0", "/sys/kernel/tracing/events/enable");
    put(tree, "perf", "/proc/4194305/comm"); /* `perf report`: it holds no event */
}

static void check_problems(struct tree *tree, enum concern concern, const char *expected)
{
    SCOPED(checkup_deinit) struct checkup checkup = {0};
    SCOPED(writer_deinit) struct writer names = writer_to_memory();
    assert_ok(checkup_run(&tree->host, concern, &checkup));
    VECTOR_EACH(finding, &checkup.findings)
        if (finding->remedy)
            writer_format(&names, "%s%s", names.size ? " " : "", finding->check);
    assert_slice(writer_contents(&names), expected);
}

static void each_disturbance_is_found_for_the_commands_it_concerns(void **state)
{
    struct tree *tree = *state;
    put_quiet_machine(tree);
    check_problems(tree, CONCERNS_ALL, "");
    put(tree, "emon", "/proc/4194306/comm");
    put(tree, "1", "/proc/sys/kernel/nmi_watchdog");
    put(tree, "powersave", "/sys/devices/system/cpu/cpufreq/policy1/scaling_governor");
    put(tree, "cpu  800 0 100 5000 0 0 0 100 0 0", "/proc/stat");
    put(tree, "2", "/proc/sys/kernel/kptr_restrict");
    check_problems(tree, CONCERNS_STAT, "profilers nmi_watchdog governor steal_time");
    check_problems(tree, CONCERNS_RECORD, "profilers governor steal_time kptr_restrict");
}

static void limits_bind_only_users_without_capabilities(void **state)
{
    struct tree *tree = *state;
    put_quiet_machine(tree);
    put(tree, "CapEff:\t0000000000000000", "/proc/self/status");
    check_problems(tree, CONCERNS_ALL, "perf_event_paranoid locked_memory");
    put(tree, "1", "/proc/sys/kernel/perf_event_paranoid");
    put(tree, "Max locked memory   unlimited   unlimited   bytes", "/proc/self/limits");
    check_problems(tree, CONCERNS_ALL, "kptr_restrict");
    put(tree, "CapEff:\t000001ffffffffff", "/proc/self/status");
    put(tree, "0 1000 1", "/proc/self/uid_map");
    check_problems(tree, CONCERNS_ALL, "kptr_restrict");
}

static void a_bare_kernel_lacks_everything(void **state)
{
    check_problems(*state, CONCERNS_ALL, "perf_event_paranoid btf tracefs");
}

UNIT_MAIN(cmocka_unit_test_setup_teardown(each_disturbance_is_found_for_the_commands_it_concerns,
                                          make_tree, remove_tree),
          cmocka_unit_test_setup_teardown(limits_bind_only_users_without_capabilities, make_tree,
                                          remove_tree),
          cmocka_unit_test_setup_teardown(a_bare_kernel_lacks_everything, make_tree, remove_tree))
