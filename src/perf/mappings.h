/* The executable parts of one address space, sorted and without overlaps. */
#pragma once

#include "symbols/module.h"

struct mapping {
    uint64_t start, end, file_offset;
    struct module *module;
};

typedef VECTOR(struct mapping) mapping_list;

/* Replaces whatever it overlaps: the kernel does not report unmapping. */
MUST_CHECK struct error *mapping_insert(mapping_list *mappings, struct mapping added);
/* `mappings` may be NULL. */
const struct mapping *mapping_find(const mapping_list *mappings, uint64_t address);
