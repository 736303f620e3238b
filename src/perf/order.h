/* Records arrive in runs, one per CPU or ring. This holds them and gives them back in time order;
 * equal times keep their order of arrival. */
#pragma once

#include "base/vector.h"

#include <stdbool.h>
#include <stdint.h>

struct raw_record {
    int64_t time_ns;
    uint32_t size;
    uint16_t source, tag; /* the producer's own */
    char bytes[];         /* aligned to 8 */
};

/* Records in blocks, which move from thread to thread without a copy. Zeroed is empty. */
struct record_list {
    struct record_block *first, *last;
    size_t bytes;
};

/* Room for the record's `size` bytes; NULL without memory. */
struct raw_record *record_list_add(struct record_list *list, int64_t time_ns, size_t size);
/* Moves all of `from` to the end of `to`. */
void record_list_move(struct record_list *to, struct record_list *from);
void record_list_deinit(struct record_list *list);

/* Zeroed is empty. */
struct order {
    VECTOR(struct order_entry) entries, scratch;
    VECTOR(struct record_block *) blocks;
    size_t bytes; /* held now */
};

/* Empties `list`. */
MUST_CHECK struct error *order_adopt(struct order *order, struct record_list *list);

typedef struct error *record_handler(void *context, const struct raw_record *record);
/* Hands over and drops every record up to and including `time_ns`. */
MUST_CHECK struct error *order_release(struct order *order, int64_t time_ns, record_handler *handle,
                                       void *context);
void order_deinit(struct order *order);
