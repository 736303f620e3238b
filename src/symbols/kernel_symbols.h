#pragma once

#include "symbols/module_parts.h"
#include "symbols/symbol_table.h"

/* Fills and sorts `table` from kallsyms text. It stays empty if the addresses are hidden. */
MUST_CHECK struct error *kernel_symbols_read(const struct kernel_origin *origin,
                                             struct symbol_table *table);
