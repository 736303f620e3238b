/* Reads text on several threads. Each thread takes a chunk of whole lines, parses it without shared
 * state, waits until all earlier chunks are delivered, and delivers its own while that is still in
 * its cache. Delivery is thus in order and on one thread at a time, but not always the caller's. */
#pragma once

#include "formats/input.h"

enum { CHUNK_MOST_THREADS = 4 };

/* The bytes around a chunk's text that may be read, so that scans can go a word at a time.
 * Those before it are not digits. */
enum { CHUNK_PADDING = 64 };

struct chunk {
    struct slice text;   /* ends with a newline */
    bool lacked_newline; /* the input ended in the middle of the last line */
};

struct chunk_handler {
    /* `thread` is below CHUNK_MOST_THREADS. The text stays valid until deliver() returns. */
    struct error *(*parse)(struct chunk_handler *handler, unsigned thread, struct slice text);
    struct error *(*deliver)(struct chunk_handler *handler, unsigned thread,
                             const struct chunk *chunk);
};

/* Zero in either field picks what suits the machine. */
struct chunk_options {
    unsigned threads;
    size_t chunk_bytes;
};

/* A byte order mark is dropped, and so is a last line that failed decompression cut short. */
MUST_CHECK struct error *chunks_read(struct input *input, struct chunk_options options,
                                     struct chunk_handler *handler);
