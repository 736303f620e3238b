/* Borrowed bytes with a length: any content, and no NUL needed at the end. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct slice {
    const char *data;
    size_t size;
};

#define SLICE(literal) ((struct slice){literal, sizeof(literal) - 1})
#define BYTE_ORDER_MARK SLICE("\xef\xbb\xbf")
/* For printf("%.*s"). */
#define SLICE_ARGS(slice) (int)(slice).size, (slice).data

static inline struct slice slice_of(const char *text)
{
    return (struct slice){text, strlen(text)};
}

static inline bool slice_starts_with(struct slice text, struct slice prefix)
{
    return text.size >= prefix.size &&
           (!prefix.size || !memcmp(text.data, prefix.data, prefix.size));
}

static inline bool slice_equal(struct slice left, struct slice right)
{
    return left.size == right.size && slice_starts_with(left, right);
}

static inline struct slice slice_from(struct slice text, size_t start)
{
    return (struct slice){text.data + start, text.size - start};
}

static inline bool slice_ends_with(struct slice text, struct slice suffix)
{
    return text.size >= suffix.size &&
           slice_equal(slice_from(text, text.size - suffix.size), suffix);
}

/* Removes `prefix` if it is there. */
static inline bool slice_skip(struct slice *text, struct slice prefix)
{
    if (!slice_starts_with(*text, prefix))
        return false;
    *text = slice_from(*text, prefix.size);
    return true;
}

/* Removes `suffix` if it is there. */
static inline bool slice_drop_suffix(struct slice *text, struct slice suffix)
{
    bool found = slice_ends_with(*text, suffix);
    text->size -= found ? suffix.size : 0;
    return found;
}

/* Without spaces, tabs, CR and LF at either end. */
struct slice slice_trim(struct slice text);
/* Removes and returns what precedes the first `separator`, or all if there is none. */
struct slice slice_take_until(struct slice *text, char separator);
/* Removes and returns the next run of bytes that are not white space. */
struct slice slice_take_word(struct slice *text);
/* Removes leading digits of base 10 or 16 (no prefix). False if there are none, or on overflow. */
bool slice_take_number(struct slice *text, unsigned base, uint64_t *value);
/* As slice_take_number(), but the number must be all of `text`. */
bool slice_to_number(struct slice text, unsigned base, uint64_t *value);
/* Reads "12" or "12.345" as a multiple of `unit`, exactly and in any locale; digits finer than 1
 * are dropped. */
bool slice_to_scaled(struct slice text, int64_t unit, int64_t *value);
/* What follows the last slash. */
struct slice slice_base_name(struct slice path);
