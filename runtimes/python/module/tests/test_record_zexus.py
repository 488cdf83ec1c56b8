"""`vmscope record -- zx run`, with nothing installed."""

import sys
from importlib.metadata import version
from pathlib import Path

import pytest

CLASSIFY = Path(__file__).with_name("classify.zx")
# Zexus 1.6.2 uses its VM only for a file of more than ten statements.
PADDING = "".join(f"let p{number} = 0\n" for number in range(11))


def warnings_of(report):
    return [it["message"] for it in report["warnings"] if it["code"] == "uncounted-code"]


@pytest.mark.parametrize("mode", ["sample", "exact"])
def test_classify_is_counted_by_function(cli, mode):
    done = cli.record("--mode", mode, "--", cli.zx, "run", str(CLASSIFY))
    assert done.returncode == 0, done.stderr
    report = cli.report()
    functions = {it["id"]: it for it in report["functions"]}
    [modulo] = [it for it in report["instructions"] if it["opcode"] == "MOD"]
    classify = functions[modulo["function"]]
    assert (modulo["count"], classify["name"], classify["calls"]) == (2500, "classify", 2500)
    assert classify["file"] == str(CLASSIFY)
    inside = [it for it in report["instructions"] if it["function"] == classify["id"]]
    assert [(it["taken"], it["not_taken"]) for it in inside if it["taken"]] == [(1666, 834)]
    [loop] = report["loops"]
    assert (functions[loop["function"]]["name"], loop["entries"], loop["iterations"]) == (
        "main",
        1,
        2500,
    )
    assert loop["total_ns"] >= classify["total_ns"] > 0
    assert (report["processes"][0]["version"], report["warnings"]) == (version("zexus"), [])


def test_an_imported_module_is_named_in_a_warning(cli):
    (cli.folder / "helper.zx").write_text("export action twice(n) {\n return n * 2\n}\n")
    (cli.folder / "app.zx").write_text(
        f'use {{ twice }} from "./helper.zx"\n{PADDING}print(twice(4))\n'
    )
    assert cli.record("--", cli.zx, "run", "app.zx").returncode == 0
    expected = "app.zx" if version("zexus") == "1.6.2" else "helper.zx"
    assert any(expected in message for message in warnings_of(cli.report()))


def test_the_evaluator_is_named_in_a_warning(cli):
    (cli.folder / "app.zx").write_text("print(1 + 2)\n")
    options = [] if version("zexus") == "1.6.2" else ["--no-vm"]
    done = cli.record("--", cli.zx, "run", *options, "app.zx")
    assert done.returncode == 0, done.stderr
    [message] = warnings_of(cli.report())
    assert "app.zx" in message and "evaluator" in message


def test_deep_recursion_runs_as_it_does_alone(cli):
    body = "action down(n) {\n if (n == 0) {\n return 0\n }\n return down(n - 1) + 1\n}\n"
    (cli.folder / "app.zx").write_text(f"{PADDING}{body}let depth = down(400)\n")
    done, alone = cli.record("--", cli.zx, "run", "app.zx"), cli.run(cli.zx, "run", "app.zx")
    assert (done.returncode, done.stdout, done.stderr) == (0, alone.stdout, alone.stderr)
    report = cli.report()
    assert [it["calls"] for it in report["functions"] if it["name"] == "down"] == [401]
    assert warnings_of(report) == []


def test_a_program_with_its_own_drop_in_is_counted_once(cli):
    program = """
import vmscope.zexus
from zexus.vm.bytecode import Bytecode
from zexus.vm.vm import VM
vmscope.zexus.install()
vm = VM(enable_profiling=True, use_jit=False)
code = Bytecode()
code.instructions, code.constants = [("LOAD_CONST", 0), ("RETURN", None)], [1]
vm.execute(code)
print(vm.profiler.total_instructions)
"""
    done = cli.record("--", sys.executable, "-c", program, PYTHONPATH=cli.module_folder)
    assert done.stdout == "2\n", done.stderr
    report = cli.report()
    assert (report["execution"]["instructions"], report["warnings"]) == (2, [])
