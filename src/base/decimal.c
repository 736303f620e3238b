#include "base/decimal.h"

#include "base/scope.h"

#include <ctype.h>
#include <locale.h>
#include <math.h>

bool decimal_take(struct slice *text, double *value)
{
    char digits[64] = "", *end = digits;
    if (!text->size || !isdigit((unsigned char)text->data[0]))
        return false;
    memcpy(digits, text->data, MIN(text->size, sizeof digits - 1));
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (!plain)
        return false;
    *value = strtod_l(digits, &end, plain);
    freelocale(plain);
    if (!isfinite(*value))
        return false;
    *text = slice_from(*text, (size_t)(end - digits));
    return true;
}
