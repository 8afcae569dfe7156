"""Which element of an operand an element of the result reads. The planner counts these maps; lowering follows them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from explorer.base.symbolic import Dim, Index, reshape_index
from explorer.hlo.attributes import WindowDimension
from explorer.hlo.ir import Instruction

Start = Callable[[Instruction, Index, Dim], Dim]
"""Gives the integer that an array holds at an index, clamped from 0 to a limit."""

REARRANGEMENTS = frozenset({"broadcast", "reshape", "transpose", "reverse", "slice"})


def rearranged(op: Instruction, index: Index) -> Index:
    """For the ops that only move their one operand's elements about."""
    operand = op.operands[0]
    if op.opcode == "reshape":
        return reshape_index(index, op.dims, operand.dims)
    if op.opcode == "slice":
        return tuple(start + i * stride for i, (start, _, stride) in zip(index, op["slice"]))
    dimensions = op["dimensions"]
    if op.opcode == "broadcast":
        return tuple(0 if size == 1 else index[d] for d, size in zip(dimensions, operand.dims))
    if op.opcode == "transpose":
        return tuple(index[dimensions.index(d)] for d in range(len(index)))
    return tuple(size - 1 - i if d in dimensions else i for d, (i, size) in enumerate(zip(index, op.dims)))


def same_element(operand: Instruction, index: Index) -> Index:
    """For elementwise ops, of which some take a scalar beside arrays."""
    return index if operand.dims else ()


def replace(index: Index, dimension: int, coordinate: Dim) -> Index:
    return (*index[:dimension], coordinate, *index[dimension + 1 :])


def interleave(index: Sequence[Dim], inserted: Sequence[Dim], at: Sequence[int]) -> Index:
    """An index with `inserted[k]` at dimension `at[k]`, and `index` in order at the others."""
    others, placed = iter(index), dict(zip(at, inserted, strict=True))
    return tuple(placed[d] if d in placed else next(others) for d in range(len(index) + len(placed)))


def unpadded(op: Instruction, index: Index) -> Index:
    return tuple((i - low) // (interior + 1) for i, (low, _, interior) in zip(index, op["padding"]))


def window_position(window: Sequence[WindowDimension], index: Sequence[Dim], offsets: Sequence[Dim]) -> Index:
    """Where an element of a window lies in the operand, once that is dilated. Padding lies outside it."""
    return tuple(i * w.stride + k * w.window_dilation - w.low for w, i, k in zip(window, index, offsets, strict=True))


def interior(w: WindowDimension, size: int) -> tuple[int, int]:
    """The first window that lies wholly inside so many elements, and the first after it that does not."""
    return -(-w.low // w.stride), (size + w.low - (w.size - 1) * w.window_dilation - 1) // w.stride + 1


def undilated(window: Sequence[WindowDimension], position: Index) -> Index:
    return tuple(p // w.base_dilation for w, p in zip(window, position))


def slice_starts(starts: Sequence[Instruction], whole: Index, part: Index, start: Start) -> Index:
    """The corner of a dynamic slice, from one scalar a dimension or, as before 2019, from one vector."""
    if len(starts) == 1 and starts[0].dims:
        return tuple(start(starts[0], (d,), whole[d] - part[d]) for d in range(len(whole)))
    return tuple(start(scalar, (), size - extent) for scalar, size, extent in zip(starts, whole, part))


def index_vector_element(indices: Instruction, vector_dimension: int, batch: Index, k: int) -> Index:
    """Where gather and scatter find component `k` of the index vector at a batch position."""
    return interleave(batch, [k], [vector_dimension]) if vector_dimension < len(indices.dims) else batch


def gathered(op: Instruction, index: Index, start: Start) -> Index:
    operand, indices = op.operands
    vector_dimension, offset_dims = op["index_vector_dim"], op["offset_dims"]
    batch = tuple(i for d, i in enumerate(index) if d not in offset_dims)
    dropped = [*op["collapsed_slice_dims"], *op["operand_batching_dims"]]
    source = list(interleave([index[d] for d in offset_dims], [0] * len(dropped), dropped))
    sizes = interleave([op.dims[d] for d in offset_dims], [1] * len(dropped), dropped)
    for k, d in enumerate(op["start_index_map"]):
        at = index_vector_element(indices, vector_dimension, batch, k)
        source[d] += start(indices, at, operand.dims[d] - sizes[d])
    for d, in_indices in zip(op["operand_batching_dims"], op["start_indices_batching_dims"]):
        source[d] = batch[in_indices - (in_indices > vector_dimension)]
    return tuple(source)


def contracted_dims(op: Instruction) -> Index:
    return tuple(op.operands[0].dims[d] for d in op["lhs_contracting_dims"])


def dot_operands(op: Instruction, index: Index, contracted: Sequence[Dim]) -> tuple[Index, Index]:
    batch = len(op["lhs_batch_dims"])
    end_of_lhs = len(op.operands[0].dims) - len(contracted)
    given = [*index[:batch], *contracted]
    return (
        interleave(index[batch:end_of_lhs], given, [*op["lhs_batch_dims"], *op["lhs_contracting_dims"]]),
        interleave(index[end_of_lhs:], given, [*op["rhs_batch_dims"], *op["rhs_contracting_dims"]]),
    )
