"""`vmscope.zexus`: the same interface as Zexus's profiler, and none of its wrong answers."""

import asyncio
import dataclasses
import json
import random
import re
import time
from pathlib import Path

import pytest
import zexus.vm.profiler as original
from programs import assembled, compiled, counting_to
from vmscope.zexus import HotLoop, InstructionProfiler, InstructionStats, ProfilingLevel
from zexus.vm.vm import VM, VMMode

FULL = ProfilingLevel.FULL
RETURN_ONE = [("LOAD_CONST", 0), ("RETURN", None)]


def machine(profiler, **options):
    vm = VM(**{"use_jit": False, "mode": VMMode.STACK, **options})
    vm.profiler, vm.enable_profiling = profiler, True
    return vm


def profiled(code, profiler=None, **builtins):
    profiler = profiler or InstructionProfiler(FULL)
    machine(profiler, builtins=builtins).execute(compiled(code) if isinstance(code, str) else code)
    return profiler


def only(profiler, opcode):
    [stats] = [stats for stats in profiler.stats.values() if stats.opcode == opcode]
    return stats


def timed(*runs):
    stats = InstructionStats("ADD", None, 0)
    for times, seconds in runs:
        for _ in range(times):
            stats.record_execution(seconds)
    return stats


def test_one_outlier_moves_no_percentile():
    assert timed((10_000, 1e-6), (1, 1.0)).percentile(95) == pytest.approx(1e-6, rel=0.02)


def test_early_times_count_as_much_as_late_ones():
    stats = timed((9000, 100e-6), (3000, 1e-6))
    assert stats.percentile(50) == pytest.approx(100e-6, rel=0.02)
    assert len(stats.timing_samples) <= stats.max_samples


def test_classify_has_one_loop_and_its_function_is_seen(cli):
    profiler = profiled(Path(__file__).with_name("classify.zx").read_text())
    assert profiler.opcode_counter["MOD"] == 2500
    assert [loop.iterations for loop in profiler.get_hot_loops()] == [2500]
    branches = [(it.branch_taken, it.branch_not_taken) for it in profiler.stats.values()]
    assert (1666, 834) in branches
    profiler.save(cli.folder / "out.vmscope")
    assert {it["name"]: it["calls"] for it in cli.report()["functions"]} == {
        "main": 1,
        "classify": 2500,
    }


def test_a_loop_has_exact_iterations():
    assert [loop.iterations for loop in profiled(counting_to(1999)).loops] == [1999]


@pytest.mark.parametrize("seed", range(5))
def test_random_programs_equal_a_count_of_the_calls_that_the_vm_makes(seed):
    rng = random.Random(seed)
    outer, inner, modulus = (rng.randint(2, 9) for _ in range(3))
    choice = f"if ((i + j) % {modulus} == 0) {{\nlet x = j\n}}"
    body = f"let j = 0\nwhile (j < {inner}) {{\n{choice}\nj = j + 1\n}}"
    source = counting_to(outer, body)

    class Witness:
        enabled, level, ips = True, None, []

        def record_instruction(self, ip, *_):
            self.ips.append(ip)

    profiler, ips = profiled(source), profiled(source, Witness()).ips
    assert {ip: it.count for ip, it in profiler.stats.items()} == {ip: ips.count(ip) for ip in ips}
    for stats in (it for it in profiler.stats.values() if it.opcode == "JUMP_IF_FALSE"):
        taken = sum(
            ip == stats.ip and after != ip + 1 for ip, after in zip(ips, ips[1:], strict=False)
        )
        assert (stats.branch_taken, stats.branch_not_taken) == (taken, stats.count - taken)
    assert sorted(loop.iterations for loop in profiler.get_hot_loops(1)) == [outer, outer * inner]


def test_a_sleep_is_charged_to_its_call():
    profiler = profiled("let x = nap()\nlet y = 2\n", nap=lambda: time.sleep(0.1))
    assert only(profiler, "CALL_NAME").total_time > 0.099


def test_a_wait_is_charged_to_the_instruction_that_waits():
    profiler = profiled("let x = await nap()\nlet y = 2\n", nap=lambda: asyncio.sleep(0.1))
    [slowest] = profiler.get_slowest_instructions(1)
    assert slowest.opcode in ("CALL_NAME", "AWAIT") and slowest.total_time > 0.099


