/* Whole-file reads, and outputs that appear only when they are complete. */
#pragma once

#include "base/writer.h"

/* Appends all that `fd` gives to a memory writer; more than `limit` bytes is an error. */
MUST_CHECK struct error *file_read_fd(int fd, const char *name, size_t limit,
                                      struct writer *contents);
MUST_CHECK struct error *file_read(const char *path, size_t limit, struct writer *contents);

/* Whether fewer than two are left: for failures whose own errno has been lost on the way. */
bool is_out_of_descriptors(void);

/* Written under a temporary name and renamed by output_commit(), so that a failure leaves neither
 * a half-made file nor a damaged older one. Devices and pipes are written directly. */
struct output {
    struct writer writer;
    char *path, *temporary_path;
    bool owns_fd;
    bool keeps_old; /* output_commit() renames an existing file to NAME.old */
};

/* NULL or "-" is standard output. A zeroed output may be passed to output_deinit(). */
MUST_CHECK struct error *output_open(struct output *output, const char *path);
/* For recordings: only the owner can read the file, and an older one is kept. */
MUST_CHECK struct error *output_open_private(struct output *output, const char *path);
/* The descriptor stays open, so a file that streams can take its name early. */
MUST_CHECK struct error *output_commit(struct output *output);
/* Discards a file that was not committed. */
void output_deinit(struct output *output);
