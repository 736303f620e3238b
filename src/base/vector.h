/* A growable array. Zeroed is empty. Growth moves the items. The macros evaluate `vector` more
 * than once. */
#pragma once

#include "base/error.h"
#include "base/scope.h"

#define VECTOR(type)                                          \
    struct {                                                  \
        type *items; /* NOLINT(bugprone-macro-parentheses) */ \
        size_t count, capacity;                               \
    }

MUST_CHECK struct error *vector_grow(void *vector, size_t item_size, size_t wanted);
MUST_CHECK struct error *vector_extend_zeroed(void *vector, size_t item_size, size_t count);
/* Fits SCOPED(). */
void vector_deinit(void *vector);

#define VECTOR_ITEM_SIZE(vector) sizeof(typeof(*(vector)->items))

#define vector_reserve(vector, wanted)      \
    ((size_t)(wanted) <= (vector)->capacity \
         ? NULL                             \
         : vector_grow(vector, VECTOR_ITEM_SIZE(vector), wanted))

/* Appends zeroed items until there are at least `wanted`. */
#define vector_extend_to(vector, wanted) \
    ((size_t)(wanted) <= (vector)->count \
         ? NULL                          \
         : vector_extend_zeroed(vector, VECTOR_ITEM_SIZE(vector), wanted))

#define vector_push(vector, ...)                                                \
    ({                                                                          \
        typeof(*(vector)->items) push_item = __VA_ARGS__;                       \
        struct error *push_error = vector_reserve(vector, (vector)->count + 1); \
        if (!push_error)                                                        \
            (vector)->items[(vector)->count++] = push_item;                     \
        push_error;                                                             \
    })

#define vector_sort(vector, compare)                                                              \
    ((vector)->count ? qsort((vector)->items, (vector)->count, VECTOR_ITEM_SIZE(vector), compare) \
                     : (void)0)

/* In a vector sorted by `field`: how many items have it at or below `limit`. */
#define vector_count_up_to(vector, field, limit)                                \
    ({                                                                          \
        size_t search_low = 0, search_high = (vector)->count;                   \
        while (search_low < search_high) {                                      \
            size_t search_middle = search_low + (search_high - search_low) / 2; \
            if ((vector)->items[search_middle].field <= (limit))                \
                search_low = search_middle + 1;                                 \
            else                                                                \
                search_high = search_middle;                                    \
        }                                                                       \
        search_low;                                                             \
    })

/* `item` is a pointer to each element in turn. */
// NOLINTBEGIN(bugprone-macro-parentheses)
#define VECTOR_EACH(item, vector)                          \
    for (typeof(*(vector)->items) *item = (vector)->items; \
         item && item < (vector)->items + (vector)->count; item++)
// NOLINTEND(bugprone-macro-parentheses)

/* -1, 0 or 1, for comparison functions. */
#define COMPARE(left, right) (((left) > (right)) - ((left) < (right)))

/* An item that is known to exist, for places where the analyzer cannot follow why. */
#define vector_at(vector, index)     \
    ({                               \
        if (!(vector)->items)        \
            __builtin_unreachable(); \
        &(vector)->items[index];     \
    })
