"""Sizes as the planner weighs them."""

from __future__ import annotations

from collections.abc import Iterable

from explorer.base.symbolic import Dim, Index, estimate, product
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import leaves

_LARGE = 1 << 24


def volume(dims: Iterable[Dim]) -> int:
    """About how many elements an array of these dimensions has."""
    return estimate(product(dims))


def or_large(size: Dim) -> int:
    """For a choice that matters only if a run-time size turns out large."""
    return size if isinstance(size, int) else _LARGE


def dims_of(op: Instruction) -> Index:
    """The dimensions of an array, or those that the results of a variadic op share."""
    return leaves(op.shape)[0].dims


def squeezed(dims: Iterable[Dim]) -> Index:
    return tuple(dim for dim in dims if dim != 1)


def power_of_two_above(count: int) -> int:
    """The least power of two that is not below `count`."""
    return 1 << max(0, count - 1).bit_length()
