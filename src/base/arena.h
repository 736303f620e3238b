/* Many small allocations that never move and are freed together. Zeroed is empty. */
#pragma once

#include <stddef.h>

struct arena {
    struct arena_block *blocks;
    char *next;
    size_t left;
};

/* Zeroed and aligned to 8 bytes; NULL without memory. */
void *arena_alloc(struct arena *arena, size_t size);
/* A copy with a NUL after it; NULL without memory. */
char *arena_copy(struct arena *arena, const void *bytes, size_t size);
void arena_deinit(struct arena *arena);
