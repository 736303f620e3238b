/* Buffered output to a descriptor, or to memory. The first failure is kept and later output is
 * dropped: write freely, then check writer_flush() or writer_status() once. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

struct writer {
    char *data; /* in memory mode, all that was written; set `size` to 0 to reuse it */
    size_t size, capacity;
    int fd; /* -1 in memory mode */
    int errnum;
    const char *name; /* for messages; borrowed */
};

static inline struct writer writer_to_fd(int fd, const char *name)
{
    return (struct writer){.fd = fd, .name = name};
}

static inline struct writer writer_to_memory(void)
{
    return (struct writer){.fd = -1};
}

/* Neither flushes nor closes. */
void writer_deinit(struct writer *writer);
MUST_CHECK struct error *writer_flush(struct writer *writer);
MUST_CHECK struct error *writer_status(const struct writer *writer);

bool writer_make_room(struct writer *writer, size_t size);

/* Room for `size` bytes, or NULL after a failure. Add what you used to `writer->size`. */
static inline char *writer_reserve(struct writer *writer, size_t size)
{
    if (size >= writer->capacity - writer->size && !writer_make_room(writer, size))
        return NULL;
    return writer->data + writer->size;
}

static inline void writer_bytes(struct writer *writer, const void *data, size_t size)
{
    char *room = size ? writer_reserve(writer, size) : NULL;
    if (room) {
        memcpy(room, data, size);
        writer->size += size;
    }
}

static inline void writer_char(struct writer *writer, char byte)
{
    writer_bytes(writer, &byte, 1);
}

static inline void writer_slice(struct writer *writer, struct slice text)
{
    writer_bytes(writer, text.data, text.size);
}

static inline void writer_text(struct writer *writer, const char *text)
{
    writer_slice(writer, slice_of(text));
}

PRINTF_LIKE(2, 3) void writer_format(struct writer *writer, const char *format, ...);
void writer_repeat(struct writer *writer, char byte, size_t count);
void writer_unsigned(struct writer *writer, uint64_t value);
void writer_signed(struct writer *writer, int64_t value);
/* Unsigned LEB128. */
void writer_varint(struct writer *writer, uint64_t value);

/* What a memory writer holds, with a NUL after it. Valid until the next write. */
struct slice writer_contents(struct writer *writer);
