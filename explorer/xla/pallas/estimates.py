"""The CostEstimate of a Pallas kernel for a GPU. JAX mostly drops it as it lowers, so it comes from the jaxpr."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

from explorer.hlo.costs.custom_calls import declared
from explorer.hlo.ir import Instruction
from explorer.hlo.pallas import pallas_backend
from explorer.hlo.shapes import leaves
from explorer.record.record import Record, as_estimated
from explorer.xla.jaxlib_api import equations_of
from explorer.xla.pallas.config import entries

_NOT_IN_NAMES = re.compile(r"[^\w.\-]")
_MOSAIC_NAME = re.compile(r"\\00([\w.\-]+)_mosaic_gpu(?=\\00)")


class TracedKernel(NamedTuple):
    name: str
    shapes: list[tuple[object, ...]]  # of its operands and then its results
    estimate: dict[str, int]  # as `declared` gives it, and empty if there is none


def traced_kernels(traced: Any) -> list[TracedKernel]:
    """For a `jax.stages.Traced`."""
    if "jax.experimental.pallas" not in sys.modules:
        return []
    return [_traced_kernel(call) for call in equations_of(traced) if call.primitive.name == "pallas_call"]


def _traced_kernel(call: Any) -> TracedKernel:
    given = call.params.get("cost_estimate")
    figures = {name: int(getattr(given, name)) for name in ("flops", "transcendentals", "bytes_accessed") if given}
    shapes = [tuple(getattr(variable.aval, "shape", ())) for variable in (*call.invars, *call.outvars)]
    return TracedKernel(_NOT_IN_NAMES.sub("_", call.params["jaxpr"].debug_info.func_name), shapes, figures)


def add_estimates(record: Record, traced: Sequence[TracedKernel]) -> None:
    """A kernel is known by its name and shapes. If calls that agree in those have different estimates, it gets none."""
    if not (any(each.estimate for each in traced) and (fused := record.fused)):
        return
    calls = {op.name: op for op in fused.instructions if pallas_backend(op) and not declared(op)}
    for place, kernel in enumerate(record.kernels):
        fitting = [each.estimate for each in _fitting(calls[kernel.name], traced)] if kernel.name in calls else []
        if fitting and fitting[0] and all(estimate == fitting[0] for estimate in fitting):
            record.kernels[place] = as_estimated(kernel, fitting[0])


def _fitting(op: Instruction, traced: Sequence[TracedKernel]) -> list[TracedKernel]:
    shapes, config = [leaf.dims for each in (*op.operands, op) for leaf in leaves(each.shape)], entries(op)
    # Mosaic GPU has the name only among the strings of its bytecode.
    names = {config.get("name"), *_MOSAIC_NAME.findall(config.get("module", ""))}
    return [each for each in traced if each.name in names and each.shapes == shapes]
