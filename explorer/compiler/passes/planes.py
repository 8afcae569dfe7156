"""A last dimension of a few elements, such as x, y and z, fills no vector. Each of its planes can be an array."""

from __future__ import annotations

from explorer.base.symbolic import bounds, product
from explorer.hlo.builder import Builder
from explorer.hlo.ir import Instruction
from explorer.hlo.ops import OPS
from explorer.hlo.shapes import ArrayShape

_MOST_PLANES = 4
_LARGE = 1 << 15  # elements
_LONG_ROW = 64
_MOST_OPS = 32  # that are written out for each plane


def reduce_each_plane(b: Builder, op: Instruction) -> Instruction | None:
    """The lanes then run along the reduced dimension, and what the planes share is computed once."""
    x = op.operands[0]
    last = len(x.dims) - 1
    if not _has_planes(op) or last in op["dimensions"] or last - 1 not in op["dimensions"]:
        return None
    if bounds(x.dims[-2])[1] < _LONG_ROW or (cone := _cone_of_pairs(x)) is None:
        return None
    results = []
    for k in range(int(bounds(x.dims[-1])[1])):
        total = b.add("reduce", _plane(b, cone, k), op.operands[1], **op.attributes)
        results.append(b.reshape(total, (*total.dims, 1)))
    return b.concatenate(results, len(op.dims) - 1)


def combine_planes(b: Builder, op: Instruction) -> Instruction | None:
    """For all pairs of some points, so that each coordinate is read from an array of its own."""
    x = op.operands[0]
    if not _has_planes(op) or list(op["dimensions"]) != [len(x.dims) - 1] or x.dtype.bits < 32:
        return None
    if (cone := _cone_of_pairs(x)) is None:
        return None
    total = b.broadcast(op.operands[1], op.dims)
    for k in range(int(bounds(x.dims[-1])[1])):
        total = b.add(op["to_apply"].root.opcode, total, _plane(b, cone, k))
    return total


def _has_planes(op: Instruction) -> bool:
    dims = op.operands[0].dims
    is_short = len(dims) > 1 and dims[-1] in range(2, _MOST_PLANES + 1)
    return is_short and bounds(product(dims))[1] >= _LARGE and is_one_op(op)


def is_one_op(reduction: Instruction) -> bool:
    """Whether all that it does to two elements is one commutative op."""
    computation = reduction["to_apply"]
    root = computation.root
    is_commutative = root.opcode in ("add", "multiply", "maximum", "minimum", "and", "or", "xor")
    return is_commutative and set(root.operands) == set(computation.parameters)


def _is_divisible(op: Instruction) -> bool:
    """Whether its planes can be made from those of its operands."""
    if op.opcode == "broadcast":
        dimensions = list(op["dimensions"])
        return dimensions == sorted(dimensions) and op.operands[0].dims == tuple(op.dims[d] for d in dimensions)
    return OPS[op.opcode].category == "elementwise" and all(x.dims == op.dims for x in op.operands)


def _divided_operands(op: Instruction) -> tuple[Instruction, ...]:
    is_alike = op.opcode == "broadcast" and len(op.dims) - 1 not in op["dimensions"]
    return op.operands if _is_divisible(op) and not is_alike else ()


def _cone_of_pairs(root: Instruction) -> list[Instruction] | None:
    """What is taken apart, operands first, unless that is too much."""
    order: dict[Instruction, None] = {}
    pending = [root]
    while pending and len(order) + len(pending) <= _MOST_OPS:
        if missing := [x for x in _divided_operands(pending[-1]) if x not in order]:
            pending.append(missing[0])
        else:
            order[pending.pop()] = None
    # It must all be made from smaller arrays. A plane of a stored one is strided, and wastes a GPU's sectors.
    return list(order) if not pending and all(_is_divisible(op) or op.dims != root.dims for op in order) else None


def _plane(b: Builder, cone: list[Instruction], k: int) -> Instruction:
    new: dict[Instruction, Instruction] = {}
    for op in cone:
        dims = op.dims[:-1]
        with b.deriving("take_plane", op):
            if not _is_divisible(op):
                new[op] = b.reshape(b.slice(op, [*((0, size) for size in dims), (k, k + 1)]), dims)
            elif op.opcode != "broadcast":
                operands = (new[x] for x in op.operands)
                new[op] = b.add(op.opcode, *operands, shape=ArrayShape(op.dtype, dims), **op.attributes)
            elif _divided_operands(op):
                new[op] = b.broadcast(new[op.operands[0]], dims, op["dimensions"][:-1])
            else:
                new[op] = b.broadcast(op.operands[0], dims, op["dimensions"])
    return new[cone[-1]]
