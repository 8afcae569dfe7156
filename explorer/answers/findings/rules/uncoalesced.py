"""A GPU kernel picks a few columns of an argument, and so uses little of each sector that it reads."""

from __future__ import annotations

from collections.abc import Iterator

from explorer.answers.findings.claim import Claim
from explorer.answers.findings.context import RuleContext
from explorer.answers.findings.flow import Spot, maker
from explorer.hlo.argument_names import argument_name
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import ArrayShape
from explorer.runtime.cuda.counting import Counts
from explorer.simulator.counters import SECTOR_BYTES

_MOST_EFFICIENCY = 0.5


def uncoalesced(context: RuleContext) -> Iterator[Claim]:
    """Only once the user has simulated. Other scattered reads are left out, as a cache may serve them."""
    simulated = context.exploration.simulated
    if not (simulated and isinstance(simulated.outcome, Counts)) or context.target.on_cpu:
        return
    for kernel in context.kernels:
        counts, fusion = simulated.outcome.kernels.get(kernel.name), context.time.op_of(kernel)
        efficiency = counts.scaled.sector_efficiency if counts else None
        if not (efficiency and efficiency <= _MOST_EFFICIENCY and fusion and fusion.opcode == "fusion"):
            continue
        for op in filter(lambda op: _picks_columns(context, op), fusion.called[0].instructions):
            source = maker(Spot(op.operands[0], (), (fusion,)), context.last).op
            if source in context.last.module.entry.parameters and isinstance(source.shape, ArrayShape):
                name = argument_name(context.origin(source) or source)
                yield Claim(
                    source=context.line(op),
                    summary=f"A kernel picks columns of `{name}`, and on the simulator uses {efficiency:.0%} of the "
                    "bytes that it asks memory for.",
                    remedy=f"Store `{name}` with that dimension first, as `jnp.moveaxis({name}, -1, 0)` gives it, or "
                    "keep those columns as an array of their own.",
                    evidence=[fusion, op],
                    faster={kernel: 1 - efficiency},
                )
                break


def _picks_columns(context: RuleContext, op: Instruction) -> bool:
    if op.opcode not in ("slice", "dynamic-slice", "gather") or (array := op.operands[0].array).rank < 2:
        return False
    taken = context.number((op["slice_sizes"] if op.opcode == "gather" else op.dims)[-1])
    is_strided = op.opcode == "slice" and op["slice"][-1][2] > 1
    return is_strided or (2 * taken <= context.number(array.dims[-1]) and 2 * taken * array.dtype.bytes <= SECTOR_BYTES)
