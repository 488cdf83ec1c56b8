"""The module for VM authors."""

import os
import signal
import sys
import threading

import pytest
from vmscope import Instruction, Level, MisuseError, Profiler

VM = """
import os, signal, sys, time, vmscope
profiler = vmscope.Profiler("toy", "1", vmscope.Level.from_env())
profiler.define_opcode(0, "NOP")
recorder = profiler.recorder()
recorder.enter(profiler.define_function("main"))
for _ in range(10):
    recorder.step(0, 0)
    time.sleep(0.01)
"""


def test_threads_costs_and_listings_reach_the_reports(cli):
    profiler = Profiler("toy", "1", Level.FULL)
    profiler.define_opcode(0, "LOAD", reads=1)
    profiler.define_opcode(1, "REPEAT", branch=True)
    gas = profiler.define_cost("gas", "gas")
    listing = [Instruction(0, 0, "x\x1b[31m", line=2), Instruction(4, 1, line=3, target=0)]
    main = profiler.define_function("main", file="a.toy", listing=listing)

    def work(recorder):
        recorder.enter(main)
        for _ in range(1000):
            recorder.step(0, 0)
            recorder.charge(gas, 3)
            recorder.access(writes=2)
            recorder.resume(recorder.suspend())
            recorder.step(4, 1)
        recorder.leave()

    recorders = [profiler.recorder(name) for name in "ab"]
    threads = [threading.Thread(target=work, args=[recorder]) for recorder in recorders]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    profiler.save(cli.folder / "out.vmscope")

    report = cli.report()
    load, repeat = report["instructions"]
    assert (load["count"], load["reads"], load["writes"]) == (2000, 2000, 4000)
    assert (load["file"], load["line"], load["costs"]) == ("a.toy", 2, {"gas": 6000})
    assert load["min_ns"] <= load["p50_ns"] <= load["p99_ns"] <= load["max_ns"]
    assert (load["taken"], repeat["taken"], repeat["not_taken"]) == (None, 1998, 2)
    assert [(it["entries"], it["iterations"]) for it in report["loops"]] == [(2, 2000)]
    assert report["opcode_pairs"][0] == {"first": "LOAD", "second": "REPEAT", "count": 2000}
    assert report["execution"]["instructions"] == 4000
    assert (len(report["threads"]), report["warnings"]) == (2, [])
    text = cli.report(format="text")
    for heading in [
        "Opcodes",
        "Hottest instructions",
        "Costliest instructions",
        "Branches",
        "Loops",
    ]:
        assert heading in text
    assert "\x1b" not in text


def test_misuse_is_an_error():
    profiler = Profiler("toy", "1", Level.COUNTS)
    profiler.define_opcode(0, "NOP")
    recorder = profiler.recorder()
    outside = {
        "a return without a call": recorder.leave,
        "no function has been entered": lambda: recorder.step(0, 0),
        "function 7 is not defined": lambda: recorder.enter(7),
        "opcode 5 is not defined": lambda: profiler.define_function(
            "f", listing=[Instruction(0, 5)]
        ),
        "already defined": lambda: profiler.define_opcode(0, "OTHER"),
    }
    for message, misuse in outside.items():
        with pytest.raises(MisuseError, match=message):
            misuse()
    recorder.enter(profiler.define_function("main"))
    for _ in range(5000):
        recorder.step(0, 0)
    for misuse in [
        lambda: recorder.step(0, 9),
        lambda: recorder.step(2**31, 0),
        lambda: recorder.charge(0, 1),
    ]:
        with pytest.raises(MisuseError):
            misuse()
    with pytest.raises(OverflowError):
        recorder.step(-1, 0)
    with pytest.raises(TypeError):
        recorder.resume(None)
    with pytest.raises(FileNotFoundError):
        profiler.save("/no/such/folder/out.vmscope")


@pytest.mark.parametrize("mode, level", [("sample", "timing"), ("exact", "full")])
def test_record_picks_up_a_vm_that_never_saves(cli, mode, level):
    done = cli.record("--mode", mode, "--", sys.executable, "-c", VM, PYTHONPATH=cli.module_folder)
    assert done.returncode == 0, done.stderr
    execution = cli.report()["execution"]
    assert (execution["level"], execution["instructions"]) == (level, 10)


def test_a_killed_vm_leaves_what_it_had_and_says_so(cli):
    program = VM + "os.kill(os.getpid(), signal.SIGKILL)"
    done = cli.record("--", sys.executable, "-c", program, PYTHONPATH=cli.module_folder)
    assert done.returncode == 128 + signal.SIGKILL
    report = cli.report()
    assert report["execution"]["instructions"] > 0
    assert "recorder-not-flushed" in [warning["code"] for warning in report["warnings"]]


def test_a_forked_child_does_not_count_its_parent_again(cli):
    program = VM + "os.wait() if os.fork() else sys.exit()"
    assert (
        cli.record("--", sys.executable, "-c", program, PYTHONPATH=cli.module_folder).returncode
        == 0
    )
    assert cli.report()["execution"]["instructions"] == 10


@pytest.mark.parametrize("has_its_own", [False, True])
def test_another_python_program_runs_as_it_does_alone(cli, has_its_own):
    if has_its_own:
        (cli.folder / "sitecustomize.py").write_text("print('customized')")
    program = "import sys; print(sys.path, sorted(set(sys.modules) - {'_vmscope_watch'}))"
    command, path = [sys.executable, "-c", program], os.fspath(cli.folder)
    alone = cli.run(*command, PYTHONPATH=path)
    recorded = cli.record("--", *command, PYTHONPATH=path)
    assert recorded.stdout == alone.stdout
    assert recorded.stdout.startswith("customized") == has_its_own
    assert "sitecustomize" not in recorded.stderr
