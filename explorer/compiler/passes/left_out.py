"""Constants that the text gives as `{...}`."""

from __future__ import annotations

from explorer.compiler.passes.driver import Pass
from explorer.hlo.builder import Builder
from explorer.hlo.ir import Instruction, Module
from explorer.hlo.order import callees, needs_first
from explorer.reference.host_io import Value
from explorer.reference.made_up import MadeUpData


def left_out_constants(module: Module) -> list[Instruction]:
    instructions = (op for computation in needs_first([module.entry], callees) for op in computation.instructions)
    return [op for op in instructions if op.opcode == "constant" and _has_gap(op["literal"])]


def made_up_constants(module: Module) -> dict[Instruction, Value]:
    """Data for them, the same each time."""
    data = MadeUpData(module)
    return {op: data.constant(op, number) for number, op in enumerate(left_out_constants(module))}


def fill_constants(module: Module) -> Module:
    """The module with made-up data in them."""
    literals = {op.lineage: literal for op, literal in made_up_constants(module).items()}
    fill = Pass("fill")

    @fill.rule("constant")
    def made_up(b: Builder, op: Instruction) -> Instruction | None:
        if op.lineage not in literals or not _has_gap(op["literal"]):
            return None
        return b.add("constant", name=op.name, shape=op.shape, literal=literals[op.lineage])

    return fill(module).module


def _has_gap(literal: object) -> bool:
    return literal is None or (isinstance(literal, tuple) and any(map(_has_gap, literal)))
