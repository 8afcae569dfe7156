"""The least time that a machine's peak allows a kernel, and the kernels for which that says nothing."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

from explorer.base.symbolic import estimate
from explorer.hlo.asynchronous import is_waiting
from explorer.hlo.ir import Instruction
from explorer.hlo.layouts import HOST_SPACE, is_in_main_memory, memory_space, stored_bytes
from explorer.hlo.pallas import pallas_backend
from explorer.hlo.replica_groups import COLLECTIVES
from explorer.hlo.shapes import leaves
from explorer.record.measurements import Peak, bandwidth
from explorer.xla.dump.kernels import inside

COMMUNICATES, WAITS = "it communicates", "it only waits"
STARTS, CONTROLS = "it only starts", "without the ops inside it"

_ASYNCHRONOUS = re.compile(r"-(start|done)$")
_PRODUCTS = ("dot", "convolution", "ragged-dot", "scaled-dot")
_LIBRARY_PRODUCT = re.compile(r"__cublas\$(gemm|lt)|__cudnn\$(conv|fmha)")
_ALGORITHM = re.compile(r"\b(?:alg_)?dot_(?:any_)?(f8|bf16|f16|tf32|f32|f64)\w*?(_x[0-9])?\b")
_ABOVE_DEFAULT = re.compile(r"operand_precision\W+(?:\w+\W+)?(high(?:est)?)\b")
_MOST_WORK_FOR_A_BYTE = 4  # that every accelerator does faster than it moves the byte


class Limit(NamedTuple):
    """Of one launch."""

    seconds: float
    bound: Literal["compute", "memory"]
    arithmetic: str | None = None  # the element type of its products


def communicates(op: Instruction) -> bool:
    """Whether it is a collective, holds one, or waits for one."""
    while is_waiting(op) and op.opcode.startswith("async") and op.operands:
        op = op.operands[0]
    return any(_ASYNCHRONOUS.sub("", each.opcode) in (*COLLECTIVES, "send", "recv") for each in _with_members(op))


def why_no_limit(op: Instruction) -> str:
    """Empty for an op whose time depends only on its own work and traffic."""
    if is_waiting(op):
        return WAITS
    if communicates(op):
        return COMMUNICATES
    return STARTS if op.opcode.endswith("-start") else ""


def limit_on_accelerator(op: Instruction, flops: float, traffic: float, peak: Peak, on_tpu: bool) -> Limit | str:
    """Or why it is not known. A product is held against the peak of its element type, and all else against f32's."""
    arrays = [leaf for each in (op, *dict.fromkeys(op.operands)) for leaf in leaves(each.shape)]
    if any(memory_space(array) == HOST_SPACE for array in arrays):
        return "it reaches into the host's memory"
    on_chip = sum(estimate(stored_bytes(x)) for x in arrays if not is_in_main_memory(memory_space(x), on_tpu))
    moved = max(traffic - on_chip, 0)
    if on_chip and not moved and not _products(op):
        return "its arrays are in the chip's own memory"
    rates = {"f32": peak["flops"], **peak.get("products", {})}
    kinds = {_arithmetic(product, peak, on_tpu) for product in _products(op)}
    if unknown := sorted(kind for kind in kinds if not rates.get(kind)):
        return f"the peak for {unknown[0]} is not known"
    fastest = max(kinds, key=lambda kind: (rates[kind] or 0, kind), default=None)
    rate = rates.get(fastest or ("f64" if any(array.dtype.name in ("f64", "c128") for array in arrays) else "f32"))
    if not rate and flops > _MOST_WORK_FOR_A_BYTE * moved:
        return "the peak for its arithmetic is not known"
    computing, moving = flops / rate if rate else 0, moved / bandwidth(peak, moved)
    return Limit(max(computing, moving), "compute" if computing > moving else "memory", fastest)


def _with_members(op: Instruction) -> list[Instruction]:
    return [op, *(member for computation in inside(op) for member in computation.instructions)]


def _products(op: Instruction) -> list[Instruction]:
    return [each for each in _with_members(op) if each.opcode in _PRODUCTS or (each.operands and _calls_product(each))]


def _calls_product(op: Instruction) -> bool:
    return bool(_LIBRARY_PRODUCT.match(str(op.attributes.get("custom_call_target", ""))) or pallas_backend(op))


def _arithmetic(product: Instruction, peak: Peak, on_tpu: bool) -> str:
    """The element type that it multiplies in, under its key in the peak's `products`."""
    asked = " ".join(
        f"{name}={product.attributes.get(name, '')}" for name in ("algorithm", "operand_precision", "backend_config")
    ).lower()
    if named := _ALGORITHM.search(asked):
        return f"{named[1]} in several passes" if named[2] else named[1]
    types = [leaf.dtype for operand in product.operands for leaf in leaves(operand.shape)]
    # Only of a kernel that was written by hand is it unknown which operands are the factors.
    floats = [each for each in types if "f" in each.name] or types
    dtype = min(floats, key=lambda x: x.bits) if pallas_backend(product) else max(types[:2], key=lambda x: x.bits)
    if dtype.name != "f32":
        return "f8" if dtype.name.startswith("f8") else dtype.name
    precision = found[1] if (found := _ABOVE_DEFAULT.search(asked)) else ""
    if on_tpu:
        return "bf16 in several passes" if precision else "bf16"
    return "tf32" if precision != "highest" and "tf32" in peak.get("products", {}) else "f32"
