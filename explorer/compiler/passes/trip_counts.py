"""Loops whose number of steps is known before they run. They need no test, and on a GPU nothing is read back."""

from __future__ import annotations

from explorer.compiler.passes.effects import Effects
from explorer.hlo.ir import Computation, Instruction
from explorer.hlo.trip_counts import counted_trips


def trip_count(loop: Instruction) -> int | None:
    """Of a loop whose test may be left out. The passes need its first and its next state written as tuples."""
    is_spelled_out = loop.operands[0].opcode == loop["body"].root.opcode == "tuple"
    return counted_trips(loop) if is_spelled_out and not Effects().must_run(loop) else None


def slot_of(op: Instruction, computation: Computation) -> int | None:
    """Which element of the state it is."""
    is_element = op.opcode == "get-tuple-element" and op.operands[0] is computation.parameters[0]
    return int(op["index"]) if is_element else None
