"""A drop-in for `zexus.vm.profiler`.

    import vmscope.zexus
    vmscope.zexus.install()
    vm = VM(enable_profiling=True, profiling_level="FULL")

Without `install()`, set `vm.profiler = InstructionProfiler(level)` and `vm.enable_profiling`.
"""

import importlib as _importlib
import sys as _sys

from . import _hooks
from ._profiler import InstructionProfiler
from ._stats import HotLoop, InstructionStats, ProfilingLevel

__all__ = ["HotLoop", "InstructionProfiler", "InstructionStats", "ProfilingLevel", "install"]


def install(package: str = "zexus") -> None:
    """Puts these classes in place of Zexus's own, in `zexus.vm.profiler` and in its VM."""
    vm = _importlib.import_module(f"{package}.vm.vm")
    _hooks.hook(vm)
    vars(vm)["InstructionProfiler"] = InstructionProfiler
    for module in (
        _importlib.import_module(f"{package}.vm.profiler"),
        _sys.modules[f"{package}.vm"],
    ):
        for replacement in (HotLoop, InstructionProfiler, InstructionStats, ProfilingLevel):
            if hasattr(module, replacement.__name__):
                setattr(module, replacement.__name__, replacement)
