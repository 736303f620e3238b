#include "formats/spool.h"

#include "base/bounds.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

struct error *spool_create(int *fd)
{
    const char *folder = secure_getenv("TMPDIR");
    folder = folder && *folder ? folder : "/tmp";
    OWNED(free) char *path = NULL;
    if (asprintf(&path, "%s/perfglass-XXXXXX", folder) < 0) {
        path = NULL;
        return error_no_memory();
    }
    *fd = mkostemp(path, O_CLOEXEC);
    if (*fd < 0)
        return error_system(errno, "cannot make a temporary file in %s (TMPDIR chooses the folder)",
                            folder);
    unlink(path);
    return NULL;
}

static struct error *copy_input(struct input *input, int fd)
{
    SCOPED(writer_deinit) struct writer copy = writer_to_fd(fd, "a temporary file in TMPDIR");
    for (;;) {
        struct slice bytes;
        TRY(input_peek(input, 1, &bytes));
        if (!bytes.size)
            break;
        writer_slice(&copy, bytes);
        TRY(writer_status(&copy));
        input_consume(input, bytes.size);
        if (input_offset(input) > LIMIT_COPY_BYTES &&
            input_offset(input) / LIMIT_COPY_EXPANSION > input_stored_offset(input))
            return error_new("%s expands to more than the limit of %d times its size, and could "
                             "fill TMPDIR; decompress it first if that is expected",
                             input_name(input), LIMIT_COPY_EXPANSION);
    }
    TRY(writer_flush(&copy));
    return lseek(fd, 0, SEEK_SET) ? error_system(errno, "cannot rewind a temporary file") : NULL;
}

struct error *spool_input(struct input *input, int *fd, uint64_t *size)
{
    int plain_fd = input_plain_fd(input, size);
    if (plain_fd >= 0) {
        *fd = fcntl(plain_fd, F_DUPFD_CLOEXEC, 0);
        return *fd < 0 ? error_system(errno, "cannot read %s", input_name(input)) : NULL;
    }
    OWNED(close) int copy_fd = -1;
    TRY(spool_create(&copy_fd));
    TRY(copy_input(input, copy_fd));
    *size = input_offset(input);
    *fd = take_fd(&copy_fd);
    return NULL;
}

struct error *spool_read(int fd, uint64_t offset, void *buffer, size_t size, size_t *got)
{
    for (*got = 0; *got < size;) {
        ssize_t part = TEMP_FAILURE_RETRY(
            pread(fd, (char *)buffer + *got, size - *got, (off_t)(offset + *got)));
        if (part < 0)
            return error_system(errno, "reading failed");
        if (!part)
            break;
        *got += (size_t)part;
    }
    return NULL;
}
