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
RATIOS = {
    "Zexus's profiler / plain": lambda plain, own, _: own / plain,
    "vmscope.zexus / plain": lambda plain, _, ours: ours / plain,
    "time added, as a part of Zexus's": lambda plain, own, ours: (ours - plain) / (own - plain),
}


def seconds(hooks, profiler=None, **options):
    VM._run_stack_bytecode, zexus.vm.vm.ProfilingLevel = hooks
    vm = VM(use_jit=False, mode=VMMode.STACK, **options)
    if profiler:
        vm.profiler, vm.enable_profiling = profiler, True
    started = time.process_time()
    vm.execute(CODE)
    return time.process_time() - started


def quicker_half(times):
    return statistics.mean(sorted(times)[: (len(times) + 1) // 2])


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
    typical = [quicker_half(times) for times in zip(*rounds, strict=True)]
    print(f"\nA loop on Zexus {version('zexus')} at FULL, CPU time (by round: median, range)")
    for name, ratio in RATIOS.items():
        each = [ratio(*times) for times in rounds]
        spread = f"{statistics.median(each):.2f}, {min(each):.2f} to {max(each):.2f}"
        print(f"  {name:36}{ratio(*typical):.3f} ({spread})")


main()
