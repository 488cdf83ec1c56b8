/* Stacks that are large enough for the host, and for little else. */
#include "host.h"

#include <limits.h>
#include <sys/time.h>

static void use_a_kilobyte_for_a_while(int number)
{
    volatile char line[1024];
    for (int i = 0; i < 200000; i++) {
        line[i % sizeof line] = (char)number;
    }
}

static void handle_alarms_on_a_small_stack(void)
{
    enum { GUARD = 64 << 10, SIZE = 8 << 10 };
    char *memory = mmap(NULL, GUARD + SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(mprotect(memory + GUARD, SIZE, PROT_READ | PROT_WRITE) == 0);
    REQUIRE(sigaltstack(&(stack_t){.ss_sp = memory + GUARD, .ss_size = SIZE}, NULL) == 0);
    struct sigaction action = {.sa_handler = use_a_kilobyte_for_a_while, .sa_flags = SA_ONSTACK};
    sigaction(SIGALRM, &action, NULL);
}

static void *work(void *unused)
{
    lua_State *L = open_state(WORK);
    call_for(L, "work", 0.3);
    lua_close(L);
    return unused;
}

int main(int count, char **words)
{
    if (SCENARIO("thread")) {
        pthread_join(start_thread(work, NULL, PTHREAD_STACK_MIN > 16 << 10 ? PTHREAD_STACK_MIN : 16 << 10), NULL);
    } else {
        if (SCENARIO("signal")) {
            handle_alarms_on_a_small_stack();
        }
        lua_State *L = open_state(WORK);
        if (SCENARIO("later-signal")) {
            handle_alarms_on_a_small_stack();
            spin(0.02);
        }
        setitimer(ITIMER_REAL, &(struct itimerval){{0, 5000}, {0, 5000}}, NULL);
        call_for(L, "work", 0.3);
    }
    puts("done");
}
