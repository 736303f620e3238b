/* Profiles two phases of its own work, as a performance test would.
 *
 *     cc -O2 -g phases.c $(pkg-config --cflags --libs perfglass) -o phases && ./phases
 */
#include <perfglass.h>

#include <stdio.h>
#include <stdlib.h>

enum { COUNT = 2000000, SHOWN = 3 };

static void check(perfglass_error *error)
{
    if (!error)
        return;
    fprintf(stderr, "phases: %s\n", perfglass_error_message(error));
    perfglass_error_free(error);
    exit(1);
}

static int compare(const void *left, const void *right)
{
    unsigned first = *(const unsigned *)left, second = *(const unsigned *)right;
    return (first > second) - (first < second);
}

static int show_function(const struct perfglass_function *function, void *context)
{
    int *shown = context;
    printf("  %5.1f%%  %s\n", 100.0 * (double)function->self / (double)function->all,
           function->name);
    return ++*shown == SHOWN;
}

static void show_phase(perfglass_recording *recording, const char *phase)
{
    double cpu_ns = 0, faults = 0;
    int shown = 0;
    check(perfglass_get_counter(recording, phase, "task-clock", &cpu_ns));
    check(perfglass_get_counter(recording, phase, "page-faults:u", &faults));
    printf("%s: %.0f ms of CPU, %.0f page faults\n", phase, cpu_ns / 1e6, faults);
    check(perfglass_each_function(recording, phase, show_function, &shown));
}

int main(void)
{
    static unsigned numbers[COUNT];
    struct perfglass_options options = {.size = sizeof options,
                                        .collectors = PERFGLASS_CPU | PERFGLASS_COUNTERS,
                                        .counter_events = "task-clock,page-faults:u"};
    perfglass_session *session = NULL;
    check(perfglass_start(&options, &session));

    check(perfglass_mark(session, "fill"));
    for (unsigned i = 0; i < COUNT; i++)
        numbers[i] = i * 2654435761U;
    check(perfglass_mark(session, "sort"));
    qsort(numbers, COUNT, sizeof *numbers, compare);
    check(perfglass_mark(session, NULL));

    perfglass_recording *recording = NULL;
    check(perfglass_stop(session, &recording));
    show_phase(recording, "fill");
    show_phase(recording, "sort");
    check(perfglass_write(recording, "sort", "svg", "sort.svg"));

    struct perfglass_quality quality = {.size = sizeof quality};
    check(perfglass_get_quality(recording, &quality));
    printf("%llu events lost\n%s", (unsigned long long)quality.lost, quality.notes);
    perfglass_close(recording);
    return 0;
}
