#include "perf/mappings.h"

struct error *mapping_insert(mapping_list *mappings, struct mapping added)
{
    if (added.start >= added.end)
        return NULL;
    TRY(vector_reserve(mappings, mappings->count + 2));
    struct mapping *items = mappings->items, pieces[3];
    size_t first = vector_count_up_to(mappings, end, added.start);
    size_t after = vector_count_up_to(mappings, start, added.end - 1), count = 0;
    if (first < after && items[first].start < added.start) {
        pieces[count] = items[first];
        pieces[count++].end = added.start;
    }
    pieces[count++] = added;
    if (first < after && items[after - 1].end > added.end) {
        pieces[count] = items[after - 1];
        pieces[count].file_offset += added.end - pieces[count].start;
        pieces[count++].start = added.end;
    }
    memmove(items + first + count, items + after, (mappings->count - after) * sizeof *items);
    memcpy(items + first, pieces, count * sizeof *items);
    mappings->count += count - (after - first);
    return NULL;
}

const struct mapping *mapping_find(const mapping_list *mappings, uint64_t address)
{
    size_t after = mappings ? vector_count_up_to(mappings, start, address) : 0;
    return after && address < mappings->items[after - 1].end ? &mappings->items[after - 1] : NULL;
}
