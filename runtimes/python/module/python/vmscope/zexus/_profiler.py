"""The drop-in's profiler.

In a VM, instructions are counted natively and by function, and the attributes catch up when they
are read. Calls of `record_instruction` from anywhere else go straight into the attributes.
"""

from __future__ import annotations

import json
import time
import warnings
from collections import Counter
from os import PathLike
from typing import Any, Generic, TypeVar

from .._native import Distribution, Level, find_loops, with_shortcut
from . import _hooks, _reports
from ._listing import CONDITIONAL_JUMPS, JUMPS, READS, WRITES
from ._observer import Observer
from ._stats import HotLoop, InstructionStats, LiveStats, ProfilingLevel

_HOT_ITERATIONS = 1000
_SAMPLES_SHOWN = 100
_T = TypeVar("_T")


class _Refreshed(Generic[_T]):
    """An attribute that is brought up to date before it is used."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = f"_{name}"

    def __get__(self, profiler: InstructionProfiler, owner: type) -> _T:
        if profiler is None:
            return self
        profiler._refresh()
        return getattr(profiler, self._name)  # type: ignore[no-any-return]

    def __set__(self, profiler: InstructionProfiler, value: _T) -> None:
        profiler._refresh()
        setattr(profiler, self._name, value)


@with_shortcut
class InstructionProfiler(Observer):
    """Counts and times a Zexus VM's instructions. `stats` merges all functions by ip."""

    stats = _Refreshed[dict[int, InstructionStats]]()
    opcode_counter = _Refreshed[Counter[str]]()
    total_instructions = _Refreshed[int]()
    profiling_overhead = _Refreshed[float]()

    def __init__(
        self,
        level: ProfilingLevel = ProfilingLevel.DETAILED,
        sample_rate: float = 1.0,
        max_samples: int = 2048,
        track_overhead: bool = False,
    ) -> None:
        _hooks.hook_all()
        # By name, so that Zexus's own levels do as well.
        self.level = ProfilingLevel[level.name]
        self.enabled = self.level is not ProfilingLevel.NONE
        self.sample_rate = min(max(float(sample_rate), 0.0), 1.0)
        self.max_samples = max(int(max_samples), 0)
        self.track_overhead = bool(track_overhead)
        self.memory_operations = set(READS | WRITES)
        self.branch_operations = set(JUMPS)
        self._stats: dict[int, InstructionStats] = {}
        self._opcode_counter: Counter[str] = Counter()
        self._loops: list[HotLoop] = []
        self.reset()

    def reset(self) -> None:
        """Forgets everything that was recorded."""
        self._stats.clear()
        self._opcode_counter.clear()
        self._loops.clear()
        self._total_instructions = 0
        self._profiling_overhead = 0.0
        self.start_time: float | None = None
        self.end_time: float | None = None
        self._earlier_seconds = 0.0
        self._warned: set[str] = set()
        self._outside_counts: Counter[int] = Counter()
        self._outside_jumps: Counter[tuple[int, int]] = Counter()
        self._back_edges: Counter[tuple[int, int]] = Counter()
        self._earlier_loops: list[HotLoop] = []
        self._loops_are_stale = False
        self._new_core()

    def _new_core(self) -> None:
        self._restart(self._core_level(), _hooks.version)
        self._taken_in: dict[tuple[int, str], tuple[int, int]] = {}
        self._overhead_taken_in = 0.0
        self._vm_loops: list[HotLoop] = []

    def _core_level(self) -> Level:
        if self.level.value < ProfilingLevel.DETAILED.value:
            return Level.COUNTS
        return Level.FULL if self.sample_rate == 1 else Level.TIMING

    def _is_on(self) -> bool:
        return self.enabled and self.level.name != "NONE"

    def start(self) -> None:
        """Starts or goes on recording. The times of all sessions add up."""
        if self.start_time is None or self.end_time is not None:
            self._earlier_seconds = self._seconds()
            self.start_time, self.end_time = time.perf_counter(), None
        self.enabled = self.level.name != "NONE"

    def stop(self) -> None:
        if self.end_time is None:
            self.end_time = time.perf_counter()
        self.enabled = False
        self._lose_positions()
        self._refresh()

    def _seconds(self) -> float:
        if self.start_time is None:
            return self._earlier_seconds
        end = time.perf_counter() if self.end_time is None else self.end_time
        return self._earlier_seconds + end - self.start_time

    def _prepare(self) -> None:
        if self.start_time is None and self._is_on():
            self.start()
        if self._core.level != self._core_level():
            self._refresh()
            self._earlier_loops += self._vm_loops
            for stats in self._stats.values():
                stats._given, stats._measured = stats._given + stats._measured, Distribution()
            self._new_core()

    def _warn(self, code: str, message: str) -> None:
        super()._warn(code, message)
        if message not in self._warned:
            self._warned.add(message)
            warnings.warn(message, RuntimeWarning, stacklevel=2)

    def _stats_at(self, ip: int, opcode: str, operand: Any, is_live: bool) -> InstructionStats:
        stats = self._stats.get(ip)
        if stats is None:
            stats = (LiveStats if is_live else InstructionStats)(opcode, operand, ip)
            stats.max_samples = self.max_samples
            if isinstance(stats, LiveStats):
                stats._refresh = self._refresh
            self._stats[ip] = stats
        return stats

    def _count(self, stats: InstructionStats, opcode: str, count: int) -> None:
        self._total_instructions += count
        self._opcode_counter[opcode] += count
        stats.count += count
        if self.level.name == "FULL" and opcode in self.memory_operations:
            if opcode in READS:
                stats.memory_reads += count
            else:
                stats.memory_writes += count

    def _refresh(self) -> None:
        news = self._news()
        if news is None:
            return
        rows, loops, overhead = news
        is_full = self.level.name == "FULL"
        counts: dict[tuple[int, str], tuple[int, int]] = {}
        times: dict[int, Distribution] = {}
        for ip, opcode, count, taken, measured in rows:
            earlier = counts.get((ip, opcode), (0, 0))
            counts[ip, opcode] = (earlier[0] + count, earlier[1] + taken)
            times[ip] = times[ip] + measured if ip in times else measured
        for (ip, opcode), (count, taken) in counts.items():
            earlier = self._taken_in.get((ip, opcode), (0, 0))
            count, taken = count - earlier[0], taken - earlier[1]
            stats = self._stats_at(ip, opcode, self._functions.operands.get((ip, opcode)), True)
            self._count(stats, opcode, count)
            if is_full and opcode in self.branch_operations:
                taken = taken if opcode in CONDITIONAL_JUMPS else count
                stats.branch_taken += taken
                stats.branch_not_taken += count - taken
        for ip, measured in times.items():
            self._take_in_times(self._stats[ip], measured)
        self._taken_in = counts
        self._profiling_overhead += overhead - self._overhead_taken_in
        self._overhead_taken_in = overhead
        self._vm_loops = [HotLoop(*loop) for loop in loops] if is_full else []
        self._loops_are_stale = True

    def _take_in_times(self, stats: InstructionStats, measured: Distribution) -> None:
        if measured.executions > stats._measured.executions:
            stats._add_times(measured.total - stats._measured.total, *measured.bounds)
            stats._measured = measured
            shown = min(measured.executions, stats.max_samples, _SAMPLES_SHOWN)
            percents = (100 * (rank + 0.5) / shown for rank in range(shown))
            stats.timing_samples = [measured.percentile(percent) or 0.0 for percent in percents]

    def _record_outside(self, ip: int, opcode: str, operand: Any, prev_ip: int | None) -> None:
        if not self._is_on():
            return
        started = time.perf_counter()
        if self.start_time is None:
            self.start()
        stats = self._stats_at(ip, opcode, operand, False)
        self._count(stats, opcode, 1)
        if self.level.name == "FULL":
            self._follow_control(stats, opcode, prev_ip)
        if self.track_overhead:
            self._profiling_overhead += time.perf_counter() - started

    def _follow_control(self, stats: InstructionStats, opcode: str, prev_ip: int | None) -> None:
        ip, jumps = stats.ip, self.branch_operations
        self._loops_are_stale = True
        previous = None if prev_ip is None else self._stats.get(prev_ip)
        after_jump = previous is not None and previous.opcode in jumps
        goes_back = prev_ip is not None and ip < prev_ip
        # Some callers report a jump back at its target, under the jump's opcode.
        if (
            prev_ip
            and goes_back
            and opcode in jumps
            and not (after_jump and opcode == stats.opcode)
        ):
            self._back_edges[ip, prev_ip] += 1
            stats.branch_taken += 1
            return
        self._outside_counts[ip] += 1
        if previous is None:
            return
        has_jumped = ip != previous.ip + 1
        if has_jumped:
            self._outside_jumps[previous.ip, ip] += 1
        if after_jump and (has_jumped or previous.opcode not in CONDITIONAL_JUMPS):
            previous.branch_taken += 1
        elif after_jump:
            previous.branch_not_taken += 1

    def _outside_loops(self) -> list[HotLoop]:
        stats = self._stats
        executed = [
            (ip, count, ip in stats and stats[ip].opcode in CONDITIONAL_JUMPS)
            for ip, count in self._outside_counts.items()
            if ip >= 0
        ]
        jumps = [(*ends, count) for ends, count in self._outside_jumps.items() if min(ends) >= 0]
        found = {(start, end): count for start, end, count in find_loops(executed, jumps)}
        loops = []
        for (start, end), iterations in {**self._back_edges, **found}.items():
            inside = [stats[ip] for ip in sorted(stats) if start <= ip <= end]
            seconds = sum(it.total_time for it in inside)
            loops.append(HotLoop(start, end, iterations, seconds, [it.opcode for it in inside]))
        return loops

    def measure_instruction(self, ip: int, execution_time: float) -> None:
        """Adds a time to an instruction that was counted. A VM's own calls are ignored."""
        is_timing = self.enabled and self.level.value >= ProfilingLevel.DETAILED.value
        if is_timing and not self._is_running() and ip in self.stats:
            self._stats[ip].record_execution(execution_time, increment_count=False)
            self._loops_are_stale = True

    def _all_loops(self) -> list[HotLoop]:
        return self._earlier_loops + self._vm_loops + self._outside_loops()

    @property
    def loops(self) -> list[HotLoop]:
        """The loops of at least 1,000 iterations."""
        self._refresh()
        if self._loops_are_stale:
            self._loops_are_stale = False
            self._loops[:] = [it for it in self._all_loops() if it.iterations >= _HOT_ITERATIONS]
        return self._loops

    @loops.setter
    def loops(self, loops: list[HotLoop]) -> None:
        self._refresh()
        self._loops, self._loops_are_stale = loops, False

    def get_hot_loops(self, min_iterations: int = _HOT_ITERATIONS) -> list[HotLoop]:
        loops = self.loops + [it for it in self._all_loops() if it.iterations < _HOT_ITERATIONS]
        return [loop for loop in loops if loop.iterations >= min_iterations]

    def get_hottest_instructions(self, top_n: int = 10) -> list[InstructionStats]:
        """By count."""
        return sorted(self.stats.values(), key=lambda stats: -stats.count)[:top_n]

    def get_slowest_instructions(self, top_n: int = 10) -> list[InstructionStats]:
        """By total time."""
        return sorted(self.stats.values(), key=lambda stats: -stats.total_time)[:top_n]

    def get_summary(self) -> dict[str, Any]:
        seconds = self._seconds() if self.stats else 0
        count, overhead = self.total_instructions, self.profiling_overhead
        return {
            "profiling_level": self.level.name,
            "total_instructions": count,
            "unique_instructions": len(self.stats),
            "total_time_sec": seconds,
            "instructions_per_sec": count / seconds if seconds > 0 else 0,
            "profiling_overhead_ms": overhead * 1000,
            "overhead_percentage": 100 * overhead / seconds if seconds > 0 else 0,
            "hot_loops_detected": len(self.loops),
            "most_common_opcodes": dict(self.opcode_counter.most_common(10)),
        }

    def generate_report(self, format: str = "text", top_n: int = 20) -> str:
        """`format` is "text", "json" or "html"."""
        summary, loops = self.get_summary(), self.get_hot_loops()
        hottest = self.get_hottest_instructions(top_n)
        slowest = self.get_slowest_instructions(top_n)
        if format == "json":
            document = {
                "summary": summary,
                "hottest_instructions": [stats.to_dict() for stats in hottest],
                "slowest_instructions": [stats.to_dict() for stats in slowest],
                "hot_loops": [loop.to_dict() for loop in loops],
                "opcode_distribution": dict(self.opcode_counter),
            }
            return json.dumps(document, indent=2)
        is_timing = self.level.value >= ProfilingLevel.DETAILED.value
        report = _reports.Report(
            summary, top_n, hottest, slowest if is_timing else None, loops, sorted(self._warned)
        )
        return report.html() if format == "html" else report.text()

    def save(self, path: str | PathLike[str]) -> None:
        """Writes what ran in a VM, by function, as a recording for the `vmscope` command."""
        self._flush()
        self._core.save(path)
