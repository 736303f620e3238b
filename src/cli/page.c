#include "cli/page.h"

#include "base/file.h"
#include "cli/files.h"

struct error *page_run(const struct page_request *request, struct invocation *invocation)
{
    bool is_live = false;
    TRY(collect_is_wanted(request->collect, invocation, &is_live));
    SCOPED(inputs_deinit) struct inputs inputs = {0};
    SCOPED(output_deinit) struct output output = {0};
    OWNED(report_destroy) struct report *report = NULL;
    OWNED(session_destroy) struct session *session = NULL;
    TRY(result_open(&output, request->output));
    TRY(report_create(SLICE("html"), &(struct report_options){.page = request->page}, &inputs.model,
                      &output.writer, &report));
    if (is_live) {
        TRY(session_create(&session));
        if (!collect_is_remote(request->collect))
            TRY(request->add_collectors(session, request->settings));
        TRY(collect_run(session, request->collect, invocation, "event", &inputs.model,
                        report_sink(report)));
    } else {
        TRY(inputs_read(&inputs, &invocation->files, request->read, report_sink(report)));
    }
    TRY(report_write(report));
    TRY(output_commit(&output));
    return inputs_conclude(&inputs);
}
