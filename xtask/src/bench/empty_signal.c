/* Preloaded, it interrupts the main thread 1,000 times a second of CPU time and does nothing else:
 * the least that any sampler inside a process costs. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static void on_tick(int number) { (void)number; }

__attribute__((constructor)) static void start(void) {
    struct perf_event_attr clock = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof clock,
                                    .config = PERF_COUNT_SW_TASK_CLOCK,
                                    .sample_period = 1000000,
                                    .exclude_kernel = 1};
    struct sigaction action = {.sa_handler = on_tick, .sa_flags = SA_RESTART};
    sigaction(SIGIO, &action, NULL);
    int file = (int)syscall(SYS_perf_event_open, &clock, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (file < 0 || fcntl(file, F_SETOWN, getpid()) != 0 || fcntl(file, F_SETFL, O_ASYNC) != 0) {
        perror("the empty signal needs a perf clock");
        exit(125);
    }
}
