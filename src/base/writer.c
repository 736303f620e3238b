#include "base/writer.h"

#include "base/scope.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>

enum { FILE_BUFFER_BYTES = 128 * 1024, FIRST_MEMORY_BYTES = 256 };

void writer_deinit(struct writer *writer)
{
    free(writer->data);
    writer->data = NULL;
    writer->size = writer->capacity = 0;
}

static void writer_drain(struct writer *writer)
{
    for (size_t done = 0; done < writer->size && !writer->errnum;) {
        ssize_t written = write(writer->fd, writer->data + done, writer->size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno == EAGAIN) /* a parent may have left a shared pipe non-blocking */
            poll(&(struct pollfd){.fd = writer->fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            writer->errnum = errno;
    }
    writer->size = 0;
}

bool writer_make_room(struct writer *writer, size_t size)
{
    if (writer->fd >= 0)
        writer_drain(writer);
    if (writer->errnum)
        return false;
    if (size < writer->capacity - writer->size)
        return true;
    size_t least = writer->fd >= 0 ? FILE_BUFFER_BYTES : FIRST_MEMORY_BYTES;
    size_t capacity = MAX(MAX(least, writer->capacity * 2), writer->size + size + 1);
    char *data = size < SIZE_MAX / 4 ? realloc(writer->data, capacity) : NULL;
    if (!data) {
        writer->errnum = ENOMEM;
        return false;
    }
    writer->data = data;
    writer->capacity = capacity;
    return true;
}

struct error *writer_status(const struct writer *writer)
{
    if (!writer->errnum)
        return NULL;
    return writer->fd < 0 ? error_no_memory()
                          : error_system(writer->errnum, "cannot write %s", writer->name);
}

struct error *writer_flush(struct writer *writer)
{
    if (writer->fd >= 0)
        writer_drain(writer);
    return writer_status(writer);
}

void writer_format(struct writer *writer, const char *format, ...)
{
    for (size_t guess = 128;;) {
        char *room = writer_reserve(writer, guess);
        if (!room)
            return;
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(room, guess + 1, format, arguments);
        va_end(arguments);
        if (length < 0) {
            writer->errnum = errno;
            return;
        }
        if ((size_t)length <= guess) {
            writer->size += (size_t)length;
            return;
        }
        guess = (size_t)length;
    }
}

void writer_repeat(struct writer *writer, char byte, size_t count)
{
    char *room = writer_reserve(writer, count);
    if (room) {
        memset(room, byte, count);
        writer->size += count;
    }
}

void writer_unsigned(struct writer *writer, uint64_t value)
{
    char digits[20];
    size_t start = sizeof digits;
    do {
        digits[--start] = (char)('0' + value % 10);
        value /= 10;
    } while (value);
    writer_bytes(writer, digits + start, sizeof digits - start);
}

void writer_signed(struct writer *writer, int64_t value)
{
    if (value < 0)
        writer_char(writer, '-');
    writer_unsigned(writer, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void writer_varint(struct writer *writer, uint64_t value)
{
    char *room = writer_reserve(writer, 10);
    if (!room)
        return;
    size_t length = 0;
    for (; value >= 0x80; value >>= 7)
        room[length++] = (char)(value | 0x80);
    room[length++] = (char)value;
    writer->size += length;
}

struct slice writer_contents(struct writer *writer)
{
    if (!writer->data)
        return SLICE("");
    writer->data[writer->size] = '\0'; /* writer_reserve() always leaves this byte */
    return (struct slice){writer->data, writer->size};
}
