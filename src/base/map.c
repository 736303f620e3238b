#include "base/map.h"

#include <stdlib.h>

static uint64_t *map_claim(struct map *map, size_t slot_words, uint64_t key)
{
    size_t mask = map->capacity - 1, i = hash_u64(key) & mask;
    while (map->used[i])
        i = (i + 1) & mask;
    map->used[i] = true;
    map->count++;
    return &map->slots[i * slot_words];
}

static bool map_grow(struct map *map, size_t slot_words)
{
    struct map grown = {.capacity = map->capacity ? map->capacity * 2 : 16};
    grown.slots = calloc(grown.capacity, slot_words * 8 + sizeof(bool));
    if (!grown.slots)
        return false;
    grown.used = (bool *)(grown.slots + grown.capacity * slot_words);
    for (size_t i = 0; i < map->capacity; i++) {
        const uint64_t *slot = &map->slots[i * slot_words];
        if (map->used[i])
            memcpy(map_claim(&grown, slot_words, *slot), slot, slot_words * 8);
    }
    free(map->slots);
    *map = grown;
    return true;
}

void *map_add_slot(struct map *map, size_t slot_words, uint64_t key)
{
    if (map->count * 8 >= map->capacity * 5 && !map_grow(map, slot_words))
        return NULL;
    uint64_t *slot = map_claim(map, slot_words, key);
    memset(slot, 0, slot_words * 8);
    *slot = key;
    return slot + 1;
}

static size_t map_index_of(const struct map *map, size_t slot_words, const void *value)
{
    return (size_t)((const uint64_t *)value - map->slots) / slot_words;
}

void map_remove_slot(struct map *map, size_t slot_words, uint64_t key)
{
    const void *value = map_find_slot(map, slot_words, key);
    if (!value)
        return;
    /* Shift later entries of the probe run back, so that no tombstones pile up. */
    size_t mask = map->capacity - 1, hole = map_index_of(map, slot_words, value);
    for (size_t i = (hole + 1) & mask; map->used[i]; i = (i + 1) & mask) {
        size_t home = hash_u64(map->slots[i * slot_words]) & mask;
        if (((i - home) & mask) >= ((i - hole) & mask)) {
            memcpy(&map->slots[hole * slot_words], &map->slots[i * slot_words], slot_words * 8);
            hole = i;
        }
    }
    map->used[hole] = false;
    map->count--;
}

void *map_next_slot(const struct map *map, size_t slot_words, const void *previous)
{
    for (size_t i = previous ? map_index_of(map, slot_words, previous) + 1 : 0; i < map->capacity;
         i++)
        if (map->used[i])
            return &map->slots[i * slot_words + 1];
    return NULL;
}

void map_clear(void *map)
{
    struct map *table = map;
    if (table->count)
        memset(table->used, 0, table->capacity);
    table->count = 0;
}

void map_deinit(void *map)
{
    struct map *table = map;
    free(table->slots);
    *table = (struct map){0};
}
