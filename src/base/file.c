#include "base/file.h"

#include "base/clock.h"
#include "base/scope.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

struct error *file_read_fd(int fd, const char *name, size_t limit, struct writer *contents)
{
    for (size_t total = 0; total <= limit;) {
        size_t wanted = MAX(total, 4096);
        char *room = writer_reserve(contents, wanted);
        TRY_ALLOC(room);
        ssize_t got = read(fd, room, wanted);
        if (got == 0)
            return NULL;
        if (got < 0 && errno != EINTR)
            return error_system(errno, "cannot read %s", name);
        contents->size += (size_t)MAX(got, 0);
        total += (size_t)MAX(got, 0);
    }
    return error_new("%s is larger than the limit of %zu bytes", name, limit);
}

struct error *file_read(const char *path, size_t limit, struct writer *contents)
{
    OWNED(close) int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_system(errno, "cannot open %s", path);
    return file_read_fd(fd, path, limit, contents);
}

bool is_out_of_descriptors(void)
{
    OWNED(close) int first = open("/", O_PATH | O_CLOEXEC);
    OWNED(close) int second = first < 0 ? -1 : dup(first);
    return second < 0 && errno == EMFILE;
}

/* Renaming onto the resolved path keeps a symbolic link in place. realpath() follows links that the
 * kernel refuses to, such as another user's in /tmp, so it must arrive where the kernel did. */
static char *resolve_to(const char *path, const struct stat *found)
{
    OWNED(free) char *resolved = realpath(path, NULL);
    struct stat status;
    return resolved && lstat(resolved, &status) == 0 && status.st_dev == found->st_dev &&
                   status.st_ino == found->st_ino
               ? TAKE(resolved)
               : NULL;
}

static struct error *output_open_beside(struct output *output, const char *path, mode_t mode,
                                        int *fd)
{
    if (!output->path)
        TRY_ALLOC(output->path = strdup(path));
    struct slice name = slice_base_name(slice_of(output->path));
    OWNED(free) char *temporary = NULL;
    if (asprintf(&temporary, "%.*s.perfglass-%d-%" PRIx64, (int)(name.data - output->path),
                 output->path, gettid(), clock_now_ns()) < 0) {
        temporary = NULL;
        return error_no_memory();
    }
    *fd = open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (*fd < 0)
        return error_system(errno, "cannot write %s", path);
    output->temporary_path = TAKE(temporary);
    return NULL;
}

static struct error *output_open_as(struct output *output, const char *path, bool is_private)
{
    *output = (struct output){.writer = writer_to_fd(STDOUT_FILENO, "standard output")};
    if (!path || !strcmp(path, "-") || !strcmp(path, "/dev/stdout"))
        return NULL;
    struct stat status;
    bool exists = stat(path, &status) == 0;
    int fd = -1;
    if (exists && !S_ISREG(status.st_mode)) {
        TRY_ALLOC(output->path = strdup(path));
        fd = open(path, O_WRONLY | O_CLOEXEC);
        if (fd < 0)
            return error_system(errno, "cannot write %s", path);
    } else {
        mode_t usual = exists ? status.st_mode & 0777 : 0666;
        output->path = exists ? resolve_to(path, &status) : NULL;
        output->keeps_old = is_private && exists;
        TRY(output_open_beside(output, path, is_private ? 0600 : usual, &fd));
    }
    output->writer = writer_to_fd(fd, output->path);
    output->owns_fd = true;
    return NULL;
}

struct error *output_open(struct output *output, const char *path)
{
    return output_open_as(output, path, false);
}

struct error *output_open_private(struct output *output, const char *path)
{
    return output_open_as(output, path, true);
}

static struct error *keep_as_old(const char *path)
{
    char old[PATH_MAX + sizeof ".old"];
    snprintf(old, sizeof old, "%s.old", path);
    return rename(path, old) < 0 ? error_system(errno, "cannot keep %s as %s", path, old) : NULL;
}

struct error *output_commit(struct output *output)
{
    TRY(writer_flush(&output->writer));
    if (output->temporary_path && output->keeps_old)
        TRY(keep_as_old(output->path));
    if (output->temporary_path && rename(output->temporary_path, output->path) < 0)
        return error_system(errno, "cannot write %s", output->path);
    free(TAKE(output->temporary_path));
    return NULL;
}

void output_deinit(struct output *output)
{
    if (output->owns_fd)
        close(output->writer.fd);
    if (output->temporary_path)
        unlink(output->temporary_path);
    writer_deinit(&output->writer);
    free(output->temporary_path);
    free(output->path);
    *output = (struct output){0};
}
