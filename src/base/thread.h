#pragma once

#include "base/error.h"

#include <pthread.h>

/* Starts a thread with every signal blocked, so that signals stay the host program's business. */
MUST_CHECK struct error *thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                                      void *argument);
