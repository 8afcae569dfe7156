"""What an instruction's metadata says about the program that it was traced from. It is read only when asked for."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from pathlib import PurePath
from typing import NamedTuple

from explorer.hlo.ir import Instruction, Module
from explorer.hlo.scanner import STRING, unquote

MAX_DEPTH = 200  # of the frames of a stack, and the scopes of a name, that are read
_FIELD = re.compile(rf"\b(\w++)\s*+=\s*+({STRING}|\{{[^{{}}]*+\}}|[^\s,{{}}]++)")
_OP_NAME = re.compile(rf"op_name\s*+=\s*+({STRING})")
_NUMBER = re.compile(r"-?[0-9]{1,19}")


class Frame(NamedTuple):
    """A place in the traced program. Numbers that the module does not give are 0."""

    file: str
    function: str
    line: int
    column: int = 0
    end_line: int = 0
    end_column: int = 0


def fields(text: str) -> dict[str, str | int]:
    """The fields of `instruction.metadata`, such as op_name."""
    return {
        name: _text(value) if value[0] == '"' else int(value) if _NUMBER.fullmatch(value) else value
        for name, value in _FIELD.findall(text)
    }


def _text(quoted: str) -> str:
    """To show, and never to print back: escapes may stand for bytes that are no text."""
    return unquote(quoted, errors="replace")


def op_name(instruction: Instruction) -> str:
    found = _OP_NAME.search(instruction.metadata)
    return _text(found[1]) if found else ""


def primitive_name(instruction: Instruction) -> str:
    """The last part of its op_name, which is the primitive of JAX that it came from."""
    return op_name(instruction).rpartition("/")[2]


@lru_cache(maxsize=4096)
def file_name(path: str) -> str:
    return PurePath(path).name


def scope(instruction: Instruction) -> tuple[str, ...]:
    return _scope(instruction.metadata)


@lru_cache(maxsize=256)  # the ops of a fusion often share theirs
def _scope(metadata: str) -> tuple[str, ...]:
    found = _OP_NAME.search(metadata)
    return scope_in(_text(found[1])) if found else ()


def scope_in(name: str) -> tuple[str, ...]:
    """The named scopes around an op, outermost first: its op_name less the op. XLA joins merged names with a ";"."""
    name = name.partition(";")[0]
    last = name.rfind("/")
    is_inside_brackets = name.count(")", last) > name.count("(", last) or name.count("]", last) > name.count("[", last)
    return () if last < 0 else _path(name)[:-1] if is_inside_brackets else _path(name[:last])


@lru_cache(maxsize=256)
def _path(name: str) -> tuple[str, ...]:
    """A slash inside brackets, as in jvp(a/b), parts nothing."""
    parts: list[str] = []
    depth = 0
    for piece in name.split("/", MAX_DEPTH):
        if depth > 0:
            parts[-1] += f"/{piece}"
        elif piece:
            parts.append(piece)
        depth = max(0, depth + piece.count("(") + piece.count("[") - piece.count(")") - piece.count("]"))
    return tuple(parts)


class FrameTables:
    """The tables of a module's Python stacks, by their names. Each frame is read once."""

    def __init__(self, tables: Mapping[str, Mapping[int, str]]) -> None:
        self._tables = tables
        self._frames: dict[int, tuple[Frame, int] | None] = {}  # with the number of its caller's

    def stack(self, number: int) -> list[Frame]:
        """Innermost first."""
        stack = list[Frame]()
        while len(stack) < MAX_DEPTH:
            if number not in self._frames:
                self._frames[number] = self._frame(number)
            if not (found := self._frames[number]):
                break
            frame, number = found
            stack.append(frame)
        return stack

    def _frame(self, number: int) -> tuple[Frame, int] | None:
        if not (frame := fields(self._row("StackFrames", number))):
            return None
        place = fields(self._row("FileLocations", frame.get("file_location_id")))
        file = _text(self._row("FileNames", place.get("file_name_id")))
        function = _text(self._row("FunctionNames", place.get("function_name_id")))
        # XLA prints the parent's number one too high. A parent always comes before its child.
        return Frame(file, function, *_position(place, "")), min(number, _number(frame, "parent_frame_id")) - 1

    def _row(self, table: str, number: object) -> str:
        return str(self._tables.get(table, {}).get(number, "")) if isinstance(number, int) else ""


class Stacks:
    """A module's Python stacks. Each is read once: many instructions share one."""

    def __init__(self, module: Module) -> None:
        self._tables = FrameTables(module.attributes)
        self._stacks: dict[str, list[Frame]] = {}

    def of(self, instruction: Instruction) -> list[Frame]:
        """Innermost first."""
        if (text := instruction.metadata) not in self._stacks:
            if (rest := _OP_NAME.sub("", text)) not in self._stacks:
                self._stacks[rest] = self._stack(fields(rest))
            self._stacks[text] = self._stacks[rest]
        return self._stacks[text]

    def _stack(self, own: dict[str, str | int]) -> list[Frame]:
        stack = self._tables.stack(_number(own, "stack_frame_id"))
        if not stack and "source_file" in own:
            stack.append(Frame(str(own["source_file"]), "", *_position(own, "source_")))
        return stack


def frames(module: Module, instruction: Instruction) -> list[Frame]:
    """The Python stack that made one instruction, innermost first. For many, use `Stacks`."""
    return Stacks(module).of(instruction)


def _number(row: dict[str, str | int], name: str) -> int:
    value = row.get(name)
    return value if isinstance(value, int) else 0


def _position(row: dict[str, str | int], prefix: str) -> list[int]:
    return [_number(row, prefix + name) for name in ("line", "column", "end_line", "end_column")]
