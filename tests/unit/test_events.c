/* Events, PMUs and topology, on replacement sysfs trees. */
#include "tree.h"

#include "host/machine.h"

#include <errno.h>

static void put_pmu(struct tree *tree, const char *name, const char *type, const char *cpus_file,
                    const char *cpus)
{
    put(tree, type, PMU_FOLDER "/%s/type", name);
    put(tree, "config:0-7,32-35", PMU_FOLDER "/%s/format/event", name);
    put(tree, "config:8-15", PMU_FOLDER "/%s/format/umask", name);
    put(tree, "config:18", PMU_FOLDER "/%s/format/edge", name);
    put(tree, "config1:0-15", PMU_FOLDER "/%s/format/ldlat", name);
    if (cpus_file)
        put(tree, cpus, PMU_FOLDER "/%s/%s", name, cpus_file);
}

static void put_cpu(struct tree *tree, int cpu, const char *socket, const char *package,
                    const char *core)
{
    put(tree, socket, "/sys/devices/system/cpu/cpu%d/topology/physical_package_id", cpu);
    put(tree, package, "/sys/devices/system/cpu/cpu%d/topology/core_siblings_list", cpu);
    put(tree, core, "/sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", cpu);
}

static struct error *try_parse(struct tree *tree, const char *text)
{
    return event_list_parse(&tree->list, &tree->host, text);
}

/* The first of the events that the text adds. */
static const struct named_event *parse(struct tree *tree, const char *text)
{
    size_t first = tree->list.events.count;
    assert_ok(try_parse(tree, text));
    return &tree->list.events.items[first];
}

static void check_instance(const struct named_event *event, size_t index, uint32_t type,
                           uint64_t config, const char *cpus)
{
    assert_true(index < event->instances.count);
    const struct event_instance *instance = &event->instances.items[index];
    assert_int_equal(instance->attr.type, type);
    assert_int_equal(instance->attr.config, config);
    SCOPED(writer_deinit) struct writer text = writer_to_memory();
    if (instance->cpus)
        cpu_list_write(&text, instance->cpus);
    assert_slice(writer_contents(&text), cpus);
}

static void check_property(struct tree *tree, const char *key, const char *expected)
{
    uint32_t input = 0;
    if (!tree->model.inputs.count) {
        assert_ok(model_add_input(&tree->model, "tree", &input));
        assert_ok(machine_describe(&tree->host, &tree->model, input));
    }
    assert_string_equal(model_property(&tree->model, input, key), expected);
}

static void generic_raw_and_term_spellings(void **state)
{
    struct tree *tree = *state;
    put_pmu(tree, "cpu", "4", NULL, NULL);
    put(tree, "event=0xcd,umask=0x1,ldlat=3", PMU_FOLDER "/cpu/events/mem-loads");
    const struct named_event *event = parse(
        tree, "cycles, LLC-store-misses,r08d1,cpu/event=0x1c2,umask=3,edge,name='mine'/,task-clock,"
              "cpu/mem-loads,ldlat=30/,MEM-LOADS,cpu/r1a8/");
    check_instance(&event[0], 0, PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, "");
    check_instance(&event[1], 0, PERF_TYPE_HW_CACHE, 0x10102, "");
    check_instance(&event[2], 0, PERF_TYPE_RAW, 0x8d1, "");
    check_instance(&event[3], 0, 4, 0x1000403c2, "");
    assert_string_equal(event[3].name, "mine");
    assert_string_equal(event[4].unit, "ns");
    check_instance(&event[5], 0, 4, 0x1cd, "");
    assert_int_equal(event[5].instances.items[0].attr.config1, 30);
    assert_int_equal(event[6].instances.items[0].attr.config1, 3);
    check_instance(&event[7], 0, 4, 0x1a8, "");
}

static void modifiers_and_groups(void **state)
{
    struct tree *tree = *state;
    put_pmu(tree, "cpu", "4", NULL, NULL);
    const struct named_event *event =
        parse(tree, "cycles:upp,{instructions:k,cpu/event=1,umask=2/}:uD,cpu/event=1/H");
    const struct perf_event_attr *attr = &event[0].instances.items[0].attr;
    assert_true(attr->exclude_kernel && !attr->exclude_user && attr->precise_ip == 2);
    attr = &event[1].instances.items[0].attr;
    assert_true(!attr->exclude_kernel && !attr->exclude_user && attr->exclude_hv && attr->pinned);
    assert_true(event[2].instances.items[0].attr.exclude_kernel);
    assert_true(event[3].instances.items[0].attr.exclude_guest && !event[3].has_levels);
    assert_true(!event[0].group && event[1].group == 1 && event[2].group == 1 && !event[3].group);
}

