"""Made-up data for the constants that the text gives as `{...}`."""

from __future__ import annotations

from explorer.base.arrays import Value
from explorer.hlo.builder import Builder, make_module, relinked
from explorer.hlo.ir import Computation, Instruction, Module
from explorer.hlo.left_out import left_out_constants
from explorer.hlo.order import callees, needs_first
from explorer.reference.made_up import MadeUpData


def made_up_constants(module: Module) -> dict[Instruction, Value]:
    """Data for them, the same each time."""
    data = MadeUpData(module)
    return {op: data.constant(op, number) for number, op in enumerate(left_out_constants(module))}


def fill_constants(module: Module) -> Module:
    """The module with made-up data in them. If it has none, the module itself."""
    if not left_out_constants(module):
        return module
    literals = made_up_constants(module)
    rebuilt: dict[Computation, Computation] = {}
    for computation in needs_first([module.entry], callees):
        if not any(op in literals or relinked(op, rebuilt) for op in computation.instructions):
            continue
        b, new = Builder(computation.name), dict[Instruction, Instruction]()
        for op in computation.instructions:
            if op in literals:
                with b.deriving("made_up", op):
                    new[op] = b.add("constant", name=op.name, shape=op.shape, literal=literals[op])
            else:
                new[op] = b.copy(op, [new[x] for x in op.operands], **relinked(op, rebuilt))
        rebuilt[computation] = b.finish(new[computation.root])
    return make_module(module.name, rebuilt[module.entry], module.attributes)
