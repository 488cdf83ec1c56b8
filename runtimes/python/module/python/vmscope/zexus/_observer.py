"""Follows runs of Zexus's dispatch loop: which function each is, and when it waits."""

from __future__ import annotations

import sys
import threading
import types
from collections.abc import Callable, Coroutine, Generator
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from .._native import Level, Probe, Profiler
from ._listing import Functions, Identity, identify

# Zexus optimises bytecode each time that it runs it, as these attributes of the VM say.
_OPTIMISER_SETTINGS = (
    "fast_single_shot",
    "enable_bytecode_optimizer",
    "enable_peephole_optimizer",
    "enable_ssa",
)
# What following a call adds to Python's depth of recursion.
_DEPTH_PER_CALL = 3

observers: WeakSet[Observer] = WeakSet()
_deepest_call = 0
_defining = threading.RLock()


class Observer(Probe):
    """What a VM takes for its profiler."""

    # The VM reads two of these for every instruction, and slots are quickest.
    __slots__ = ("__dict__", "__weakref__", "enabled", "level")
    enabled: bool
    # Tells another copy of this package that the VM is in good hands.
    _is_vmscope = True

    def _restart(self, level: Level, version: str) -> None:
        self._core = Profiler("zexus", version, level)
        self._functions = Functions(self._core)
        self._ids: WeakKeyDictionary[Any, dict[object, int]] = WeakKeyDictionary()
        self._use(self._core)
        observers.add(self)

    def _prepare(self) -> None:
        """A function is about to run."""

    def _warn(self, code: str, message: str) -> None:
        self._core.warn(code, message)

    def _record_outside(self, ip: int, opcode: str, operand: Any, prev_ip: int | None) -> None:
        """Gets the instructions that are reported from outside any run that it follows."""

    def _uncounted(self, vm: Any, bytecode: Any, how: str) -> None:
        if self.enabled:
            try:
                name, file = identify(vm, bytecode)
                what = file if file and name == "main" else name
            except Exception:
                what = "Some code"
            self._warn("uncounted-code", f"{what} ran {how}, where instructions are not counted.")

    def _function(self, vm: Any, bytecode: Any, run: Any) -> int:
        try:
            settings = [getattr(vm, name, None) for name in _OPTIMISER_SETTINGS]
            variant = (len(bytecode.instructions), *settings)
            ids = self._ids.setdefault(bytecode, {})
            if variant not in ids:
                self._stop_timer()
                running = run.cr_frame.f_locals
                with _defining:
                    ids[variant] = self._functions.define(
                        identify(vm, bytecode), running["instrs"], running["consts"]
                    )
            return ids[variant]
        except Exception as error:
            self._warn("unknown-code", f"Some of Zexus's code could not be listed: {error!r}.")
            return self._functions.define(Identity("(unknown)", None), [], [])

    async def _follow(
        self, vm: Any, bytecode: Any, start: Callable[[], Coroutine[Any, Any, Any]]
    ) -> Any:
        return await self._drive(vm, bytecode, start)  # type: ignore[misc]

    @types.coroutine
    def _drive(
        self, vm: Any, bytecode: Any, start: Callable[[], Coroutine[Any, Any, Any]]
    ) -> Generator[Any, Any, Any]:
        """Runs the loop's coroutine, and takes its call off the stack whenever it waits."""

        def describe() -> int:
            return self._function(vm, bytecode, run)

        self._prepare()
        run: Any = None
        token, sent, thrown = None, None, None
        while True:
            # Tasks that share a VM take turns, so it is lent for one turn at a time.
            own = None if vm.profiler is self else (vm.profiler, vm.enable_profiling)
            if own:
                vm.profiler, vm.enable_profiling = self, True
            _make_headroom(self._enter(describe, token))
            core, is_waiting = self._core, False
            try:
                run = run or start()
                awaited = run.send(sent) if thrown is None else run.throw(thrown)
                is_waiting = True
            except StopIteration as stop:
                result = stop.value
            finally:
                token = self._leave(is_waiting)
                if own:
                    vm.profiler, vm.enable_profiling = own
            if not is_waiting:
                if token is None and core is self._core and getattr(bytecode, "instructions", None):
                    self._uncounted(vm, bytecode, "as the JIT compiler's code")
                return result
            try:
                sent, thrown = (yield awaited), None
            except GeneratorExit:
                run.close()
                raise
            except BaseException as error:
                thrown = error


def _make_headroom(depth: int) -> None:
    """Lets a program recurse as deeply as it can without a profiler."""
    global _deepest_call
    if depth > _deepest_call:
        sys.setrecursionlimit(sys.getrecursionlimit() + _DEPTH_PER_CALL * (depth - _deepest_call))
        _deepest_call = depth
