/* Overflow needs huge values in well-formed files, which changing bytes at random seldom makes. */
#include "fuzz.h"

#include "base/cursor.h"
#include "base/scope.h"
#include "base/writer.h"

#include <ctype.h>
#include <inttypes.h>

struct mutation {
    struct slice data;
    size_t at;
    uint64_t value;
    unsigned *seed;
    struct writer out;
};

static uint64_t extreme_value(unsigned *seed)
{
    /* The last five are the doubles infinity, NaN, the largest, the smallest and -1. */
    static const uint64_t special[] = {INT64_MAX / 1000000000,
                                       INT64_MAX / 4000000000,
                                       INT64_MAX / 1000,
                                       0x7ff0000000000000,
                                       0x7ff8000000000000,
                                       0x7fefffffffffffff,
                                       1,
                                       0xbff0000000000000};
    static const uint8_t powers[] = {0, 1, 2, 8, 16, 31, 32, 53, 60, 61, 61, 62, 62, 63, 63, 64};
    if (rand_r(seed) % 4 == 0)
        return special[(size_t)rand_r(seed) % COUNT_OF(special)];
    uint64_t power = (uint64_t)((__uint128_t)1 << powers[(size_t)rand_r(seed) % COUNT_OF(powers)]);
    return power - (uint64_t)(rand_r(seed) % 3);
}

static void keep_until(struct mutation *mutation, size_t end)
{
    writer_bytes(&mutation->out, mutation->data.data, end);
}

static void keep_from(struct mutation *mutation, size_t start)
{
    writer_slice(&mutation->out, slice_from(mutation->data, MIN(start, mutation->data.size)));
}

static void mutate_text(struct mutation *mutation)
{
    const unsigned char *text = (const void *)mutation->data.data;
    size_t start = mutation->at, size = mutation->data.size;
    while (start < size && !isdigit(text[start]))
        start++;
    size_t end = start;
    while (end < size && isdigit(text[end]))
        end++;
    while (start && isdigit(text[start - 1]))
        start--;
    keep_until(mutation, start);
    int spelling = rand_r(mutation->seed) % 8;
    if (spelling == 0)
        writer_text(&mutation->out, "1e308");
    else if (spelling == 1)
        writer_signed(&mutation->out, (int64_t)mutation->value);
    else
        writer_format(&mutation->out, spelling == 2 ? "%" PRIx64 : "%" PRIu64, mutation->value);
    keep_from(mutation, end);
}

static void mutate_word(struct mutation *mutation)
{
    size_t width = rand_r(mutation->seed) % 4 ? 8 : 4, start = mutation->at / width * width;
    keep_until(mutation, start);
    writer_bytes(&mutation->out, &mutation->value, width);
    keep_from(mutation, start + width);
}

/* Copies a run of varints, with the one that holds `at` replaced. */
static void replace_varint(struct writer *out, struct slice run, size_t at, uint64_t value)
{
    while (at && run.data[at - 1] & 0x80)
        at--;
    struct cursor rest = cursor_over(run.data, run.size);
    writer_slice(out, cursor_slice(&rest, at));
    cursor_varint(&rest);
    writer_varint(out, value);
    writer_slice(out, cursor_slice(&rest, cursor_left(&rest)));
}

/* A capture's records are a type, a length and varints. Protobuf's fields are alike, but nest, and
 * those of wire type 0 have no length. */
static void mutate_fields(struct mutation *mutation, struct writer *out, struct slice fields,
                          bool is_protobuf, int depth)
{
    const char *place = mutation->data.data + mutation->at;
    struct cursor cursor = cursor_over(fields.data, fields.size);
    while (depth && cursor_left(&cursor)) {
        uint64_t type = cursor_varint(&cursor);
        size_t length_at = cursor_offset(&cursor);
        uint64_t length = cursor_varint(&cursor);
        struct slice body = cursor_slice(&cursor, is_protobuf && (type & 7) != 2 ? 0 : length);
        if (cursor.failed || place < body.data || place >= body.data + body.size)
            continue;
        SCOPED(writer_deinit) struct writer inner = writer_to_memory();
        mutate_fields(mutation, &inner, body, is_protobuf, depth - 1);
        writer_bytes(out, cursor.start, length_at);
        writer_varint(out, inner.size);
        writer_slice(out, writer_contents(&inner));
        writer_bytes(out, cursor.at, cursor_left(&cursor));
        return;
    }
    replace_varint(out, fields, (size_t)(place - fields.data), mutation->value);
}

size_t fuzz_mutate_number(enum number_style style, uint8_t *data, size_t size, size_t room,
                          unsigned *seed)
{
    struct mutation mutation = {{(const char *)data, size}, (size_t)rand_r(seed) % size};
    mutation.value = extreme_value(seed);
    mutation.seed = seed;
    mutation.out = writer_to_memory();
    if (style == NUMBERS_TEXT)
        mutate_text(&mutation);
    else if (style == NUMBERS_WORDS)
        mutate_word(&mutation);
    else
        mutate_fields(&mutation, &mutation.out, mutation.data, style == NUMBERS_VARINTS,
                      style == NUMBERS_VARINTS ? 1 + rand_r(seed) % 3 : 1);
    size_t changed = mutation.out.size <= room ? mutation.out.size : 0;
    memcpy(data, writer_contents(&mutation.out).data, changed);
    writer_deinit(&mutation.out);
    return changed;
}
