#include "base/utf8.h"

uint32_t utf8_take(struct slice *text)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *bytes = (const unsigned char *)text->data;
    size_t available = text->size;
    *text = slice_from(*text, 1);
    if (bytes[0] < 0x80)
        return bytes[0];
    size_t length = (size_t)__builtin_clz(~((unsigned)bytes[0] << 24));
    if (length < 2 || length > 4 || length > available)
        return UTF8_REPLACEMENT;
    uint32_t character = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return UTF8_REPLACEMENT;
        character = character << 6 | (bytes[i] & 0x3f);
    }
    if (character < smallest[length] || character > 0x10ffff ||
        (character >= 0xd800 && character < 0xe000))
        return UTF8_REPLACEMENT;
    *text = slice_from(*text, length - 1);
    return character;
}

void utf8_write(struct writer *out, uint32_t character)
{
    if (character < 0x80) {
        writer_char(out, (char)character);
        return;
    }
    int following = 1 + (character >= 0x800) + (character >= 0x10000);
    writer_char(out, (char)(0xff80U >> following | character >> 6 * following));
    while (following--)
        writer_char(out, (char)(0x80 | (character >> 6 * following & 0x3f)));
}

void utf8_write_valid(struct writer *out, struct slice text)
{
    while (text.size)
        utf8_write(out, utf8_take(&text));
}

size_t utf8_length(struct slice text)
{
    size_t length = 0;
    for (; text.size; length++)
        utf8_take(&text);
    return length;
}

struct slice utf8_prefix(struct slice text, size_t characters)
{
    struct slice rest = text;
    while (rest.size && characters--)
        utf8_take(&rest);
    return (struct slice){text.data, text.size - rest.size};
}
