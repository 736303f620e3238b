#include "base/vector.h"

#include <string.h>

/* The layout of every VECTOR(). */
struct __attribute__((may_alias)) any_vector {
    char *items;
    size_t count, capacity;
};

struct error *vector_grow(void *vector, size_t item_size, size_t wanted)
{
    struct any_vector *any = vector;
    size_t capacity = MAX(wanted, MAX(any->capacity * 2, 8));
    char *items = reallocarray(any->items, capacity, item_size);
    TRY_ALLOC(items);
    any->items = items;
    any->capacity = capacity;
    return NULL;
}

struct error *vector_extend_zeroed(void *vector, size_t item_size, size_t count)
{
    struct any_vector *any = vector;
    if (count > any->capacity)
        TRY(vector_grow(vector, item_size, count));
    memset(any->items + any->count * item_size, 0, (count - any->count) * item_size);
    any->count = count;
    return NULL;
}

void vector_deinit(void *vector)
{
    struct any_vector *any = vector;
    free(any->items);
    *any = (struct any_vector){0};
}
