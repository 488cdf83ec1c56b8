/* vmscope's SDK: instruction profiles for any virtual machine. Link with -lvmscope.
 *
 * A function that fails returns a status other than VMSCOPE_OK, or NULL, and changes nothing;
 * vmscope_last_error() then says why. Any pointer may be NULL, which is such a failure unless the
 * argument is optional. Strings end with a zero, are UTF-8, and are copied.
 * A profiler may be used from any thread, and a recorder from one at a time.
 *
 * Compile with the header of the library's own version. Later versions may add fields to the
 * structures, where zero will mean what they do today, so initialise them by name. */

#ifndef VMSCOPE_H
#define VMSCOPE_H

/* Written by `cargo xtask generate` from crates/sdk-c. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/**
 * Nothing is recorded, and a recorder's functions check only for null.
 */
#define VMSCOPE_LEVEL_NONE 0

/**
 * Exact counts of instructions, branches, loops, calls, memory accesses and costs.
 */
#define VMSCOPE_LEVEL_COUNTS 1

/**
 * Those, and the times of a random few executions.
 */
#define VMSCOPE_LEVEL_TIMING 2

/**
 * Those, and the time of every execution.
 */
#define VMSCOPE_LEVEL_FULL 3

/**
 * Later versions may add failures.
 */
typedef enum vmscope_status {
    VMSCOPE_OK = 0,
    /**
     * A null pointer, an unknown id, a return without a call, or a faulty definition.
     */
    VMSCOPE_MISUSE = 1,
    VMSCOPE_CANNOT_WRITE = 2,
    /**
     * A fault in the library.
     */
    VMSCOPE_INTERNAL_ERROR = 3,
} vmscope_status;

/**
 * Holds a VM's definitions, and adds up what its recorders measure.
 */
typedef struct vmscope_profiler vmscope_profiler;

/**
 * Records what one thread of a VM executes.
 */
typedef struct vmscope_recorder vmscope_recorder;

/**
 * A kind of instruction. Every field but the name may be zero.
 */
typedef struct vmscope_opcode {
    const char *name;
    /**
     * It is a conditional jump.
     */
    bool is_branch;
    /**
     * How far the pc moves on after it, where a function has no listing. Zero means 1.
     */
    uint32_t size;
    /**
     * How often each execution reads memory.
     */
    uint32_t reads;
    uint32_t writes;
} vmscope_opcode;

/**
 * A row of a function's listing.
 */
typedef struct vmscope_instruction {
    uint32_t pc;
    uint32_t opcode;
    /**
     * Optional.
     */
    const char *operands;
    /**
     * From 1, or zero if it is not known.
     */
    uint32_t line;
    bool has_target;
    /**
     * The pc that it may jump to.
     */
    uint32_t target;
} vmscope_instruction;

/**
 * The pcs of a loop's first instruction, of the first of its body, and of its last.
 */
typedef struct vmscope_loop {
    uint32_t start;
    uint32_t body;
    uint32_t end;
} vmscope_loop;

/**
 * A unit of code that is entered and left. Every field but the name may be zero.
 */
typedef struct vmscope_function {
    const char *name;
    const char *file;
    uint32_t line;
    /**
     * It is part of the VM and has no instructions.
     */
    bool is_builtin;
    /**
     * All of its instructions, or none.
     */
    const struct vmscope_instruction *listing;
    size_t listing_length;
    /**
     * Loops that are not declared here are inferred from the jumps.
     */
    const struct vmscope_loop *loops;
    size_t loop_count;
} vmscope_function;

/**
 * Private to `vmscope_step`.
 */
typedef struct vmscope_way {
    uint32_t pc;
    int32_t left;
} vmscope_way;

/**
 * Private to `vmscope_step`: the start of a recorder.
 */
typedef struct vmscope_fast_path {
    /**
     * Two for each position.
     */
    struct vmscope_way *ways;
    size_t positions;
    size_t at;
    bool is_off;
} vmscope_fast_path;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * The level that `vmscope record` or `VMSCOPE_LEVEL` asks for, and else `VMSCOPE_LEVEL_NONE`.
 */
uint32_t vmscope_level_from_env(void);

/**
 * A profiler for the VM of this name. `version` is optional.
 */
struct vmscope_profiler *vmscope_profiler_new(const char *vm, const char *version, uint32_t level);

/**
 * Its recorders stay usable. Null is ignored.
 */
void vmscope_profiler_free(struct vmscope_profiler *profiler);

