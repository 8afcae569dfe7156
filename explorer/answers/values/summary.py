"""An array as statistics, a histogram and a heat map."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from explorer.base.arrays import describe
from explorer.base.dtypes import Array

_BINS = 32
_MOST_ROWS, _MOST_COLUMNS = 24, 48


def real(array: Array) -> Array:
    """As f64. A complex number counts as its modulus."""
    if array.dtype.kind != "c":
        return np.asarray(array, np.float64)
    return np.where(np.isnan(array), np.nan, np.abs(array.astype(np.complex128)))


def shown(element: Any) -> str:
    """With the digits that its type needs. Unlike a JSON number, this can be nan, inf or any 64-bit integer."""
    return str(np.asarray(element)[()])


def statistics(array: Array) -> dict[str, Any]:
    """`min`, `max`, `mean`, `std` and the histogram are of the finite elements, and None where there are none."""
    numbers = real(array).reshape(-1)
    finite = numbers[np.isfinite(numbers)]
    counts = {
        "shape": describe(array),
        "size": numbers.size,
        "nans": int(np.isnan(numbers).sum()),
        "infs": int(np.isinf(numbers).sum()),
        "zeros": int((finite == 0).sum()),
    }
    if not finite.size:
        return counts | dict.fromkeys(["min", "max", "mean", "std", "histogram"])
    low, high = float(finite.min()), float(finite.max())
    # A power of two, so that it rounds nothing, which keeps sums and squares of f64 in range.
    exponent = int(np.frexp(max(-low, high))[1])
    np.ldexp(finite, -exponent, out=finite)
    mean, std = (float(np.ldexp(figure, exponent)) for figure in (finite.mean(), finite.std()))
    is_counted = array.dtype.kind in "biu" and high - low < _BINS
    edges = np.unique(np.linspace(finite.min(), finite.max(), int(high - low) + 1 if is_counted else _BINS + 1))
    starts = edges if is_counted or len(edges) == 1 else edges[:-1]
    histogram = {
        "from": np.ldexp(starts, exponent).tolist(),
        "counts": np.bincount(np.searchsorted(starts, finite, "right") - 1, minlength=len(starts)).tolist(),
    }
    return counts | {"min": low, "max": high, "mean": mean, "std": std, "histogram": histogram}


def heat_map(array: Array, axes: Sequence[int] | None, at: Sequence[int] | None, zoomed: bool) -> dict[str, Any]:
    """The plane along `axes` through the element `at`: whole or, if `zoomed`, the elements around that one.

    Where the plane is too large, a cell stands for a block, and shows its NaN or else its element of the largest size.
    """
    dims = array.shape
    at = [min(max(index, 0), size - 1) for index, size in zip(at or [0] * len(dims), dims, strict=True)]
    if axes is None:
        long = [d for d, size in enumerate(dims) if size > 1]
        axes = long[-2:] if long else list(range(len(dims)))[-1:]
    plane = np.asarray(array[tuple(slice(None) if d in axes else index for d, index in enumerate(at))])
    plane = np.atleast_2d(plane.T if list(axes) != sorted(axes) else plane)
    most, first = (_MOST_ROWS, _MOST_COLUMNS), [0, 0]
    if zoomed:
        centre = [0, 0, *(at[d] for d in axes)][-2:]
        first = [max(0, min(middle - room // 2, size - room)) for middle, room, size in zip(centre, most, plane.shape)]
        plane = plane[first[0] : first[0] + most[0], first[1] : first[1] + most[1]]
    height, width = (-(-size // room) for size, room in zip(plane.shape, most))
    cells = []
    for top in range(0, plane.shape[0], height):
        row = []
        for left in range(0, plane.shape[1], width):
            block = plane[top : top + height, left : left + width]
            numbers = real(block)
            y, x = divmod(int(np.abs(numbers).argmax()), block.shape[1])  # argmax takes a NaN first
            row.append([shown(block[y, x]), first[0] + top + y, first[1] + left + x, f"{numbers[y, x]:.6g}"])
        cells.append(row)
    return {"dims": dims, "axes": list(axes), "at": at, "block": [height, width], "cells": cells}
