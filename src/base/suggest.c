#include "base/suggest.h"

#include "base/scope.h"

#include <ctype.h>
#include <stdio.h>

static int folded(char letter)
{
    return letter == '_' ? '-' : tolower((unsigned char)letter);
}

/* Levenshtein's. Both are shorter than SUGGESTION_BYTES. */
static size_t edit_distance(struct slice typed, struct slice name)
{
    size_t row[SUGGESTION_BYTES];
    for (size_t column = 0; column <= name.size; column++)
        row[column] = column;
    for (size_t at = 0; at < typed.size; at++) {
        size_t diagonal = row[0]++;
        for (size_t column = 1; column <= name.size; column++) {
            size_t replaced = diagonal + (folded(typed.data[at]) != folded(name.data[column - 1]));
            diagonal = row[column];
            row[column] = MIN(replaced, MIN(row[column], row[column - 1]) + 1);
        }
    }
    return row[name.size];
}

void suggestions_offer(struct suggestions *suggestions, const char *name)
{
    struct slice typed = suggestions->typed, offered = slice_of(name);
    if (typed.size >= SUGGESTION_BYTES || offered.size >= SUGGESTION_BYTES)
        return;
    size_t distance = edit_distance(typed, offered);
    bool is_part = typed.size >= 3 && memmem(name, offered.size, typed.data, typed.size);
    if (distance > MIN(4, (typed.size + 2) / 3) && !is_part)
        return;
    size_t place = 0;
    for (; place < suggestions->count && suggestions->best[place].distance <= distance; place++)
        if (!strcmp(suggestions->best[place].name, name))
            return;
    if (place == SUGGESTION_COUNT)
        return;
    suggestions->count = MIN(suggestions->count + 1, SUGGESTION_COUNT);
    for (size_t at = suggestions->count - 1; at > place; at--)
        suggestions->best[at] = suggestions->best[at - 1];
    suggestions->best[place].distance = distance;
    memcpy(suggestions->best[place].name, name, offered.size + 1);
}

const char *suggestions_text(struct suggestions *suggestions, const char *otherwise)
{
    char *end = stpcpy(suggestions->text, "; did you mean ");
    for (size_t at = 0; at < suggestions->count; at++) {
        if (at)
            end = stpcpy(end, at + 1 == suggestions->count ? " or " : ", ");
        end = stpcpy(end, suggestions->best[at].name);
    }
    stpcpy(end, "?");
    return suggestions->count ? suggestions->text : otherwise;
}
