/* For LD_PRELOAD. Fails the allocation numbered FAIL_ALLOCATION among those that the program
 * itself asks for; a library's own are that library's business. Without that variable, it writes
 * their number to the file that COUNT_ALLOCATIONS names. */
#include <errno.h>
#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *pointer, size_t size);

static atomic_long allocations;
static long failing;
static size_t code_start, code_size;

static int find_program_code(struct dl_phdr_info *program, size_t size, void *unused)
{
    for (const ElfW(Phdr) *part = program->dlpi_phdr;
         part < program->dlpi_phdr + program->dlpi_phnum; part++) {
        if (part->p_type == PT_LOAD && (part->p_flags & PF_X)) {
            code_start = program->dlpi_addr + part->p_vaddr;
            code_size = part->p_memsz;
        }
    }
    return 1;
}

__attribute__((constructor)) static void start(void)
{
    const char *number = getenv("FAIL_ALLOCATION");
    failing = number ? strtol(number, NULL, 10) : 0;
    unsetenv("LD_PRELOAD");
    dl_iterate_phdr(find_program_code, NULL);
}

__attribute__((destructor)) static void end(void)
{
    const char *path = getenv("COUNT_ALLOCATIONS");
    FILE *file = path ? fopen(path, "w") : NULL;
    if (file) {
        fprintf(file, "%ld\n", (long)allocations);
        fclose(file);
    }
}

static bool fails(const void *caller)
{
    if ((size_t)caller - code_start >= code_size || ++allocations != failing)
        return false;
    errno = ENOMEM;
    return true;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void *malloc(size_t size)
{
    return fails(__builtin_return_address(0)) ? NULL : __libc_malloc(size);
}

void *calloc(size_t count, size_t size)
{
    return fails(__builtin_return_address(0)) ? NULL : __libc_calloc(count, size);
}

void *realloc(void *pointer, size_t size)
{
    return fails(__builtin_return_address(0)) ? NULL : __libc_realloc(pointer, size);
}

void *reallocarray(void *pointer, size_t count, size_t size)
{
    size_t total = 0;
    if (fails(__builtin_return_address(0)) || __builtin_mul_overflow(count, size, &total))
        return NULL;
    return __libc_realloc(pointer, total);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
