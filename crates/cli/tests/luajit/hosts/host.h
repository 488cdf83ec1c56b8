/* What the test hosts share. Each takes the name of a scenario as its first argument. */
#define _GNU_SOURCE
#include <lauxlib.h>
#include <lua.h>
#include <luajit.h>
#include <lualib.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define REQUIRE(holds) ((holds) ? (void)0 : (fprintf(stderr, "failed: %s\n", #holds), exit(2)))
#define SCENARIO(name) (count > 1 && strcmp(words[1], name) == 0)

/* Defines `work(rounds)`, whose rounds take a few nanoseconds each. */
#define WORK "function work(n) local x = 0 for i = 1, n do x = x + i % 7 end return x end "

static inline void run(lua_State *L, const char *chunk)
{
    if (luaL_dostring(L, chunk)) {
        fprintf(stderr, "%s\n", lua_tostring(L, -1));
        exit(2);
    }
}

static inline lua_State *open_state(const char *chunk)
{
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    run(L, chunk);
    return L;
}

static inline double call(lua_State *L, const char *function, double argument)
{
    lua_getglobal(L, function);
    lua_pushnumber(L, argument);
    lua_call(L, 1, 1);
    double result = lua_tonumber(L, -1);
    lua_pop(L, 1);
    return result;
}

static inline double thread_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

/* Calls a Lua function until this thread has used so much more CPU time. */
static inline void call_for(lua_State *L, const char *function, double seconds)
{
    for (double end = thread_seconds() + seconds; thread_seconds() < end;) {
        call(L, function, 2e4);
    }
}

static inline void spin(double seconds)
{
    for (double end = thread_seconds() + seconds; thread_seconds() < end;) {
        for (volatile int i = 0; i < 10000; i++) {
        }
    }
}

/* A stack size of zero means the default. */
static inline pthread_t start_thread(void *(*body)(void *), void *argument, size_t stack_bytes)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    REQUIRE(!stack_bytes || pthread_attr_setstacksize(&attributes, stack_bytes) == 0);
    REQUIRE(pthread_create(&thread, &attributes, body, argument) == 0);
    return thread;
}

static inline int status_of(pid_t child)
{
    int status;
    REQUIRE(waitpid(child, &status, 0) == child);
    return status;
}
