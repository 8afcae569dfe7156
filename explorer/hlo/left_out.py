"""Constants that the text gives as `{...}`."""

from __future__ import annotations

from explorer.hlo.ir import Instruction, Module
from explorer.hlo.order import callees, needs_first


def left_out_constants(module: Module) -> list[Instruction]:
    instructions = (op for computation in needs_first([module.entry], callees) for op in computation.instructions)
    return [op for op in instructions if op.opcode == "constant" and _has_gap(op["literal"])]


def _has_gap(literal: object) -> bool:
    return literal is None or (isinstance(literal, tuple) and any(map(_has_gap, literal)))
