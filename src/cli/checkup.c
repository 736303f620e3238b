#include "cli/checkup.h"

#include "cli/console.h"

struct error *checkup_warn(enum concern concern, bool is_strict)
{
    SCOPED(checkup_deinit) struct checkup checkup = {0};
    TRY(checkup_run(THIS_HOST, concern, &checkup));
    VECTOR_EACH(finding, &checkup.findings)
        console_say("%s: %s; %s", is_strict ? "error" : "warning", finding->state, finding->remedy);
    if (!is_strict || !checkup.findings.count)
        return NULL;
    return error_new("not started, because of --strict and the %s above",
                     checkup.findings.count == 1 ? "finding" : "findings");
}
