/* A module is something mapped that holds code: a binary, the vDSO, the kernel, a JIT's output.
 * Its file is opened when it is first seen and held, so that it outlives deletion or replacement,
 * and is used only if it is the file that was mapped: no name is better than a wrong one. */
#pragma once

#include "model/model.h"

struct symbol_options {
    bool live;            /* the processes and the kernel are this machine's, now */
    const char *symfs;    /* for recordings: a root to look under */
    const char *kallsyms; /* for recordings; without it, this kernel's if the build id matches */
};

enum { BUILD_ID_BYTES = 20 };

struct build_id {
    uint8_t size; /* 0 when unknown */
    uint8_t bytes[BUILD_ID_BYTES];
};

/* One executable mapping, as the kernel reports it. */
struct mapping_report {
    uint64_t start, size, file_offset;
    const char *path;
    uint64_t device, inode; /* 0 when unknown; the device is a dev_t */
    uint64_t generation;    /* of the inode; 0 when unknown */
    struct build_id build_id;
};

struct modules;
struct module;

MUST_CHECK struct error *modules_create(struct model *model, const struct symbol_options *options,
                                        struct modules **modules);
void modules_destroy(struct modules *modules);
DEFINE_OWNED(struct modules, modules_destroy)

/* For recordings that list build ids apart from mappings. Call it before the path is mapped.
 * The kernel's path is "[kernel.kallsyms]". */
MUST_CHECK struct error *modules_expect_build_id(struct modules *modules, const char *path,
                                                 const struct build_id *build_id);
/* For recordings, which may lack the kernel's build id, as pipes do. One that was made under this
 * machine's name and release then gets this kernel's symbols. */
MUST_CHECK struct error *modules_expect_host(struct modules *modules, const char *hostname,
                                             const char *release);
/* For recordings: where a kernel symbol such as "_text" was, which undoes address randomisation. */
MUST_CHECK struct error *modules_anchor_kernel(struct modules *modules, const char *symbol,
                                               uint64_t address);

MUST_CHECK struct error *modules_get(struct modules *modules, int pid,
                                     const struct mapping_report *mapping, struct module **module);

/* For live use: when the mappings that follow were made; 0 for those that exist now. A file that
 * was written after that is not the one that was mapped. */
void modules_set_time(struct modules *modules, int64_t time_ns);
bool modules_are_live(const struct modules *modules);
