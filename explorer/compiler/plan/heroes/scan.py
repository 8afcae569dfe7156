"""A reduce-window whose every window reaches back to the start of one axis, or on to its end, is a running fold."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from explorer.base.options import Options
from explorer.base.symbolic import Dim, ceil_div, product
from explorer.base.units import counted
from explorer.compiler.loops.machine import WARP, Machine
from explorer.compiler.plan.heroes.table import HEROES, Access, Hero
from explorer.compiler.plan.nests import BLOCK, Nest, lanes_for, share
from explorer.compiler.plan.reductions import accumulator_dtypes, monoids
from explorer.compiler.plan.schedule import Schedule
from explorer.compiler.plan.sizes import elements, power_of_two_above
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import ArrayShape

if TYPE_CHECKING:
    from explorer.compiler.plan.facts import Fusion

_SHORTEST = 3  # below this, each element may as well fold its own window
_SHORT_ROW = 16  # elements; up to this stride, the vectoriser reads and writes whole vectors and permutes them
_MANY_ROWS = 64
_MOST_UNROLLED = 128  # instructions
_STEP_WORK = 6  # for one element, in the units of `roles.cost`
_STRIP = 2048  # running totals of one task: they stay in the first-level cache
_FEW_WORKERS = {False: 2, True: 1 << 14}  # tasks, or threads: fewer than this, and a long axis is cut into parts
_LEAST_PART = {False: 1 << 18, True: 32}  # elements for one of them
_MOST_PARTS = {False: 32, True: 1024}


class ScanAxis(NamedTuple):
    dimension: int
    is_reversed: bool


class Scan(NamedTuple):
    """The array counts as [outer, length, inner]."""

    outer: Dim
    length: int
    inner: Dim
    is_reversed: bool
    parts: int
    part_length: int


@dataclass(kw_only=True)
class ScanSchedule(Schedule):
    """With several parts, a first launch leaves their totals in the scratch."""

    scan: Scan


@dataclass(kw_only=True)
class RowScanSchedule(ScanSchedule):
    rows: Nest  # over [outer * parts]
    width: int  # the lanes, or threads, that scan side by side
    each: int  # neighbouring elements of one of them


@dataclass(kw_only=True)
class ShortScanSchedule(ScanSchedule):
    rows: Nest  # with a row in each lane


@dataclass(kw_only=True)
class ColumnScanSchedule(ScanSchedule):
    columns: Nest  # over [outer * parts, inner]
    strip: int | None  # how many running totals a task keeps in memory; with none they stay in registers


def scan_axis(op: Instruction) -> ScanAxis | None:
    windows = op["window"]
    if any((w.stride, w.base_dilation, w.window_dilation) != (1, 1, 1) for w in windows):
        return None
    wide = [d for d, w in enumerate(windows) if (w.size, w.low, w.high) != (1, 0, 0)]
    if len(wide) != 1:
        return None
    w, length = windows[wide[0]], op.operands[0].dims[wide[0]]
    if not isinstance(length, int) or not _SHORTEST <= length <= w.size or {w.low, w.high} != {0, w.size - 1}:
        return None
    return ScanAxis(wide[0], w.low == 0)


def _schedule(fusion: Fusion, machine: Machine, options: Options) -> Schedule:
    op, on_gpu = fusion.heroes[0], machine.is_gpu
    axis = scan_axis(op)
    assert axis is not None
    dims, d = op.operands[0].dims, axis.dimension
    outer, length, inner = product(dims[:d]), elements([dims[d]]), product(dims[d + 1 :])
    work = elements(dims) * (_STEP_WORK + len(fusion.body.instructions))
    parts, part_length = _parts(op, on_gpu, outer, length, inner)
    scratch = [ArrayShape(dtype, (outer, parts, inner)) for dtype in accumulator_dtypes(op)] if parts > 1 else []
    reason = "each window is the last one and one element more, so a running total replaces it"
    if parts > 1:
        reason += f"; there are too few rows to share out, so {parts} parts of each are totalled first"
    scan = Scan(outer, length, inner, axis.is_reversed, parts, part_length)
    is_short = length <= _SHORT_ROW and length * len(fusion.body.instructions) <= _MOST_UNROLLED
    is_ragged = not on_gpu and length % machine.lanes(fusion.widest) != 0
    if inner == 1 and is_short and is_ragged and elements([outer]) >= _MANY_ROWS:
        rows = share(machine, (outer,), machine.lanes(fusion.widest), work)
        return ShortScanSchedule(
            summary=f"scan across rows: {rows.describe(machine)}",
            reason=f"{reason}; the rows are many, short and fill no whole vectors, so each lane takes one",
            scan=scan,
            rows=rows,
        )
    if inner == 1:
        each = lanes_for(machine, (length,), fusion.widest) if on_gpu else 1
        width = min(WARP if on_gpu else machine.lanes(fusion.widest), power_of_two_above(length // each))
        rows = share(machine, (outer * parts,), 1, work)
        spread = f"{counted(rows.parts, 'task')}, {counted(width, 'lane')}"
        if on_gpu:
            blocks = counted(ceil_div(outer * parts * width, BLOCK), "block")
            spread = f"{counted(width, 'thread')} a row, by shuffles, {blocks} of {BLOCK} threads"
        return RowScanSchedule(
            summary=f"scan along rows: {spread}",
            reason=reason,
            scratch=scratch,
            scan=scan,
            rows=rows,
            width=width,
            each=each,
        )
    lanes = 1 if on_gpu else lanes_for(machine, (inner,), fusion.widest, registers=4)
    columns, strip = share(machine, (outer * parts, inner), lanes, work), None
    if not on_gpu and not (isinstance(inner, int) and inner <= lanes):
        strip = -(-min(_STRIP, max(_STRIP // 8, elements([outer, parts, inner]) // 16)) // lanes) * lanes
        columns = Nest((outer * parts, inner), lanes, 1, strip)
    return ColumnScanSchedule(
        summary=f"scan down columns: {columns.describe(machine)}",
        reason=f"{reason}; neighbours in memory have totals of their own, so they run side by side",
        scratch=scratch,
        scan=scan,
        columns=columns,
        strip=strip,
    )


def _parts(op: Instruction, on_gpu: bool, outer: Dim, length: int, inner: Dim) -> tuple[int, int]:
    """How many, and how long. They are fixed by the shape alone, since they decide the order of a sum."""
    if on_gpu:
        workers, least = (
            elements([outer, WARP if inner == 1 else inner]),
            _LEAST_PART[True] * (WARP if inner == 1 else 1),
        )
    else:
        workers, least = (
            elements([outer, ceil_div(inner, _STRIP // 8)]),
            _LEAST_PART[False] // max(1, elements([inner])),
        )
    parts = min(_MOST_PARTS[on_gpu], length // max(1, least))
    if workers >= _FEW_WORKERS[on_gpu] or parts < 4 or monoids(op["to_apply"]) is None:
        return 1, length
    granule = 256 if inner == 1 else 1
    part_length = -(-length // (parts * granule)) * granule
    return -(-length // part_length), part_length


HEROES["reduce-window"] = Hero(
    _schedule, lambda op, k: Access.ONCE, lambda op: scan_axis(op) is not None, has_epilogue=True
)