def test_level_none_stays_off():
    profiler = InstructionProfiler(ProfilingLevel.NONE)
    profiler.start()
    profiler.record_instruction(0, "ADD", None)
    assert profiled(counting_to(3), profiler).total_instructions == 0


def test_sessions_add_up():
    profiler, outer = InstructionProfiler(), 0.0
    for _ in range(2):
        started = time.perf_counter()
        profiler.start()
        profiler.record_instruction(0, "ADD", None)
        time.sleep(0.02)
        assert profiler.get_summary()["total_time_sec"] > 0
        profiler.stop()
        outer += time.perf_counter() - started
        profiler.record_instruction(0, "ADD", None)
        time.sleep(0.02)
    assert 0.04 <= profiler.get_summary()["total_time_sec"] <= outer
    assert profiler.total_instructions == 2


def test_without_start_the_time_is_the_real_time():
    started = time.perf_counter()
    seconds = profiled("let x = nap()\n", nap=lambda: time.sleep(0.02)).get_summary()[
        "total_time_sec"
    ]
    assert 0.02 <= seconds <= time.perf_counter() - started


def test_averages_are_unbiased_when_few_executions_are_timed():
    profiler = InstructionProfiler(sample_rate=0.1)
    for number in range(1000):
        profiler.record_instruction(0, "ADD", None)
        if number % 10 == 0:
            profiler.measure_instruction(0, 5e-6)
    assert profiler.stats[0].avg_time() == pytest.approx(5e-6)

    def spin():
        until = time.perf_counter() + 20e-6
        while time.perf_counter() < until:
            pass

    profiler = profiled(
        counting_to(2000, "let x = spin()"), InstructionProfiler(sample_rate=0.1), spin=spin
    )
    call = only(profiler, "CALL_NAME")
    assert call.avg_time() > 19e-6 and call.total_time > 2000 * 19e-6


def test_index_is_a_memory_read():
    code = assembled([("LOAD_CONST", 0), ("LOAD_CONST", 1), ("INDEX", None)], [[7], 0])
    assert only(profiled(code), "INDEX").memory_reads == 1


def test_the_jit_is_named_in_a_warning():
    code, profiler = assembled(RETURN_ONE, [1]), InstructionProfiler()
    vm = machine(profiler, use_jit=True)
    # The compiler of 1.6.2 gives up on even this, so the test supplies the result.
    jit = vm.jit_compiler
    jit.compilation_cache[jit._hash_bytecode(code)] = lambda *_: 1
    with pytest.warns(RuntimeWarning, match="JIT"):
        vm.execute(code)
    assert "JIT" in profiler.generate_report()


def test_register_mode_is_named_in_a_warning():
    with pytest.warns(RuntimeWarning, match="register mode"):
        machine(InstructionProfiler(), mode=VMMode.REGISTER).execute(assembled(RETURN_ONE, [1]))


def test_fast_dispatch_is_counted_or_named_in_a_warning(recwarn):
    vm = machine(InstructionProfiler())
    vm._perf_fast_dispatch = True
    vm.execute(assembled(RETURN_ONE, [1]))
    has_warned = any("synchronous loop" in str(warning.message) for warning in recwarn)
    assert vm.profiler.total_instructions == (0 if has_warned else 2)


def test_tasks_that_interleave_keep_their_own_loops():
    profiler = InstructionProfiler(FULL)
    builtins = {"pause": lambda: asyncio.sleep(0)}

    async def both():
        codes = [
            compiled(counting_to(30, "let x = await pause()")),
            compiled("let y = 1\n" + counting_to(50, "let x = await pause()")),
        ]
        await asyncio.gather(
            *(machine(profiler, builtins=builtins)._run_stack_bytecode(it) for it in codes)
        )

    asyncio.run(both())
    assert sorted(loop.iterations for loop in profiler.get_hot_loops(1)) == [30, 50]


def test_an_error_in_the_program_leaves_the_profiler_sound():
    profiler = InstructionProfiler(FULL)
    with pytest.raises(TypeError):
        profiled(assembled([("LOAD_CONST", 0), ("NEG", None)], [[1]]), profiler)
    profiler.record_instruction(9, "ADD", None)
    assert profiler.opcode_counter == {"LOAD_CONST": 1, "NEG": 1, "ADD": 1}


