#include "cli/rotate.h"

#include "cli/agent.h"
#include "cli/console.h"
#include "cli/hosts.h"
#include "cli/interrupt.h"
#include "render/units.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#define SHORTEST_PERIOD_NS (100 * NS_PER_MS)

enum { POLL_MS = 50 };

static struct error *name_series(struct series *series, const char *output)
{
    static const char *const extensions[] = {".glass", ".pb.gz", ".pprof.gz", ".pprof"};
    struct slice stem = slice_of(output ?: "perfglass");
    series->extension = extensions[0];
    for (size_t i = 0; i < COUNT_OF(extensions); i++) {
        if (slice_ends_with(stem, slice_of(extensions[i]))) {
            series->extension = extensions[i];
            stem.size -= strlen(extensions[i]);
            break;
        }
    }
    struct stat status;
    bool is_folder = output && stat(output, &status) == 0 && S_ISDIR(status.st_mode);
    if (snprintf(series->stem, sizeof series->stem, "%.*s%s-%s", SLICE_ARGS(stem),
                 is_folder ? "/perfglass" : "", clock_timestamp().text) >= PATH_MAX)
        return error_system(ENAMETOOLONG, "cannot name the results");
    return NULL;
}

static void show_summary(const struct rotation *rotation, const struct series *series)
{
    char lead[64];
    snprintf(lead, sizeof lead, "%s samples",
             format_count((int64_t)rotation_samples(rotation)).text);
    console_summary(rotation_quality(rotation), lead,
                    1U << QUALITY_LOST | 1U << QUALITY_THROTTLED | 1U << QUALITY_TRUNCATED_STACKS |
                        1U << QUALITY_UNNAMED_FRAMES);
    if (!series->deliver)
        console_say("wrote %s files, named %s-NUMBER%s", format_count(series->finished).text,
                    series->stem, series->extension);
}

static struct error *rotate_here(const struct collect_options *collect,
                                 struct invocation *invocation,
                                 const struct rotation_options *options)
{
    struct target_spec target = collect->target;
    target.command = invocation->launch;
    OWNED(session_destroy) struct session *session = NULL;
    OWNED(rotation_destroy) struct rotation *rotation = NULL;
    TRY(session_create(&session));
    TRY(rotation_start(options, session, &target, &rotation));
    struct error *error = invocation->agent ? agent_report_start(invocation->agent, 0) : NULL;
    for (bool over = false; !error && !over && !interrupt_received();) {
        error = rotation_wait(rotation, POLL_MS, &over);
        console_progress("%s samples (Ctrl-C stops)",
                         format_count((int64_t)rotation_samples(rotation)).text);
    }
    error = error_first(error, rotation_stop(rotation));
    console_clear_progress();
    if (error)
        collect_let_command_finish(session, &target, error);
    else
        show_summary(rotation, options->series);
    return error_first(error, collect_end_command(session, invocation));
}

struct error *rotate_run(const struct collect_options *collect, struct invocation *invocation,
                         struct rotation_options options, int64_t keep)
{
    if (options.period_ns < SHORTEST_PERIOD_NS)
        return error_usage("--rotate needs a period of 100ms or more");
    if (!invocation->agent && collect->save && !strcmp(collect->save, "-"))
        return error_usage(
            "--rotate writes many files: name them with -o NAME.glass or NAME.pb.gz");
    SCOPED(series_deinit) struct series series = {.keep = keep};
    TRY(name_series(&series, collect->save));
    options.series = &series;
    options.pprof = strcmp(series.extension, ".glass") != 0;
    interrupt_catch();
    if (collect_is_remote(collect))
        return hosts_collect(&collect->remote, invocation,
                             &(struct hosts_job){.shows_progress = true, .series = &series});
    if (invocation->agent) {
        series.deliver = agent_deliver_file;
        series.context = invocation->agent;
        options.hostname = invocation->agent->label;
    }
    return rotate_here(collect, invocation, &options);
}
