"""Ops on large arrays, which must neither take more memory than there is nor keep an interrupt waiting."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from explorer.base.dtypes import Array
from explorer.system.free_memory import check_memory

LARGE = 1 << 20  # elements
_BLOCK = 1 << 15  # elements
_PRODUCTS = 1 << 25  # at once; NumPy multiplies integers without BLAS, at about 10^8 a second
_BLAS_PRODUCTS = 1 << 30


def by_blocks(function: Callable[..., Array], operands: Sequence[Array], who: str) -> Array:
    """An elementwise function, whose temporaries then take next to no memory."""
    dims = np.broadcast_shapes(*(x.shape for x in operands))
    whole = [np.broadcast_to(x, dims) for x in operands]
    flat = [x.reshape(-1) if x.flags.c_contiguous or not any(x.strides) else x.flat for x in whole]
    dtype = function(*(x[:1] for x in flat)).dtype
    check_memory(math.prod(dims) * dtype.itemsize, who)
    result = np.empty(math.prod(dims), dtype)
    for start in range(0, result.size, _BLOCK):
        result[start : start + _BLOCK] = function(*(x[start : start + _BLOCK] for x in flat))
    return result.reshape(dims)


def product(lhs: Array, rhs: Array) -> Array:
    """Of two stacks of matrices, in pieces that each take a fraction of a second."""
    (batch, rows, depth), columns = lhs.shape, rhs.shape[-1]
    most = _BLAS_PRODUCTS if lhs.dtype.kind in "fc" else _PRODUCTS
    if batch * rows * depth * columns <= most:
        return np.asarray(lhs @ rhs)
    side = max(1, math.isqrt(most // depth))
    step = max(1, most // (min(rows, side) * depth * min(columns, side)))
    result = np.empty((batch, rows, columns), np.result_type(lhs, rhs))
    for b, i, j in np.ndindex(-(-batch // step), -(-rows // side), -(-columns // side)):
        some, down, across = (slice(k * size, (k + 1) * size) for k, size in ((b, step), (i, side), (j, side)))
        result[some, down, across] = lhs[some, down] @ rhs[some, :, across]
    return result
