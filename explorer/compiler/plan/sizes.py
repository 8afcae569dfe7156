"""Sizes as the planner weighs them."""

from __future__ import annotations

from collections.abc import Iterable

from explorer.base.symbolic import Dim, Index, evaluate, product, variables
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import leaves

# What a run-time size is taken to be. A wrong guess costs speed, never a result.
_TYPICAL_SIZE = 1024


def estimate(size: Dim) -> int:
    if isinstance(size, int):
        return size
    return max(1, evaluate(size, {var: int(min(var.high, _TYPICAL_SIZE)) for var in variables(size)}))


def elements(dims: Iterable[Dim]) -> int:
    return estimate(product(dims))


def dims_of(op: Instruction) -> Index:
    """The dimensions of an array, or those that the results of a variadic op share."""
    return leaves(op.shape)[0].dims


def squeezed(dims: Iterable[Dim]) -> Index:
    return tuple(dim for dim in dims if dim != 1)


def power_of_two_above(count: int) -> int:
    """The least power of two that is not below `count`."""
    return 1 << max(0, count - 1).bit_length()


def show_bytes(count: Dim) -> str:
    if not isinstance(count, int):
        return f"{count} bytes"
    unit = min(3, max(0, count.bit_length() - 1) // 10)
    return f"{count / 1024**unit:.4g} {('bytes', 'KiB', 'MiB', 'GiB')[unit]}"
