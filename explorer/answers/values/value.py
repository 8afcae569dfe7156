"""What does this op hold?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from explorer.answers.exploration import Exploration
from explorer.answers.running.arguments import made_up_notes
from explorer.answers.values.bound_module import BoundModule, bind_runnable
from explorer.answers.values.kept import place_in_words
from explorer.answers.values.statistics import Statistics, statistics
from explorer.answers.values.walk import Walk, flat, silent
from explorer.base.arrays import Value, copied, is_whole
from explorer.base.dtypes import TOKEN, Array
from explorer.base.errors import HloError, did_you_mean
from explorer.base.provenance import Lineage
from explorer.base.results import Result, Rows, table_of
from explorer.base.tables import Section, Table
from explorer.base.units import counted
from explorer.compiler.passes.effects import RANDOM
from explorer.hlo.builder import make_module
from explorer.hlo.ir import Computation, Instruction, Module
from explorer.hlo.ops import OPS
from explorer.hlo.order import needs_first
from explorer.hlo.sharded.lockstep import DeviceCopy
from explorer.record.record import Record
from explorer.record.stage import Stage
from explorer.system.progress import Progress

_EDGE = 3  # the rows and columns that are displayed at each end


class OpRun(Result):
    name: str
    """The instruction's name."""
    stage: str
    """The HLO stage that it was found in."""
    source: str
    """The line of your Python that it comes from, such as "model.py:14", or ""."""
    where: str
    """The call or loop that it ran in, such as "iteration 3 of while.5", or "" in the entry computation."""
    iteration: int
    """Which of the instruction's runs this is, from 0."""
    iterations: int
    """How many times it runs."""
    device: int | None
    """The device whose value this is. None where the op has one value for all devices."""
    devices: int
    """How many devices the module is for, where they have values of their own. Otherwise 1."""


class OpValue(OpRun):
    """An instruction's value, as the reference interpreter computes it."""

    array: Value
    """A NumPy array, or nested tuples of them."""
    statistics: Rows[Statistics]
    """A row for each array."""
    made_up: str
    """The arguments and constants that were made up, in words, or ""."""
    notes: list[str]
    """Which callbacks were called."""

    def sections(self) -> list[Section]:
        runs = f" (it runs {self.iterations:,} times)" * (self.iterations > 1)
        head = f"{self.name}{place_in_words(self.source, self.where, self.device)}{runs}, in the stage {self.stage}:"
        arrays = arrays_in(self.array)
        elements = _corners(arrays[0]) if len(arrays) == 1 and arrays[0].size else []
        return [head, *elements, table_of(self.statistics), *self.notes, *made_up_notes(self.made_up)]


def arrays_in(value: Value) -> list[Array]:
    """Without tokens."""
    return [array for array in flat(value) if array.dtype != TOKEN.numpy]


def _corners(array: Array) -> list[Section]:
    """The first and last rows and columns of its first plane."""

    def ends(size: int) -> Sequence[int | None]:
        return range(size) if size <= 2 * _EDGE + 2 else [*range(_EDGE), None, *range(size - _EDGE, size)]

    def text(element: Any) -> str:
        return str(element) if is_whole(array) else f"{element.item():.6g}"

    if not array.ndim:
        return [text(array[()])]
    outer = (0,) * (array.ndim - 2)
    plane = np.atleast_2d(array[outer])
    rows, columns = map(ends, plane.shape)
    cells = [
        [
            "..." if i is None else f"[{', '.join([*map(str, (*outer, i)[: array.ndim - 1]), ':'])}]",
            *("..." if i is None or j is None else text(plane[i, j]) for j in columns),
        ]
        for i in rows
    ]
    return [Table(["", *("..." if j is None else str(j) for j in columns)], cells)]


def value(
    exploration: Exploration, name: str, *arguments: Any, stage: str | None = None, iteration: int = 0, device: int = 0
) -> OpValue:
    """Runs the reference interpreter up to an instruction, and gives its array with statistics.

    Write `computation/name` where several computations have the name. `arguments` are the function's or the module's,
    by default the trace's, and those left out are made up. `stage` names an HLO stage, by default the first that has
    the instruction. `iteration` counts the times that it runs, from 0, and -1 is the last. `device` picks the
    device, from 0, for an op that runs on each, as in a `shard_map`.
    """
    found = value_of(exploration, op_named(exploration.compilation.record, name, stage), arguments, iteration, device)
    found.array = copied(found.array)
    found.statistics = Rows(map(statistics, arrays_in(found.array)))
    return found


class OpInStage(NamedTuple):
    stage: Stage
    computation: Computation
    op: Instruction


