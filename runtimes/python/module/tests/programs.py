"""Bytecode for either version of Zexus."""

from importlib.metadata import version

from zexus.evaluator.bytecode_compiler import EvaluatorBytecodeCompiler
from zexus.lexer import Lexer
from zexus.parser import Parser
from zexus.vm.bytecode import Bytecode


def compiled(source):
    program = Parser(Lexer(source)).parse_program()
    if version("zexus") == "1.6.2":
        return EvaluatorBytecodeCompiler(use_cache=False).compile(program)
    from zexus.vm.compiler import compile_ast_to_bytecode

    return compile_ast_to_bytecode(program)


def assembled(instructions, constants):
    code = Bytecode()
    code.instructions, code.constants = list(instructions), constants
    return code


def counting_to(limit, body=""):
    return f"let i = 0\nwhile (i < {limit}) {{\n{body}\ni = i + 1\n}}\n"
