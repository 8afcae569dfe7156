"""Between coordinates and positions in row-major order."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from explorer.base.symbolic.digits import recombine
from explorer.base.symbolic.expr import Dim, floor_div, modulo

Index = tuple[Dim, ...]


def product(dims: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in dims:
        total = total * dim
    return total


def linearise(index: Sequence[Dim], dims: Sequence[Dim]) -> Dim:
    position: Dim = 0
    for coordinate, dim in zip(index, dims, strict=True):
        position = position * dim + coordinate
    return recombine(position)


def delinearise(position: Dim, dims: Sequence[Dim]) -> Index:
    """The coordinates of a position that lies inside the array."""
    if 0 in dims:
        return (0,) * len(dims)
    first = next((d for d, dim in enumerate(dims) if dim != 1), len(dims))
    coordinates: list[Dim] = [0] * len(dims)
    stride: Dim = 1
    for d in reversed(range(first, len(dims))):
        quotient = floor_div(position, stride)
        coordinates[d] = quotient if d == first else modulo(quotient, dims[d])
        stride = stride * dims[d]
    return tuple(coordinates)


def reshape_index(index: Sequence[Dim], dims: Sequence[Dim], new_dims: Sequence[Dim]) -> Index:
    """The same element's coordinates in another shape. Runs of dimensions with equal products are mapped alone."""
    result: list[Dim] = []
    start = 0
    for end in range(1, len(dims) + 1):
        size, first = product(dims[start:end]), len(result)
        last = next((k for k in range(first + 1, len(new_dims) + 1) if product(new_dims[first:k]) == size), None)
        if last is not None:
            result += delinearise(linearise(index[start:end], dims[start:end]), new_dims[first:last])
            start = end
    return (*result, *delinearise(linearise(index[start:], dims[start:]), new_dims[len(result) :]))
