/* The bounded queue between the drain thread and the decode thread. The drain thread never waits
 * on it: when it is full, records are dropped and counted. */
#pragma once

#include "perf/order.h"

#include <pthread.h>
#include <stdatomic.h>

/* The source of the records that stand for dropped ones; they hold the count as a uint64_t. */
enum { SOURCE_QUEUE = UINT16_MAX };

struct record_queue {
    /* The drain thread's. */
    struct record_list draining;
    size_t most_bytes;
    uint64_t dropped;
    int64_t first_dropped_ns;
    /* Shared. */
    atomic_size_t published_bytes;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct record_list published;
    int64_t complete_ns;
    bool has_news;
};

void record_queue_init(struct record_queue *queue, size_t most_bytes);
void record_queue_deinit(struct record_queue *queue);

bool record_queue_is_full(const struct record_queue *queue);
struct raw_record *record_queue_add(struct record_queue *queue, int64_t time_ns, size_t size);
/* Lifts the bound, for the last drain. */
void record_queue_unbound(struct record_queue *queue);
/* Hands over what was added. No record before `complete_ns` is still to come; INT64_MAX ends it. */
void record_queue_publish(struct record_queue *queue, int64_t complete_ns);

/* On the decode thread: waits for the next publication, and returns its `complete_ns`. */
int64_t record_queue_take(struct record_queue *queue, struct record_list *records);
