"""Which input a kernel may write its output over, so that two large arrays need the room of one."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from explorer.base.symbolic import estimate
from explorer.compiler.plan.phases import find_phases
from explorer.compiler.plan.sequence import PlanStep, RunKernel, Tensor, nested
from explorer.hlo.shapes import leaves

WORTH_SHARING = 1 << 18  # bytes; smaller arrays keep their own places, which leaves more kernels equal


def overwrites(steps: Sequence[PlanStep]) -> Iterator[tuple[RunKernel, Tensor, Tensor]]:
    """Kernels with an input and an output that can be one array, if the input is not needed afterwards.

    The input is made in the same round of any loop, and the kernel is done with each element before it writes there.
    """
    made: set[Tensor] = set()
    for step in steps:
        if isinstance(step, RunKernel):
            for output in _written_last(step):
                if estimate(output.shape.bytes) >= WORTH_SHARING:
                    like = output.shape.size, output.shape.dtype
                    inputs = (x for x in step.reads_in_step if x in made and (x.shape.size, x.shape.dtype) == like)
                    yield from ((step, x, output) for x in inputs)
        made.update(step.writes)
        for inner in nested(step):
            yield from overwrites(inner)


def _written_last(step: RunKernel) -> list[Tensor]:
    """The outputs whose elements are stored when the kernel has read all that it needs at their position."""
    fusion, outputs = step.fusion, step.fusion.outputs
    if fusion.kind == "loop":
        last = outputs
    elif fusion.kind == "rows" and not (phase := find_phases(fusion)[0][-1]).reductions:
        last = phase.outputs
    else:
        return []
    made = [op for op in outputs for _ in leaves(op.shape)]
    return [tensor for op, tensor in zip(made, step.writes) if op in last]
