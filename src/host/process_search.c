#include "host/process_search.h"

#include <regex.h>
#include <stdio.h>

static struct error *list_own_ancestry(int_list *pids)
{
    struct process_status status;
    for (int pid = getpid(); pid > 0 && process_read_status(pid, &status); pid = status.parent_pid)
        TRY(vector_push(pids, pid));
    return NULL;
}

static bool is_bystander(int pid)
{
    char name[32];
    struct process_status status;
    return process_read_status(pid, &status) && status.parent_pid != getpid() &&
           host_read_line(THIS_HOST, name, sizeof name, "/proc/%d/comm", pid) &&
           strcmp(name, "perfglass") != 0;
}

static bool command_line_matches(int pid, const regex_t *pattern, struct writer *text)
{
    error_free(host_read(THIS_HOST, text, "/proc/%d/cmdline", pid));
    for (size_t i = 0; i < text->size; i++)
        if (!text->data[i])
            text->data[i] = ' ';
    text->size = slice_trim(writer_contents(text)).size;
    return text->size && regexec(pattern, writer_contents(text).data, 0, NULL, 0) == 0;
}

static struct error *search_matching(const regex_t *pattern, int_list *pids)
{
    SCOPED(vector_deinit) int_list all = {0};
    SCOPED(vector_deinit) int_list ancestry = {0};
    SCOPED(writer_deinit) struct writer text = writer_to_memory();
    TRY(list_own_ancestry(&ancestry));
    TRY(process_list_numbers("/proc", &all));
    VECTOR_EACH(pid, &all)
        if (!int_list_has(&ancestry, *pid) && command_line_matches(*pid, pattern, &text) &&
            is_bystander(*pid))
            TRY(vector_push(pids, *pid));
    return writer_status(&text);
}

struct error *process_search_by_name(const char *pattern, int_list *pids)
{
    regex_t compiled;
    int failure = regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB);
    if (failure) {
        char cause[128];
        regerror(failure, &compiled, cause, sizeof cause);
        return error_usage("--name '%s' is not a regular expression: %s", pattern, cause);
    }
    size_t before = pids->count;
    struct error *error = search_matching(&compiled, pids);
    regfree(&compiled);
    if (!error && pids->count == before)
        return error_new(
            "no process has a command line that matches '%s'; 'ps -eo pid,args' lists them",
            pattern);
    return error;
}

typedef VECTOR(uint64_t) inode_list;

static struct error *list_listening_sockets(const char *table, int port, inode_list *inodes)
{
    enum { ADDRESS = 1, STATE = 3, INODE = 9, COLUMNS };
    SCOPED(writer_deinit) struct writer text = writer_to_memory();
    error_free(host_read(THIS_HOST, &text, "/proc/net/%s", table)); /* IPv6 may be absent */
    for (struct slice rest = writer_contents(&text); rest.size;) {
        struct slice line = slice_take_until(&rest, '\n'), columns[COLUMNS];
        for (size_t i = 0; i < COLUMNS; i++)
            columns[i] = slice_take_word(&line);
        slice_take_until(&columns[ADDRESS], ':');
        uint64_t local_port = 0, inode = 0;
        bool listens = slice_equal(columns[STATE], SLICE("0A"));
        if (listens && slice_to_number(columns[ADDRESS], 16, &local_port) &&
            local_port == (uint64_t)port && slice_to_number(columns[INODE], 10, &inode))
            TRY(vector_push(inodes, inode));
    }
    return writer_status(&text);
}

static bool holds_socket(int pid, const inode_list *inodes)
{
    char path[64], link[64];
    SCOPED(vector_deinit) int_list fds = {0};
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    error_free(process_list_numbers(path, &fds)); /* another user's are closed to us */
    VECTOR_EACH(fd, &fds) {
        snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, *fd);
        ssize_t length = readlink(path, link, sizeof link);
        struct slice text = {link, (size_t)MAX(length, 0)};
        uint64_t number = 0;
        if (!slice_skip(&text, SLICE("socket:[")) || !slice_take_number(&text, 10, &number))
            continue;
        VECTOR_EACH(inode, inodes)
            if (*inode == number)
                return true;
    }
    return false;
}

struct error *process_search_by_port(int port, int_list *pids)
{
    SCOPED(vector_deinit) inode_list inodes = {0};
    SCOPED(vector_deinit) int_list all = {0};
    TRY(list_listening_sockets("tcp", port, &inodes));
    TRY(list_listening_sockets("tcp6", port, &inodes));
    if (!inodes.count)
        return error_new("nothing listens on TCP port %d; 'ss -ltnp' lists what does", port);
    size_t before = pids->count;
    TRY(process_list_numbers("/proc", &all));
    VECTOR_EACH(pid, &all)
        if (holds_socket(*pid, &inodes))
            TRY(vector_push(pids, *pid));
    if (pids->count == before)
        return error_new("the process that listens on TCP port %d is not ours to see; run as its "
                         "user or as root",
                         port);
    return NULL;
}
