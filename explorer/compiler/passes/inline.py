"""Put the bodies of calls, and of the fusions that another compiler made, in their place."""

from __future__ import annotations

from explorer.base.errors import HloError
from explorer.compiler.passes.driver import Pass, splice
from explorer.hlo.builder import Builder
from explorer.hlo.ir import Computation, Instruction, Module

MOST_INSTRUCTIONS = 1_000_000
DEEPEST_CALLS = 64

inline = Pass("inline")


@inline.rule("call", "fusion")
def inline_call(b: Builder, op: Instruction) -> Instruction:
    return splice(b, op, op.called[0], "inline_call")


def check_size(module: Module) -> None:
    """Each call gets its own copy of the code, so a short text can stand for more than any machine holds."""
    size: dict[Computation, int] = {}
    depth: dict[Computation, int] = {}
    for computation in module.computations:
        size[computation], depth[computation] = 0, 0
        for op in computation.instructions:
            size[computation] += 1 + sum(size[callee] for callee in op.called)
            nests = op.opcode not in ("call", "fusion")
            depth[computation] = max([depth[computation], *(depth[callee] + nests for callee in op.called)])
            if size[computation] > MOST_INSTRUCTIONS:
                cause = f"with its calls inlined, the module has over {MOST_INSTRUCTIONS:,} instructions"
                raise HloError(cause, op.span)
            if depth[computation] > DEEPEST_CALLS:
                raise HloError(f"loops, branches and reductions nest more than {DEEPEST_CALLS} deep", op.span)
