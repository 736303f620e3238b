#include "formats/script/tokens.h"

#include "formats/script/scan.h"

static struct error *add_word(struct tokeniser *tokeniser, struct slice text, word_id *word)
{
    return interner_add(&tokeniser->words, text.data, text.size, word);
}

static struct error *add_token(struct tokeniser *tokeniser, enum token_kind kind, struct slice text)
{
    word_id word = 0;
    if (text.size)
        TRY(add_word(tokeniser, text, &word));
    return vector_push(&tokeniser->tokens, (struct token){kind, word});
}

/* From "  4005b1 main (/bin/x)", the part after the address. False if there is no address. */
static bool find_frame(struct slice text, struct slice *frame)
{
    const char *end = slice_end(text), *address = skip_spaces(text.data);
    const char *address_end = skip_hex_digits(address);
    if (address == address_end || (address_end < end && *address_end != ' '))
        return false;
    *frame = slice_between(MIN(address_end + 1, end), end);
    return true;
}

static struct error *read_task(struct tokeniser *tokeniser, struct slice text, struct event *event)
{
    if (!text.size ||
        !slice_equal(text, (struct slice){tokeniser->task_text, tokeniser->task_text_size})) {
        tokeniser->task = script_task_parse(text);
        tokeniser->task_text_size = text.size <= TASK_TEXT_BYTES ? text.size : 0;
        memcpy(tokeniser->task_text, text.data, tokeniser->task_text_size);
        TRY(add_word(tokeniser, tokeniser->task.comm, &tokeniser->task_comm));
    }
    event->pid = tokeniser->task.pid;
    event->tid = tokeniser->task.tid;
    event->cpu = tokeniser->task.cpu;
    event->comm = tokeniser->task_comm;
    return NULL;
}

static struct error *read_event_name(struct tokeniser *tokeniser, struct slice name,
                                     struct script_record *record)
{
    TRY(add_word(tokeniser, name, &record->event_name));
    TRY(vector_extend_to(&tokeniser->event_words, record->event_name + 1));
    struct event_word *word = &tokeniser->event_words.items[record->event_name];
    if (!word->known) {
        struct slice call;
        word->tracepoint = tracepoint_by_name(name, &call);
        TRY(add_word(tokeniser, call, &word->call));
        word->known = true;
    }
    record->tracepoint = word->tracepoint;
    if (word->call)
        record->event.call.name = word->call;
    return NULL;
}

static struct error *read_details(struct tokeniser *tokeniser, struct slice details,
                                  struct script_record *record)
{
    struct event *event = &record->event;
    struct tracepoint_names names = {0};
    bool readable = tracepoint_parse(record->tracepoint, details, event, &names);
    record->kind = readable ? RECORD_EVENT : RECORD_BROKEN;
    if (!readable)
        return NULL;
    switch (event->type) {
    case EVENT_CALL_ENTER:
    case EVENT_CALL_EXIT:
        if (!tokeniser->task.has_tid) /* calls of different threads would pair */
            record->kind = RECORD_SAMPLE;
        return NULL;
    case EVENT_SWITCH:
        TRY(add_word(tokeniser, names.own_comm, &event->comm));
        return add_word(tokeniser, names.other, &event->context_switch.next_comm);
    case EVENT_WAKEUP:
        return add_word(tokeniser, names.other, &event->wakeup.woken_comm);
    default:
        return add_word(tokeniser, names.other, &event->block.operation);
    }
}

/* What --show-lost-events and its like add. */
static bool read_bookkeeping(struct slice details, struct script_record *record)
{
    struct slice name = slice_take_word(&details);
    if (!slice_skip(&name, SLICE("PERF_RECORD_")))
        return false;
    record->kind = slice_starts_with(name, SLICE("THROTTLE")) ? RECORD_THROTTLE : RECORD_OTHER;
    if (slice_starts_with(name, SLICE("LOST"))) {
        record->kind = RECORD_EVENT;
        record->event.type = EVENT_LOSS;
        slice_take_word(&details);
        if (!slice_to_number(slice_take_word(&details), 10, &record->event.loss.count))
            record->event.loss.count = 1;
    }
    return true;
}

/* Without call chains, a sample has its one frame on its own line. */
static struct error *read_line_frame(struct tokeniser *tokeniser, struct slice details)
{
    struct slice frame, padded = script_find_padded_address(details);
    if (padded.size ? find_frame(padded, &frame)
                    : find_frame(details, &frame) && slice_ends_with(frame, SLICE(")")))
        return add_token(tokeniser, TOKEN_LINE_FRAME, frame);
    return NULL;
}

