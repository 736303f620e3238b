/* Usage: probed ROUNDS [wait]
 * Each round calls marked() once from first_caller() and twice from second_caller(), in this
 * process and in a child. marked() calls getppid() and holds two sites of the USDT probe
 * shop:item__sold, which fire only while its semaphore is raised. */
#define _SDT_HAS_SEMAPHORES 1

#include <stdio.h>
#include <stdlib.h>
#include <sys/sdt.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, noclone))

static volatile int calls;
__attribute__((section(".probes"))) volatile unsigned short shop_item__sold_semaphore;

KEPT static void marked(int is_first)
{
    if (shop_item__sold_semaphore && is_first)
        STAP_PROBE1(shop, item__sold, is_first);
    getppid();
    if (shop_item__sold_semaphore && !is_first)
        STAP_PROBE(shop, item__sold);
    calls++;
}

KEPT static void first_caller(void)
{
    marked(1);
    calls++;
}

KEPT static void second_caller(void)
{
    marked(0);
    marked(0);
    calls++;
}

int main(int argc, char **argv)
{
    if (argc > 2) {
        puts("ready");
        fflush(stdout);
        getchar();
    }
    pid_t child = fork();
    for (long round = strtol(argv[1], NULL, 10); round > 0; round--) {
        first_caller();
        second_caller();
    }
    return child > 0 && waitpid(child, NULL, 0) != child;
}
