/* Spends CPU time in stacks of known shapes. Usage: known_stacks SHAPE MILLISECONDS [NUMBER] */
#include "burn.h"

#include <alloca.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static long duration_ms, number;

/* Each differs, or the compiler would merge them. */
FRAME static void sixty(void)
{
    burn_ms(60);
}

FRAME static void thirty(void)
{
    burn_ms(30);
}

FRAME static void ten(void)
{
    burn_ms(10);
}

FRAME static void shares(void)
{
    for (long done_ms = 0; done_ms < duration_ms; done_ms += 100) {
        sixty();
        thirty();
        ten();
    }
}

FRAME static void bottom(void)
{
    burn_ms(duration_ms);
}

FRAME static void descend(long depth)
{
    volatile char locals[96];
    locals[0] = 0;
    if (depth > 1)
        descend(depth - 1);
    else
        bottom();
    locals[1] = locals[0];
}

FRAME static void deep(void)
{
    descend(number);
    KEEP_FRAME();
}

FRAME static void handler(int signal_number)
{
    bottom();
    KEEP_FRAME();
}

FRAME static void interrupted(void)
{
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
    KEEP_FRAME();
}

#define REPEAT_FOR_DURATION(statement)                                                     \
    for (int64_t end_us = thread_cpu_us() + duration_ms * 1000; thread_cpu_us() < end_us;) \
        for (int i = 0; i < 5000; i++)                                                     \
    statement

FRAME static void read_clock(void)
{
    struct timespec now;
    REPEAT_FOR_DURATION(clock_gettime(CLOCK_MONOTONIC_COARSE, &now));
}

FRAME static void call_kernel(void)
{
    REPEAT_FOR_DURATION(syscall(SYS_getppid));
}

FRAME static int compare(const void *left, const void *right)
{
    bottom();
    return *(const int *)left - *(const int *)right;
}

FRAME static void sort(void)
{
    int values[] = {2, 1};
    qsort(values, 2, sizeof *values, compare);
    KEEP_FRAME();
}

/* With both, the unwind rules need DWARF expressions. */
FRAME static void realigned(void)
{
    _Alignas(256) volatile char aligned[256];
    volatile char *sized = alloca((size_t)number + 16);
    aligned[0] = sized[0] = 1;
    bottom();
    sized[1] = aligned[0];
}

FRAME static void touch_pages(void)
{
    size_t page = (size_t)getpagesize(), size = (size_t)number * page;
    volatile char *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise((void *)memory, size, MADV_NOHUGEPAGE);
    for (size_t at = 0; at < size; at += page)
        memory[at] = 1;
}

/* A frame that calls its argument, as a JIT would emit it. */
#ifdef __x86_64__
static const unsigned char generated_code[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd7, 0x5d, 0xc3};
#else
static const uint32_t generated_code[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0000, 0xa8c17bfd,
                                          0xd65f03c0};
#endif

typedef void generated_function(void (*callee)(void));

static generated_function *generate(void)
{
    char *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, generated_code, sizeof generated_code);
    __builtin___clear_cache(code, code + sizeof generated_code);
    return (generated_function *)code;
}

FRAME static void unlisted(void)
{
    generate()(bottom);
    KEEP_FRAME();
}

/* The same address holds two functions in turn. */
FRAME static void generated(void)
{
    generated_function *code = generate();
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(path, "w");
    for (int round = 1; map && round <= 2; round++) {
        fprintf(map, "%lx %zx script function %d\n", (unsigned long)code, sizeof generated_code,
                round);
        fflush(map);
        code(bottom);
        usleep(700000);
    }
    unlink(path);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } shapes[] = {{"shares", shares},       {"deep", deep},          {"signal", interrupted},
                  {"vdso", read_clock},     {"kernel", call_kernel}, {"callback", sort},
                  {"realigned", realigned}, {"faults", touch_pages}, {"jit", generated},
                  {"unlisted", unlisted}};
    for (size_t i = 0; argc >= 3 && i < sizeof shapes / sizeof *shapes; i++) {
        if (strcmp(argv[1], shapes[i].name) != 0)
            continue;
        duration_ms = strtol(argv[2], NULL, 10);
        number = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
        shapes[i].run();
        return 0;
    }
    return 2;
}
