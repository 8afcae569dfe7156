"""Made-up data for the constants that the text gives as `{...}`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from explorer.base.arrays import Value
from explorer.hlo.builder import edited
from explorer.hlo.ir import Instruction, Module
from explorer.hlo.queries import left_out_constants
from explorer.reference.made_up import MadeUpData


def made_up_constants(module: Module) -> dict[Instruction, Value]:
    """Data for them, the same each time."""
    data = MadeUpData(module)
    return {op: data.constant(op, number) for number, op in enumerate(left_out_constants(module))}


def fill_constants(module: Module) -> Module:
    """The module with made-up data in them, or itself if it lacks none."""
    return with_literals(module, made_up_constants(module))


def with_literals(module: Module, literals: Mapping[Instruction, Value]) -> Module:
    if not literals:
        return module
    filled = edited(module, lambda op: replace(op, attributes={"literal": literals[op]}) if op in literals else op)
    return replace(filled, problems=module.problems)  # data mends none of them, and XLA must not get a faulty module
