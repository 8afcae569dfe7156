"""Each op's error against a run in f64. The two runs go in step, so neither keeps a value past its last use."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from explorer.answers.agreement import typical
from explorer.answers.values.case import Case
from explorer.answers.values.walk import Progress, Walk, each, flat, only_moves, silent
from explorer.answers.values.widening import WideMachine, widen
from explorer.base.dtypes import Array
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import leaves

# Below this factor, a result's larger error is only what adding up its operands' errors gives.
_MAGNIFIES = 4


@dataclass(slots=True, eq=False)
class _Chain:
    """Roundings of which each is fed the one before."""

    steps: int
    total: float


@dataclass(slots=True, eq=False)
class _Row:
    op: Instruction
    computation: str
    source: str
    bit: int  # stands for the op in `_Twin.through`, if it can run again
    runs: int = 0
    own: float = 0.0
    inherited: float = 0.0
    accumulated: float = 0.0
    iteration: int = 0  # the run with that error
    magnified: float = 0.0
    chain: _Chain | None = None  # of its latest run
    longest: _Chain | None = None
    is_continued: bool = False  # another op carries its chain on


@dataclass(slots=True, eq=False)
class _Twin:
    narrow: Array
    wide: Array
    error: float = 0.0
    through: int = 0  # the ops that it has passed, a bit for each
    maker: _Row | None = None


def error_of(got: Array, want: Array) -> float:
    """The largest of any element, relative to its size or, if that is larger, to the typical one. At most 1."""
    if got.dtype.kind in "biu" or not got.dtype.itemsize or not got.size:
        return 0.0
    got = widen(got)
    unequal = (got != want) & ((got == got) | (want == want))
    if not unequal.any():
        return 0.0
    sizes = np.abs(want)
    floor = typical(sizes) if sizes.size > 1 else 0.0
    largest = float(np.max(np.abs(got - want) / np.maximum(sizes, floor), where=unequal, initial=0))
    return largest if largest < 1 else 1.0


def errors(case: Case, progress: Progress = silent) -> dict[str, Any]:
    walk = _InStep(case, progress)
    results = flat(walk.run(each(lambda array: _Twin(array, widen(array)), tuple(case.arguments))))
    rows = [_described(row) for row in walk.rows.values() if row.runs]
    return {
        "result": max((twin.error for twin in results), default=0.0),
        "ops": sorted(rows, key=lambda row: -row["lost"]),
        "notes": list(walk.notes),
        "made_up": case.made_up,
    }


def _described(row: _Row) -> dict[str, Any]:
    chain = row.longest if row.longest and row.longest.steps > 1 and not row.is_continued else None
    # Roundings partly cancel, so their sum counts only as far as the result really is off.
    causes = {"rounding": row.own, "drift": min(chain.total, row.accumulated) if chain else 0.0}
    if causes["drift"] < _MAGNIFIES * row.own:
        causes["drift"] = 0.0
    cause, lost = max([*causes.items(), ("magnifying", row.magnified)], key=lambda pair: pair[1])
    return {
        "name": row.op.name,
        "computation": row.computation,
        "opcode": row.op.opcode,
        "shape": str(row.op.shape),
        "source": row.source,
        "lost": lost,
        "cause": cause if lost else "",
        "steps": chain.steps if chain and cause == "drift" else 1,
        "own": row.own,
        "inherited": row.inherited,
        "accumulated": row.accumulated,
        "iteration": row.iteration,
        "iterations": row.runs,
    }


class _InStep(Walk):
    doing = "Running beside f64"

    def __init__(self, case: Case, progress: Progress) -> None:
        super().__init__(case, progress)
        self._wide = WideMachine(case)
        self.rows: dict[Instruction, _Row] = {}
        self.notes: dict[str, None] = {}

    def decide(self, op: Instruction, selector: _Twin) -> Array:
        if selector.narrow != selector.wide:
            self.notes[f"In f64, {op.name} would go another way. The f64 run follows the module's own."] = None
        return selector.narrow

    def compute(self, op: Instruction, operands: Sequence[Any]) -> Any:
        wide_op, read = self._wide.wide[op], flat(tuple(operands))
        narrow_operands = each(lambda twin: twin.narrow, tuple(operands))
        narrow = self.machine.execute(op, narrow_operands)
        is_opaque = self._wide.keeps_its_type(op) and op.opcode not in ("bitcast", "bitcast-convert")
        if is_opaque:
            wide = widen(narrow)
            if op.opcode == "custom-call":
                self.notes[f"{op.name} has no f64 form, so errors start anew after it."] = None
        else:
            wide = self._wide.execute(wide_op, each(lambda twin: twin.wide, tuple(operands)))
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
            alone = self._wide.execute(wide_op, widen(narrow_operands))
            own = max(map(error_of, flat(narrow), flat(alone)))
        row.own, row.inherited = max(row.own, own), max(row.inherited, inherited)
        if accumulated > _MAGNIFIES * (inherited + own) and (op.opcode == "select" or not only_moves(op)):
            row.magnified = max(row.magnified, accumulated - inherited)
        self._extend_chain(row, read, bool(through & row.bit), own)
        for twin in results:
            twin.through, twin.maker = through | row.bit, row
        return value

    def see(self, op: Instruction, value: Any) -> None:
        if row := self._row(op):
            twins = flat(value)
            if (error := max(twin.error for twin in twins)) > row.accumulated:
                row.accumulated, row.iteration = error, row.runs
            if all(twin.maker is not row for twin in twins):
                row.inherited = row.accumulated
            row.runs += 1

    def _row(self, op: Instruction) -> _Row | None:
        """Only floats have an error."""
        if op not in self.rows:
            if not any(leaf.dtype.is_float or leaf.dtype.is_complex for leaf in leaves(op.shape)):
                return None
            bit = 1 << len(self.rows) if self.callers else 0
            self.rows[op] = _Row(op, self.computation.name, self.source(op), bit)
        return self.rows[op]

    def _extend_chain(self, row: _Row, read: Sequence[_Twin], feeds_itself: bool, own: float) -> None:
        """A chain goes round a loop through one op, or from op to op where a loop is written out."""
        alike = [x.maker for x in read if x.maker and x.maker.chain and x.maker.op.opcode == row.op.opcode]
        last = row if feeds_itself else max(alike, key=lambda each: each.chain.total if each.chain else 0, default=None)
        before = last.chain if last and last.chain else _Chain(0, 0.0)
        if last and last is not row and not last.bit:
            last.is_continued = True
        row.chain = _Chain(before.steps + 1, before.total + own)
        if not row.longest or row.chain.total >= row.longest.total:
            row.longest = row.chain


def _is_float(array: Array) -> bool:
    return array.dtype.kind not in "biu"
