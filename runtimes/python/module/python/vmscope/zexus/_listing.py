"""What Zexus's opcodes do, and the names and listings of its functions."""

from __future__ import annotations

import reprlib
from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from .._native import Instruction, Profiler

READS = frozenset(
    {
        "LOAD_NAME",
        "LOAD_CONST",
        "LOAD_ATTR",
        "GET_ATTR",
        "LOAD_INDEX",
        "INDEX",
        "SLICE",
        "STATE_READ",
    }
)
WRITES = frozenset({"STORE_NAME", "STORE_FUNC", "STORE_ATTR", "STORE_INDEX", "STATE_WRITE"})
CONDITIONAL_JUMPS = frozenset({"JUMP_IF_FALSE", "JUMP_IF_TRUE"})
JUMPS = CONDITIONAL_JUMPS | {"JUMP", "JUMP_FORWARD", "JUMP_BACKWARD"}

_TAKES_CONSTANT = frozenset({"LOAD_CONST", "LOAD_NAME", "STORE_NAME", "STATE_READ", "STATE_WRITE"})
_TAKES_NAME_FIRST = frozenset({"CALL_NAME", "CALL_METHOD", "CALL_BUILTIN", "STORE_FUNC", "IMPORT"})


class Identity(NamedTuple):
    name: str
    file: str | None


# Bytecode has no name: the code that defines a function gives it one.
_identities: WeakKeyDictionary[Any, Identity] = WeakKeyDictionary()


def file_of(environment: Any) -> str | None:
    file = environment.get("__file__")
    file = getattr(file, "value", file)
    return _encodable(file) if isinstance(file, str) else None


def identify(vm: Any, bytecode: Any) -> Identity:
    """Also notes the names of the functions that this code defines."""
    file = file_of(vm.env)
    unnamed = "main" if file or vm._parent_env is None else "(anonymous)"
    identity = _identities.get(bytecode) or Identity(unnamed, file)
    constants = bytecode.constants
    names = {
        operand[1]: constants[operand[0]]
        for opcode, operand in (_split(row) for row in bytecode.instructions if row)
        if opcode == "STORE_FUNC"
    }
    for at, constant in enumerate(constants):
        if isinstance(constant, dict) and hasattr(constant.get("bytecode"), "instructions"):
            name = constant.get("name") or names.get(at) or "(anonymous)"
            _identities[constant["bytecode"]] = Identity(_encodable(str(name)), identity.file)
    return identity


def _split(row: Sequence[Any]) -> tuple[str, Any]:
    return str(getattr(row[0], "name", row[0])), row[1] if len(row) == 2 else tuple(row[1:])


def _encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _operands(opcode: str, operand: Any, constants: Sequence[Any]) -> str:
    def constant(at: Any) -> Any:
        return constants[at] if isinstance(at, int) and 0 <= at < len(constants) else at

    if opcode in _TAKES_CONSTANT:
        value = constant(operand)
        if isinstance(value, dict) and "bytecode" in value:
            return "(function)"
        return reprlib.repr(value) if opcode == "LOAD_CONST" else str(value)
    if opcode in _TAKES_NAME_FIRST and isinstance(operand, (tuple, list)) and operand:
        return " ".join(map(str, [constant(operand[0]), *operand[1:]]))
    return "" if operand is None else reprlib.repr(operand)


class Functions:
    """Defines each distinct function once, however often Zexus compiles it."""

    def __init__(self, profiler: Profiler) -> None:
        self._profiler = profiler
        self._opcodes: dict[str, int] = {}
        self._ids: dict[object, int] = {}
        # The first operand that was seen for an ip and an opcode.
        self.operands: dict[tuple[int, str], Any] = {}
        self._opcode("?")

    def _opcode(self, name: str) -> int:
        if name not in self._opcodes:
            self._opcodes[name] = len(self._opcodes)
            self._profiler.define_opcode(
                self._opcodes[name],
                name,
                branch=name in CONDITIONAL_JUMPS,
                reads=int(name in READS),
                writes=int(name in WRITES),
            )
        return self._opcodes[name]

    def define(self, identity: Identity, code: Sequence[Any], constants: Sequence[Any]) -> int:
        rows = []
        for pc, (opcode, operand) in enumerate(map(_split, code)):
            self.operands.setdefault((pc, opcode), operand)
            jumps = opcode in JUMPS and isinstance(operand, int) and 0 <= operand <= len(code)
            text = _encodable(_operands(opcode, operand, constants))
            rows.append((opcode, text, operand if jumps else None))
        key = (identity, tuple(rows))
        if key not in self._ids:
            listing = [
                Instruction(pc, self._opcode(opcode), text, target=target)
                for pc, (opcode, text, target) in enumerate(rows)
            ]
            self._ids[key] = self._profiler.define_function(
                identity.name, file=identity.file, listing=listing
            )
        return self._ids[key]
