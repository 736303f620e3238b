/* The inside of a module, for the stack walker and the namer. They run on different threads, and
 * each has its own part. */
#pragma once

#include "symbols/elf_file.h"
#include "symbols/safe_open.h"

#include <stdatomic.h>

enum module_kind {
    MODULE_BINARY,
    MODULE_KERNEL,
    MODULE_ANONYMOUS, /* stands for the JIT module of whichever process has it mapped */
    MODULE_JIT,
    MODULE_NOWHERE, /* addresses outside every mapping */
};

/* An executable part of a binary. */
struct segment {
    uint64_t file_offset, size, address;
};

struct module {
    /* Fixed once the module exists. */
    enum module_kind kind;
    uint32_t number; /* the `pending` of its frames */
    module_id id;
    const char *path;
    int fd;
    int root_fd; /* of its process's file system, or of --symfs; shared */
    struct stat status;
    struct build_id build_id;
    VECTOR(struct segment) segments;
    uint64_t entry_address;
    struct {
        uint32_t pid; /* as the process itself sees it */
        uid_t owner;
        bool owner_known;
        time_t started;
        atomic_bool ended;
    } jit;

    struct unwind_table *unwind; /* the walker's */
    struct module_names *names;  /* the namer's */
};

/* Where the kernel's names come from. */
struct kernel_origin {
    const char *kallsyms; /* NULL if nothing here describes that kernel */
    const char *anchor_symbol;
    uint64_t anchor_address;
};

struct model *modules_model(const struct modules *modules);
struct module *modules_by_number(const struct modules *modules, uint32_t number);
struct module *modules_kernel(const struct modules *modules);
struct module *modules_nowhere(const struct modules *modules);
struct kernel_origin modules_kernel_origin(const struct modules *modules);
/* A new module for the generated code of one process. */
MUST_CHECK struct error *modules_add_jit(struct modules *modules, uint32_t pid,
                                         struct module **module);

/* The address that the binary's own tables use for a file offset. Linkers lay segments out
 * differently, so only the program headers can tell. */
bool module_address_of(const struct module *module, uint64_t file_offset, uint64_t *address);
/* False once the file has been overwritten in place. */
bool module_is_unchanged(const struct module *module);
