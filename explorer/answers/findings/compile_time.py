"""What compiling costs where nobody has timed it. The figures are XLA's for a CPU, and lean low."""

from __future__ import annotations

from collections.abc import Hashable

import numpy as np

from explorer.base.symbolic import estimate
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import leaves
from explorer.record.record import Record

SECONDS_AN_OP = 0.1e-3  # to trace it, lower it and take it through the passes
_SECONDS_A_MODULE, _SECONDS_A_KERNEL = 0.02, 0.2e-3
_SECONDS_FOR_NEW_CODE = 15e-3  # equal fusions share theirs
_BYTES_A_SECOND = 80e6


def whole_seconds(record: Record) -> float:
    ops = record.module.instructions
    held = sum(estimate(leaf.bytes) for op in ops if op.opcode == "constant" for leaf in leaves(op.shape))
    of_kernels = sum(kernel_seconds(record).values())
    return _SECONDS_A_MODULE + len(ops) * SECONDS_AN_OP + seconds_for_constant(held) + of_kernels


def seconds_for_constant(size: int) -> float:
    return size / _BYTES_A_SECOND


def kernel_seconds(record: Record) -> dict[Instruction, float]:
    """By the op of the last HLO that makes each kernel's result."""
    ops = {op.lineage: op for op in record.fused.instructions} if record.fused else {}
    seconds: dict[Instruction, float] = {}
    seen = set[Hashable]()
    for kernel in record.kernels:
        if op := ops.get(kernel.lineage):
            members = op.called[0].instructions if op.opcode == "fusion" else [op]
            code = tuple(map(_what_it_does, members))
            is_new = not kernel.library and code not in seen
            seen.add(code)
            maker = next((each for each in reversed(members) if each.opcode not in ("tuple", "bitcast")), op)
            seconds[maker] = _SECONDS_A_KERNEL + is_new * _SECONDS_FOR_NEW_CODE
    return seconds


def _what_it_does(op: Instruction) -> Hashable:
    literal = op.attributes.get("literal")
    scalar = literal.tobytes() if isinstance(literal, np.ndarray | np.generic) and literal.size == 1 else None
    return op.opcode, op.shape, scalar, op.attributes.get("slice")
