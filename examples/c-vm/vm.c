/* A small register VM with instructions of different lengths, which charges fuel. It adds up the
 * Collatz steps of the numbers from a limit down to 1.
 *
 *     cc -O2 -I include vm.c -L lib -lvmscope -Wl,-rpath,"$PWD/lib" -o c-vm
 *     ./c-vm 10000 collatz.vmscope        or:   vmscope record -- ./c-vm 10000
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <vmscope.h>

enum { MOVE, ADD, HALVE, TRIPLE, IF_ONE, IF_EVEN, IF_NOT_ZERO, JUMP, HALT, OPCODES };
enum { START, VALUE, STEPS, REGISTERS };

static const vmscope_opcode opcodes[OPCODES] = {
    [MOVE] = {.name = "MOVE", .size = 3},
    [ADD] = {.name = "ADD", .size = 3},
    [HALVE] = {.name = "HALVE", .size = 2},
    [TRIPLE] = {.name = "TRIPLE", .size = 2},
    [IF_ONE] = {.name = "IF_ONE", .size = 3, .is_branch = true},
    [IF_EVEN] = {.name = "IF_EVEN", .size = 3, .is_branch = true},
    [IF_NOT_ZERO] = {.name = "IF_NOT_ZERO", .size = 3, .is_branch = true},
    [JUMP] = {.name = "JUMP", .size = 2},
    [HALT] = {.name = "HALT", .size = 1},
};

static const int8_t code[] = {
    /*  0 */ MOVE, VALUE, START,
    /*  3 */ IF_ONE, VALUE, 23,
    /*  6 */ ADD, STEPS, 1,
    /*  9 */ IF_EVEN, VALUE, 19,
    /* 12 */ TRIPLE, VALUE,
    /* 14 */ ADD, VALUE, 1,
    /* 17 */ JUMP, 3,
    /* 19 */ HALVE, VALUE,
    /* 21 */ JUMP, 3,
    /* 23 */ ADD, START, -1,
    /* 26 */ IF_NOT_ZERO, START, 0,
    /* 29 */ HALT,
};

static int64_t run(int64_t limit, vmscope_recorder *recorder, uint32_t fuel)
{
    int64_t registers[REGISTERS] = {[START] = limit};
    for (uint32_t pc = 0;;) {
        const int8_t *at = code + pc;
        vmscope_step(recorder, pc, at[0]);
        vmscope_charge(recorder, fuel, at[0] == TRIPLE ? 5 : 1);
        pc += opcodes[at[0]].size;
        switch (at[0]) {
        case MOVE: registers[at[1]] = registers[at[2]]; break;
        case ADD: registers[at[1]] += at[2]; break;
        case HALVE: registers[at[1]] /= 2; break;
        case TRIPLE: registers[at[1]] *= 3; break;
        case IF_ONE: if (registers[at[1]] == 1) pc = at[2]; break;
        case IF_EVEN: if (registers[at[1]] % 2 == 0) pc = at[2]; break;
        case IF_NOT_ZERO: if (registers[at[1]] != 0) pc = at[2]; break;
        case JUMP: pc = at[1]; break;
        default: return registers[STEPS];
        }
    }
}

static void check(vmscope_status status)
{
    if (status != VMSCOPE_OK) {
        fprintf(stderr, "c-vm: %s\n", vmscope_last_error());
        exit(1);
    }
}

int main(int count, char **arguments)
{
    int64_t limit = count > 1 ? atoll(arguments[1]) : 10000;
    const char *path = count > 2 ? arguments[2] : NULL;
    if (limit < 1) {
        fprintf(stderr, "usage: c-vm [LIMIT [RECORDING]]\n");
        return 2;
    }

    uint32_t level = path ? VMSCOPE_LEVEL_TIMING : vmscope_level_from_env();
    vmscope_profiler *profiler = vmscope_profiler_new("c-vm", "1.0", level);
    for (uint32_t number = 0; number < OPCODES; number++) {
        check(vmscope_define_opcode(profiler, number, &opcodes[number]));
    }
    uint32_t collatz, fuel;
    check(vmscope_define_function(profiler, &(vmscope_function){.name = "collatz"}, &collatz));
    check(vmscope_define_cost(profiler, "fuel", "fuel", &fuel));

    vmscope_recorder *recorder = vmscope_recorder_new(profiler, "main");
    check(vmscope_enter(recorder, collatz));
    printf("%" PRId64 "\n", run(limit, recorder, fuel));
    check(vmscope_leave(recorder));
    vmscope_recorder_free(recorder);

    if (path) {
        check(vmscope_save(profiler, path));
    }
    vmscope_profiler_free(profiler);
    return 0;
}
