"""Where is precision lost? The module runs in step with a copy in f64, and neither keeps a value past its last use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np

from explorer.answers.agreement import typical, unequal
from explorer.answers.exploration import Exploration
from explorer.answers.running.arguments import made_up_notes
from explorer.answers.values.bound_module import BoundModule, bind_runnable
from explorer.answers.values.kept import LocatedOp, keep
from explorer.answers.values.walk import Walk, each, flat, only_moves, silent
from explorer.answers.values.widening import WideMachine, widen
from explorer.base.arrays import is_whole
from explorer.base.dtypes import Array
from explorer.base.results import HIDDEN, Result, Rows, optional, table_of
from explorer.base.tables import Section
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import leaves
from explorer.hlo.sharded.lockstep import DeviceCopy
from explorer.reference.open_choices import aligned
from explorer.system.progress import Progress

# Below this factor, a result's larger error is only what adding up its operands' errors gives.
_MAGNIFIES = 4
_SHOWN = 10

RelativeError = Annotated[float, lambda error: f"{error:.1e}" if error else "0"]
Cause = Literal["rounding", "drift", "magnifying"]


class OpError(LocatedOp):
    """The error of one op that gives floats."""

    opcode: Annotated[str, HIDDEN]
    """Its opcode."""
    shape: str
    """The shape of its result."""
    lost: RelativeError
    """The precision that is lost at this op."""
    cause: Cause | Literal[""]
    """What `lost` is, or "" if it is 0. "rounding": `own`. "drift": the sum of the roundings of an op that feeds
    itself in a loop or ends a chain of like ops, but at most `accumulated`. "magnifying": `accumulated` less
    `inherited`, where the result is much worse than the operands, as when a subtraction cancels."""
    steps: Annotated[int, HIDDEN]
    """For "drift", the number of roundings that add up. Otherwise 1."""
    own: RelativeError
    """One rounding: the op against its f64 form, on the same operands."""
    inherited: RelativeError
    """The error of the worst of its operands."""
    accumulated: RelativeError
    """The op's result against that of the run in f64."""
    iteration: Annotated[int, HIDDEN]
    """The run of the op in which `accumulated` was largest, from 0."""
    iterations: Annotated[int, HIDDEN]
    """How many times it ran."""
    device: Annotated[int | None, HIDDEN] = optional()
    """The device on which it lost the most, where several have values of their own."""


class Errors(Result):
    """The reference interpreter's errors against a run in f64.

    An error is the largest of any element in any iteration, relative to the element's size or, if that is larger, to
    the array's typical size. It is at most 1, which means that no digit is right.
    """

    result: RelativeError
    """The error of the module's result."""
    ops: Rows[OpError]
    """Each op that gives floats, with the most precision `lost` first."""
    notes: list[str]
    """Where the run in f64 would have taken another branch, or could not follow. Which callbacks were called."""
    made_up: str
    """The arguments and constants that were made up, in words, or ""."""

    def sections(self) -> list[Section]:
        losing = [op for op in self.ops if op.lost]
        error = f"has a relative error of {self.result:.1e}" if self.result else "has no rounding error"
        ranking = " These ops lose the most precision:" if losing else " No op loses precision."
        head = f"Against a run in f64, the result {error}.{ranking}"
        more = f"and {len(losing) - _SHOWN:,} more that lose less" * (len(losing) > _SHOWN)
        return [head, table_of(losing[:_SHOWN]), more, *self.notes, *made_up_notes(self.made_up)]


@dataclass(slots=True, eq=False)
class _Roundings:
    """Roundings of which each is fed the one before."""

    steps: int
    total: float


@dataclass(slots=True, eq=False)
class _Tally:
    op: Instruction
    written: DeviceCopy
    source: str
    bit: int  # stands for the op in `_Twin.through`, if it can run again
    runs: int = 0
    own: float = 0.0
    inherited: float = 0.0
    accumulated: float = 0.0
    iteration: int = 0  # the run with that error
    magnified: float = 0.0
    chain: _Roundings | None = None  # of its latest run
    longest: _Roundings | None = None
    is_continued: bool = False  # another op carries its chain on


@dataclass(slots=True, eq=False)
class _Twin:
    narrow: Array
    wide: Array
    error: float = 0.0
    through: int = 0  # the ops that it has passed, a bit for each
    maker: _Tally | None = None


def error_of(got: Array, want: Array) -> float:
    """The largest of any element, relative to its size or, if that is larger, to the typical one. At most 1."""
    if is_whole(got) or not got.dtype.itemsize or not got.size:
        return 0.0
    got = widen(got)
    if not (differs := unequal(got, want)).any():
        return 0.0
    sizes = np.abs(want)
    floor = typical(sizes) if sizes.size > 1 else 0.0
    largest = float(np.max(np.abs(got - want) / np.maximum(sizes, floor), where=differs, initial=0))
    return largest if largest < 1 else 1.0


def errors(exploration: Exploration, *arguments: Any) -> Errors:
    """Runs the reference interpreter beside a copy of the module in f64, and ranks the ops by the precision they lose.

    `arguments` are the function's or the module's, by default the trace's. Those left out are made up.
    """
    return find_errors(exploration, arguments, silent)


