/* Turns each line of a chunk into tokens, knowing nothing of the lines around it, so that chunks
 * can be cut anywhere and read in parallel. Text becomes a word: an id of this tokeniser's own,
 * which the ordered stage gives its meaning once. */
#pragma once

#include "base/intern.h"
#include "formats/script/columns.h"
#include "formats/script/tracepoints.h"

typedef uint32_t word_id;

enum token_kind {
    TOKEN_RECORD,     /* the next of `records` */
    TOKEN_FRAME,      /* the word is what follows the address */
    TOKEN_LINE_FRAME, /* likewise, from the record's own line; all others are a line each */
    TOKEN_SOURCE,     /* the word is the source line of the frame before */
    TOKEN_BLANK,
    TOKEN_COMMENT, /* the word is the line */
    TOKEN_UNREADABLE,
};

struct token {
    enum token_kind kind;
    word_id word;
};

enum record_kind {
    RECORD_EVENT,
    RECORD_SAMPLE,
    RECORD_BROKEN,   /* a known tracepoint with unreadable details */
    RECORD_NAMELESS, /* a time, but no event: a sample if it has frames */
    RECORD_GUESS,    /* neither: a sample if it has frames, and the file has no better records */
    RECORD_THROTTLE,
    RECORD_OTHER, /* perf's own bookkeeping */
};

struct script_record {
    struct event event; /* its names are words */
    uint64_t period;
    word_id event_name;
    uint8_t kind;       /* enum record_kind */
    uint8_t tracepoint; /* enum tracepoint */
    uint8_t time_decimals;
    bool has_period;
};

struct event_word {
    bool known;
    uint8_t tracepoint;
    word_id call;
};

enum { TASK_TEXT_BYTES = 64 };

/* Zeroed is ready. */
struct tokeniser {
    VECTOR(struct token) tokens;
    VECTOR(struct script_record) records;
    struct interner words;
    VECTOR(struct event_word) event_words; /* by word */

    /* Most lines have the task of the one before. */
    char task_text[TASK_TEXT_BYTES];
    size_t task_text_size;
    struct script_task task;
    word_id task_comm;
};

/* Replaces the tokens and the records. Words stay. */
MUST_CHECK struct error *tokeniser_read(struct tokeniser *tokeniser, struct slice chunk);
void tokeniser_deinit(struct tokeniser *tokeniser);
