from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any, ClassVar, TypeVar, final

class MisuseError(ValueError):
    """An unknown id, a return without a call, or a definition that makes no sense."""

@final
class Level:
    """How much is measured."""

    NONE: ClassVar[Level]
    COUNTS: ClassVar[Level]
    """Exact counts of instructions, branches, loops, calls, memory accesses and costs."""
    TIMING: ClassVar[Level]
    """Those, and the times of a random few executions."""
    FULL: ClassVar[Level]
    """Those, and the time of every execution."""

    @staticmethod
    def from_env() -> Level:
        """The level that `vmscope record` or `VMSCOPE_LEVEL` asks for, and else NONE."""
    def __lt__(self, other: Level, /) -> bool: ...
    def __le__(self, other: Level, /) -> bool: ...

@final
class Instruction:
    """A row of a function's listing. `target` is the pc that it may jump to."""

    def __new__(
        cls,
        pc: int,
        opcode: int,
        operands: str = "",
        *,
        line: int | None = None,
        target: int | None = None,
    ) -> Instruction: ...

@final
class Profiler:
    """Holds a VM's definitions, and adds up what its recorders measure."""

    def __new__(cls, vm: str, version: str, level: Level) -> Profiler: ...
    @property
    def level(self) -> Level: ...
    def define_opcode(
        self,
        number: int,
        name: str,
        *,
        branch: bool = False,
        size: int = 1,
        reads: int = 0,
        writes: int = 0,
    ) -> None:
        """`branch` marks a conditional jump. `size` is needed only without a listing."""
    def define_function(
        self,
        name: str,
        *,
        file: str | None = None,
        line: int | None = None,
        builtin: bool = False,
        listing: Sequence[Instruction] = ...,
        loops: Sequence[tuple[int, int, int]] = ...,
    ) -> int:
        """Gives its id. A loop is the pcs of its start, body and end; others are inferred."""
    def define_source(self, file: str, text: str) -> None:
        """Gives the text of a function's file, so that reports can show it."""
    def define_cost(self, name: str, unit: str) -> int:
        """Adds a cost of the VM's own, such as gas, and gives its id."""
    def warn(self, code: str, message: str) -> None:
        """Puts a warning at the top of reports. `code` is a stable word in kebab-case."""
    def recorder(self, thread: str = "main") -> Recorder:
        """A recorder for one thread. Those with the same name are shown as one."""
    def save(self, path: str | PathLike[str]) -> None:
        """Writes a recording of everything so far."""

@final
class Suspended:
    """A call that `Recorder.suspend` has set aside."""

@final
class Recorder:
    """Records what one thread of a VM executes."""

    def step(self, pc: int, opcode: int) -> None:
        """The instruction at `pc` is about to run. The time until the next step is its time."""
    def enter(self, function: int) -> None:
        """A function has been called."""
    def leave(self) -> None:
        """The current function has returned, or an error has unwound it."""
    def suspend(self) -> Suspended:
        """Takes the current function off the stack without ending its call."""
    def resume(self, call: Suspended) -> None:
        """Puts a suspended call back. A coroutine's outermost frame goes first."""
    def charge(self, cost: int, amount: int) -> None:
        """Adds to a cost of the instruction that was stepped to last."""
    def access(self, reads: int = 0, writes: int = 0) -> None:
        """Adds memory accesses to that instruction, beyond its opcode's."""
    def flush(self) -> None:
        """Hands over what it has recorded. Needed only before `os._exit` and the like."""

# The rest is private to this package.

def flush_all() -> None: ...
def find_loops(
    executed: Sequence[tuple[int, int, bool]], jumps: Sequence[tuple[int, int, int]]
) -> list[tuple[int, int, int]]:
    """From (pc, count, is a branch) and (from, to, count), gives (start, end, iterations)."""
@final
class Distribution:
    """Times in seconds, in bounded memory."""

    def record(self, seconds: float) -> None: ...
    def __add__(self, other: Distribution, /) -> Distribution: ...
    def percentile(self, percent: float) -> float | None: ...
    @property
    def executions(self) -> int: ...
    @property
    def total(self) -> float: ...
    @property
    def bounds(self) -> tuple[float, float]: ...

_Token = tuple[int, int]
_Row = tuple[int, str, int, int, Distribution]
_Loop = tuple[int, int, int, float, list[str]]

class Probe:
    def record_instruction(
        self, ip: int, opcode: str, operand: Any, prev_ip: int | None = None, stack_size: int = ...
    ) -> None:
        """Counts one execution."""
    def _use(self, profiler: Profiler) -> None:
        """From now on it records for this profiler, whose opcode 0 must be defined."""
    def _enter(self, describe: Callable[[], int], token: _Token | None) -> int:
        """Starts or resumes a call on this thread, and gives the depth of its stack."""
    def _leave(self, is_waiting: bool) -> _Token | None:
        """Gives what resumes the call, or None if it reported no instruction."""
    def _is_running(self) -> bool: ...
    def _stop_timer(self) -> None: ...
    def _lose_positions(self) -> None: ...
    def _flush(self) -> None: ...
    def _news(self) -> tuple[list[_Row], list[_Loop], float] | None:
        """The profiler's totals and overhead, if they have changed since the last call."""

_Probe = TypeVar("_Probe", bound=Probe)

def with_shortcut(subclass: type[_Probe]) -> type[_Probe]:
    """Makes the class's `record_instruction` quicker."""
