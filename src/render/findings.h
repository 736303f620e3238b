/* What the summary of a page says about each kind of result. */
#pragma once

#include "render/page.h"

/* The busiest function, the main way into the kernel, and the longest waits. */
MUST_CHECK struct error *page_add_profile_findings(struct page *page, const struct call_tree *tree);
/* From the table of `trace --summary`. */
void page_add_call_findings(struct page *page, const struct table *summary);
