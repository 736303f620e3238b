/* Some formats put what is needed first at their end. A nameless temporary file holds the rest
 * meanwhile, so that memory does not grow with it. */
#pragma once

#include "formats/input.h"

/* In $TMPDIR, or else /tmp. */
MUST_CHECK struct error *spool_create(int *fd);

/* A descriptor, which the caller closes, for all of an input that is still unread: of the file
 * itself where that is plain, else of a copy. input_open_fd() reads it from the start each time. */
MUST_CHECK struct error *spool_input(struct input *input, int *fd, uint64_t *size);

/* Fills `buffer`; `*got` is less than `size` only at the end of the file. */
MUST_CHECK struct error *spool_read(int fd, uint64_t offset, void *buffer, size_t size,
                                    size_t *got);
