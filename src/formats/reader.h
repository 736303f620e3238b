/* Reads any supported file into a model and a sink. Formats are told apart by content. A new
 * format is one `struct reader` and one row in reader.c. */
#pragma once

#include "formats/input.h"
#include "model/model.h"
#include "model/sink.h"

struct read_options {
    const char *symfs;    /* a root folder for the binaries that a perf.data names */
    const char *kallsyms; /* the kernel symbols of the machine that wrote it */
    struct progress *progress;
    bool samples_only; /* the sink wants no other events: every tracepoint then gives samples */
    bool no_samples;   /* the sink wants none, so a reader may spare itself their stacks */
};

struct read_request {
    struct input *input;
    uint32_t input_index; /* for `event.input` and the model's properties */
    const struct read_options *options;
    struct model *model;
    struct sink *sink;
};

struct reader {
    /* How much recognise() wants to see. It gets less only from a shorter input. */
    size_t head_bytes;
    bool (*recognise)(struct slice head);
    /* Never finishes the sink. A cut-off input delivers what it holds, and then either returns
     * ERROR_CUT_OFF or, where that is a normal end for the format, sets `quality.incomplete`. */
    struct error *(*read)(const struct read_request *request);
};

/* For an input that is in the model already. A NULL reader is chosen by the content. */
MUST_CHECK struct error *read_with(const struct reader *reader, const struct read_request *request);

/* Both add an input to the model. An empty input gives no events. */
MUST_CHECK struct error *read_input(struct input *input, const struct read_options *options,
                                    struct model *model, struct sink *sink);
MUST_CHECK struct error *read_path(const char *path, const struct read_options *options,
                                   struct model *model, struct sink *sink);
