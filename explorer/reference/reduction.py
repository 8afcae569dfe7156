"""map, reduce and reduce-window.

Elements combine in a tree that keeps their order, so a reducer need only be associative. The initial value joins
exactly once, on the left.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from explorer.base.dtypes import Array
from explorer.hlo.attributes import WindowDimension
from explorer.hlo.ir import Computation, Instruction
from explorer.hlo.shapes import TupleShape, leaves
from explorer.reference.evaluator import Evaluator, semantics
from explorer.reference.movement import padded
from explorer.reference.numbers import accumulator, rounded

Arrays = Sequence[Array]
Combine = Callable[[Arrays, Arrays], Arrays]


def one_or_all(op: Instruction, results: Arrays) -> Any:
    return tuple(map(np.asarray, results)) if isinstance(op.shape, TupleShape) else results[0]


def plain_ufunc(computation: Computation) -> np.ufunc | None:
    """NumPy's function, if the computation is only the sum or the product of its two parameters."""
    root = computation.root
    if len(computation.parameters) != 2 or set(root.operands) != set(computation.parameters):
        return None
    return {"add": np.add, "multiply": np.multiply}.get(root.opcode)


def _prepare(evaluator: Evaluator, op: Instruction, operands: Arrays) -> tuple[Combine, Arrays, Arrays]:
    """How to combine, the inputs and the initial values. Sums and products of floats are kept wider."""
    body, count = op["to_apply"], len(operands) // 2
    if ufunc := plain_ufunc(body):
        x, init = (accumulator(operand, body.root.dtype) for operand in operands)
        return lambda left, right: [np.asarray(ufunc(left[0], right[0]))], [x], [init]
    inputs = [rounded(x, parameter.dtype) for x, parameter in zip(operands, body.parameters[:count])]
    return lambda left, right: evaluator.apply(body, [*left, *right]), inputs, operands[count:]


def _finish(op: Instruction, results: Arrays) -> Any:
    return one_or_all(op, [rounded(result, shape.dtype) for result, shape in zip(results, leaves(op.shape))])


@semantics("map")
def map_elements(evaluator: Evaluator, op: Instruction, *inputs: Array) -> Array:
    return np.broadcast_to(evaluator.apply(op["to_apply"], inputs)[0], evaluator.dims(op.shape))


@semantics("reduce")
def reduce(evaluator: Evaluator, op: Instruction, *operands: Array) -> Any:
    combine, inputs, init_values = _prepare(evaluator, op, operands)
    dims, reduced = inputs[0].shape, sorted(op["dimensions"])
    kept = [size for d, size in enumerate(dims) if d not in reduced]
    length = math.prod(dims[d] for d in reduced)
    rows: Arrays = [np.moveaxis(x, reduced, range(len(reduced))).reshape(length, *kept) for x in inputs]
    odd_ones = []
    while length:
        if length % 2:
            odd_ones.append([x[-1, ...] for x in rows])
        if length := length // 2:
            rows = combine([x[0 : 2 * length : 2] for x in rows], [x[1 : 2 * length : 2] for x in rows])
    results: Arrays = [np.broadcast_to(init, kept) for init in init_values]
    for part in reversed(odd_ones):
        results = combine(results, part)
    return _finish(op, results)


@semantics("reduce-window")
def reduce_window(evaluator: Evaluator, op: Instruction, *operands: Array) -> Any:
    """A window reduces one dimension after the other. As in XLA, padding and holes take no part."""
    combine, values, init_values = _prepare(evaluator, op, operands)
    dims = evaluator.dims(leaves(op.shape)[0])
    init_values = [np.broadcast_to(init, dims) for init in init_values]
    if 0 in dims:
        return _finish(op, init_values)
    filled = np.ones((), bool)
    for axis in reversed(range(len(dims))):
        values, present = _slide(combine, [np.moveaxis(x, axis, 0) for x in values], op["window"][axis])
        values, filled = [np.moveaxis(x, 0, axis) for x in values], np.logical_and.outer(present, filled)
    results = combine(init_values, values)
    return _finish(op, results if filled.all() else [np.where(filled, *pair) for pair in zip(results, init_values)])


def _slide(combine: Combine, inputs: Arrays, window: WindowDimension) -> tuple[Arrays, Array]:
    """All windows along the first axis, and which of them hold an element. Spans double, so the cost is n log size."""
    padding = (window.low, window.high, window.base_dilation - 1)
    spans: Arrays = [padded(x, 0, [padding, *[(0, 0, 0)] * (x.ndim - 1)]) for x in inputs]
    present = padded(np.ones(len(inputs[0]), bool), False, [padding])
    single = (spans, present)
    width = 1

    def extended(right: tuple[Arrays, Array]) -> tuple[Arrays, Array]:
        shift = width * window.window_dilation
        count = len(right[1]) - shift
        lefts, rights = [x[:count] for x in spans], [x[shift:] for x in right[0]]
        has_left, has_right = present[:count], right[1][shift:]
        joined = [np.array(x, copy=not x.flags.writeable) for x in combine(lefts, rights)]
        for result, left_part, right_part in zip(joined, lefts, rights):
            for run in _runs(has_left & ~has_right):
                result[run] = left_part[run]
            for run in _runs(has_right & ~has_left):
                result[run] = right_part[run]
        return joined, has_left | has_right

    for bit in f"{window.size:b}"[1:]:
        spans, present = extended((spans, present))
        width *= 2
        if bit == "1":
            spans, present = extended(single)
            width += 1
    return [x[:: window.stride] for x in spans], present[:: window.stride]


def _runs(mask: Array) -> list[slice]:
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return [slice(start, stop) for start, stop in zip(edges[::2], edges[1::2])]
