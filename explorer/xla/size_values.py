"""Reads the integer arithmetic with which StableHLO computes shapes, as expressions over the named sizes."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from explorer.base.errors import HloError
from explorer.base.symbolic import bounds, floor_div, maximum, minimum, modulo
from explorer.hlo.ir import Instruction

_EXACT: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negate": operator.neg,
    "maximum": maximum,
    "minimum": minimum,
}
_DIVISIONS = {"divide": floor_div, "remainder": modulo}


class SizeValues:
    def __init__(self) -> None:
        self.same_as: dict[Instruction, Instruction] = {}
        """For a value that was passed into a loop or a branch, the one outside."""

    def of(self, op: Instruction) -> Any:
        """The value as nested lists of dimensions."""
        return self._array(op).tolist()

    def _array(self, op: Instruction) -> Any:
        return np.asarray(self._compute(self.same_as.get(op, op)), object)

    def _compute(self, op: Instruction) -> Any:
        if op in self.same_as:
            return self._array(op)
        if op.opcode == "get-dimension-size":
            return op.operands[0].dims[op["dimensions"][0]]
        if op.opcode == "constant":
            return op["literal"].tolist() if op["literal"].size else op["literal"]
        if op.opcode == "select" and (division := _floored_division(op)):
            return np.frompyfunc(_DIVISIONS[division.opcode], 2, 1)(*map(self._array, division.operands))
        if op.opcode in ("select", "compare", "and"):
            return self._decided(op)
        if op.opcode in _EXACT or op.opcode in _DIVISIONS:
            operands = [self._array(operand) for operand in op.operands]
            # HLO's division truncates, which is the floor only where nothing is negative.
            if op.opcode in _EXACT or all(bounds(x)[0] >= 0 for operand in operands for x in operand.flat):
                return np.frompyfunc((_EXACT | _DIVISIONS)[op.opcode], len(operands), 1)(*operands)
        if op.opcode == "concatenate":
            return np.concatenate([self._array(operand) for operand in op.operands], op["dimensions"][0])
        if op.opcode in ("convert", "reshape") or (op.opcode == "broadcast" and not op.operands[0].dims):
            return np.resize(self._array(op.operands[0]), [int(bounds(dim)[0]) for dim in op.dims])
        raise _unknown(op)

    def _decided(self, op: Instruction) -> Any:
        """A choice between scalars, where the bounds settle it."""
        if op.opcode == "select" and not op.dims:
            return self._array(op.operands[1 if self.of(op.operands[0]) else 2])
        if op.opcode == "compare" and not op.dims:
            low, high = bounds(self.of(op.operands[0]) - self.of(op.operands[1]))
            holds = getattr(operator, op["direction"].lower())
            if len(answers := {holds(gap, 0) for gap in (low, high, min(max(0, low), high))}) == 1:
                return answers.pop()
        raise _unknown(op)


def _floored_division(select: Instruction) -> Instruction | None:
    """JAX spells `//` and `%` as a truncating division, and a correction that it selects where the signs differ."""
    condition, corrected, division = select.operands
    pattern = (condition.opcode, corrected.opcode, division.opcode)
    is_one = pattern in (("and", "subtract", "divide"), ("and", "add", "remainder"))
    return division if is_one and corrected.operands[0] is division else None


def _unknown(op: Instruction) -> HloError:
    hint = "Every size must follow from the shapes of the arguments by + - * // % min and max."
    return HloError(f"a size in this module comes from a {op.opcode}, and cannot be written as a formula", hint=hint)