/**
 * Describes the opcode that the VM knows by this number.
 */
enum vmscope_status vmscope_define_opcode(const struct vmscope_profiler *profiler,
                                          uint32_t number,
                                          const struct vmscope_opcode *opcode);

/**
 * Adds a function, and stores its id. The opcodes of its listing come first.
 */
enum vmscope_status vmscope_define_function(const struct vmscope_profiler *profiler,
                                            const struct vmscope_function *function,
                                            uint32_t *id);

/**
 * Gives the text of a function's file, so that reports can show it.
 */
enum vmscope_status vmscope_define_source(const struct vmscope_profiler *profiler,
                                          const char *file,
                                          const char *source);

/**
 * Adds a cost of the VM's own, such as gas, and stores its id.
 */
enum vmscope_status vmscope_define_cost(const struct vmscope_profiler *profiler,
                                        const char *name,
                                        const char *unit,
                                        uint32_t *id);

/**
 * Puts a warning at the top of reports. `code` is a stable word in kebab-case.
 */
enum vmscope_status vmscope_warn(const struct vmscope_profiler *profiler,
                                 const char *code,
                                 const char *message);

/**
 * Writes a recording of all that recorders have handed over, by being flushed or freed.
 */
enum vmscope_status vmscope_save(const struct vmscope_profiler *profiler, const char *path);

/**
 * A recorder for one thread. Those with the same name are shown as one.
 */
struct vmscope_recorder *vmscope_recorder_new(const struct vmscope_profiler *profiler,
                                              const char *thread);

/**
 * Hands what it has recorded to its profiler, and ends it. Null is ignored.
 */
void vmscope_recorder_free(struct vmscope_recorder *recorder);

/**
 * `vmscope_step` as a real function, for callers that cannot use the header. It always checks
 * the opcode.
 */
enum vmscope_status vmscope_step_call(struct vmscope_recorder *recorder,
                                      uint32_t pc,
                                      uint32_t opcode);

/**
 * Says that a function has been called.
 */
enum vmscope_status vmscope_enter(struct vmscope_recorder *recorder, uint32_t function);

/**
 * Says that the current function has returned, or that an error has unwound it.
 */
enum vmscope_status vmscope_leave(struct vmscope_recorder *recorder);

/**
 * Takes the current function off the stack without ending its call, as a coroutine does when it
 * yields, and stores what `vmscope_resume` needs. Call it for each of the coroutine's frames.
 */
enum vmscope_status vmscope_suspend(struct vmscope_recorder *recorder, uint64_t *call);

/**
 * Puts a suspended call back on the stack. A coroutine's outermost frame goes first.
 */
enum vmscope_status vmscope_resume(struct vmscope_recorder *recorder, uint64_t call);

/**
 * Adds to a cost of the instruction that was stepped to last.
 */
enum vmscope_status vmscope_charge(struct vmscope_recorder *recorder,
                                   uint32_t cost,
                                   uint64_t amount);

/**
 * Adds memory accesses to the instruction that was stepped to last, beyond its opcode's.
 */
enum vmscope_status vmscope_access(struct vmscope_recorder *recorder,
                                   uint64_t reads,
                                   uint64_t writes);

/**
 * Hands what it has recorded to its profiler. Call it before an exit that frees nothing.
 */
enum vmscope_status vmscope_flush(struct vmscope_recorder *recorder);

/**
 * Why the latest failed call on this thread failed. Valid until the next failure on it.
 */
const char *vmscope_last_error(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

/**
 * Says that the instruction at `pc` of the current function is about to run. The time until the
 * next step is its time. `pc` is an index or a byte offset, and keeps the opcode that it is listed
 * or first seen with. Most steps only lower a counter, here, without a call.
 */
static inline vmscope_status vmscope_step(vmscope_recorder *recorder, uint32_t pc, uint32_t opcode)
{
    vmscope_fast_path *fast = (vmscope_fast_path *)(void *)recorder;
    if (fast != NULL && fast->at < fast->positions) {
        vmscope_way *way = fast->ways + 2 * fast->at;
        if (way->pc != pc) {
            way++;
        }
        if (way->pc == pc && way->left > 0) {
            way->left--;
            fast->at = (size_t)pc + 2;
            return VMSCOPE_OK;
        }
    } else if (fast != NULL && fast->is_off) {
        return VMSCOPE_OK;
    }
    return vmscope_step_call(recorder, pc, opcode);
}

#endif  /* VMSCOPE_H */
