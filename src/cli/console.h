/* Standard error: messages, the progress line and the quality line. Any thread may call these. */
#pragma once

#include "formats/input.h"
#include "model/quality.h"

/* Makes a closed pipe or a file size limit an error of write(), so that cleanup still runs. */
void console_init(void);

/* One line that begins "perfglass: ", safe for a terminal. */
PRINTF_LIKE(1, 2) void console_say(const char *format, ...);

bool console_shows_progress(void);
/* Replaces the progress line, on a terminal only, and no more often than the eye can follow. */
PRINTF_LIKE(1, 2) void console_progress(const char *format, ...);
void console_clear_progress(void);
/* Draws a bar once reading has taken a noticeable time. */
struct progress *console_read_progress(void);

/* The notes, and one line of the counts that are not zero. Silent for flawless data. */
void console_quality(const struct quality *quality);
/* The same, but the line always appears, begins with `lead` and has the counts set in `always`. */
void console_summary(const struct quality *quality, const char *lead, unsigned always);
