"""Follows an array backwards through tuples, fusions, calls, branches and inner loops, which only hand it on."""

from __future__ import annotations

from typing import NamedTuple

from explorer.answers.findings.context import ModuleIndex
from explorer.hlo.ir import Instruction
from explorer.hlo.queries import branches
from explorer.hlo.shapes import ArrayShape

RENAMING = ("bitcast", "reshape")


class Spot(NamedTuple):
    """An op's result, or a part of it, as a walk has come to it."""

    op: Instruction
    path: tuple[int, ...] = ()  # into its tuple
    entered: tuple[Instruction, ...] = ()  # the ops that the walk went into on its way, the outermost first

    def operand(self, number: int) -> Spot:
        return self._replace(op=self.op.operands[number])

    @property
    def kernel(self) -> Instruction:
        return next((op for op in self.entered if op.opcode == "fusion"), self.op)


def handed_from(spot: Spot, index: ModuleIndex) -> list[Spot]:
    """Where it was a step earlier. Empty if its op makes it, or is a parameter of where the walk began."""
    op, path, entered = spot
    match op.opcode:
        case "get-tuple-element":
            return [Spot(op.operands[0], (op["index"], *path), entered)]
        case "tuple" if path:
            return [Spot(op.operands[path[0]], path[1:], entered)]
        case "opt-barrier" | "bitcast" | "reshape" | "copy-start" | "copy-done":
            return [spot.operand(0)]
        case "fusion" | "call" | "while" | "conditional":
            bodies = [op["body"]] if op.opcode == "while" else op.called
            return [Spot(body.root, path, (*entered, op)) for body in bodies]
        case "parameter" if entered:
            caller = entered[-1]
            number = 1 + branches(caller).index(index.homes[op]) if caller.opcode == "conditional" else op["number"]
            return [Spot(caller.operands[number], path, entered[:-1])]
    return []


def maker(spot: Spot, index: ModuleIndex, *also_through: str) -> Spot:
    """The op that makes it, or the parameter that it came in by. Of a conditional, the first branch counts."""
    while earlier := [spot.operand(0)] if spot.op.opcode in also_through else handed_from(spot, index):
        spot = earlier[0]
    return spot


def is_unchanged(loop: Instruction, path: tuple[int, ...], index: ModuleIndex) -> bool:
    """Whether each step hands this part of the loop's state on as it came."""
    body = loop["body"]
    spot = Spot(body.root, path)
    while spot.op.opcode in ("tuple", "get-tuple-element") and (earlier := handed_from(spot, index)):
        spot = earlier[0]
    return spot == Spot(body.parameters[0], path)


def changes_layout(op: Instruction) -> bool:
    """Whether it is a copy that puts the dimensions in another order."""
    if op.opcode != "copy" or not isinstance(op.shape, ArrayShape):
        return False
    new, old = op.shape.layout, op.operands[0].array.layout
    return bool(new and old and new.minor_to_major != old.minor_to_major)
