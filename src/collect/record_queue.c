#include "collect/record_queue.h"

#include <string.h>

void record_queue_init(struct record_queue *queue, size_t most_bytes)
{
    *queue = (struct record_queue){.most_bytes = most_bytes,
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .changed = PTHREAD_COND_INITIALIZER};
}

void record_queue_deinit(struct record_queue *queue)
{
    record_list_deinit(&queue->draining);
    record_list_deinit(&queue->published);
}

bool record_queue_is_full(const struct record_queue *queue)
{
    return queue->draining.bytes +
               atomic_load_explicit(&queue->published_bytes, memory_order_relaxed) >=
           queue->most_bytes;
}

static void record_queue_report_drops(struct record_queue *queue)
{
    if (!queue->dropped || record_queue_is_full(queue))
        return;
    struct raw_record *record =
        record_list_add(&queue->draining, queue->first_dropped_ns, sizeof queue->dropped);
    if (!record)
        return;
    record->source = SOURCE_QUEUE;
    memcpy(record->bytes, &queue->dropped, sizeof queue->dropped);
    queue->dropped = 0;
}

struct raw_record *record_queue_add(struct record_queue *queue, int64_t time_ns, size_t size)
{
    record_queue_report_drops(queue);
    struct raw_record *record =
        record_queue_is_full(queue) ? NULL : record_list_add(&queue->draining, time_ns, size);
    if (!record && !queue->dropped++)
        queue->first_dropped_ns = time_ns;
    return record;
}

void record_queue_unbound(struct record_queue *queue)
{
    queue->most_bytes = SIZE_MAX;
}

void record_queue_publish(struct record_queue *queue, int64_t complete_ns)
{
    record_queue_report_drops(queue);
    pthread_mutex_lock(&queue->lock);
    record_list_move(&queue->published, &queue->draining);
    queue->published_bytes = queue->published.bytes;
    queue->complete_ns = complete_ns;
    queue->has_news = true;
    pthread_mutex_unlock(&queue->lock);
    pthread_cond_signal(&queue->changed);
}

int64_t record_queue_take(struct record_queue *queue, struct record_list *records)
{
    pthread_mutex_lock(&queue->lock);
    while (!queue->has_news)
        pthread_cond_wait(&queue->changed, &queue->lock);
    record_list_move(records, &queue->published);
    queue->published_bytes = 0;
    queue->has_news = false;
    int64_t complete_ns = queue->complete_ns;
    pthread_mutex_unlock(&queue->lock);
    return complete_ns;
}
