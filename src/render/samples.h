/* Prints each sample as it arrives, leaf first, in the layout of `perf script`. */
#pragma once

#include "base/writer.h"
#include "model/model.h"
#include "model/sink.h"

struct sample_printer {
    struct sink sink;
    struct model *model;
    struct writer *out;
    bool lines; /* each frame's file and line, under it */
};

void sample_printer_init(struct sample_printer *printer, struct model *model, struct writer *out,
                         bool lines);
