"""Ops that read or write at places computed during the run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from explorer.base.dtypes import Array
from explorer.hlo.ir import Computation, Instruction
from explorer.reference.evaluator import Evaluator, semantics
from explorer.reference.reduction import one_or_all, plain_ufunc


def _as_s64(indices: Array) -> Array:
    """A u64 too large for that stays too large for any array."""
    return np.asarray(np.minimum(indices, 2**62) if indices.dtype == np.uint64 else indices, np.int64)


def _clamped_window(dims: Sequence[int], starts: Sequence[Array], sizes: Sequence[int]) -> tuple[slice, ...]:
    """The starts come as one scalar for each dimension or, in old modules, as one vector."""
    wanted = [int(start) for part in starts for start in part.reshape(-1)]
    clamped = [max(0, min(start, dim - size)) for start, dim, size in zip(wanted, dims, sizes)]
    return tuple(slice(start, start + size) for start, size in zip(clamped, sizes))


@semantics("dynamic-slice")
def dynamic_slice(evaluator: Evaluator, op: Instruction, operand: Array, *starts: Array) -> Any:
    return operand[_clamped_window(operand.shape, starts, evaluator.dims(op.shape))]


@semantics("dynamic-update-slice")
def dynamic_update_slice(evaluator: Evaluator, op: Instruction, operand: Array, update: Array, *starts: Array) -> Array:
    result = operand.copy()
    result[_clamped_window(operand.shape, starts, update.shape)] = update
    return result


def _full_start_index(
    indices: Array, vector_dim: int, index_map: Sequence[int], batching: dict[int, int], rank: int
) -> tuple[tuple[int, ...], list[Array]]:
    """The batch dimensions, and for each operand dimension the start of every window, broadcastable to them.

    `batching` maps a dimension of the operand to the dimension of `indices` that runs along with it.
    """
    vectors = _as_s64(indices[..., None] if vector_dim == indices.ndim else np.moveaxis(indices, vector_dim, -1))
    batch = vectors.shape[:-1]
    starts = [np.zeros((1,) * len(batch), np.int64)] * rank
    for k, d in enumerate(index_map):
        starts[d] = vectors[..., k]
    positions = np.indices(batch, sparse=True)
    for d, paired in batching.items():
        starts[d] = positions[paired - (paired > vector_dim)]
    return batch, starts


def _linear_index(dims: Sequence[int], starts: Sequence[Array], window: dict[int, int], batch: Sequence[int]) -> Array:
    """Of shape (*batch, *window sizes): each window element's place in the flattened operand."""
    base: Any = np.zeros(batch, np.int64)
    offset: Any = np.zeros((), np.int64)
    for d, start in enumerate(starts):
        base, offset = base * dims[d] + start, offset * dims[d]
        if d in window:
            offset = np.add.outer(offset, np.arange(window[d]))
    return np.asarray(np.add.outer(base, offset))


@semantics("gather")
def gather(evaluator: Evaluator, op: Instruction, operand: Array, start_indices: Array) -> Array:
    dims, offset_dims = evaluator.dims(op.shape), op["offset_dims"]
    if operand.size == 0:
        return np.zeros(dims, operand.dtype)
    batching = dict(zip(op["operand_batching_dims"], op["start_indices_batching_dims"]))
    index_map = op["start_index_map"]
    batch, starts = _full_start_index(start_indices, op["index_vector_dim"], index_map, batching, operand.ndim)
    kept = [d for d in range(operand.ndim) if d not in op["collapsed_slice_dims"] and d not in batching]
    window = {d: dims[result_dim] for d, result_dim in zip(kept, offset_dims)}
    clamped = [np.clip(start, 0, operand.shape[d] - window.get(d, 1)) for d, start in enumerate(starts)]
    slices = np.asarray(operand.reshape(-1)[_linear_index(operand.shape, clamped, window, batch)])
    return np.moveaxis(slices, range(len(batch), slices.ndim), offset_dims)


@semantics("scatter")
def scatter(evaluator: Evaluator, op: Instruction, *operands: Array) -> Any:
    """As in XLA, a window that lies partly outside is dropped whole."""
    count = len(operands) // 2
    inputs, scatter_indices, updates = operands[:count], operands[count], operands[count + 1 :]
    dims, window_dims = inputs[0].shape, op["update_window_dims"]
    batching = dict(zip(op["input_batching_dims"], op["scatter_indices_batching_dims"]))
    index_map = op["scatter_dims_to_operand_dims"]
    batch, starts = _full_start_index(scatter_indices, op["index_vector_dim"], index_map, batching, len(dims))
    kept = [d for d in range(len(dims)) if d not in op["inserted_window_dims"] and d not in batching]
    window = {d: updates[0].shape[update_dim] for d, update_dim in zip(kept, window_dims)}
    inside = np.ones(batch, bool)
    for d, start in enumerate(starts):
        inside &= (start >= 0) & (start <= dims[d] - window.get(d, 1))
    places = _linear_index(dims, starts, window, batch)[inside].reshape(-1)
    values = [np.moveaxis(x, window_dims, range(len(batch), x.ndim))[inside].reshape(-1) for x in updates]
    return one_or_all(op, update_in_order(evaluator, op["to_apply"], inputs, places, values))


def update_in_order(
    evaluator: Evaluator, computation: Computation, inputs: Sequence[Array], places: Array, updates: Sequence[Array]
) -> list[Array]:
    """The inputs after `input[place] = computation(input[place], update)` for each flat place in turn."""
    results = [x.flatten() for x in inputs]
    if (ufunc := plain_ufunc(computation)) and updates[0].dtype == results[0].dtype:
        ufunc.at(results[0], places, updates[0])
    else:
        # Round k applies the kth update of every place at once.
        by_place = np.argsort(places, kind="stable")
        turn = np.arange(places.size) - np.searchsorted(places[by_place], places[by_place])
        by_turn = by_place[np.argsort(turn, kind="stable")]
        for chosen in np.split(by_turn, np.cumsum(np.bincount(turn))[:-1]):
            at = places[chosen]
            combined = evaluator.apply(computation, [*(x[at] for x in results), *(x[chosen] for x in updates)])
            for result, values in zip(results, combined):
                result[at] = values
    return [result.reshape(inputs[0].shape) for result in results]


@semantics("select-and-scatter")
def select_and_scatter(
    evaluator: Evaluator, op: Instruction, operand: Array, source: Array, init_value: Array
) -> Array:
    """Each window selects one element, never padding, and sends its value of `source` there."""
    result = np.broadcast_to(init_value, operand.shape)
    if operand.size == 0:
        return result
    window, flat = op["window"], operand.reshape(-1)
    window_index: Sequence[Array] = np.indices(source.shape, sparse=True)
    selected = np.full(source.shape, -1)
    for offset in np.ndindex(*(w.size for w in window)):
        place: Any = 0
        inside: Any = True
        for w, i, k, size in zip(window, window_index, offset, operand.shape):
            at, hole = np.divmod(i * w.stride + k * w.window_dilation - w.low, w.base_dilation)
            inside = inside & (hole == 0) & (at >= 0) & (at < size)
            place = place * size + np.clip(at, 0, size - 1)
        (keep,) = evaluator.apply(op["select"], [np.asarray(flat[selected]), np.asarray(flat[place])])
        selected = np.where(inside & ((selected < 0) | ~keep), place, selected)
    found = selected >= 0
    return update_in_order(evaluator, op["scatter"], [result], selected[found], [source[found]])[0]
