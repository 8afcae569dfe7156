"""Rewrites that keep every bit of every value."""

from __future__ import annotations

from typing import Any

import numpy as np

from explorer.base.dtypes import F32, F64, PRED, TOKEN
from explorer.compiler.passes import updates
from explorer.compiler.passes.driver import Pass
from explorer.compiler.passes.planes import is_one_op
from explorer.compiler.passes.ranges import largest, narrowed
from explorer.hlo.builder import Builder
from explorer.hlo.ir import Instruction
from explorer.hlo.ops import OPS
from explorer.hlo.shapes import ArrayShape

simplify = Pass("simplify")
rule = simplify.rule
_ELEMENTWISE = [op.name for op in OPS.values() if op.category == "elementwise"]


def _scalar_of(op: Instruction) -> Instruction | None:
    """The scalar that every element equals."""
    source = op.operands[0] if op.opcode == "broadcast" else op
    return None if source.dims else source


def _constant_of(op: Instruction) -> Any:
    scalar = _scalar_of(op)
    return scalar["literal"] if scalar and scalar.opcode == "constant" else None


def _wide(op: Instruction) -> list[int]:
    return [d for d, size in enumerate(op.dims) if size != 1]


def _only_moves_ones(reshape: Instruction) -> bool:
    x = reshape.operands[0]
    return [x.dims[d] for d in _wide(x)] == [reshape.dims[d] for d in _wide(reshape)]


@rule("reshape", "slice", "convert", "bitcast-convert")
def drop_same_shape(b: Builder, op: Instruction) -> Instruction | None:
    return op.operands[0] if op.operands[0].shape == op.shape else None


@rule("broadcast", "transpose")
def move_ones_by_reshape(b: Builder, op: Instruction) -> Instruction | None:
    """With the data in the same order, it is a reshape, and costs nothing."""
    x = op.operands[0]
    moved = [op["dimensions"][d] for d in _wide(x if op.opcode == "broadcast" else op)]
    if moved != sorted(moved) or len(_wide(x)) != len(_wide(op)) or (x.opcode == "constant" and not x.dims and op.dims):
        return None
    return x if x.shape == op.shape else b.reshape(x, op.dims)


@rule("reshape")
def merge_reshapes(b: Builder, outer: Instruction) -> Instruction | None:
    inner = outer.operands[0]
    if inner.opcode != "reshape":
        return None
    return inner.operands[0] if inner.operands[0].shape == outer.shape else b.reshape(inner.operands[0], outer.dims)


@rule("transpose")
def merge_transposes(b: Builder, outer: Instruction) -> Instruction | None:
    inner = outer.operands[0]
    if inner.opcode != "transpose":
        return None
    return b.transpose(inner.operands[0], [inner["dimensions"][d] for d in outer["dimensions"]])


@rule("broadcast")
def merge_broadcasts(b: Builder, outer: Instruction) -> Instruction | None:
    inner = outer.operands[0]
    if inner.opcode != "broadcast":
        return None
    return b.broadcast(inner.operands[0], outer.dims, [outer["dimensions"][d] for d in inner["dimensions"]])


@rule("broadcast")
def broadcast_through_reshape(b: Builder, op: Instruction) -> Instruction | None:
    """Dimensions of 1 need not be put in first."""
    reshape = op.operands[0]
    if reshape.opcode != "reshape" or not _only_moves_ones(reshape) or 1 in reshape.operands[0].dims:
        return None
    return b.broadcast(reshape.operands[0], op.dims, [op["dimensions"][d] for d in _wide(reshape)])


@rule("reshape", "transpose", "slice", "reverse")
def rearrange_one_value(b: Builder, op: Instruction) -> Instruction | None:
    scalar = _scalar_of(op.operands[0]) if op.operands[0].dims else None
    return scalar and (b.broadcast(scalar, op.dims) if op.dims else scalar)


@rule(*_ELEMENTWISE)
def compute_before_broadcast(b: Builder, op: Instruction) -> Instruction | None:
    """Where all elements are equal, one is enough."""
    scalars = [scalar for x in op.operands if (scalar := _scalar_of(x))]
    if len(scalars) < len(op.operands) or not op.dims or op.operands[-1].dims not in (op.dims, ()):
        return None
    if op.opcode == "bitcast-convert" and scalars[0].dtype.bits != op.dtype.bits:
        return None
    return b.broadcast(b.add(op.opcode, *scalars, shape=ArrayShape(op.dtype), **op.attributes), op.dims)