def value_of(
    exploration: Exploration,
    at: OpInStage,
    arguments: Sequence[Any],
    iteration: int,
    device: int,
    progress: Progress = silent,
) -> OpValue:
    """With no statistics yet. Its arrays may be the module's own constants or the trace's arguments."""
    (stage, home, op), record = at, exploration.compilation.record
    assert stage.module
    bound = bind_runnable(exploration.compilation, exploration.bound(arguments), _up_to(stage.module, home, [op]))
    bound = bound.at(stage.module, record)
    if type(iteration) is not int or iteration < -1:
        raise HloError(f"iteration counts from 0, and -1 is the last, but it is {iteration!r}")
    devices = bound.lockstep.devices if bound.lockstep else 1
    if type(device) is not int or not 0 <= device < devices:
        raise HloError(f"there is no device {device!r}: values are examined on {counted(devices, 'device')}, from 0")
    if not (copies := _copies_of(bound, home, op, device)):
        raise HloError(f"{op.name} never runs, since nothing calls {home.name}")
    probe = _Probe(replace(bound, module=_up_to(bound.module, home, copies)), progress, copies, iteration)
    probe.run(bound.arguments)
    if not probe.runs:
        raise HloError(f"{op.name} never runs on these arguments: no branch or loop leads into {home.name}")
    if not probe.seen:
        times = "only once" if probe.runs == 1 else f"{probe.runs:,} times"
        raise HloError(f"{op.name} runs {times}, so it has no iteration {iteration}", hint="Iterations count from 0.")
    source, where, run, is_own, array = probe.seen
    place = op.name, stage.name, source, where, run, probe.runs, device if is_own else None, devices
    return OpValue(*place, array, Rows(), bound.made_up, bound.replay.notes())


def _copies_of(bound: BoundModule, home: Computation, op: Instruction, device: int) -> list[Instruction]:
    """In the module that runs, where only the names are the same."""
    known, found = bound.lockstep.copies if bound.lockstep else {}, []
    for new, new_home in bound.module.homes().items():
        copy = known.get(new.lineage) or DeviceCopy(new, new_home, ())
        is_there = copy.is_result and (not copy.devices or device in copy.devices)
        if is_there and (copy.home.name, copy.op.name) == (home.name, op.name):
            found.append(new)
    return found


class _Probe(Walk):
    def __init__(self, bound: BoundModule, progress: Progress, wanted: Sequence[Instruction], iteration: int) -> None:
        super().__init__(bound, progress)
        self._wanted, self._iteration = set(wanted), iteration
        self.runs = 0
        self.seen: tuple[str, str, int, bool, Value] | None = None

    def see(self, op: Instruction, value: Value) -> None:
        if op in self._wanted:
            if self._iteration in (-1, self.runs):
                self.seen = self.source(op), self.where, self.runs, bool(self.written(op).devices), value
            self.runs += 1


def _up_to(module: Module, home: Computation, wanted: Sequence[Instruction]) -> Module:
    """Without what the copies of an op do not need, which may be slow, or more than the interpreter can run."""
    if module.problems:
        raise module.problems[0]
    homes, entry, name = module.homes(), module.entry, wanted[0].name
    holders = {homes[op] for op in wanted}
    for computation in module.computations:
        if any(_enters(op, holders) for op in computation.instructions):
            holders.add(computation)
    if entry not in holders:
        user = next((op for op in module.instructions if holders.intersection(op.called)), None)
        if not user:
            raise HloError(f"{name} never runs, since nothing calls {home.name}")
        cause = f"{name} has no array of its own: {user.name} applies it to single elements"
        raise HloError(cause, hint=f"Look at {user.name}.")
    if any(op.opcode in RANDOM for op in module.instructions):  # each draw depends on those before it
        return module
    ends = [op for op in entry.instructions if op in wanted or _enters(op, holders)]
    needed = set(needs_first([*entry.parameters, *ends], lambda op: op.operands))
    kept = [op for op in entry.instructions if op in needed]
    return make_module(module.name, replace(entry, instructions=kept, root=ends[-1]), module.attributes)


def _enters(op: Instruction, computations: set[Computation]) -> bool:
    return op.opcode in OPS and OPS[op.opcode].category == "control" and not computations.isdisjoint(op.called)


def op_named(record: Record, name: str, stage: str | None) -> OpInStage:
    within, _, name = str(name).replace("%", "").rpartition("/")
    names = []
    for everything in _searched(record, stage):
        found = [x for x in everything if x.op.name == name and within in ("", x.computation.name)]
        if len(found) > 1:
            options = " or ".join(f"{x.computation.name}/{name}" for x in found[:4])
            raise HloError(f"several computations have an instruction named {name}", hint=f"Write {options}.")
        if found:
            return found[0]
        names += [x.op.name for x in everything]
    raise HloError(f"{stage or 'this trace'} has no instruction named {name}", hint=did_you_mean(name, names))


def with_lineage(record: Record, lineage: Lineage, stage: str | None) -> OpInStage:
    """The instruction itself or, in a stage that lacks it, the last that was made from it."""
    for everything in _searched(record, stage):
        found = [x for x in everything if x.op.lineage is lineage]
        if stage and not found:
            found = [x for x in everything if lineage in x.op.lineage.ancestors()]
            found = [x for x in found if x.op.opcode not in ("fusion", "parameter")] or found
        if found:
            return next((x for x in found if x.op.name == lineage.name), found[-1])
    raise HloError(f"nothing of {lineage.name} is in {f'the stage {stage}' if stage else 'any HLO stage'}")


def _searched(record: Record, name: str | None) -> Iterator[list[OpInStage]]:
    """The instructions of the named stage or else of each, with those last that must be read first."""
    stages = [stage for stage in record.stages if stage.kind == "hlo"]
    if name is not None and name not in (names := [stage.name for stage in stages]):
        raise HloError(f"there is no HLO stage {name!r}", hint=did_you_mean(str(name), names) or ", ".join(names[:20]))
    for stage in sorted(stages, key=lambda stage: stage.is_lazy):
        if name in (None, stage.name):
            assert stage.module
            yield [OpInStage(stage, home, op) for op, home in stage.module.homes().items()]
