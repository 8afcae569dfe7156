"""Where does the memory go? The figures are a compiler's plan, or an estimate where nobody compiled the module."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from explorer.answers.exploration import Exploration
from explorer.base import units
from explorer.base.errors import HloError
from explorer.base.results import HIDDEN, Bytes, Result, Rows, optional, table_of
from explorer.base.symbolic import variables
from explorer.base.tables import Section
from explorer.hlo.ir import Module
from explorer.hlo.shapes import is_static, leaves
from explorer.hlo.sizes import bind_sizes
from explorer.record.attribution.parts import NO_LINE, NO_SCOPE, attribution
from explorer.record.extent import Extent, extent_of
from explorer.record.memory import Home, LiveBuffer, MemoryTimeline, in_use
from explorer.record.memory_estimate import estimate_memory
from explorer.record.python.buffer_lines import makers
from explorer.record.record import Record

_SHOWN = 8
_WITH_NO_LINE = {"argument": "arguments", "constant": "constants"}


class Lifetime(Result):
    """One array, from the step that writes it to the last step that needs it."""

    name: str
    """The name of the instruction whose value it holds."""
    opcode: str
    """That instruction's opcode."""
    shape: str
    """Its shape."""
    bytes: Bytes
    """Its size, with any padding that its layout adds."""
    role: Home
    """Whether it is an "argument", a "constant", a "result" or a "temporary"."""
    first: int
    """The first step at which it is alive."""
    last: int
    """The last step at which it is alive."""
    line: str | None
    """The line of your Python that it is there for, such as "model.py:14"."""

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self.values()))


class MemoryUse(Result):
    """Memory over the steps of a run, in bytes. A step is a kernel, a copy or a call, and steps count from 0."""

    peak: Bytes
    """The most that is alive at one step, with arguments, constants and results."""
    peak_step: int
    """The first step at which that much is alive."""
    at_peak: Rows[Lifetime]
    """The arrays that are alive at that step, the largest first."""
    by_op: dict[str, Bytes]
    """The peak by opcode, the largest first."""
    by_line: dict[str, Bytes]
    """The peak by line of Python, the largest first."""
    by_scope: dict[str, Bytes]
    """The peak by named scope, the largest first."""
    buffers: Rows[Lifetime]
    """All arrays, the largest first."""
    steps: list[str]
    """The name of each step. A loop's steps stand once, and a conditional's branches one after the other."""
    in_use: list[Bytes]
    """What is alive at each step."""
    reserved: Bytes | None
    """What a run allocates: the peak, and what packing could not reuse. None if no compiler says."""
    is_estimated: bool
    """Whether the lifetimes are an estimate, because no compiler's plan is at hand."""
    notes: list[str]
    """What was assumed."""
    devices: Annotated[int | None, HIDDEN] = optional()
    """For a program of several devices: how many each have these figures, or 1 if they are for the whole program."""

    def sections(self) -> list[Section]:
        basis = "estimated" if self.is_estimated else "as planned"
        peak = Extent(self.devices).after(units.size(self.peak))
        head = f"peak {peak} ({basis}), at step {self.peak_step}: {self.steps[self.peak_step]}"
        largest, rest = self.at_peak[:_SHOWN], self.at_peak[_SHOWN:]
        more = f"and {units.size(sum(b.bytes for b in rest))} in {len(rest):,} more" if rest else ""
        return [head, table_of(largest, "bytes", "name", "shape", "role", "line"), more, *self.notes]


def memory(exploration: Exploration, target: str | None = None, sizes: Mapping[str, int] | None = None) -> MemoryUse:
    """When each array is alive, and what fills the peak. Nothing is run or allocated.

    `target` is by default the trace's first. `sizes` gives run-time sizes by name, as in {"n": 4096}.
    """
    found = memory_on_arguments(exploration, target, sizes or {})
    record = exploration.compilation.record
    made_by, scope_of = makers(record, found), attribution(record).scope_of
    buffers = Rows(
        Lifetime(b.name, made_by[b].opcode, b.shape, b.bytes, b.role, b.first, b.last, made_by[b].line)
        for b in sorted(found.buffers, key=lambda b: -b.bytes)
    )
    alive = Rows(b for b in buffers if b.first <= found.peak_step <= b.last)
    return MemoryUse(
        peak=found.peak,
        peak_step=found.peak_step,
        at_peak=alive,
        by_op=_totals((b.opcode, b.bytes) for b in alive),
        by_line=_totals((_row_of(b.line, b.role), b.bytes) for b in alive),
        by_scope=_totals((_row_of(scope_of(made_by[b].origin), b.role, NO_SCOPE), b.bytes) for b in _at_peak(found)),
        buffers=buffers,
        steps=[step.name for step in found.steps],
        in_use=in_use(found.buffers, len(found.steps)),
        reserved=found.reserved,
        is_estimated=found.is_estimated,
        notes=list(found.notes),
        devices=extent_of(record).devices,
    )


