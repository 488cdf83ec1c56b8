"""The CPU time that a profiler at FULL adds to a loop in Zexus: `cargo xtask bench zexus`."""

import statistics
import time
from importlib.metadata import version

import zexus.vm.vm
from programs import compiled, counting_to
from zexus.vm.vm import VM, VMMode

ROUNDS = 41
CODE = compiled("let total = 0\n" + counting_to(5000, "total = total + i % 7"))
# The drop-in changes these two. Zexus's own profiler is measured without that.
ORIGINAL = (VM._run_stack_bytecode, zexus.vm.vm.ProfilingLevel)


def seconds(hooks, profiler=None, **options):
    VM._run_stack_bytecode, zexus.vm.vm.ProfilingLevel = hooks
    vm = VM(use_jit=False, mode=VMMode.STACK, **options)
    if profiler:
        vm.profiler, vm.enable_profiling = profiler, True
    started = time.process_time()
    vm.execute(CODE)
    return time.process_time() - started


def spread(values):
    return f"{statistics.median(values):.2f} ({min(values):.2f} to {max(values):.2f})"


def main():
    from vmscope.zexus import InstructionProfiler, ProfilingLevel

    InstructionProfiler()
    hooked = (VM._run_stack_bytecode, zexus.vm.vm.ProfilingLevel)
    rounds = [
        (
            seconds(ORIGINAL),
            seconds(ORIGINAL, enable_profiling=True, profiling_level="FULL"),
            seconds(hooked, InstructionProfiler(ProfilingLevel.FULL)),
        )
        for _ in range(ROUNDS + 1)
    ][1:]
    print(f"\nA loop on Zexus {version('zexus')} at FULL, CPU time: median (range)")
    for name, values in {
        "Zexus's profiler / plain": [own / plain for plain, own, _ in rounds],
        "vmscope.zexus / plain": [ours / plain for plain, _, ours in rounds],
        "time added, as a part of Zexus's": [
            (ours - plain) / (own - plain) for plain, own, ours in rounds
        ],
    }.items():
        print(f"  {name:36}{spread(values)}")


main()
