/* Fast hashes for in-memory tables. Never stored in a file. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t hash_u64(uint64_t value)
{
    __uint128_t product = (__uint128_t)(value ^ 0x2545f4914f6cdd1dULL) * 0x9e3779b97f4a7c15ULL;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_bytes(const void *data, size_t size)
{
    const unsigned char *bytes = data;
    uint64_t hash = size * 0x9e3779b97f4a7c15ULL, word = 0;
    if (size < 8) {
        for (size_t i = 0; i < size; i++)
            word = word << 8 | bytes[i];
        return hash_u64(hash ^ word);
    }
    for (size_t at = 0; at + 8 < size; at += 8) {
        memcpy(&word, bytes + at, 8);
        hash = hash_u64(hash ^ word);
    }
    memcpy(&word, bytes + size - 8, 8);
    return hash_u64(hash ^ word);
}