def peak_by_line(record: Record, found: MemoryTimeline) -> dict[str, int]:
    """As `by_line` is, but in a module with no Python by the input's ops."""
    alive = _at_peak(found)
    if not (parts := attribution(record)).has_python:
        return _totals((_row_of(parts.maker_of(b.lineage, b.role == "argument"), b.role), b.bytes) for b in alive)
    made_by = makers(record, found)
    return _totals((_row_of(made_by[b].line, b.role), b.bytes) for b in alive)


def _at_peak(found: MemoryTimeline) -> list[LiveBuffer]:
    return [b for b in sorted(found.buffers, key=lambda b: -b.bytes) if b.first <= found.peak_step <= b.last]


def _row_of(place: str | None, role: Home, otherwise: str = NO_LINE) -> str:
    return place or _WITH_NO_LINE.get(role, otherwise)


def _totals(parts: Iterable[tuple[str, int]]) -> dict[str, int]:
    totals = Counter[str]()
    for key, size in parts:
        totals[key] += size
    return dict(totals.most_common())


def memory_on_arguments(exploration: Exploration, target: str | None, sizes: Mapping[str, int]) -> MemoryTimeline:
    record = exploration.compilation.record
    return find_memory(record, target, sizes_from(record.module, exploration.arguments, sizes))


def find_memory(record: Record, target: str | None, sizes: Mapping[str, int] | None = None) -> MemoryTimeline:
    """By default for the first target. A saved plan has only the sizes that it was saved with, and its notes say so."""
    if target is not None and target not in record.targets:
        raise HloError(f"this trace has no target {target!r}", hint=f"It has {', '.join(record.targets)}.")
    target = target or next(iter(record.memory), "")
    if target not in record.memory:
        found = estimate_memory(record.module, sizes or {})
        return replace(found, notes=("No compiler has planned this module's buffers.", *found.notes))
    found = record.memory_at[target](sizes) if sizes and target in record.memory_at else record.memory[target]()
    if record.traits.uses_donations or not record.module.attributes.keys() & {"input_output_alias", "buffer_donor"}:
        return found
    note = "The module donates arguments, but our compiler does not use donations: each result has a buffer of its own."
    return replace(found, notes=(*found.notes, note))


def sizes_from(module: Module, arguments: Sequence[Any], named: Mapping[str, int]) -> dict[str, int]:
    """The run-time sizes that the arguments tell, and over them those that the user named."""
    parameters = module.entry.parameters
    dims = (dim for op in parameters for leaf in leaves(op.shape) for dim in leaf.dims)
    names = sorted({var.name for dim in dims for var in variables(dim)})
    if not isinstance(named, Mapping):
        raise HloError(f"sizes must be a dict such as {{'n': 4096}}, not {named!r}")
    for name, value in named.items():
        if name not in names:
            hint = f"It has {', '.join(names)}." if names else "All its shapes are static."
            raise HloError(f"{module.name} has no run-time size {name!r}", hint=hint)
        if not isinstance(value, int | np.integer) or value < 0:
            raise HloError(f"the size {name} must be a whole number of 0 or more, not {value!r}")
    told = {}
    if sum(x is not None for x in arguments) == len(parameters) and not all(is_static(op.shape) for op in parameters):
        told = {var.name: value for var, value in bind_sizes(module, _shapes(tuple(arguments))).items()}
    return told | {name: int(value) for name, value in named.items()}


def _shapes(value: Any) -> list[tuple[int, ...]]:
    return [shape for part in value for shape in _shapes(part)] if isinstance(value, tuple) else [np.shape(value)]
