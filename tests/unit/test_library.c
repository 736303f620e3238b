/* The public library, as a guest in someone else's process. */
#include "unit.h"

#include "host/process.h"

#include <errno.h>
#include <fcntl.h>
#include <perfglass.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>

#define assert_done(call) assert_ok((struct error *)(call))

static void assert_refused(perfglass_error *error, int code, const char *words)
{
    assert_int_equal(perfglass_error_code(error), code);
    assert_fails((struct error *)error, words);
}

static size_t count_in(const char *folder)
{
    SCOPED(vector_deinit) int_list numbers = {0};
    assert_ok(process_list_numbers(folder, &numbers));
    return numbers.count;
}

static perfglass_recording *record_command(const char *script)
{
    struct perfglass_options options = {sizeof options,
                                        .command = (const char *[]){"sh", "-c", script, NULL}};
    perfglass_session *session = NULL;
    perfglass_recording *recording = NULL;
    assert_done(perfglass_start(&options, &session));
    assert_int_equal(perfglass_wait(session, -1), 1);
    assert_done(perfglass_stop(session, &recording));
    return recording;
}

static void a_failed_start_undoes_everything(void **state)
{
    size_t fds = count_in("/proc/self/fd");
    const char *const touch[] = {"touch", "ran", NULL}, *const absent[] = {"/absent", NULL};
    const struct perfglass_options attempts[] = {
        {sizeof *attempts, PERFGLASS_CPU | PERFGLASS_COUNTERS, touch, .counter_events = "nonsense"},
        {sizeof *attempts, PERFGLASS_CPU, touch, .pid = 4194303, .capture_path = "a.glass"},
        {sizeof *attempts, PERFGLASS_CPU | PERFGLASS_COUNTERS, absent, .capture_path = "a.glass"},
        {sizeof *attempts, PERFGLASS_CPU, touch, .capture_path = "absent/a.glass"},
    };
    for (size_t i = 0; i < COUNT_OF(attempts); i++) {
        perfglass_session *session = NULL;
        perfglass_error *error = perfglass_start(&attempts[i], &session);
        assert_non_null(error);
        perfglass_error_free(error);
        assert_null(session);
        assert_int_equal(count_in("/proc/self/fd"), fds);
        assert_int_equal(waitpid(-1, NULL, WNOHANG), -1);
        assert_int_equal(access("ran", F_OK) & access("a.glass", F_OK), -1);
    }
    /* The kernel lists a thread for a moment after it has been joined. */
    for (int waited_ms = 0; count_in("/proc/self/task") > 1; waited_ms++) {
        assert_true(waited_ms < 5000);
        usleep(1000);
    }
}

static void structs_of_other_releases(void **state)
{
    struct {
        struct perfglass_options known;
        uint64_t later;
    } options = {{0}, 1};
    perfglass_session *session = NULL;
    assert_refused(perfglass_start(&options.known, &session), EINVAL, "sizeof");
    options.known.size = sizeof options;
    assert_refused(perfglass_start(&options.known, &session), EINVAL, "upgrade");
    options.later = 0;
    assert_done(perfglass_start(&options.known, &session));
    assert_int_equal(perfglass_wait(session, 1), 0);
    perfglass_recording *recording = NULL;
    assert_done(perfglass_stop(session, &recording));

    struct {
        struct perfglass_quality known;
        uint64_t later;
    } quality = {{sizeof quality}, 1};
    assert_done(perfglass_get_quality(recording, &quality.known));
    assert_true(quality.known.complete && quality.known.size == sizeof quality && !quality.later);
    assert_refused(perfglass_get_quality(recording, NULL), EINVAL, "NULL");
    assert_refused(perfglass_get_counter(recording, NULL, "cpi", &(double){0}), ENODATA,
                   "COUNTERS");
    perfglass_close(recording);
}

static void fault_pages(size_t count)
{
    size_t page = (size_t)getpagesize();
    volatile char *bytes =
        mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < count; i++) {
        *bytes = 1;
        madvise((void *)bytes, page, MADV_DONTNEED);
    }
    munmap((void *)bytes, page);
}

static int add_weight(const struct perfglass_sample *sample, void *context)
{
    assert_int_equal(sample->tid, getpid());
    *(uint64_t *)context += sample->weight;
    return 0;
}

/* Unwinding and naming take thousands of faults, on our threads. */
static void phases_count_the_host_and_not_us(void **state)
{
    struct perfglass_options options = {sizeof options, PERFGLASS_CPU | PERFGLASS_COUNTERS,
                                        .counter_events = "page-faults:u"};
    perfglass_session *session = NULL;
    perfglass_recording *recording = NULL;
    assert_done(perfglass_start(&options, &session));
    for (int round = 0; round < 2; round++) {
        assert_done(perfglass_mark(session, "many"));
        fault_pages(20000);
        assert_done(perfglass_mark(session, "few"));
        fault_pages(500);
        usleep(200000);
    }
    assert_done(perfglass_mark(session, NULL));
    fault_pages(3000);
    assert_done(perfglass_stop(session, &recording));

    double many = 0, few = 0;
    uint64_t weight = 0;
    assert_done(perfglass_get_counter(recording, "many", "page-faults:u", &many));
    assert_done(perfglass_get_counter(recording, "few", "page-faults:u", &few));
    assert_in_range((uint64_t)many, 40000, 40100);
    assert_in_range((uint64_t)few, 1000, 1100);
    assert_done(perfglass_each_sample(recording, NULL, add_weight, &weight));
    assert_true(weight > 0);
    assert_refused(perfglass_get_counter(recording, "other", "page-faults:u", &few), EIO,
                   "many, few");
    perfglass_close(recording);
}

static void signals_stay_the_hosts(void **state)
{
    struct sigaction before[SIGSYS + 1] = {0}, after = {0};
    for (int number = 1; number <= SIGSYS; number++)
        sigaction(number, NULL, &before[number]);
    perfglass_recording *recording = record_command("kill -TERM $$; exit 3");
    assert_int_equal(perfglass_exit_status(recording), 128 + SIGTERM);
    for (int number = 1; number <= SIGSYS; number++) {
        sigaction(number, NULL, &after);
        assert_true(after.sa_handler == before[number].sa_handler);
    }

    int ends[2], output = dup(STDOUT_FILENO);
    assert_int_equal(pipe(ends), 0);
    close(ends[0]);
    signal(SIGPIPE, SIG_DFL);
    dup2(ends[1], STDOUT_FILENO);
    perfglass_error *error = perfglass_write(recording, NULL, "json", "-");
    dup2(output, STDOUT_FILENO);
    close(output);
    close(ends[1]);
    assert_refused(error, EPIPE, "cannot write");
    perfglass_close(recording);
}

static void an_ignored_sigchld_is_no_false_success(void **state)
{
    signal(SIGCHLD, SIG_IGN);
    perfglass_recording *recording = record_command("exit 3");
    signal(SIGCHLD, SIG_DFL);
    assert_int_equal(perfglass_exit_status(recording), -1);
    perfglass_close(recording);
}

UNIT_MAIN(cmocka_unit_test(a_failed_start_undoes_everything),
          cmocka_unit_test(structs_of_other_releases),
          cmocka_unit_test(phases_count_the_host_and_not_us),
          cmocka_unit_test(signals_stay_the_hosts),
          cmocka_unit_test(an_ignored_sigchld_is_no_false_success))
