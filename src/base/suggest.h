/* Finds the known names that are nearest to a mistyped one. */
#pragma once

#include "base/slice.h"

enum { SUGGESTION_COUNT = 3, SUGGESTION_BYTES = 128 };

/* Set `typed` and leave the rest zero. */
struct suggestions {
    struct slice typed;
    size_t count;
    struct suggestion {
        char name[SUGGESTION_BYTES];
        size_t distance;
    } best[SUGGESTION_COUNT];
    char text[SUGGESTION_COUNT * (SUGGESTION_BYTES + 8) + 32];
};

/* Keeps a copy of `name` if it is among the nearest so far. */
void suggestions_offer(struct suggestions *suggestions, const char *name);
/* "; did you mean a, b or c?", or `otherwise` if nothing was near. */
const char *suggestions_text(struct suggestions *suggestions, const char *otherwise);
