"""XLA's asynchronous ops. A start's result holds its operands and its context beside the result proper."""

from __future__ import annotations

from dataclasses import replace

from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import Shape, TupleShape, leaves


def is_waiting(op: Instruction) -> bool:
    """Whether it only waits for what a start set going."""
    return op.opcode.endswith(("-done", "-update"))


def held_operands(op: Instruction) -> range:
    """The leaves of its result that are its operands again, and no new arrays."""
    if not (parts := _parts(op)):
        return range(0)
    first = sum(len(leaves(element)) for element in parts[0][: parts[1]])
    return range(first, first + len(leaves(parts[0][parts[1]])))


def as_synchronous(op: Instruction) -> Instruction:
    """The op that does the work of a start at once. Any other is its own."""
    if op.opcode in ("send", "recv") and isinstance(op.shape, TupleShape) and op.shape.elements:
        return replace(op, shape=op.shape.elements[0] if op.opcode == "recv" else TupleShape(()))
    if not op.opcode.endswith("-start"):
        return op
    opcode = "call" if op.opcode == "async-start" else op.opcode.removesuffix("-start")
    parts = _parts(op)
    return replace(op, opcode=opcode, shape=parts[0][1 - parts[1]] if parts else op.shape)


def _parts(op: Instruction) -> tuple[tuple[Shape, ...], int] | None:
    """The elements of its result, and which of them has the operands."""
    if not (op.opcode.endswith("-start") or op.opcode == "send") or not isinstance(op.shape, TupleShape):
        return None
    elements = op.shape.elements
    if len(elements) < 2 or (op.opcode == "all-reduce-start" and len(elements) == len(op.operands)):
        return None
    return elements, int(op.opcode == "copy-start")
