#include "model/quality.h"

#include <stdio.h>

enum { MOST_NOTES = 100, NOTE_BYTES = 1024 };

struct error *quality_note(struct quality *quality, const char *format, ...)
{
    char text[NOTE_BYTES] = "more notes were left out";
    if (quality_note_count(quality) < MOST_NOTES) {
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(text, sizeof text, format, arguments);
        va_end(arguments);
    }
    uint32_t id = 0;
    return interner_add(&quality->notes, text, strlen(text), &id);
}

const char *quality_count_key(enum quality_count count)
{
    static const char *const keys[QUALITY_COUNT_END] = {
        [QUALITY_LOST] = "lost",
        [QUALITY_THROTTLED] = "throttled",
        [QUALITY_TRUNCATED_STACKS] = "truncated_stacks",
        [QUALITY_UNNAMED_FRAMES] = "unnamed_frames",
        [QUALITY_UNPAIRED] = "unpaired",
        [QUALITY_SKIPPED_LINES] = "skipped_lines",
        [QUALITY_SKIPPED_RECORDS] = "skipped_records",
    };
    return keys[count];
}

void quality_deinit(struct quality *quality)
{
    interner_deinit(&quality->notes);
    *quality = (struct quality){0};
}
