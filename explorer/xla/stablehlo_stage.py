"""StableHLO as a stage. An op's location becomes the metadata of its HLO instructions, and that links the two."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator

from explorer.hlo import metadata
from explorer.hlo.ir import Instruction, Module
from explorer.record.stage import Line, Stage

_Key = tuple[str, str, int]  # the function, the op's name in JAX, and the innermost Python line
_ALIAS = re.compile(r"^(#loc[0-9]*) = loc\((.*)\)$", re.MULTILINE)
_INNER = re.compile(r'"(?P<name>[^"]*)"(?:\((?P<child>#loc[0-9]*)\)|:(?P<line>[0-9]+))?|callsite\((?P<callee>#\w+)')
_FUNCTION = re.compile(r'\s*func\.func (?:\w+ )?@"?([^"(]+)')
_OP = re.compile(r'\s*(?:%\S+(?:, %\S+)* = )?"?(?:\w+\.)?(\w+)')
_LOCATED = re.compile(r" loc\((#loc[0-9]*)\)$")
_NUMBERED = re.compile(r"\.([0-9]+)$")
_OPCODES = {"broadcast_in_dim": "broadcast", "dot_general": "dot", "case": "conditional", "if": "conditional"}
_LONGEST_LINE = 2000


def stablehlo_stage(text: str, module: Module) -> Stage:
    """`text` has debug information, and `module` was converted from it."""
    return Stage("stablehlo", "mlir", None, lambda: _lines(text, module))


def _lines(text: str, module: Module) -> list[Line]:
    texts = text.splitlines()
    lines = [Line(_shortened(line), noise=line.startswith("#loc")) for line in texts]
    instructions = _instructions(module)
    ops: dict[tuple[_Key, str], list[int]] = defaultdict(list)
    for number, key, opcode in _ops(texts, dict(_ALIAS.findall(text))):
        ops[key, opcode].append(number)
    for (key, opcode), numbers in ops.items():
        candidates = instructions.get(key, [])
        twins = [op for op in candidates if op.opcode == opcode]
        for k, number in enumerate(numbers):
            if len(twins) == len(numbers):
                lines[number] = lines[number]._replace(lineage=twins[k].lineage)
            elif opcode not in ("constant", "return"):
                lines[number] = lines[number]._replace(members=tuple(op.lineage for op in twins or candidates))
    return lines


def _shortened(line: str) -> str:
    """A constant's data can run to megabytes."""
    return line if len(line) <= _LONGEST_LINE or "dense<" not in line[:200] else f"{line[:200]} … {line[-100:]}"


def _ops(texts: list[str], aliases: dict[str, str]) -> Iterator[tuple[int, _Key, str]]:
    """Each op's first line. One with regions has its location on its last."""
    function = ""
    opened: dict[int, int] = {}  # by indentation
    for number, text in enumerate(texts):
        indent = len(text) - len(text.lstrip())
        if head := _FUNCTION.match(text):
            function = head[1]
        elif text.startswith("%", indent):
            opened[indent] = number
        if indent > 2 and (located := _LOCATED.search(text[-40:])):
            first = opened.pop(indent, number)
            if op := _OP.match(texts[first]):
                yield first, (function, *_resolved(located[1], aliases)), _OPCODES.get(op[1], op[1].replace("_", "-"))


def _resolved(alias: str, aliases: dict[str, str]) -> tuple[str, int]:
    """The outermost name and the innermost line. A name that ends in a colon is the op's type."""
    name = ""
    while inner := _INNER.match(aliases.get(alias, "")):
        if inner["line"]:
            return name, int(inner["line"])
        if inner["name"] and not inner["name"].endswith(":"):
            name = name or inner["name"]
        alias = inner["child"] or inner["callee"]
    return name, 0


def _instructions(module: Module) -> dict[_Key, list[Instruction]]:
    """In the order in which they were made, which their names' numbers keep."""
    functions = {module.entry: "main"}
    found: dict[_Key, list[Instruction]] = defaultdict(list)
    lines: dict[object, int] = {}
    for computation in reversed(module.computations):
        function = functions.get(computation, "")
        for op in computation.instructions:
            for callee in op.called:
                functions.setdefault(callee, _NUMBERED.sub("", callee.name) if op.opcode == "call" else function)
            own = metadata.fields(op.metadata)
            if (stack := (own.get("stack_frame_id"), own.get("source_line"))) not in lines:
                lines[stack] = next((frame.line for frame in metadata.frames(module, op)), 0)
            if "op_name" in own:
                found[function, str(own["op_name"]), lines[stack]].append(op)
    for ops in found.values():
        ops.sort(key=lambda op: int(number[1]) if (number := _NUMBERED.search(op.name)) else 0)
    return found
