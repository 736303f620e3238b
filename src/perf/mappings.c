#include "perf/mappings.h"

#include <sys/sysmacros.h>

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

bool mapping_report_decode(struct perf_event_header header, struct cursor *body, uint32_t *pid,
                           struct mapping_report *report)
{
    *pid = cursor_u32(body);
    cursor_u32(body);
    *report = (struct mapping_report){0};
    report->start = cursor_u64(body);
    report->size = cursor_u64(body);
    report->file_offset = cursor_u64(body);
    bool executable = !(header.misc & PERF_RECORD_MISC_MMAP_DATA);
    if (header.type == PERF_RECORD_MMAP2) {
        struct cursor identity = cursor_split(body, 24);
        if (header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
            uint8_t size = (uint8_t)cursor_u32(&identity);
            report->build_id.size = MIN(size, BUILD_ID_BYTES);
            memcpy(report->build_id.bytes, identity.at,
                   MIN(cursor_left(&identity), report->build_id.size));
        } else {
            uint32_t major = cursor_u32(&identity);
            report->device = makedev(major, cursor_u32(&identity));
            report->inode = cursor_u64(&identity);
            report->generation = cursor_u64(&identity);
        }
        cursor_u64(body); /* protection and flags */
    }
    report->path = cursor_string(body).data;
    bool is_kernel = (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
    return !body->failed && executable && !is_kernel;
}

bool mapping_report_parse(struct slice line, struct mapping_report *report)
{
    uint64_t end = 0, major = 0, minor = 0;
    if (!slice_to_number(slice_take_until(&line, '-'), 16, &report->start) ||
        !slice_to_number(slice_take_word(&line), 16, &end))
        return false;
    struct slice permissions = slice_take_word(&line), offset = slice_take_word(&line),
                 device = slice_take_word(&line);
    if (!memchr(permissions.data, 'x', permissions.size) ||
        !slice_to_number(offset, 16, &report->file_offset) ||
        !slice_to_number(slice_take_until(&device, ':'), 16, &major) ||
        !slice_to_number(device, 16, &minor) ||
        !slice_to_number(slice_take_word(&line), 10, &report->inode))
        return false;
    report->size = end - report->start;
    report->device = makedev(major, minor);
    line = slice_trim(line);
    ((char *)line.data)[line.size] = '\0';
    report->path = line.data;
    return true;
}
