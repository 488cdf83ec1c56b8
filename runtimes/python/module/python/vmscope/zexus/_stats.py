"""The values that the drop-in hands out. Times are in seconds."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from .._native import Distribution

_MILLI = 1e3
_MICRO = 1e6


class ProfilingLevel(Enum):
    """BASIC counts, DETAILED adds times, and FULL adds memory accesses, branches and loops."""

    NONE = 0
    BASIC = 1
    DETAILED = 2
    FULL = 3


@dataclass
class InstructionStats:
    """What ran at one ip. `timing_samples` is a few of its times; percentiles rest on all."""

    opcode: str
    operand: Any
    ip: int
    count: int = 0
    total_time: float = 0.0
    min_time: float = math.inf
    max_time: float = 0.0
    timing_samples: list[float] = field(default_factory=list)
    max_samples: int = 2048
    sample_index: int = 0
    memory_reads: int = 0
    memory_writes: int = 0
    branch_taken: int = 0
    branch_not_taken: int = 0

    def __post_init__(self) -> None:
        # The times that callers have given, and those measured in a VM.
        self._given = Distribution()
        self._measured = Distribution()

    def record_execution(self, execution_time: float = 0.0, increment_count: bool = True) -> None:
        """Adds one execution. A time of zero means that it was not timed."""
        self.count += increment_count
        if not execution_time > 0:
            return
        self._given.record(execution_time)
        self._add_times(execution_time, execution_time, execution_time)
        if len(self.timing_samples) < self.max_samples:
            self.timing_samples.append(execution_time)
        elif self.max_samples > 0:
            self.timing_samples[self.sample_index] = execution_time
            self.sample_index = (self.sample_index + 1) % self.max_samples

    def _add_times(self, total: float, shortest: float, longest: float) -> None:
        self.total_time += total
        self.min_time = min(self.min_time, shortest)
        self.max_time = max(self.max_time, longest)

    def avg_time(self) -> float:
        """The mean of the executions that were timed."""
        timed = self._given.executions + self._measured.executions or self.count
        return self.total_time / timed if timed else 0.0

    def percentile(self, p: float) -> float:
        """The time that `p` percent of the executions did not exceed, within 2%."""
        times = self._given + self._measured
        if not times.executions:
            for sample in self.timing_samples:
                times.record(sample)
        return times.percentile(p) or 0.0

    def _branch_prediction_rate(self) -> float:
        branches = self.branch_taken + self.branch_not_taken
        return 100 * self.branch_taken / branches if branches else 0.0

    def to_dict(self) -> dict[str, Any]:
        return {
            "opcode": self.opcode,
            "operand": str(self.operand),
            "ip": self.ip,
            "count": self.count,
            "total_time_ms": self.total_time * _MILLI,
            "avg_time_us": self.avg_time() * _MICRO,
            "min_time_us": self.min_time * _MICRO if math.isfinite(self.min_time) else 0,
            "max_time_us": self.max_time * _MICRO,
            **{f"p{p}_us": self.percentile(p) * _MICRO for p in (50, 95, 99)},
            "memory_reads": self.memory_reads,
            "memory_writes": self.memory_writes,
            "branch_taken": self.branch_taken,
            "branch_not_taken": self.branch_not_taken,
            "branch_prediction_rate": self._branch_prediction_rate(),
        }


class LiveStats(InstructionStats):
    """Takes in what the native counters have gained, whenever it is read."""

    _refresh: Callable[[], None] | None = None

    def __getattribute__(self, name: str) -> Any:
        if name[0] != "_" and self._refresh:
            self._refresh()
        return super().__getattribute__(name)


@dataclass
class HotLoop:
    """A loop of one function. Its iterations are how often its body began."""

    start_ip: int
    end_ip: int
    iterations: int
    total_time: float = 0.0
    instructions: list[str] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        each = self.total_time / self.iterations if self.iterations else 0
        return {
            "start_ip": self.start_ip,
            "end_ip": self.end_ip,
            "iterations": self.iterations,
            "total_time_ms": self.total_time * _MILLI,
            "avg_iteration_us": each * _MICRO,
            "instruction_count": len(self.instructions),
            "instructions": self.instructions[:10],
        }
