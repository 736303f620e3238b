/* A hash map from any 64-bit key to a value stored in place. Zeroed is empty. Insertion and
 * removal move the values. For other keys, intern them and use the id.
 *
 *     MAP(struct thread) threads = {0};
 *     struct thread *thread = map_insert(&threads, tid);
 *     TRY_ALLOC(thread);
 */
#pragma once

#include "base/hash.h"

#include <stdbool.h>

struct map {
    uint64_t *slots; /* each a key, then the value */
    bool *used;
    size_t count, capacity;
};

#define MAP(type)                                                  \
    union {                                                        \
        struct map table;                                          \
        type *value_type; /* NOLINT(bugprone-macro-parentheses) */ \
    }

#define MAP_VALUE(map, pointer) ((typeof((map)->value_type))(pointer))
#define MAP_SLOT_WORDS(map) (1 + (sizeof(typeof(*(map)->value_type)) + 7) / 8)

/* The value, or NULL. */
#define map_find(map, key) MAP_VALUE(map, map_find_slot(&(map)->table, MAP_SLOT_WORDS(map), key))
/* The value, zeroed if the key is new; NULL without memory. */
#define map_insert(map, key) \
    MAP_VALUE(map, map_insert_slot(&(map)->table, MAP_SLOT_WORDS(map), key))
#define map_remove(map, key) map_remove_slot(&(map)->table, MAP_SLOT_WORDS(map), key)
#define map_count(map) ((map)->table.count)

/* `value` is a pointer to each value, in no useful order. The map must not change meanwhile. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define MAP_EACH(value, map)                       \
    for (typeof(*(map)->value_type) *value = NULL; \
         (value = map_next_slot(&(map)->table, MAP_SLOT_WORDS(map), value));)
// NOLINTEND(bugprone-macro-parentheses)

static inline uint64_t map_key_of(const void *value)
{
    return ((const uint64_t *)value)[-1];
}

static inline uint64_t map_pair_key(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

/* Both take any MAP(); map_deinit fits SCOPED(). */
void map_clear(void *map);
void map_deinit(void *map);

void *map_add_slot(struct map *map, size_t slot_words, uint64_t key);
void map_remove_slot(struct map *map, size_t slot_words, uint64_t key);
void *map_next_slot(const struct map *map, size_t slot_words, const void *previous);

static inline void *map_find_slot(const struct map *map, size_t slot_words, uint64_t key)
{
    if (!map->capacity)
        return NULL;
    size_t mask = map->capacity - 1;
    for (size_t i = hash_u64(key) & mask; map->used[i]; i = (i + 1) & mask)
        if (map->slots[i * slot_words] == key)
            return &map->slots[i * slot_words + 1];
    return NULL;
}

static inline void *map_insert_slot(struct map *map, size_t slot_words, uint64_t key)
{
    void *value = map_find_slot(map, slot_words, key);
    return value ? value : map_add_slot(map, slot_words, key);
}
