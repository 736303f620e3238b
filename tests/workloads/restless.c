/* Takes exactly one page fault in touch() per round, each under a stack that was never seen before.
 * A child that has left its parent does the work. Usage: restless ROUNDS ROUNDS_PER_MILLISECOND */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#define SEPARATE __attribute__((noinline))

enum { DEPTH = 60, PAGE_BYTES = 4096 };

static volatile char *page;
static volatile unsigned long result;

static SEPARATE void touch(void)
{
    *page = 1;
}

static SEPARATE void descend(unsigned long path, int depth)
{
    if (!depth) {
        touch();
        result++;
    } else if (path & 1) {
        descend(path >> 1, depth - 1);
        result += 2;
    } else {
        descend(path >> 1, depth - 1);
        result *= 3;
    }
}

static void work(long rounds, long pace)
{
    page = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (long round = 0; round < rounds; round++) {
        descend((unsigned long)round * 0x9e3779b97f4a7c15UL >> 4, DEPTH);
        madvise((void *)page, PAGE_BYTES, MADV_DONTNEED);
        if (round % pace == 0)
            usleep(1000);
    }
}

int main(int argc, char **argv)
{
    int ends[2];
    if (argc != 3 || pipe(ends) < 0)
        return 2;
    if (fork() == 0) {
        if (fork() == 0)
            work(atol(argv[1]), atol(argv[2]));
        return 0;
    }
    close(ends[1]);
    return (int)read(ends[0], &(char){0}, 1);
}
