#include "symbols/kernel_symbols.h"

#include "host/host.h"

/* kallsyms has no sizes. Past this, the gap after a symbol is someone else's code. */
enum { LARGEST_FUNCTION_BYTES = 128 * 1024 };

struct error *kernel_symbols_read(const struct kernel_origin *origin, struct symbol_table *table)
{
    SCOPED(writer_deinit) struct writer text = writer_to_memory();
    TRY(host_read(THIS_HOST, &text, "%s", origin->kallsyms));
    uint64_t shift = 0;
    for (struct slice rest = writer_contents(&text); rest.size;) {
        struct slice line = slice_take_until(&rest, '\n');
        uint64_t address = 0;
        if (!slice_take_number(&line, 16, &address) || !address)
            continue;
        struct slice type = slice_take_word(&line), name = slice_take_word(&line);
        if (origin->anchor_address && slice_equal(name, slice_of(origin->anchor_symbol)))
            shift = origin->anchor_address - address;
        /* __pfx_ symbols name the padding before each function. */
        if (type.size != 1 || !type.data[0] || !strchr("tTwW", type.data[0]) ||
            slice_starts_with(name, SLICE("__pfx_")))
            continue;
        bool is_end_marker =
            slice_equal(name, SLICE("_etext")) || slice_equal(name, SLICE("_einittext"));
        struct symbol symbol = {.start = address,
                                .end = address + (is_end_marker ? 0 : LARGEST_FUNCTION_BYTES),
                                .rank = symbol_rank(name, type.data[0] == 'T'),
                                .end_is_guess = true};
        /* Each boot places modules anew, so theirs hold only for the boot that listed them. */
        if (!shift || !slice_trim(line).size)
            TRY(symbol_table_add(table, symbol, name));
    }
    VECTOR_EACH(symbol, &table->symbols) {
        symbol->start += shift;
        symbol->end += shift;
    }
    symbol_table_sort(table);
    return NULL;
}
