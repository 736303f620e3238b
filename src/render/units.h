/* Numbers for people. The result lives to the end of the full expression: use it as
 * `printf("%s", format_count(n).text)`. */
#pragma once

#include <stdint.h>

struct number_text {
    char text[40];
};

struct number_text format_count(int64_t count);          /* 1,234,567 */
struct number_text format_duration(int64_t duration_ns); /* 850 ns, 12.3 us, 4.56 ms, 7.89 s */
struct number_text format_bytes(int64_t bytes);          /* 512 B, 4.00 KiB */
struct number_text format_real(double value);            /* 0.7709, 12.35, 1,234,568 */
