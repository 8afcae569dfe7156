"""A TPU stores an array in tiles, and pads a short last dimension to fill them."""

from __future__ import annotations

from collections.abc import Iterator

from explorer.answers.findings.claim import Claim, Work
from explorer.answers.findings.context import RuleContext
from explorer.answers.findings.flow import Spot, maker
from explorer.base import units
from explorer.hlo.ir import Instruction
from explorer.hlo.layouts import has_tiles, is_in_main_memory, memory_space, stored_bytes
from explorer.hlo.shapes import ArrayShape

_LEAST_BYTES = 2**18  # of padding


def tile_padding(context: RuleContext) -> Iterator[Claim]:
    if not has_tiles((last := context.last).module):
        return
    kernels = dict.fromkeys(filter(None, map(context.time.op_of, context.kernels)))
    for op in (*last.module.entry.parameters, *kernels):
        if not (isinstance(shape := op.shape, ArrayShape) and shape.layout and shape.rank > 1):
            continue
        used, stored = context.bytes(op), context.number(stored_bytes(shape))
        if stored - used < max(used, _LEAST_BYTES) or not is_in_main_memory(memory_space(shape), on_tpu=True):
            continue
        touching = [each for each in (op, *last.users(op)) if each in kernels]
        minor = "×".join(str(shape.dims[d]) for d in shape.layout.minor_to_major[1::-1])
        buffers = (*context.buffers(op), *context.buffers(maker(Spot(op), last).op))
        yield Claim(
            source=next(filter(None, map(context.line, touching)), None),
            summary=f"{shape} holds {units.size(used)} and takes {units.size(stored)}, because its two innermost "
            f"dimensions, {minor}, are padded to whole tiles.",
            remedy="Keep it reshaped so that its last two dimensions are multiples of 8 and 128, for example by "
            "merging a short dimension with its neighbour.",
            evidence=[op, *touching],
            faster=dict(_in_padding(context, each, stored, used) for each in touching),
            smaller={buffer: stored - used for buffer in buffers if buffer.bytes == stored},
        )


def _in_padding(context: RuleContext, kernel: Instruction, stored: int, used: int) -> tuple[Work, float]:
    """The part of its time. One that moves less than the array touches only a slice, which is counted unpadded."""
    flops, moved = map(context.number, context.last.cost(kernel)[:2])
    before, after = (context.time.estimate(bytes=each, products=flops) for each in (moved, moved - stored + used))
    return kernel, 1 - after / before if moved >= stored else 0
