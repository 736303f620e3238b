/* What is missing from the data. Every loss, cut and fallback is counted here, and shown. */
#pragma once

#include "base/intern.h"

/* Stored in captures by number: append only. */
enum quality_count {
    QUALITY_LOST,             /* events that a ring or a queue dropped */
    QUALITY_THROTTLED,        /* times that the kernel paused sampling */
    QUALITY_TRUNCATED_STACKS, /* events whose stack misses its root */
    QUALITY_UNNAMED_FRAMES,   /* frames without a name, over all events */
    QUALITY_UNPAIRED,         /* starts without an end, and ends without a start */
    QUALITY_SKIPPED_LINES,    /* text that could not be read */
    QUALITY_SKIPPED_RECORDS,  /* binary records of no use here */
    QUALITY_COUNT_END
};

struct quality {
    bool incomplete; /* an input was cut off or damaged */
    uint64_t counts[QUALITY_COUNT_END];
    struct interner notes;
};

/* Records a fallback in words; the same words are kept once. */
MUST_CHECK PRINTF_LIKE(2, 3) struct error *quality_note(struct quality *quality, const char *format,
                                                        ...);

static inline size_t quality_note_count(const struct quality *quality)
{
    return quality->notes.entries.count;
}

static inline struct slice quality_note_at(const struct quality *quality, size_t index)
{
    return quality->notes.entries.items[index];
}

/* The JSON key, such as "truncated_stacks". */
const char *quality_count_key(enum quality_count count);
void quality_deinit(struct quality *quality);
