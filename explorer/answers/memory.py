"""The memory of a record, whoever compiled it, or an estimate where nobody did."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from explorer.base.errors import HloError
from explorer.base.symbolic import variables
from explorer.hlo.ir import Module
from explorer.hlo.shapes import is_static, leaves
from explorer.hlo.sizes import bind_sizes
from explorer.record.memory import Memory
from explorer.record.memory_estimate import estimate_memory
from explorer.record.record import Record


def find_memory(record: Record, target: str | None = None) -> Memory:
    """For the first target, if none is named."""
    return _planned(record, target) or _estimated(record, {})


def memory_at(record: Record, target: str | None, sizes: Mapping[str, int]) -> Memory:
    """At these run-time sizes. A saved plan has only those that it was saved with, and its notes name them."""
    if not (planned := _planned(record, target)):
        return _estimated(record, sizes)
    at = record.memory_at.get(target or next(iter(record.memory)))
    return _with_donations(at(sizes), record) if at and sizes else planned


def sizes_from(module: Module, arguments: Sequence[Any], given: Mapping[str, int]) -> dict[str, int]:
    """The run-time sizes that the arguments tell, and over them those that are given."""
    parameters = module.entry.parameters
    dims = (dim for op in parameters for leaf in leaves(op.shape) for dim in leaf.dims)
    names = sorted({var.name for dim in dims for var in variables(dim)})
    for name, value in given.items():
        if name not in names:
            hint = f"It has {', '.join(names)}." if names else "All its shapes are static."
            raise HloError(f"{module.name} has no run-time size {name!r}", hint=hint)
        if not isinstance(value, int | np.integer) or value < 0:
            raise HloError(f"the size {name} must be a whole number of 0 or more, not {value!r}")
    told = {}
    if sum(x is not None for x in arguments) == len(parameters) and not all(is_static(op.shape) for op in parameters):
        told = {var.name: value for var, value in bind_sizes(module, _shapes(tuple(arguments))).items()}
    return told | {name: int(value) for name, value in given.items()}


def _shapes(value: Any) -> list[tuple[int, ...]]:
    return [shape for part in value for shape in _shapes(part)] if isinstance(value, tuple) else [np.shape(value)]


def _planned(record: Record, target: str | None) -> Memory | None:
    if target is not None and target not in record.targets:
        raise HloError(f"this trace has no target {target!r}", hint=f"It has {', '.join(record.targets)}.")
    plan = record.memory.get(target or next(iter(record.memory), ""))
    return _with_donations(plan(), record) if plan else None


def _with_donations(memory: Memory, record: Record) -> Memory:
    if record.compiler == "xla" or not record.module.attributes.keys() & {"input_output_alias", "buffer_donor"}:
        return memory
    note = "The module donates arguments, but our compiler does not use donations: each result has a buffer of its own."
    return replace(memory, notes=(*memory.notes, note))


def _estimated(record: Record, sizes: Mapping[str, int]) -> Memory:
    memory = estimate_memory(record.module, sizes)
    return replace(memory, notes=("No compiler has planned this module's buffers.", *memory.notes))
