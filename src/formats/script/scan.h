/* Scanning within one line of a chunk. The line's LF or CR stops every forward scan, and the
 * chunk's padding lets them read a word past it, so none needs to test for the end. */
#pragma once

#include "base/slice.h"

static inline bool is_digit(char byte)
{
    return (unsigned)(byte - '0') < 10;
}

static inline bool is_hex_digit(char byte)
{
    return is_digit(byte) | ((unsigned)(byte - 'a') < 6);
}

static inline struct slice slice_between(const char *start, const char *end)
{
    return (struct slice){start, (size_t)(end - start)};
}

static inline const char *slice_end(struct slice text)
{
    return text.data + text.size;
}

static inline const char *slice_search(struct slice text, struct slice wanted)
{
    return memmem(text.data, text.size, wanted.data, wanted.size);
}

/* Sixteen bytes at a time, with SSE2 or NEON. A comparison gives 0xff where it holds. */
typedef signed char byte_block __attribute__((vector_size(16)));

static inline byte_block block_at(const char *at)
{
    byte_block block;
    memcpy(&block, at, sizeof block);
    return block;
}

/* The index of the first byte for which a comparison held, or 16. */
static inline unsigned block_first(byte_block held)
{
#ifdef __SSE2__
    typedef char plain_block __attribute__((vector_size(16)));
    return (unsigned)__builtin_ctz((unsigned)__builtin_ia32_pmovmskb128((plain_block)held) |
                                   1 << 16);
#else
    uint64_t halves[2];
    memcpy(halves, &held, sizeof halves);
    return halves[0]   ? (unsigned)__builtin_ctzll(halves[0]) / 8
           : halves[1] ? (unsigned)__builtin_ctzll(halves[1]) / 8 + 8
                       : 16;
#endif
}

static inline const char *skip_spaces(const char *at)
{
    for (unsigned run = 16; run == 16; at += run)
        run = block_first(block_at(at) != ' ');
    return at;
}

/* Stops at a space or a control character. */
static inline const char *skip_word(const char *at)
{
    for (unsigned run = 16; run == 16; at += run) {
        byte_block block = block_at(at);
        run = block_first((block >= 0) & (block <= ' '));
    }
    return at;
}

static inline const char *skip_hex_digits(const char *at)
{
    for (unsigned run = 16; run == 16; at += run) {
        byte_block block = block_at(at);
        run = block_first(((block < '0') | (block > '9')) & ((block < 'a') | (block > 'f')));
    }
    return at;
}
