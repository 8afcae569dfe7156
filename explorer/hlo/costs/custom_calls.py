"""What is known of the functions that XLA calls by name."""

from __future__ import annotations

import re
from collections.abc import Mapping

from explorer.base.symbolic import Dim
from explorer.hlo.builtin_calls import as_op
from explorer.hlo.costs import arithmetic
from explorer.hlo.costs.arithmetic import comparisons, convolution_operations, product_operations
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import ArrayShape, TupleShape, leaves

_FREE = re.compile(
    r"Sharding|SPMD(FullToShard|ShardToFull)Shape|xla\.sdy\.(FuncResultSharding|GlobalToLocalShape|LocalToGlobalShape)"
    r"|annotate_device_placement|(Allocate|Create)Buffer|Pin|Unpin|ConcatBitcast|AssumeGatherIndicesInBound"
)
_COPYING = ("MoveToHost", "MoveToDevice", "PadToStatic", "SliceToDynamic", "explorer.exchange")
_WITH_WORKSPACE = ("__cublas", "__cudnn", "__cub$", "xla.gpu.ext.cub", "__onednn", "__cusolver")
_CONTRACTED = re.compile(r'lhs_contracting_dimensions\\?":\s*\[([^\]]*)\]')
# For a TPU it is part of the JSON. For Mosaic GPU it is JSON in a string of MLIR, which writes a quote as \22.
_ESTIMATE = re.compile(r'cost_estimate(?:\\?":\s*|_json = \\?")\{([^}]*)\}')
_FIGURE = re.compile(r'([a-z_]+)(?:\\?"|\\+22):\s*\\?"?([0-9]{1,30})')


def _target(op: Instruction) -> str:
    return str(op.attributes.get("custom_call_target", "")) if op.opcode == "custom-call" else ""


def is_free(op: Instruction) -> bool:
    """Whether it only marks or reserves an array."""
    return bool(_FREE.fullmatch(_target(op)))


def workspace_index(op: Instruction) -> int | None:
    """Where its result has the bytes that a library may use as it likes."""
    if not (_target(op).startswith(_WITH_WORKSPACE) and isinstance(op.shape, TupleShape)):
        return None
    *results, last = op.shape.elements or (None,)
    is_bytes = isinstance(last, ArrayShape) and last.dtype.name in ("s8", "u8") and last.rank == 1
    return len(results) if results and is_bytes else None


def declared(op: Instruction) -> dict[str, int]:
    """The estimate that the author of a Pallas kernel gave: `flops`, `transcendentals` and `bytes_accessed`."""
    found = _ESTIMATE.search(str(op.attributes.get("backend_config", "")))
    return {name: int(figure) for name, figure in _FIGURE.findall(found[1])} if found else {}


def estimated_operations(estimate: Mapping[str, int]) -> int:
    return estimate.get("flops", 0) + estimate.get("transcendentals", 0)


def operations(op: Instruction) -> Dim:
    target = _target(op)
    if is_free(op) or target in _COPYING:
        return 0
    if estimate := declared(op):
        return estimated_operations(estimate)
    if (plain := as_op(op)).opcode in ("lgamma", "digamma", "scaled-dot"):
        return arithmetic.operations(plain)
    arrays, results = [leaf for x in op.operands for leaf in leaves(x.shape)], leaves(op.shape)
    if target.startswith("__cublas") and (found := _CONTRACTED.search(str(op.attributes.get("backend_config", "")))):
        return product_operations(arrays[0], tuple(map(int, re.findall("[0-9]+", found[1]))), results[0])
    if target == "__onednn$matmul":
        is_turned = re.search(r'transpose_a\\?":\s*true', str(op.attributes.get("backend_config", "")))
        return product_operations(arrays[0], (-2 if is_turned else -1,), results[0])
    if target.startswith("__cudnn$conv"):  # a gradient has the window and the labels of its forward convolution
        if "BackwardInput" in target:
            return convolution_operations(op, results[0], arrays[1], arrays[0])
        if "BackwardFilter" in target:
            return convolution_operations(op, arrays[0], results[0], arrays[1])
        return convolution_operations(op, arrays[0], arrays[1], results[0])
    if target in ("TopK", "__gpu$TopK") or target.startswith(("__cub$", "xla.gpu.ext.cub")):
        return comparisons(arrays[0], results[0].dims[-1])
    from explorer.hlo.costs.libraries import library_operations  # few modules need it, and opening one must be quick

    return library_operations(op, target, arrays)
