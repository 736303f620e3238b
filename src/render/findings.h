/* What the summary of a page says about each kind of result. */
#pragma once

#include "render/page.h"

/* The busiest function, the main way into the kernel, and the longest waits. */
MUST_CHECK struct error *page_add_profile_findings(struct page *page,
                                                   const struct divided_profile *profile);
/* From the table of `trace --summary`. `which` says what it covers: "all calls". */
void page_add_call_findings(struct page *page, const struct table *summary, const char *which);
void page_add_explanation_findings(struct page *page, const struct explanation *explanation);
/* From the table of `sched`. */
void page_add_scheduler_findings(struct page *page, const struct table *threads);