@rule("concatenate")
def drop_empty_parts(b: Builder, op: Instruction) -> Instruction | None:
    parts = [x for x in op.operands if x.array.size != 0]
    if len(parts) == 1:
        return parts[0]
    return b.concatenate(parts, op["dimensions"][0]) if 0 < len(parts) < len(op.operands) else None


@rule("pad")
def drop_no_padding(b: Builder, op: Instruction) -> Instruction | None:
    return None if any(map(any, op["padding"])) else op.operands[0]


@rule("get-tuple-element")
def forward_tuple_element(b: Builder, op: Instruction) -> Instruction | None:
    whole = op.operands[0]
    return whole.operands[op["index"]] if whole.opcode == "tuple" else None


@rule("select")
def select_by_constant(b: Builder, op: Instruction) -> Instruction | None:
    condition = _constant_of(op.operands[0])
    return None if condition is None else op.operands[1 if condition else 2]


@rule("add", "subtract", "multiply", "divide", "maximum", "minimum", "and", "or")
def drop_neutral_operand(b: Builder, op: Instruction) -> Instruction | None:
    """Among floats, x + 0 is not x: it turns -0 into +0."""
    commutes = op.opcode not in ("subtract", "divide")
    for x, other in [op.operands, op.operands[::-1]][: 1 + commutes]:
        value = _constant_of(other)
        if value is not None and _is_neutral(op, value):
            return x
    return None


def _is_neutral(op: Instruction, value: Any) -> bool:
    if op.dtype is PRED:
        return op.opcode in ("and", "or") and bool(value) == (op.opcode == "and")
    if op.dtype.is_integer:
        return bool(value == {"add": 0, "subtract": 0, "or": 0, "multiply": 1, "divide": 1}.get(op.opcode))
    if not op.dtype.is_float:
        return False
    neutral = {"add": -0.0, "subtract": 0.0, "multiply": 1.0, "divide": 1.0, "maximum": -np.inf, "minimum": np.inf}
    return float(value).hex() == neutral[op.opcode].hex()


@rule("divide")
def divide_by_power_of_two(b: Builder, op: Instruction) -> Instruction | None:
    """Its reciprocal is exact."""
    value = _constant_of(op.operands[1]) if op.dtype in (F32, F64) else None
    if value is None or abs(np.frexp(value)[0]) != 0.5 or not 2.0**-100 < abs(float(value)) < 2.0**100:
        return None
    return b.add("multiply", op.operands[0], b.full(1 / value, op.array), name=op.name)


@rule("convert")
def count_in_narrow_type(b: Builder, op: Instruction) -> Instruction | None:
    """Twice as many fit a vector."""
    x = op.operands[0]
    is_narrowing = op.dtype.is_integer and 32 <= op.dtype.bits < x.dtype.bits
    return narrowed(b, x, op.dtype) if is_narrowing and x.dims and largest(x) < np.inf else None


@rule("shift-right-logical")
def shift_out_all_bits(b: Builder, op: Instruction) -> Instruction | None:
    count = _constant_of(op.operands[1])
    is_zero = count is not None and 0 <= count < op.dtype.bits and largest(op.operands[0]) < 1 << int(count)
    return b.full(0, op.array) if is_zero else None


@rule("reduce")
def reduce_one_element(b: Builder, op: Instruction) -> Instruction | None:
    """It is one elementwise op with the initial value, and needs no loop."""
    x = op.operands[0]
    if any(x.dims[d] != 1 for d in op["dimensions"]) or not is_one_op(op):
        return None
    first = b.broadcast(op.operands[1], op.dims) if op.dims else op.operands[1]
    return b.add(op["to_apply"].root.opcode, first, b.reshape(x, op.dims), name=op.name)


@rule("compare")
def count_is_not_negative(b: Builder, op: Instruction) -> Instruction | None:
    """JAX asks that of every index, an `arange` too."""
    is_sign_test = op["direction"] in ("LT", "GE") and _constant_of(op.operands[1]) == 0
    return b.full(op["direction"] == "GE", op.array) if is_sign_test and largest(op.operands[0]) < np.inf else None


rule("scatter")(updates.scatter_as_select)
rule("scatter")(updates.scatter_as_update)
rule("dynamic-update-slice")(updates.update_as_select)


@rule()
def empty_array(b: Builder, op: Instruction) -> Instruction | None:
    """An array with no elements needs none of its operands."""
    if not isinstance(op.shape, ArrayShape) or 0 not in op.dims or op.dtype is TOKEN:
        return None
    stays = op.opcode in ("parameter", "custom-call", "while", "conditional") or _scalar_of(op)
    return None if stays else b.full(0, op.array)
