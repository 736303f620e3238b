#include "formats/chunks.h"

#include "base/bounds.h"
#include "base/clock.h"
#include "base/thread.h"

#include <inttypes.h>
#include <sched.h>

/* The text and its tokens then fit into a core's own cache. */
enum { DEFAULT_CHUNK_BYTES = 256 * 1024 };

/* A wait is mostly shorter than the parsing of a chunk, and waking from sleep can take far longer.
 */
#define SPIN_NS (300 * NS_PER_US)

struct chunk_thread {
    struct chunks *chunks;
    unsigned index;
    pthread_t handle;
    struct writer buffer;
};

struct chunks {
    struct chunk_handler *handler;
    struct chunk_options options;
    struct chunk_thread threads[CHUNK_MOST_THREADS];
    unsigned started;

    pthread_mutex_t read_lock;
    struct input *input;
    struct writer unfinished_line;
    uint64_t taken;
    bool ended;

    pthread_mutex_t turn_lock;
    pthread_cond_t turn_changed;
    _Atomic uint64_t delivered;
    struct error *error; /* of the earliest chunk that failed */
};

/* Reads until the buffer holds a newline, or the input ends. `*whole` is where its last line ends.
 */
static struct error *read_lines(struct chunks *chunks, struct writer *buffer, size_t *whole)
{
    size_t wanted = chunks->options.chunk_bytes;
    for (*whole = CHUNK_PADDING; *whole == CHUNK_PADDING && !chunks->ended;) {
        size_t line_bytes = buffer->size - CHUNK_PADDING;
        if (line_bytes > LIMIT_LINE_BYTES)
            return error_new("%s: the line at byte %" PRIu64 " is longer than the limit of %d MiB",
                             input_name(chunks->input), input_offset(chunks->input) - line_bytes,
                             LIMIT_LINE_BYTES >> 20);
        char *room = writer_reserve(buffer, wanted + CHUNK_PADDING + 1);
        TRY_ALLOC(room);
        size_t got = 0;
        TRY(input_read(chunks->input, room, wanted, &got));
        buffer->size += got;
        chunks->ended = got < wanted;
        const char *newline = memrchr(room, '\n', got);
        *whole = newline ? (size_t)(newline + 1 - buffer->data) : CHUNK_PADDING;
    }
    return NULL;
}

static struct error *take_chunk(struct chunks *chunks, struct writer *buffer, struct chunk *chunk)
{
    buffer->size = 0;
    writer_repeat(buffer, '\n', CHUNK_PADDING);
    writer_slice(buffer, writer_contents(&chunks->unfinished_line));
    TRY(writer_status(buffer));
    size_t whole = 0;
    TRY(read_lines(chunks, buffer, &whole));
    if (chunks->ended && whole < buffer->size) {
        struct error *damage = input_end_status(chunks->input);
        chunk->lacked_newline = !damage;
        error_free(damage);
    }
    if (chunk->lacked_newline) {
        buffer->data[buffer->size++] = '\n';
        whole = buffer->size;
    }
    chunks->unfinished_line.size = 0;
    writer_bytes(&chunks->unfinished_line, buffer->data + whole, buffer->size - whole);
    memset(buffer->data + whole, 0, CHUNK_PADDING);
    chunk->text = (struct slice){buffer->data + CHUNK_PADDING, whole - CHUNK_PADDING};
    if (!chunks->taken)
        slice_skip(&chunk->text, BYTE_ORDER_MARK);
    return writer_status(&chunks->unfinished_line);
}

static void lock_eagerly(pthread_mutex_t *lock)
{
    for (int64_t end_ns = clock_now_ns() + SPIN_NS; clock_now_ns() < end_ns;)
        if (pthread_mutex_trylock(lock) == 0)
            return;
    pthread_mutex_lock(lock);
}

/* Takes over `error`. False once any chunk has failed. */
static bool deliver_in_turn(struct chunk_thread *thread, uint64_t turn, const struct chunk *chunk,
                            struct error *error)
{
    struct chunks *chunks = thread->chunks;
    for (int64_t end_ns = clock_now_ns() + SPIN_NS;
         chunks->delivered != turn && clock_now_ns() < end_ns;)
        continue;
    lock_eagerly(&chunks->turn_lock);
    while (chunks->delivered != turn)
        pthread_cond_wait(&chunks->turn_changed, &chunks->turn_lock);
    if (!error && !chunks->error)
        error = chunks->handler->deliver(chunks->handler, thread->index, chunk);
    chunks->error = error_first(chunks->error, error);
    chunks->delivered++;
    bool going_on = !chunks->error;
    pthread_mutex_unlock(&chunks->turn_lock);
    pthread_cond_broadcast(&chunks->turn_changed);
    return going_on;
}

/* False when nothing is left to do. */
static bool process_chunk(struct chunk_thread *thread)
{
    struct chunks *chunks = thread->chunks;
    struct chunk chunk = {0};
    lock_eagerly(&chunks->read_lock);
    if (chunks->ended) {
        pthread_mutex_unlock(&chunks->read_lock);
        return false;
    }
    struct error *error = take_chunk(chunks, &thread->buffer, &chunk);
    uint64_t turn = chunks->taken++;
    bool is_last = chunks->ended = chunks->ended || error;
    pthread_mutex_unlock(&chunks->read_lock);
    if (!error)
        error = chunks->handler->parse(chunks->handler, thread->index, chunk.text);
    return deliver_in_turn(thread, turn, &chunk, error) && !is_last;
}

static void *process_chunks(void *thread)
{
    while (process_chunk(thread))
        continue;
    return NULL;
}

/* A thread that cannot start only costs speed. */
static void start_threads(struct chunks *chunks)
{
    for (; chunks->started < chunks->options.threads; chunks->started++) {
        struct chunk_thread *thread = &chunks->threads[chunks->started];
        struct error *error = thread_start(&thread->handle, "read", process_chunks, thread);
        if (error) {
            error_free(error);
            return;
        }
    }
}

static unsigned usable_cpus(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (unsigned)CPU_COUNT(&cpus)
                                                         : CHUNK_MOST_THREADS;
}

struct error *chunks_read(struct input *input, struct chunk_options options,
                          struct chunk_handler *handler)
{
    unsigned threads = options.threads ? options.threads : usable_cpus();
    struct chunks chunks = {
        .handler = handler,
        .options = {MIN(threads, CHUNK_MOST_THREADS),
                    options.chunk_bytes ? options.chunk_bytes : DEFAULT_CHUNK_BYTES},
        .started = 1,
        .read_lock = PTHREAD_MUTEX_INITIALIZER,
        .input = input,
        .unfinished_line = writer_to_memory(),
        .turn_lock = PTHREAD_MUTEX_INITIALIZER,
        .turn_changed = PTHREAD_COND_INITIALIZER,
    };
    for (unsigned i = 0; i < CHUNK_MOST_THREADS; i++)
        chunks.threads[i] = (struct chunk_thread){&chunks, i, .buffer = writer_to_memory()};
    if (process_chunk(&chunks.threads[0])) {
        start_threads(&chunks);
        process_chunks(&chunks.threads[0]);
    }
    for (unsigned i = 0; i < chunks.started; i++) {
        if (i)
            pthread_join(chunks.threads[i].handle, NULL);
        writer_deinit(&chunks.threads[i].buffer);
    }
    writer_deinit(&chunks.unfinished_line);
    return chunks.error;
}
