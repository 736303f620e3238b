/* cmocka, and assertions for our errors and slices. A program runs the case that its argument
 * names, or all. */
#pragma once

#include "base/error.h"
#include "base/slice.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

static inline void check_ok(struct error *error, const char *file, int line)
{
    if (!error)
        return;
    print_error("%s\n", error->message);
    _fail(file, line);
    abort(); /* not reached; tells the analyzer so */
}

static inline void check_fails(struct error *error, const char *words, const char *file, int line)
{
    if (!error || !strstr(error->message, words)) {
        print_error("expected an error with \"%s\", got: %s\n", words,
                    error ? error->message : "none");
        _fail(file, line);
    }
    error_free(error);
}

static inline void check_slice(struct slice actual, const char *expected, const char *file,
                               int line)
{
    if (!slice_equal(actual, slice_of(expected))) {
        print_error("\"%.*s\" != \"%s\"\n", SLICE_ARGS(actual), expected);
        _fail(file, line);
    }
}

#define assert_ok(call) check_ok(call, __FILE__, __LINE__)
#define assert_fails(call, words) check_fails(call, words, __FILE__, __LINE__)
#define assert_slice(actual, expected) check_slice(actual, expected, __FILE__, __LINE__)

#define UNIT_MAIN(...)                                    \
    int main(int argc, char **argv)                       \
    {                                                     \
        const struct CMUnitTest tests[] = {__VA_ARGS__};  \
        if (argc > 1)                                     \
            cmocka_set_test_filter(argv[1]);              \
        return cmocka_run_group_tests(tests, NULL, NULL); \
    }
