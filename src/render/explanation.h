/* An explanation in words, for someone who is not a kernel developer. */
#pragma once

#include "base/writer.h"
#include "model/explanation.h"

MUST_CHECK struct error *render_explanation_text(struct writer *out,
                                                 const struct explanation *explanation,
                                                 struct model *model);