def find_errors(exploration: Exploration, arguments: Sequence[Any], progress: Progress) -> Errors:
    bound = bind_runnable(exploration.compilation, exploration.bound(arguments))
    walk = _InStep(bound, progress)
    results = flat(walk.run(each(lambda array: _Twin(array, widen(array)), tuple(bound.arguments))))
    worst: dict[tuple[str, str], OpError] = {}  # of an op's copies for several devices
    for op in sorted((_described(row) for row in walk.rows.values() if row.runs), key=lambda op: -op.lost):
        worst.setdefault((op.computation, op.name), op)
    notes = [*walk.notes, *bound.replay.notes()]
    floats = (x for x in results if x.narrow.dtype.itemsize and _is_float(x.narrow))  # a token has no bytes
    if nans := sum(int((np.isnan(x.narrow) & np.isnan(x.wide)).sum()) for x in floats):
        notes.insert(0, f"This leaves out the result's {nans:,} NaN, which f64 gives too. first_nan finds the cause.")
    found = Errors(max((twin.error for twin in results), default=0.0), Rows(worst.values()), notes, bound.made_up)
    keep(exploration, arguments, "errors", found)
    return found


def _described(row: _Tally) -> OpError:
    chain = row.longest if row.longest and row.longest.steps > 1 and not row.is_continued else None
    # Roundings partly cancel, so their sum counts only as far as the result really is off.
    drift = min(chain.total, row.accumulated) if chain else 0.0
    causes: dict[Cause, float] = {
        "rounding": row.own,
        "drift": 0.0 if drift < _MAGNIFIES * row.own else drift,
        "magnifying": row.magnified,
    }
    cause, lost = max(causes.items(), key=lambda pair: pair[1])
    op = row.written.op
    place = op.name, row.written.home.name, row.source, op.opcode, str(op.shape)
    steps = chain.steps if chain and cause == "drift" else 1
    sizes = row.own, row.inherited, row.accumulated
    return OpError(*place, lost, cause if lost else "", steps, *sizes, row.iteration, row.runs, row.written.device)


class _InStep(Walk):
    doing = "Running beside f64"

    def __init__(self, bound: BoundModule, progress: Progress) -> None:
        super().__init__(bound, progress)
        self._wide = WideMachine(bound)
        self.rows: dict[Instruction, _Tally] = {}
        self.notes: dict[str, None] = {}

    def decide(self, op: Instruction, selector: _Twin) -> Array:
        if selector.narrow != selector.wide:
            self.notes[f"In f64, {self.name(op)} would go another way. The f64 run follows the module's own."] = None
        return selector.narrow

    def compute(self, op: Instruction, operands: Sequence[Any]) -> Any:
        wide_op, read = self._wide.wide[op], flat(tuple(operands))
        narrow_operands = each(lambda twin: twin.narrow, tuple(operands))
        narrow = self.machine.execute(op, narrow_operands)
        is_opaque = self._wide.keeps_its_type(op) and op.opcode not in ("bitcast", "bitcast-convert")
        if is_opaque:
            wide = widen(narrow)
            if op.opcode == "custom-call":
                self.notes[f"{self.name(op)} has no f64 form, so errors start anew after it."] = None
        else:
            wide = self._in_f64(wide_op, each(lambda twin: twin.wide, tuple(operands)), narrow)
        through = 0
        for twin in read:
            through |= twin.through
        value = each(lambda got, want: _Twin(got, want, error_of(got, want), through), narrow, wide)
        if not (row := self._row(op)):
            return value
        results, inherited = flat(value), max((twin.error for twin in read), default=0.0)
        accumulated = max(twin.error for twin in results)
        if is_opaque or only_moves(op):
            own = 0.0
        elif all(not twin.error and _is_float(twin.narrow) for twin in read):
            own = accumulated
        else:
            alone = self._in_f64(wide_op, widen(narrow_operands), narrow)
            own = max(map(error_of, flat(narrow), flat(alone)))
        row.own, row.inherited = max(row.own, own), max(row.inherited, inherited)
        if accumulated > _MAGNIFIES * (inherited + own) and (op.opcode == "select" or not only_moves(op)):
            row.magnified = max(row.magnified, accumulated - inherited)
        self._extend_chain(row, read, bool(through & row.bit), own)
        for twin in results:
            twin.through, twin.maker = through | row.bit, row
        return value

    def _in_f64(self, op: Instruction, operands: Sequence[Any], narrow: Any) -> Any:
        """An eigenvector of the other sign is no error."""
        wide = self._wide.execute(op, operands)
        return aligned(op, wide, narrow) if self._wide.chooses(op) else wide

    def see(self, op: Instruction, value: Any) -> None:
        if row := self._row(op):
            twins = flat(value)
            if (error := max(twin.error for twin in twins)) > row.accumulated:
                row.accumulated, row.iteration = error, row.runs
            if all(twin.maker is not row for twin in twins):
                row.inherited = row.accumulated
            row.runs += 1

    def _row(self, op: Instruction) -> _Tally | None:
        """Only floats have an error."""
        if op not in self.rows:
            if not any(leaf.dtype.is_float or leaf.dtype.is_complex for leaf in leaves(op.shape)):
                return None
            bit = 1 << len(self.rows) if self.callers else 0
            self.rows[op] = _Tally(op, self.written(op), self.source(op), bit)
        return self.rows[op]

    def _extend_chain(self, row: _Tally, read: Sequence[_Twin], feeds_itself: bool, own: float) -> None:
        """A chain goes round a loop through one op, or from op to op where a loop is written out."""
        alike = [x.maker for x in read if x.maker and x.maker.chain and x.maker.op.opcode == row.op.opcode]
        alike = [] if row.op.opcode == "convert" else alike  # a round trip rounds once
        last = row if feeds_itself else max(alike, key=lambda each: each.chain.total if each.chain else 0, default=None)
        before = last.chain if last and last.chain else _Roundings(0, 0.0)
        if last and last is not row and not last.bit:
            last.is_continued = True
        row.chain = _Roundings(before.steps + 1, before.total + own)
        if not row.longest or row.chain.total >= row.longest.total:
            row.longest = row.chain


def _is_float(array: Array) -> bool:
    return not is_whole(array)
