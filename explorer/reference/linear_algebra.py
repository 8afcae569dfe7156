"""dot, convolution, fft, cholesky and triangular-solve. Floats are accumulated in f64 and rounded once."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from explorer.base.dtypes import Array
from explorer.hlo.ir import Instruction
from explorer.reference.conversion import converted
from explorer.reference.evaluator import Evaluator, semantics
from explorer.reference.large import product
from explorer.reference.movement import padded
from explorer.reference.numbers import accumulator, rounded


def _factors(op: Instruction, *operands: Array) -> list[Array]:
    if op.dtype.is_integer:
        return [converted(x, operand.dtype, op.dtype) for x, operand in zip(operands, op.operands)]
    return [accumulator(x, op.dtype) for x in operands]


def _grouped(x: Array, *groups: Sequence[int]) -> Array:
    """One dimension for each group of dimensions."""
    sizes = [math.prod(x.shape[d] for d in group) for group in groups]
    return x.transpose([d for group in groups for d in group]).reshape(sizes)


@semantics("dot")
def dot_general(evaluator: Evaluator, op: Instruction, lhs: Array, rhs: Array) -> Array:
    def roles(side: str, rank: int) -> tuple[Sequence[int], Sequence[int], Sequence[int]]:
        batch, contracting = op[f"{side}_batch_dims"], op[f"{side}_contracting_dims"]
        return batch, [d for d in range(rank) if d not in batch and d not in contracting], contracting

    lhs, rhs = _factors(op, lhs, rhs)
    total = product(_grouped(lhs, *roles("lhs", lhs.ndim)), _grouped(rhs, *roles("rhs", rhs.ndim)).swapaxes(1, 2))
    return rounded(total, op.dtype).reshape(evaluator.dims(op.shape))


@semantics("convolution")
def convolution(evaluator: Evaluator, op: Instruction, lhs: Array, rhs: Array) -> Array:
    """The sum, over the kernel's positions, of a matrix product for each group."""
    labels, window, dims = op["dim_labels"], op["window"], evaluator.dims(op.shape)
    if 0 in dims:
        return np.zeros(dims, op.dtype.numpy)
    lhs, rhs = _factors(op, lhs, rhs)
    lhs = lhs.transpose(labels.input_batch, *labels.input_spatial, labels.input_feature)
    lhs = padded(lhs, 0, [(0, 0, 0), *((w.low, w.high, w.base_dilation - 1) for w in window), (0, 0, 0)])
    rhs = rhs.transpose(*labels.kernel_spatial, labels.kernel_input, labels.kernel_output)
    rhs = np.flip(rhs, tuple(d for d, w in enumerate(window) if w.reversed))

    groups = op["feature_group_count"] * op["batch_group_count"]
    batch, spatial = dims[labels.output_batch], [dims[d] for d in labels.output_spatial]
    inputs, outputs = rhs.shape[-2], rhs.shape[-1] // groups
    if op["batch_group_count"] > 1:
        lhs = lhs.reshape(groups, batch, *lhs.shape[1:])
    else:
        lhs = np.moveaxis(lhs.reshape(*lhs.shape[:-1], groups, inputs), -2, 0)
    kernels = np.ascontiguousarray(rhs.reshape(*rhs.shape[:-1], groups, outputs).swapaxes(-3, -2))

    places = batch * math.prod(spatial)
    total = np.zeros((groups, places, outputs), lhs.dtype)
    for position in np.ndindex(rhs.shape[:-2]):
        starts = [k * w.window_dilation for k, w in zip(position, window)]
        under = [slice(start, start + n * w.stride, w.stride) for start, n, w in zip(starts, spatial, window)]
        total += product(lhs[:, :, *under].reshape(groups, places, inputs), kernels[position])
    result = rounded(total, op.dtype).swapaxes(0, 1).reshape(batch, *spatial, groups * outputs)
    return result.transpose(np.argsort([labels.output_batch, *labels.output_spatial, labels.output_feature]))


@semantics("fft")
def fft(evaluator: Evaluator, op: Instruction, operand: Array) -> Array:
    lengths, dims = [evaluator.size(length) for length in op["fft_length"]], evaluator.dims(op.shape)
    if 0 in dims or 0 in lengths:
        return np.zeros(dims, op.dtype.numpy)
    transform = getattr(np.fft, f"{op['fft_type'].lower()}n")  # fftn, ifftn, rfftn or irfftn
    wide = accumulator(operand, op.operands[0].dtype)
    return rounded(transform(wide, lengths, range(-len(lengths), 0)), op.dtype)


@semantics("cholesky")
def cholesky(evaluator: Evaluator, op: Instruction, a: Array) -> Array:
    """Only one triangle is read, and the other comes out zero. Without a factor, the whole matrix is NaN."""
    a = accumulator(a, op.dtype)
    a = a if op["lower"] else a.swapaxes(-1, -2)
    factor = np.zeros(a.shape, a.dtype)
    failed = np.zeros(a.shape[:-2], bool)
    for j in range(a.shape[-1]):
        column = a[..., j:, j] - (factor[..., j:, :j] @ factor[..., j, :j, None].conj())[..., 0]
        pivot = np.sqrt(column[..., :1].real)
        failed |= ~(pivot[..., 0] > 0)
        factor[..., j:, j] = np.concatenate([pivot, column[..., 1:] / pivot], -1)
    factor[failed] = complex(np.nan, np.nan) if op.dtype.is_complex else np.nan
    return rounded(factor if op["lower"] else factor.swapaxes(-1, -2), op.dtype)


@semantics("triangular-solve")
def triangular_solve(evaluator: Evaluator, op: Instruction, a: Array, b: Array) -> Array:
    """The x of op(a) x = b, or of x op(a) = b, by substitution."""
    a, b = accumulator(a, op.dtype), accumulator(b, op.dtype)
    a = a.conj() if op["transpose_a"] == "ADJOINT" else a
    transposed = (op["transpose_a"] in ("TRANSPOSE", "ADJOINT")) == op["left_side"]
    a = a.swapaxes(-1, -2) if transposed else a
    x = np.array(b if op["left_side"] else b.swapaxes(-1, -2), order="C")
    size, forward = a.shape[-1], op["lower"] != transposed
    for i in range(size) if forward else reversed(range(size)):
        known = slice(0, i) if forward else slice(i + 1, size)
        x[..., i, :] -= (a[..., i : i + 1, known] @ x[..., known, :])[..., 0, :]
        if not op["unit_diagonal"]:
            x[..., i, :] /= a[..., i, i, None]
    return rounded(x if op["left_side"] else x.swapaxes(-1, -2), op.dtype)
