#include "symbols/demangle.h"

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>
#include <setjmp.h>

enum { LONGEST_DEMANGLED_BYTES = 16384 };

struct demangling {
    struct writer *out;
    size_t start;
    jmp_buf too_long;
};

static void append_part(const char *part, size_t size, void *context)
{
    struct demangling *demangling = context;
    writer_bytes(demangling->out, part, size);
    /* Back-references let a short symbol expand without bound, and nothing else stops it. */
    if (demangling->out->size - demangling->start > LONGEST_DEMANGLED_BYTES ||
        demangling->out->errnum)
        longjmp(demangling->too_long, 1);
}

static bool try_demanglers(struct demangling *demangling, const char *symbol)
{
    if (setjmp(demangling->too_long))
        return false;
    /* Older Rust symbols are also valid C++ ones, so Rust goes first. */
    if (rust_demangle_callback(symbol, DMGL_NO_OPTS, append_part, demangling))
        return true;
    demangling->out->size = demangling->start;
    return cplus_demangle_v3_callback(symbol, DMGL_ANSI, append_part, demangling);
}

void demangle(struct writer *out, const char *symbol)
{
    struct demangling demangling = {.out = out, .start = out->size};
    if (symbol[0] == '_' && (symbol[1] == 'Z' || symbol[1] == 'R') &&
        try_demanglers(&demangling, symbol))
        return;
    out->size = demangling.start;
    writer_text(out, symbol);
}