static void mistakes_are_named(void **state)
{
    struct tree *tree = *state;
    put_pmu(tree, "cpu", "4", NULL, NULL);
    assert_fails(try_parse(tree, "cycles,instrutions"), "did you mean instructions?");
    assert_fails(try_parse(tree, "cpu/umaks=1/"), "did you mean umask?");
    assert_fails(try_parse(tree, "cpx/event=1/"), "did you mean cpu?");
    assert_fails(try_parse(tree, "cpu/umask=0x100/"), "does not fit the 8 bits");
    assert_fails(try_parse(tree, "cpu/umask=z/"), "needs a decimal or 0x number");
    assert_fails(try_parse(tree, "cpu/event=1"), "closing slash");
    assert_fails(try_parse(tree, "{cycles"), "closing brace");
    assert_fails(try_parse(tree, "cycles:q"), "unknown modifier");
    assert_fails(try_parse(tree, "cycles,,cs"), "expected an event");
    assert_fails(try_parse(tree, "sched:sched_switch"), "not mounted");
    assert_int_equal(tree->list.events.count, 0);
}

static void tracepoints_and_wildcards(void **state)
{
    struct tree *tree = *state;
    put(tree, "7", "/sys/kernel/tracing/events/sched/sched_switch/id");
    put(tree, "9", "/sys/kernel/tracing/events/sched/sched_waking/id");
    put(tree, "0", "/sys/kernel/tracing/events/sched/enable");
    put(tree, "0", "/sys/kernel/tracing/events/enable");
    const struct named_event *event = parse(tree, "*:*");
    assert_int_equal(tree->list.events.count, 2);
    check_instance(&event[1], 0, PERF_TYPE_TRACEPOINT, 9, "");
    assert_string_equal(event[1].name, "sched:sched_waking");
    assert_true(parse(tree, "sched:sched_switch:k")->instances.items[0].attr.exclude_user);
    assert_fails(try_parse(tree, "sched:sched_swich"), "did you mean sched:sched_switch");
}

static void two_sockets_with_uncore_boxes(void **state)
{
    struct tree *tree = *state;
    const char *cores[] = {"0,4", "1,5", "2,6", "3,7"};
    for (int cpu = 0; cpu < 8; cpu++)
        put_cpu(tree, cpu, cpu & 2 ? "1" : "0", cpu & 2 ? "2-3,6-7" : "0-1,4-5", cores[cpu % 4]);
    put(tree, "vendor_id\t: GenuineIntel\ncpu family\t: 6\nmodel\t\t: 106\nstepping\t: 6",
        "/proc/cpuinfo");
    const char *boxes[] = {"uncore_imc_0", "uncore_imc_1", "uncore_imc_free_running_0"};
    const char *types[] = {"13", "14", "15"};
    for (size_t box = 0; box < COUNT_OF(boxes); box++) {
        put_pmu(tree, boxes[box], types[box], "cpumask", "0,2");
        put(tree, "event=0x04,umask=0x0f", PMU_FOLDER "/%s/events/cas_count_read", boxes[box]);
        put(tree, "6.103515625e-5", PMU_FOLDER "/%s/events/cas_count_read.scale", boxes[box]);
        put(tree, "MiB", PMU_FOLDER "/%s/events/cas_count_read.unit", boxes[box]);
    }
    const struct named_event *event = parse(tree, "imc/cas_count_read/,uncore_imc_1/event=1/");
    assert_int_equal(event->instances.count, 2);
    check_instance(event, 1, 14, 0xf04, "0,2");
    assert_true(event_instance_is_uncore(event->instances.items));
    assert_true(event->instances.items[0].scale == 64.0 / (1 << 20));
    assert_string_equal(event->unit, "MiB");
    assert_int_equal(event[1].instances.count, 1);
    check_property(tree, PROPERTY_SOCKETS, "0:0-1,4-5 1:2-3,6-7");
    check_property(tree, PROPERTY_CORE_COUNT, "4");
    check_property(tree, PROPERTY_CPU_ID, "GenuineIntel-6-6A-6");
}

