"""What a reduction's computation allows, and which shape of kernel suits it."""

from __future__ import annotations

from enum import Enum, auto

from explorer.base.dtypes import F32, DType
from explorer.base.symbolic import Index
from explorer.compiler.plan.sizes import dims_of, volume
from explorer.hlo.ir import Computation, Instruction
from explorer.hlo.shapes import leaves

_MONOIDS = frozenset({"add", "multiply", "maximum", "minimum", "and", "or", "xor"})
_PICKING = frozenset({"parameter", "tuple", "compare", "select", "and", "or", "not", "maximum", "minimum"})

SHORT = 16  # so few elements are folded in place, with the lanes running across the results
_FEW_ROWS = 16  # too few to share among the cores
_ONE_TASK = 1 << 15  # elements
_PAGE = 1024  # elements
_LONGEST_ROW = 1 << 17  # beyond this a lane's running sum loses digits, and the row leaves the cache


class Style(Enum):
    INLINE = auto()  # a serial loop for each result
    ROW = auto()  # lanes run along the reduced dimension
    SPLIT = auto()  # partial results first, then their fold


def monoids(computation: Computation) -> list[Instruction] | None:
    """For each result, its one commutative op, if that is all that the computation does."""
    root, parameters = computation.root, computation.parameters
    results = list(root.operands) if root.opcode == "tuple" else [root]
    for k, result in enumerate(results):
        if result.opcode not in _MONOIDS or set(result.operands) != {parameters[k], parameters[k + len(results)]}:
            return None
        if result.dtype.is_complex and result.opcode not in ("add", "multiply"):
            return None
    return results


def accumulator_dtypes(op: Instruction) -> list[DType]:
    """Sums and products of narrow floats accumulate in f32."""
    dtypes = [leaf.dtype for leaf in leaves(op.shape)]
    is_monoid = monoids(op.called[0]) is not None
    return [F32 if is_monoid and dtype.is_float and dtype.bits < 32 else dtype for dtype in dtypes]


def product_dtype(op: Instruction) -> DType:
    """What a dot or a convolution accumulates in: the widest of its types, and no float below f32."""
    dtypes = [x.dtype for x in (op, *op.operands) if x.dtype.kind == op.dtype.kind]
    widest = max(dtypes, key=lambda dtype: dtype.bits)
    return F32 if widest.is_float and widest.bits < 32 else widest


def only_picks(computation: Computation) -> bool:
    """Whether it chooses among its arguments by comparing them, as argmax does: meeting one twice changes nothing."""
    opcodes = {op.opcode for op in computation.instructions}
    return opcodes <= _PICKING and "compare" in opcodes


def reduced_dimensions(op: Instruction) -> list[int]:
    return sorted(op["dimensions"])


def reduced_dims(op: Instruction) -> Index:
    return tuple(op.operands[0].dims[d] for d in reduced_dimensions(op))


def alike(one: Instruction, other: Instruction) -> bool:
    """Whether two reductions can share their loops."""
    return (one.operands[0].dims, reduced_dimensions(one)) == (other.operands[0].dims, reduced_dimensions(other))


def reduces_minor(op: Instruction) -> bool:
    """Whether neighbours in memory go into the same result."""
    wide = [d for d, dim in enumerate(op.operands[0].dims) if dim != 1]
    return bool(wide) and wide[-1] in op["dimensions"]


def may_reorder(op: Instruction) -> bool:
    return monoids(op["to_apply"]) is not None or position_input(op) is not None


def position_input(op: Instruction) -> int | None:
    """For a reduction such as argmax: which input counts along the row, and so tells which of two picks came first."""
    wide = [d for d in op["dimensions"] if op.operands[0].dims[d] != 1] if op.opcode == "reduce" else []
    if len(wide) != 1 or not only_picks(op["to_apply"]):
        return None
    for k, x in enumerate(op.operands[: len(op.operands) // 2]):
        iota, dimensions = (x.operands[0], x["dimensions"]) if x.opcode == "broadcast" else (x, range(len(x.dims)))
        counts = iota.opcode == "iota" and iota.dtype.is_integer and iota.dtype.bits >= 32
        if counts and dimensions[iota["iota_dimension"]] == wide[0]:
            return k
    return None


def style(op: Instruction) -> Style:
    rows, length = volume(dims_of(op)), volume(reduced_dims(op))
    is_static = all(isinstance(dim, int) for dim in reduced_dims(op))
    if (length <= SHORT and is_static) or not may_reorder(op):
        return Style.INLINE
    if not reduces_minor(op):
        # A loop for each result would read more streams side by side than a processor follows.
        is_spread = volume(op.operands[0].dims[max(op["dimensions"]) + 1 :]) >= _PAGE and rows * length > 16 * _ONE_TASK
        is_large = is_spread or (length > 4 * SHORT and rows * length > _ONE_TASK)
        return Style.SPLIT if is_large or not is_static else Style.INLINE
    if length > _LONGEST_ROW or (rows < _FEW_ROWS and (rows * length > _ONE_TASK or not is_static)):
        return Style.SPLIT
    return Style.ROW