def test_a_program_can_stop_start_and_reset_its_profiler():
    profiler = InstructionProfiler(FULL)
    source = "let a = off()\n" + counting_to(5) + "let b = on()\nlet c = clear()\n" + counting_to(7)
    profiled(source, profiler, off=profiler.stop, on=profiler.start, clear=profiler.reset)
    assert [loop.iterations for loop in profiler.get_hot_loops(1)] == [7]
    assert profiler.opcode_counter["CALL_NAME"] == 0


@pytest.mark.parametrize(
    "report",
    [
        lambda record, *words: record(*words[:3]),
        lambda record, *words: record(*words[:4], stack_size=words[4]),
        lambda record, ip, *words: record(type("Ip", (int,), {})(ip), *words),
    ],
)
def test_every_way_of_calling_counts_the_same(report):
    class Passing(InstructionProfiler):
        def record_instruction(self, *words):
            report(super().record_instruction, *words)

    usual, other = (
        profiled("let total = 0\n" + counting_to(50, "total = total + i"), kind(FULL))
        for kind in (InstructionProfiler, Passing)
    )
    assert other.opcode_counter == usual.opcode_counter
    assert [loop.iterations for loop in other.get_hot_loops(1)] == [50]


@pytest.mark.parametrize(("ip", "error"), [("0", TypeError), (2**70, OverflowError)])
def test_a_bad_ip_is_refused(ip, error):
    with pytest.raises(error):
        InstructionProfiler(FULL).record_instruction(ip, "ADD", None, None, 0)


def test_stats_are_live_and_may_be_updated():
    code = assembled(RETURN_ONE, [1])
    profiler = profiled(code)
    stats = profiler.stats[0]
    stats.count += 10
    stats.record_execution(5.0, increment_count=False)
    profiler.level = ProfilingLevel.BASIC
    profiled(code, profiler)
    assert (stats.count, stats.max_time, stats.operand) == (12, 5.0, 0)
    assert profiler.get_slowest_instructions(1) == [stats]


@pytest.mark.parametrize("reports_at_target", [False, True])
def test_either_way_of_reporting_a_jump_back_makes_a_loop(reports_at_target):
    profiler = InstructionProfiler(FULL)
    previous = None
    for _ in range(1999):
        for ip, opcode in enumerate(["ADD", "SUB", "MUL" if reports_at_target else "JUMP"], 10):
            profiler.record_instruction(ip, opcode, None, previous)
            previous = ip
        if reports_at_target:
            profiler.record_instruction(10, "JUMP", 10, 12)
            previous = 9
    assert [(it.start_ip, it.end_ip, it.iterations) for it in profiler.loops] == [(10, 12, 1999)]


def test_it_has_the_attributes_keys_and_layouts_of_the_original():
    ours, theirs = (
        InstructionProfiler(FULL),
        original.InstructionProfiler(original.ProfilingLevel.FULL),
    )
    for profiler in (ours, theirs):
        profiler.start()
        for _ in range(1000):
            profiler.record_instruction(1, "<b>", "x", 0)
            profiler.measure_instruction(1, 2e-6)
            profiler.record_instruction(1, "JUMP", 1, 2)
        profiler.stop()

    def public(thing):
        return {name for name in dir(thing) if not name.startswith("_")}

    def keys(value):
        if isinstance(value, list):
            return [keys(item) for item in value]
        return {key: keys(item) for key, item in value.items()} if isinstance(value, dict) else None

    def layout(profiler):
        return re.sub(r" *\d[\d,.]*", "0", profiler.generate_report())

    assert public(theirs) <= public(ours) and public(theirs.stats[1]) <= public(ours.stats[1])
    assert dataclasses.asdict(original.HotLoop(1, 2, 3)) == dataclasses.asdict(HotLoop(1, 2, 3))
    assert keys(json.loads(ours.generate_report("json"))) == keys(
        json.loads(theirs.generate_report("json"))
    )
    assert layout(ours) == layout(theirs)
    assert "&lt;b&gt;" in ours.generate_report("html")
