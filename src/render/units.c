#include "render/units.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

struct number_text format_count(int64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRId64, count);
    struct number_text number = {{0}};
    for (int from = 0, to = 0; from < length; from++) {
        if (from > (count < 0) && (length - from) % 3 == 0)
            number.text[to++] = ',';
        number.text[to++] = digits[from];
    }
    return number;
}

static struct number_text format_scaled(int64_t whole, double step, const char *const *units)
{
    double value = (double)whole;
    int unit = 0;
    for (; units[unit + 1] && fabs(value) >= step - 0.5; unit++)
        value /= step;
    int decimals = unit ? (fabs(value) < 99.95) + (fabs(value) < 9.995) : 0;
    struct number_text number;
    snprintf(number.text, sizeof number.text, "%.*f %s", decimals, value, units[unit]);
    return number;
}

struct number_text format_duration(int64_t duration_ns)
{
    return format_scaled(duration_ns, 1000, (const char *const[]){"ns", "us", "ms", "s", NULL});
}

struct number_text format_bytes(int64_t bytes)
{
    return format_scaled(bytes, 1024, (const char *const[]){"B", "KiB", "MiB", "GiB", "TiB", NULL});
}

struct number_text format_real(double value)
{
    if (fabs(value) >= 1000 && fabs(value) < 1e18)
        return format_count(llround(value));
    struct number_text number;
    snprintf(number.text, sizeof number.text, "%.4g", value);
    return number;
}
