"""Wraps the methods in which Zexus runs code. A VM without a profiler of ours runs as before."""

from __future__ import annotations

import atexit
import contextlib
import functools
import importlib
import sys
from types import ModuleType, SimpleNamespace
from typing import Any

from .._native import Level, with_shortcut
from ._listing import file_of
from ._observer import Observer, observers

# The methods that run code without telling a profiler.
_UNCOUNTED = {
    "_run_stack_bytecode_sync": "in Zexus's synchronous loop",
    "_execute_register": "in register mode",
    "_execute_parallel": "in parallel mode",
    "_run_high_level_ops": "as high-level operations",
}

# Follows every VM, under `vmscope record`.
_recording: _Recording | None = None
_hooked: set[type] = set()
_modules_seen = 0
version = ""


@with_shortcut
class _Recording(Observer):
    def __init__(self) -> None:
        # With no level of Zexus's, the VM does not time instructions itself.
        self.enabled, self.level = True, None
        self._restart(Level.from_env(), version)


def record(module: ModuleType) -> None:
    """Records all that runs in this module of Zexus, for `vmscope record`."""
    global _recording
    if Level.from_env() != Level.NONE:
        hook(module)
        _recording = _recording or _Recording()


def hook_all() -> None:
    """Hooks Zexus under whatever name it was imported."""
    global _modules_seen
    if len(sys.modules) == _modules_seen:
        return
    if not any(name.endswith("zexus.vm.vm") for name in list(sys.modules)):
        with contextlib.suppress(ImportError):
            importlib.import_module("zexus.vm.vm")
    _modules_seen = len(sys.modules)
    for name, module in list(sys.modules.items()):
        if name.endswith(("zexus.vm.vm", "zexus.evaluator.core")):
            hook(module)


def hook(module: ModuleType) -> None:
    global version
    is_vm = module.__name__.endswith(".vm")
    target = getattr(module, "VM" if is_vm else "Evaluator", None)
    if target is None or target in _hooked:
        return
    _hooked.add(target)
    package = sys.modules[module.__name__.rsplit(".", 2)[0]]
    version = version or _version_of(package)
    if not is_vm:
        _watch_evaluator(target)
        return
    _follow_runs(target)
    for name, how in _UNCOUNTED.items():
        if hasattr(target, name):
            _watch_method(target, name, how)
    _simplify_levels(module)


def _version_of(package: ModuleType) -> str:
    """Zexus's `__version__` is missing or out of date in some releases."""
    import importlib.metadata

    try:
        return importlib.metadata.version("zexus")
    except importlib.metadata.PackageNotFoundError:
        return str(getattr(package, "__version__", ""))


def _observer_of(vm: Any) -> Observer | None:
    """An inner VM of Zexus 1.6.2 has no profiler, and takes that of the VM around it."""
    outer = vm
    while hasattr(outer, "enable_profiling"):
        profiler = outer.profiler
        if outer.enable_profiling and profiler is not None:
            if isinstance(profiler, Observer):
                return profiler
            if _recording and not hasattr(profiler, "_is_vmscope"):
                message = "A VM that has Zexus's own profiler switched on was not counted."
                _recording._warn("uncounted-code", message)
            return None
        outer = outer._parent_env
    return _recording


def _follow_runs(vm_class: Any) -> None:
    original = vm_class._run_stack_bytecode

    @functools.wraps(original)
    def run(vm: Any, bytecode: Any, *arguments: Any, **keywords: Any) -> Any:
        start = functools.partial(original, vm, bytecode, *arguments, **keywords)
        observer = _observer_of(vm)
        return start() if observer is None else observer._follow(vm, bytecode, start)

    vm_class._run_stack_bytecode = run


def _watch_method(vm_class: Any, name: str, how: str) -> None:
    original = getattr(vm_class, name)

    @functools.wraps(original)
    def run(vm: Any, bytecode: Any, *arguments: Any, **keywords: Any) -> Any:
        observer = _observer_of(vm)
        if observer is not None:
            observer._uncounted(vm, bytecode, how)
        return original(vm, bytecode, *arguments, **keywords)

    setattr(vm_class, name, run)


def _watch_evaluator(evaluator_class: Any) -> None:
    original = evaluator_class.eval_node

    @functools.wraps(original)
    def eval_node(evaluator: Any, node: Any, env: Any, *arguments: Any, **keywords: Any) -> Any:
        for observer in list(observers):
            if observer.enabled and (observer is _recording or observer._is_running()):
                file = file_of(env) if hasattr(env, "get") else None
                observer._warn(
                    "uncounted-code",
                    f"{f'Code of {file}' if file else 'Some code'} ran in Zexus's tree-walking "
                    "evaluator, which has no instructions to count.",
                )
        # The evaluator recurses through this method, so the wrapper steps aside meanwhile.
        replaced = evaluator_class.eval_node
        evaluator_class.eval_node = original
        try:
            return original(evaluator, node, env, *arguments, **keywords)
        finally:
            if replaced is not original:
                evaluator_class.eval_node = replaced

    evaluator_class.eval_node = eval_node


def _simplify_levels(module: ModuleType) -> None:
    """The VM looks two levels up for every instruction, which is slow in an Enum.

    Where the drop-in stands in for Zexus's module, the VM must not know its levels either:
    it would time instructions itself, at the wrong places.
    """
    levels = vars(module).get("ProfilingLevel")
    if isinstance(levels, type):
        is_ours = levels.__module__.endswith(".zexus._stats")
        members = {
            name: SimpleNamespace(name=name, value=level.value) if is_ours else level
            for name, level in vars(levels)["_member_map_"].items()
        }
        # Python looks nothing up faster than the names of a module.
        stand_in = vars(module)["ProfilingLevel"] = ModuleType("ProfilingLevel")
        vars(stand_in).update(members)


@atexit.register
def _flush() -> None:
    for observer in list(observers):
        observer._flush()
