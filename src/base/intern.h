/* Gives each distinct run of bytes a dense id and a copy that never moves. Id 0 is the empty run.
 * Zeroed is empty. Copies are aligned to 8 bytes and end in a NUL, so they serve as C strings, or
 * as structs if those have no padding. */
#pragma once

#include "base/arena.h"
#include "base/slice.h"
#include "base/vector.h"

struct interner {
    VECTOR(struct slice) entries; /* id - 1 */
    struct intern_slot *slots;
    size_t capacity, bytes;
    struct arena arena;
};

MUST_CHECK struct error *interner_add(struct interner *interner, const void *data, size_t size,
                                      uint32_t *id);
/* 0 when absent. */
uint32_t interner_find(const struct interner *interner, const void *data, size_t size);
void interner_deinit(struct interner *interner);

static inline struct slice interner_get(const struct interner *interner, uint32_t id)
{
    return id ? interner->entries.items[id - 1] : SLICE("");
}

/* One more than the highest id. */
static inline uint32_t interner_end(const struct interner *interner)
{
    return (uint32_t)interner->entries.count + 1;
}
