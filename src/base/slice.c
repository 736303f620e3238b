#include "base/slice.h"

static bool is_blank(char byte)
{
    return byte == ' ' || byte == '\t' || byte == '\r' || byte == '\n';
}

static struct slice slice_trim_start(struct slice text)
{
    while (text.size && is_blank(text.data[0]))
        text = slice_from(text, 1);
    return text;
}

struct slice slice_trim(struct slice text)
{
    while (text.size && is_blank(text.data[text.size - 1]))
        text.size--;
    return slice_trim_start(text);
}

struct slice slice_take_until(struct slice *text, char separator)
{
    struct slice taken = *text;
    const char *found = text->size ? memchr(text->data, separator, text->size) : NULL;
    if (found) {
        taken.size = (size_t)(found - text->data);
        *text = slice_from(*text, taken.size + 1);
    } else if (text->size) {
        *text = slice_from(*text, text->size);
    }
    return taken;
}

struct slice slice_take_word(struct slice *text)
{
    *text = slice_trim_start(*text);
    struct slice word = {text->data, 0};
    while (word.size < text->size && !is_blank(text->data[word.size]))
        word.size++;
    if (word.size)
        *text = slice_from(*text, word.size);
    return word;
}

static unsigned digit_value(char byte)
{
    if (byte >= '0' && byte <= '9')
        return (unsigned)(byte - '0');
    unsigned letter = (unsigned)(byte | 0x20) - 'a';
    return letter < 6 ? letter + 10 : 16;
}

bool slice_take_number(struct slice *text, unsigned base, uint64_t *value)
{
    uint64_t number = 0;
    size_t length = 0;
    for (; length < text->size && digit_value(text->data[length]) < base; length++)
        if (__builtin_mul_overflow(number, base, &number) ||
            __builtin_add_overflow(number, digit_value(text->data[length]), &number))
            return false;
    if (!length)
        return false;
    *text = slice_from(*text, length);
    *value = number;
    return true;
}

bool slice_to_number(struct slice text, unsigned base, uint64_t *value)
{
    return slice_take_number(&text, base, value) && !text.size;
}

bool slice_to_scaled(struct slice text, int64_t unit, int64_t *value)
{
    uint64_t whole = 0, fraction = 0, divisor = 1;
    bool has_digits = slice_take_number(&text, 10, &whole);
    if (slice_skip(&text, SLICE("."))) {
        for (; text.size && digit_value(text.data[0]) < 10; text = slice_from(text, 1)) {
            has_digits = true;
            if (divisor < 1000000000000000000ULL) {
                fraction = fraction * 10 + digit_value(text.data[0]);
                divisor *= 10;
            }
        }
    }
    __int128_t total = (__int128_t)whole * unit + (__int128_t)fraction * unit / divisor;
    if (!has_digits || text.size || total > INT64_MAX)
        return false;
    *value = (int64_t)total;
    return true;
}

struct slice slice_base_name(struct slice path)
{
    const char *slash = path.size ? memrchr(path.data, '/', path.size) : NULL;
    return slash ? slice_from(path, (size_t)(slash + 1 - path.data)) : path;
}