static struct error *read_record(struct tokeniser *tokeniser, const struct script_columns *columns)
{
    TRY(add_token(tokeniser, TOKEN_RECORD, SLICE("")));
    TRY(vector_reserve(&tokeniser->records, tokeniser->records.count + 1));
    struct script_record *record = &tokeniser->records.items[tokeniser->records.count++];
    static const struct script_record empty;
    *record = empty;
    record->event.time_ns = columns->time_ns;
    record->event.flags = columns->time_decimals ? 0 : EVENT_UNTIMED;
    record->period = columns->period;
    record->has_period = columns->has_period;
    record->time_decimals = (uint8_t)columns->time_decimals;
    TRY(read_task(tokeniser, columns->task, &record->event));
    if (slice_starts_with(columns->event, SLICE("PERF_RECORD_"))) {
        read_bookkeeping(slice_between(columns->event.data, slice_end(columns->details)), record);
        return NULL;
    }
    if (columns->event.size) {
        TRY(read_event_name(tokeniser, columns->event, record));
        if (record->tracepoint && columns->time_decimals)
            return read_details(tokeniser, columns->details, record);
        record->kind = RECORD_SAMPLE;
    } else if (read_bookkeeping(columns->details, record)) {
        return NULL;
    } else {
        record->kind = columns->time_decimals ? RECORD_NAMELESS : RECORD_GUESS;
    }
    return read_line_frame(tokeniser, columns->details);
}

/* "file.c:12" or "libc.so.6[27b25]", perhaps with " (inlined)". */
static bool is_source_line(struct slice text)
{
    if (slice_ends_with(text, SLICE(" (inlined)")))
        return true;
    bool is_address = slice_ends_with(text, SLICE("]"));
    size_t end = text.size - is_address, start = end;
    while (start && (is_address ? is_hex_digit : is_digit)(text.data[start - 1]))
        start--;
    return start && start < end && text.data[start - 1] == (is_address ? '[' : ':');
}

/* A line with neither a time nor an event. */
static struct error *read_plain_line(struct tokeniser *tokeniser, struct slice line)
{
    struct slice text = slice_trim(line), frame;
    bool is_indented = text.data > line.data;
    if (!text.size)
        return add_token(tokeniser, TOKEN_BLANK, text);
    if (line.data[0] == '#')
        return add_token(tokeniser, TOKEN_COMMENT, text);
    /* An editor or a terminal has made spaces of the tab. */
    if (is_indented && slice_ends_with(text, SLICE(")")) && find_frame(text, &frame) &&
        script_find_padded_address(frame).size == 0)
        return add_token(tokeniser, TOKEN_FRAME, frame);
    if (is_indented && is_source_line(text))
        return add_token(tokeniser, TOKEN_SOURCE, text);

    enum { LONGEST_BARE_COMM = 15 };
    struct script_columns columns;
    const char *bookkeeping = slice_search(line, SLICE("PERF_RECORD_"));
    script_columns_guess(line, &columns);
    struct script_task task = script_task_parse(columns.task);
    if (bookkeeping)
        columns.details = slice_between(bookkeeping, slice_end(line));
    else if (task.comm.size > LONGEST_BARE_COMM)
        return add_token(tokeniser, TOKEN_UNREADABLE, SLICE(""));
    return read_record(tokeniser, &columns);
}

static struct error *read_line(struct tokeniser *tokeniser, struct slice line)
{
    if (!line.size)
        return add_token(tokeniser, TOKEN_BLANK, line);
    struct slice frame;
    if (line.data[0] == '\t' && find_frame(slice_from(line, 1), &frame))
        return add_token(tokeniser, TOKEN_FRAME, frame);
    if (line.data[0] == '#' && line.data[1] == ' ')
        return add_token(tokeniser, TOKEN_COMMENT, line);
    struct script_columns columns;
    if (script_columns_parse(line, &columns))
        return read_record(tokeniser, &columns);
    return read_plain_line(tokeniser, line);
}

struct error *tokeniser_read(struct tokeniser *tokeniser, struct slice chunk)
{
    tokeniser->tokens.count = tokeniser->records.count = 0;
    for (const char *at = chunk.data, *end = slice_end(chunk); at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at)), *line_end = newline;
        while (line_end > at && line_end[-1] == '\r')
            line_end--;
        TRY(read_line(tokeniser, slice_between(at, line_end)));
        at = newline + 1;
    }
    return NULL;
}

void tokeniser_deinit(struct tokeniser *tokeniser)
{
    vector_deinit(&tokeniser->tokens);
    vector_deinit(&tokeniser->records);
    interner_deinit(&tokeniser->words);
    vector_deinit(&tokeniser->event_words);
    *tokeniser = (struct tokeniser){0};
}
