"""Kernels with their costs, as a record has them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from explorer.hlo.costs import Cost, Costs
from explorer.hlo.ir import Instruction, Module
from explorer.record.record import Kernel


def counted_kernel(op: Instruction, costs: Costs, schedules: Mapping[str, str], library: str = "") -> Kernel:
    flops, moved, note = costs.of(op)
    return Kernel(op.name, op.lineage, flops, moved, schedules, library, note, costs.frequency(op), costs.footprint(op))


def in_one_run(kernels: Iterable[Kernel]) -> Cost:
    return Cost.total(kernel.total for kernel in kernels)


def with_frequencies(kernels: Sequence[Kernel], fused: Module) -> list[Kernel]:
    """For the kernels of a trace that was saved before their launches were counted."""
    costs = Costs(fused)
    ops = {op.name: op for op in fused.instructions}
    return [replace(k, frequency=costs.frequency(ops[k.name])) if k.name in ops else k for k in kernels]
