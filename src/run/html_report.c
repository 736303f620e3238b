#include "run/html_report.h"

#include "analyze/activity.h"
#include "analyze/call_plots.h"
#include "render/findings.h"
#include "render/profile.h"

struct html_report {
    struct sink sink;
    const struct report_options *options;
    struct model *model;
    VECTOR(struct sink *) analyses;

    struct activity activity;
    struct call_pipeline calls;
    struct row_sink rows;
    struct call_summary summary;
    struct call_plot plot;
};

static struct error *html_consume(struct sink *sink, const struct event *events, size_t count)
{
    VECTOR_EACH(analysis, &CONTAINER_OF(sink, struct html_report, sink)->analyses)
        TRY(sink_consume(*analysis, events, count));
    return NULL;
}

static struct error *html_finish(struct sink *sink)
{
    VECTOR_EACH(analysis, &CONTAINER_OF(sink, struct html_report, sink)->analyses)
        TRY(sink_finish(*analysis));
    return NULL;
}

static struct error *html_add_row(struct row_sink *sink, const struct call_row *row)
{
    struct html_report *report = CONTAINER_OF(sink, struct html_report, rows);
    TRY(activity_add_call(&report->activity, row));
    TRY(report->summary.sink.add(&report->summary.sink, row));
    return report->plot.sink.add(&report->plot.sink, row);
}

static struct error *html_add_total(struct row_sink *sink, const struct call_total_event *total)
{
    struct row_sink *summary = &CONTAINER_OF(sink, struct html_report, rows)->summary.sink;
    return summary->add_total(summary, total);
}

struct error *html_report_create(const struct report_options *options, struct model *model,
                                 struct html_report **report)
{
    struct html_report *made = *report = calloc(1, sizeof *made);
    TRY_ALLOC(made);
    made->sink = (struct sink){html_consume, NULL, html_finish};
    made->options = options;
    made->model = model;
    made->rows = (struct row_sink){html_add_row, html_add_total};
    /* First, since it sets the clock for the rest. */
    activity_init(&made->activity, model);
    TRY(vector_push(&made->analyses, &made->activity.sink));

    const struct page_options *page = &options->page;
    call_summary_init(&made->summary, model);
    call_plot_init(&made->plot, page->plot ? *page->plot : CALL_PLOT_CCDF, model);
    struct call_options calls = page->calls ? *page->calls : (struct call_options)CALL_OPTIONS_ALL;
    return vector_push(&made->analyses,
                       call_pipeline_init(&made->calls, &calls, model, &made->rows));
}

struct sink *html_report_sink(struct html_report *report)
{
    return &report->sink;
}

void html_report_destroy(struct html_report *report)
{
    if (!report)
        return;
    vector_deinit(&report->analyses);
    activity_deinit(&report->activity);
    call_pipeline_deinit(&report->calls);
    call_summary_deinit(&report->summary);
    call_plot_deinit(&report->plot);
    free(report);
}

static struct error *add_profiles(struct html_report *report, struct page *page)
{
    const struct profile *profile = &report->activity.profile;
    struct tree_options options = {report->options->split, report->options->lines};
    profile_id first = profile_next_event(profile, 0);
    for (profile_id event = first; event; event = profile_next_event(profile, event)) {
        SCOPED(divided_profile_deinit) struct divided_profile divided = {0};
        SCOPED(writer_deinit) struct writer text = writer_to_memory();
        TRY(activity_divide_profile(&report->activity, event, options, &divided));
        TRY(page_add_profile(page, &divided));
        if (event == first)
            TRY(page_add_profile_findings(page, &divided.tree));
        describe_profile(&text, &divided.tree, report->model);
        page_add_fact(page, "Profile", "%s", writer_contents(&text).data);
        TRY(writer_status(&text));
    }
    return NULL;
}

static struct error *add_calls(struct html_report *report, struct page *page)
{
    SCOPED(table_deinit) struct table table = {0};
    SCOPED(plot_deinit) struct plot plot = {0};
    TRY(call_summary_table(&report->summary, &table));
    page_add_call_findings(page, &table);
    TRY(page_add_latencies(page, &report->activity.latencies));
    page_add_table(page, VIEW_CALLS, "Calls by total time", &table);
    if (!report->plot.plotted)
        return NULL;
    TRY(call_plot_make(&report->plot, &plot));
    return page_add_plot(page, VIEW_CALLS, &plot);
}

struct error *html_report_write(struct html_report *report, const char *title, struct writer *out)
{
    const struct page_options *options = &report->options->page;
    SCOPED(page_deinit) struct page page;
    page_init(&page, report->model);
    page.title = title;
    page.first_view = options->first_view;
    page.inverted = report->options->inverted;
    page.duration_ns = report->activity.end_ns;
    page_add_machine(&page);
    page_add_phases(&page, &report->activity.phases);
    if (options->add_own)
        TRY(options->add_own(options->own, &page));
    TRY(add_profiles(report, &page));
    TRY(add_calls(report, &page));
    return render_page(out, &page);
}
