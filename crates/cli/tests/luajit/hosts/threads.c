/* States that are run by other threads than the one that made them. */
#include "host.h"

#include <ucontext.h>

static lua_State *_Atomic shared;
static _Atomic int finished;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Its stacks grow and are freed all the time. */
#define CHURN                                                                                    \
    "local function deep(n) if n == 0 then return 0 end return 1 + deep(n - 1) end "             \
    "function churn() coroutine.wrap(function() deep(12000) end)() collectgarbage() end "

static void *load_and_spin(void *unused)
{
    shared = open_state("jit.off() " CHURN);
    while (!finished) {
    }
    return unused;
}

static void *churn(void *unused)
{
    while (!shared) {
        usleep(100);
    }
    call_for(shared, "churn", 0.4);
    finished = 1;
    return unused;
}

static void *work_in_turns(void *unused)
{
    for (int turn = 0; turn < 4; turn++) {
        pthread_mutex_lock(&lock);
        call_for(shared, "work", 0.025);
        pthread_mutex_unlock(&lock);
    }
    return unused;
}

static void *do_job(void *unused)
{
    call_for(shared, "work", 0.006);
    return unused;
}

static int compute_unlocked(lua_State *L)
{
    (void)L;
    pthread_mutex_unlock(&lock);
    spin(0.4);
    finished = 1;
    pthread_mutex_lock(&lock);
    return 0;
}

static void *call_compute(void *coroutine)
{
    pthread_mutex_lock(&lock);
    call(coroutine, "outer", 0);
    pthread_mutex_unlock(&lock);
    return NULL;
}

#ifdef __GLIBC__
static void work_on_fibre(void)
{
    call_for(shared, "work", 0.4);
}
#endif

int main(int count, char **words)
{
    if (SCENARIO("moved")) {
        /* Small stacks lie side by side. */
        pthread_t runner = start_thread(churn, NULL, 1 << 20);
        pthread_join(start_thread(load_and_spin, NULL, 1 << 20), NULL);
        pthread_join(runner, NULL);
    } else if (SCENARIO("pool") || SCENARIO("interpreted-pool")) {
        shared = open_state(SCENARIO("pool") ? WORK "work(1e4)" : "jit.off() " WORK);
        pthread_t workers[4];
        for (int i = 0; i < 4; i++) {
            workers[i] = start_thread(work_in_turns, NULL, 0);
        }
        for (int i = 0; i < 4; i++) {
            pthread_join(workers[i], NULL);
        }
    } else if (SCENARIO("jobs")) {
        shared = open_state(WORK "work(1e4)");
        /* By then a period is longer than a job. */
        spin(1.5);
        for (int i = 0; i < 50; i++) {
            pthread_join(start_thread(do_job, NULL, 0), NULL);
        }
    } else if (SCENARIO("unlocked")) {
        shared = open_state("jit.off() function outer() compute() end " CHURN);
        lua_register(shared, "compute", compute_unlocked);
        lua_State *other = lua_newthread(shared), *own = lua_newthread(shared);
        pthread_t computer = start_thread(call_compute, other, 0);
        while (!finished) {
            pthread_mutex_lock(&lock);
            call(own, "churn", 0);
            pthread_mutex_unlock(&lock);
            usleep(100);
        }
        pthread_join(computer, NULL);
#ifdef __GLIBC__
    } else if (SCENARIO("fibre")) {
        ucontext_t fibre, home;
        shared = open_state(WORK);
        getcontext(&fibre);
        fibre.uc_stack = (stack_t){.ss_sp = malloc(48 << 10), .ss_size = 48 << 10};
        fibre.uc_link = &home;
        makecontext(&fibre, work_on_fibre, 0);
        swapcontext(&home, &fibre);
#endif
    }
    puts("done");
}