static void hybrid_cores_give_an_instance_each(void **state)
{
    struct tree *tree = *state;
    put_pmu(tree, "cpu_core", "4", "cpus", "0-3");
    put_pmu(tree, "cpu_atom", "10", "cpus", "4-7");
    const struct named_event *event = parse(tree, "instructions,r3c,cpu_atom/cycles/");
    check_instance(&event[0], 0, PERF_TYPE_HARDWARE, 0xa00000001, "4-7");
    check_instance(&event[0], 1, PERF_TYPE_HARDWARE, 0x400000001, "0-3");
    check_instance(&event[1], 0, 10, 0x3c, "4-7");
    check_instance(&event[1], 1, 4, 0x3c, "0-3");
    check_instance(&event[2], 0, PERF_TYPE_HARDWARE, 0xa00000000, "4-7");
    assert_int_equal(event[2].instances.count, 1);
}

static void arm_clusters_use_their_own_names(void **state)
{
    struct tree *tree = *state;
    put_pmu(tree, "armv8_cortex_a55", "8", "cpus", "0-5");
    put_pmu(tree, "armv8_cortex_a76", "9", "cpus", "6-7");
    put(tree, "event=0x0011", PMU_FOLDER "/armv8_cortex_a55/events/cpu_cycles");
    put(tree, "event=0x0011", PMU_FOLDER "/armv8_cortex_a76/events/cpu_cycles");
    put_pmu(tree, "hisi_sccl1_ddrc0", "20", "cpumask", "0");
    put_pmu(tree, "hisi_sccl3_ddrc2", "21", "cpumask", "4");
    put(tree, "CPU implementer\t: 0x41\nCPU part\t: 0xd0c", "/proc/cpuinfo");
    const struct named_event *event = parse(tree, "cycles,hisi_sccl*_ddrc*/event=1/");
    check_instance(&event[0], 1, 9, 0x11, "6-7");
    check_instance(&event[1], 1, 21, 1, "4");
    check_property(tree, PROPERTY_CPU_ID, "arm-41-D0C");
    check_property(tree, PROPERTY_CPU_MODEL, "Arm Neoverse N1");
}

static void offline_cpus_are_left_out(void **state)
{
    struct tree *tree = *state;
    put(tree, "0,2-3", "/sys/devices/system/cpu/online");
    for (int cpu = 0; cpu < 4; cpu++)
        put_cpu(tree, cpu, "0", "0-7", cpu < 2 ? "0-1" : "2-3");
    put_pmu(tree, "cpu_core", "4", "cpus", "0-3");
    put_pmu(tree, "cpu_atom", "10", "cpus", "4-7");
    const struct named_event *event = parse(tree, "cycles");
    assert_int_equal(event->instances.count, 1);
    check_instance(event, 0, PERF_TYPE_HARDWARE, 0, "0,2-3");
    struct error *error = try_parse(tree, "cpu_atom/cycles/");
    assert_true(error && error->errnum == ENOENT);
    error_free(error);
    check_property(tree, PROPERTY_SOCKETS, "0:0,2-3");
    check_property(tree, PROPERTY_CPU_COUNT, "3");
    check_property(tree, PROPERTY_CORE_COUNT, "2");
}

static void root_reads_tracepoints_without_a_mount(void **state)
{
    if (geteuid())
        skip();
    SCOPED(event_list_deinit) struct event_list list = {0};
    bool was_mounted = !access("/sys/kernel/tracing/events", F_OK);
    assert_ok(event_list_parse(&list, THIS_HOST, "sched:sched_switch"));
    assert_true(list.events.items[0].instances.items[0].attr.config > 0);
    assert_true(was_mounted == !access("/sys/kernel/tracing/events", F_OK));
}

UNIT_MAIN(cmocka_unit_test_setup_teardown(generic_raw_and_term_spellings, make_tree, remove_tree),
          cmocka_unit_test_setup_teardown(modifiers_and_groups, make_tree, remove_tree),
          cmocka_unit_test_setup_teardown(mistakes_are_named, make_tree, remove_tree),
          cmocka_unit_test_setup_teardown(tracepoints_and_wildcards, make_tree, remove_tree),
          cmocka_unit_test_setup_teardown(two_sockets_with_uncore_boxes, make_tree, remove_tree),
          cmocka_unit_test_setup_teardown(hybrid_cores_give_an_instance_each, make_tree,
                                          remove_tree),
          cmocka_unit_test_setup_teardown(arm_clusters_use_their_own_names, make_tree, remove_tree),
          cmocka_unit_test_setup_teardown(offline_cpus_are_left_out, make_tree, remove_tree),
          cmocka_unit_test(root_reads_tracepoints_without_a_mount))
