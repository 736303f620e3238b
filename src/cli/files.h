/* The files that a command line names: inputs to read, and the format of the output. */
#pragma once

#include "base/file.h"
#include "cli/command.h"
#include "formats/reader.h"

/* --symfs and --kallsyms, for a group whose struct is `struct read_options`. */
extern const struct option_spec read_option_specs[];

struct inputs {
    struct model model;
    struct error *cut_off; /* the first input that ended early */
};

/* Reads the files, or standard input if there are none, and finishes the sink. A cut-off input
 * does not stop it, so that the command can still show its result. */
MUST_CHECK struct error *inputs_read(struct inputs *inputs, const text_list *files,
                                     const struct read_options *options, struct sink *sink);
/* The same, but leaves the sink unfinished. */
MUST_CHECK struct error *inputs_feed(struct inputs *inputs, const text_list *files,
                                     const struct read_options *options, struct sink *sink);
/* After the result is written: prints the quality line, and fails if an input was cut off. */
MUST_CHECK struct error *inputs_conclude(struct inputs *inputs);
void inputs_deinit(struct inputs *inputs);

/* As output_open(), and no signal leaves the half-made file behind. */
MUST_CHECK struct error *result_open(struct output *output, const char *path);

enum { FORMAT_UNSET = -1 };

/* The index in `choices` of the format to write: `chosen` if the user gave --format, else the one
 * named by the extension of `path`, else 0. `extensions` adds others, as in "pb.gz=pprof". */
int output_format(int chosen, const char *path, const char *choices, const char *extensions);

/* Refuses an -o that would put a report where a capture belongs. */
MUST_CHECK struct error *outputs_check(const struct command *command, void *settings);
