"""Shape rules of gather and scatter, which mirror each other."""

from __future__ import annotations

from explorer.base.symbolic import Dim
from explorer.base.units import counted
from explorer.hlo.rules.check import Check, braces, one_or_tuple
from explorer.hlo.shapes import ArrayShape, Shape


def _batch_dims(check: Check, k: int, index_map: str, operand_batching: str, index_batching: str) -> list[Dim]:
    """Check the indices, operand k, against operand 0. Give their dimensions other than the index vector's."""
    operand, indices, vector = check.array(0), check.array(k), check["index_vector_dim"]
    if not indices.dtype.is_integer:
        raise check.needs("integers as indices", k)
    if not 0 <= vector <= indices.rank:
        raise check.fault(f"needs index_vector_dim from 0 to {indices.rank}: {check.describe(k)}", "index_vector_dim")
    length = indices.dims[vector] if vector < indices.rank else 1
    if not check.equal(length, len(check[index_map])):
        complaint = f"has index vectors of length {length}, but {index_map}={braces(check[index_map])}"
        raise check.fault(complaint, index_map)
    check.dimensions_of(0, index_map, operand_batching)
    batching = check.dimensions_of(k, index_batching)
    if vector in batching:
        raise check.fault(f"cannot have index_vector_dim among {index_batching}", index_batching)
    if not check.same_dims([operand.dims[d] for d in check[operand_batching]], [indices.dims[d] for d in batching]):
        both = f"{check.describe(0)} and {check.describe(k)}"
        raise check.fault(f"needs {operand_batching} and {index_batching} of equal sizes, but {both}", index_batching)
    return [dim for d, dim in enumerate(indices.dims) if d != vector]


def _window_dims(check: Check, window: str, dropped: str, batching: str, batch_rank: int) -> list[int]:
    """The dimensions of operand 0 that a window keeps, in the order of the attribute `window`."""
    gone = check.dimensions_of(0, dropped, batching)
    kept = [d for d in range(check.array(0).rank) if d not in gone]
    if len(check[window]) != len(kept):
        hint = f"Each dimension of the operand counts in one of {window}, {dropped} and {batching}."
        raise check.fault(f"needs {counted(len(kept), 'number')} in {window}, since {check.describe(0)}", window, hint)
    places = check.dimension_numbers(batch_rank + len(kept), "an array of these windows", window)
    if list(places) != sorted(places):
        raise check.fault(f"needs {window} in rising order", window)
    return kept


def gather(check: Check) -> Shape:
    operand, sizes = check.array(0), check.per_dimension(0, "slice_sizes")
    dims = _batch_dims(check, 1, "start_index_map", "operand_batching_dims", "start_indices_batching_dims")
    kept = _window_dims(check, "offset_dims", "collapsed_slice_dims", "operand_batching_dims", len(dims))
    for place, d in zip(check["offset_dims"], kept):
        dims.insert(place, sizes[d])
    for d, size in enumerate(sizes):
        is_batch = d in check["operand_batching_dims"]
        if not is_batch and not (check.at_most(0, size) and check.at_most(size, operand.dims[d])):
            raise check.fault(f"cannot take slices of {braces(sizes)}: {check.describe(0)}", "slice_sizes")
        # An empty slice has no element to give, so it will do only for an empty result.
        if d not in kept and size != 1 and not (size == 0 and (is_batch or 0 in dims)):
            raise check.fault(f"drops dimension {d}, so its slice size must be 1, not {size}", "slice_sizes")
    return ArrayShape(operand.dtype, tuple(dims))


def scatter(check: Check) -> Shape:
    n, odd = divmod(len(check.operands), 2)
    if not odd:
        raise check.fault("needs its arrays, then the indices, then an update for each array")
    for k in range(n):
        check.match_dims(0, k)
        check.match_dims(n + 1, n + 1 + k)
        check.match_type(k, n + 1 + k)
    operand, update, window = check.array(0), check.array(n + 1), check["update_window_dims"]
    batch = _batch_dims(
        check, n, "scatter_dims_to_operand_dims", "input_batching_dims", "scatter_indices_batching_dims"
    )
    kept = _window_dims(check, "update_window_dims", "inserted_window_dims", "input_batching_dims", len(batch))
    outside = [dim for d, dim in enumerate(update.dims) if d not in window]
    if update.rank != len(batch) + len(kept) or not check.same_dims(outside, batch):
        raise check.needs(f"updates with the sizes {braces(batch)} besides the window's {braces(window)}", n + 1)
    if not all(check.at_most(update.dims[place], operand.dims[d]) for place, d in zip(window, kept)):
        raise check.needs(f"updates whose windows fit into {operand}", n + 1)
    scalars = [ArrayShape(check.array(k).dtype) for k in range(n)]
    check.call("to_apply", scalars * 2, one_or_tuple(scalars))
    return one_or_tuple([check.array(k) for k in range(n)])
