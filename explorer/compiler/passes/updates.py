"""An update in place is a kernel of its own. Where all of the array is written anyway, a select can be fused."""

from __future__ import annotations

import numpy as np

from explorer.base.dtypes import PRED, S32
from explorer.base.symbolic import bounds
from explorer.compiler.passes.planes import is_one_op
from explorer.compiler.passes.ranges import largest
from explorer.hlo.builder import Builder
from explorer.hlo.ir import Instruction
from explorer.hlo.ops import OPS
from explorer.hlo.shapes import ArrayShape

_SEARCHED = 64  # instructions


def scatter_as_select(b: Builder, op: Instruction) -> Instruction | None:
    """One element a row goes into an array that is all one value, as in the gradient of a classifier's loss."""
    x, _, updates, *others = op.operands
    if others or x.opcode != "broadcast" or x.operands[0].dims or op["update_window_dims"]:
        return None
    found = _batched(op) or _indexed_by_iota(op)
    if not found or not (overwrites(op) or is_one_op(op)) or not 0 < bounds(x.dims[found[0]])[1] < 2**31:
        return None
    along, places = found
    batch = [d for d in range(len(x.dims)) if d != along]
    rows = [x.dims[d] for d in batch]
    new, places = b.reshape(updates, rows), b.reshape(places, rows)
    if not overwrites(op):
        new = b.add(op["to_apply"].root.opcode, b.broadcast(x.operands[0], rows), new)
    if places.dtype.bits < 32:
        places = b.convert(places, S32)
    is_hit = b.compare(b.iota(places.dtype, x.dims, along), b.broadcast(places, x.dims, batch), "EQ")
    return b.add("select", is_hit, b.broadcast(new, x.dims, batch), x, name=op.name)


def scatter_as_update(b: Builder, op: Instruction) -> Instruction | None:
    """One window at a known place, as `x.at[1:-1].set(y)` is written."""
    x, indices, update, *others = op.operands
    if others or len(op["update_window_dims"]) != len(update.dims) or len(update.dims) != len(x.dims):
        return None
    if not overwrites(op) or (starts := _literal(indices)) is None:
        return None
    given = dict(zip(op["scatter_dims_to_operand_dims"], map(int, starts.ravel())))
    corner = [given.get(d, 0) for d in range(len(x.dims))]
    room = (bounds(whole - part)[0] for whole, part in zip(x.dims, update.dims))
    if not all(0 <= start <= min(most, 2**31 - 1) for start, most in zip(corner, room)):
        return None
    return b.add("dynamic-update-slice", x, update, *(b.constant(start, S32) for start in corner), name=op.name)


def update_as_select(b: Builder, op: Instruction) -> Instruction | None:
    """Most of an array is replaced by what is made from it, as by a stencil, so that cannot be done in place."""
    x, update, *starts = op.operands
    whole, part = x.array.size, update.array.size
    if not isinstance(whole, int) or not isinstance(part, int) or not 0 < whole <= 2 * part:
        return None
    corner = [_literal(start) for start in starts]
    if not x.dims or any(start is None or start.ndim for start in corner) or not is_made_from(update, x):
        return None
    room = [int(bounds(size - extent)[0]) for size, extent in zip(x.dims, update.dims)]
    lows = [min(max(0, int(start)), most) for start, most in zip(corner, room) if start is not None]
    padding = [(low, most - low, 0) for low, most in zip(lows, room)]
    is_inside = b.add("pad", b.full(True, ArrayShape(PRED, update.dims)), b.constant(False, PRED), padding=padding)
    return b.add("select", is_inside, b.add("pad", update, b.constant(0, x.dtype), padding=padding), x, name=op.name)


def is_made_from(op: Instruction, array: Instruction) -> bool:
    """Whether a few elementwise ops and movements lead from the array to it."""
    pending = [op] if array.opcode != "broadcast" else []
    for x in pending:
        if array in x.operands:
            return True
        if OPS[x.opcode].category in ("elementwise", "movement") and len(pending) < _SEARCHED:
            pending += (operand for operand in x.operands if operand.dims and operand not in pending)
    return False


def overwrites(scatter: Instruction) -> bool:
    """Whether an update simply takes the place of the old element."""
    computation = scatter["to_apply"]
    results = computation.root.operands if computation.root.opcode == "tuple" else [computation.root]
    return list(results) == list(computation.parameters[len(results) :])


def _literal(op: Instruction) -> np.typing.NDArray[np.generic] | None:
    source = op.operands[0] if op.opcode == "broadcast" and not op.operands[0].dims else op
    if source.opcode != "constant" or source["literal"] is None or not isinstance(op.array.size, int):
        return None
    return np.broadcast_to(source["literal"], [int(bounds(size)[0]) for size in op.dims])


def _batched(op: Instruction) -> tuple[int, Instruction] | None:
    """The one dimension that is no batch dimension, and each row's place along it."""
    x, indices, updates = op.operands
    batch, indexed = list(op["input_batching_dims"]), op["scatter_dims_to_operand_dims"]
    paired = [k - (k > op["index_vector_dim"]) for k in op["scatter_indices_batching_dims"]]
    if not batch or len(indexed) != 1 or len(batch) + 1 != len(x.dims):
        return None
    is_single = all(size == 1 for u, size in enumerate(updates.dims) if u not in paired)
    return (indexed[0], indices) if is_single and batch == sorted(batch) and paired == sorted(paired) else None


def _indexed_by_iota(op: Instruction) -> tuple[int, Instruction] | None:
    """The same for a matrix, where one column of the indices counts the rows."""
    x, indices, _ = op.operands
    if indices.opcode != "concatenate" or op["index_vector_dim"] != 1 or len(x.dims) != 2:
        return None
    for k, d in enumerate(op["scatter_dims_to_operand_dims"]):
        if [part.dims for part in indices.operands] == [(x.dims[d], 1)] * 2 and indices.dims == (x.dims[d], 2):
            count = indices.operands[k]
            count = count.operands[0] if count.opcode == "reshape" else count
            is_iota = count.opcode == "iota" and count.dims[count["iota_dimension"]] == x.dims[d]
            if is_iota and largest(count) < np.inf:
                return 1 - d, indices.operands[1 - k]
    return None
