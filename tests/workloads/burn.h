/* Uses a known amount of CPU time, however busy the machine is. */
#pragma once

#include <stdint.h>
#include <time.h>

/* A function that keeps its own frame and name. */
#define FRAME __attribute__((noinline, used))
/* After a call, keeps it from becoming a jump. */
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

static inline int64_t thread_cpu_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

/* Inlined, so that the time is the caller's own. */
__attribute__((always_inline)) static inline void burn_ms(int64_t duration_ms)
{
    for (int64_t end_us = thread_cpu_us() + duration_ms * 1000; thread_cpu_us() < end_us;)
        for (int i = 0; i < 100000; i++)
            __asm__ volatile("" : "+r"(i));
}
