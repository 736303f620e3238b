/* Names are bytes. They become characters only on the way out. */
#pragma once

#include "base/writer.h"

enum { UTF8_REPLACEMENT = 0xfffd };

/* Removes one character from text that is not empty. An invalid byte gives UTF8_REPLACEMENT. */
uint32_t utf8_take(struct slice *text);
void utf8_write(struct writer *out, uint32_t character);
/* Copies `text` with each invalid byte replaced. */
void utf8_write_valid(struct writer *out, struct slice text);
size_t utf8_length(struct slice text);
/* At most the first `characters`. */
struct slice utf8_prefix(struct slice text, size_t characters);
