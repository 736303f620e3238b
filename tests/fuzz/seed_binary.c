/* A tiny library with an inlined call, a mangled name, a PLT entry and unwind expressions. */
int elsewhere(int value);
int entry(int count);
int aligned(int count) __asm__("_ZN4demo7alignedIiEET_S1_");

static inline __attribute__((always_inline)) int twice(int value)
{
    return elsewhere(value) + elsewhere(value + 1);
}

int entry(int count)
{
    return twice(count) + aligned(count);
}

/* Realigning the stack beside alloca() makes the CFA an expression. */
int aligned(int count)
{
    volatile char block[64] __attribute__((aligned(64)));
    volatile char *more = __builtin_alloca((unsigned)count);
    block[0] = more[0] = 1;
    return elsewhere(block[0]) + more[0];
}
