/* A program that hosts the library may have set a locale with decimal commas. IN_PLAIN_LOCALE puts
 * the calling thread, and no other, in the C locale until the end of the scope. */
#pragma once

#include "base/scope.h"

#include <locale.h>

/* glibc and musl hand out one static object for "C", so this cannot fail. */
static inline locale_t plain_locale_enter(void)
{
    return uselocale(newlocale(LC_ALL_MASK, "C", (locale_t)0));
}

static inline void plain_locale_leave(const locale_t *outer)
{
    freelocale(uselocale(*outer));
}

#define IN_PLAIN_LOCALE \
    SCOPED(plain_locale_leave) __attribute__((unused)) locale_t outer_locale = plain_locale_enter()
