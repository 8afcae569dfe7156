"""select-and-scatter, turned round: each window notes its choice, and then each element collects what chose it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from explorer.base.dtypes import S32, S64, U8, DType
from explorer.base.options import Options
from explorer.base.symbolic import Dim, Index, ceil_div, estimate, variables
from explorer.base.units import counted
from explorer.compiler.loops.machine import Machine
from explorer.compiler.plan.heroes.table import HEROES, Access, Hero
from explorer.compiler.plan.indexing import interior
from explorer.compiler.plan.nests import TASK_WORK, Nest, lanes_for, share
from explorer.compiler.plan.schedule import Schedule
from explorer.compiler.plan.sizes import elements, squeezed
from explorer.hlo.attributes import WindowDimension
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import ArrayShape

if TYPE_CHECKING:
    from explorer.compiler.plan.facts import Fusion

_FEW_READS = 3  # of each element, on average: computing it that often still beats a trip through memory
_MOST_PHASES = 4
_BAND_BYTES = 192 << 10  # of notes
_HALOS = 4  # a band is so many times as high as what it must choose again
_TASKS = 32
_STEP_WORK = 4  # for one element of one window, in the units of `roles.cost`


@dataclass(kw_only=True)
class SelectAndScatterSchedule(Schedule):
    """Each window notes its choice, as a position within its spans or else their product, and a computed source."""

    windows: Nest
    results: Nest
    phases: int  # each step of `results` takes so many neighbours, so that its lanes meet neighbouring windows
    notes: list[DType]


@dataclass(kw_only=True)
class BandSchedule(SelectAndScatterSchedule):
    """A task makes a band of rows, and keeps the notes on its stack. The two nests are those of one row."""

    dimension: int  # of the op: the first that has windows
    loop: int  # of the kernel, which runs along that
    rows: int
    held: int  # rows of windows that reach into a band


def spans(window: Sequence[WindowDimension]) -> list[int]:
    """How far a window reaches, holes and all."""
    return [(w.size - 1) * w.window_dilation + 1 for w in window]


def overlaps(window: Sequence[WindowDimension]) -> list[int]:
    """The most windows that reach over one element."""
    return [-(-span // w.stride) for span, w in zip(spans(window), window)]


def _reads(op: Instruction) -> int:
    return elements(op.operands[1].dims) * elements(w.size for w in op["window"])


def _access(op: Instruction, k: int) -> Access:
    is_read_often = k == 0 and _reads(op) > _FEW_READS * elements(op.dims)
    return Access.MANY if is_read_often else Access.ONCE


def _schedule(fusion: Fusion, machine: Machine, options: Options) -> Schedule:
    op = fusion.heroes[0]
    source, positions = op.operands[1].dims, elements(spans(op["window"]))
    minor = next((w for w, size in zip(op["window"][::-1], op.dims[::-1]) if size != 1), WindowDimension(1))
    # Lanes that run along a window need masks at its ends, which narrow loads do not have.
    is_across = minor == WindowDimension(1)
    dtype = U8 if positions < 2**8 and (is_across or machine.is_gpu) else S32 if positions < 2**31 else S64
    phases = minor.stride if fusion.dims and not machine.is_gpu and minor.stride <= _MOST_PHASES else 1

    def nest(dims: Index, steps: int) -> Nest:
        lanes = lanes_for(machine, dims, fusion.widest, registers=4 if is_across else 1)
        return share(machine, dims, 1 if machine.is_gpu and not is_across else lanes, _STEP_WORK * steps)

    if not machine.is_gpu and (bands := _in_bands(fusion, machine, phases, is_across)):
        return bands
    windows = nest(squeezed(source), _reads(op))
    groups = (*fusion.dims[:-1], *(ceil_div(size, phases) for size in fusion.dims[-1:]))
    results = nest(groups, elements([*fusion.dims, *overlaps(op["window"])]))
    return SelectAndScatterSchedule(
        summary=f"select: {windows.describe(machine)}; then collect: {results.describe(machine)}",
        reason="each window notes its choice, and each element then collects from the windows that chose it, "
        "in order: nothing is written twice, so windows may overlap",
        scratch=[ArrayShape(each, source) for each in _notes(op, dtype)],
        notes=_notes(op, dtype),
        windows=windows,
        results=results,
        phases=phases,
    )


def _notes(op: Instruction, choice: DType) -> list[DType]:
    return [choice] if op.operands[1].opcode == "parameter" else [choice, op.dtype]


def _in_bands(fusion: Fusion, machine: Machine, phases: int, is_across: bool) -> BandSchedule | None:
    op, loops = fusion.heroes[0], fusion.group.loops
    window, source, notes = op["window"], op.operands[1].dims, _notes(op, S32)
    d = next((d for d, w in enumerate(window) if w != WindowDimension(1)), 0)
    at, sizes = fusion.group.reads[fusion.group.heroes[0]][0].at, (*op.dims, *source, *fusion.dims)
    if not at or not all(isinstance(size, int) and size for size in sizes) or elements(spans(window)) >= 2**31:
        return None
    # What follows the op in its kernel may only shift the rows.
    k = next((k for k, loop in enumerate(loops[:-1]) if isinstance(at[d] - loop.expr, int)), None)
    if k is None or not all(variables(i) <= set(loops[:k]) for i in at[:d]) or window[d].base_dilation > 1:
        return None
    is_mostly_kept = elements(op.dims) <= 2 * elements(fusion.dims)
    if not is_mostly_kept or any(not variables(i).isdisjoint(loops[: k + 1]) for i in at[d + 1 :]):
        return None
    stride, halo, size = window[d].stride, overlaps(window)[d] - 1, estimate(fusion.dims[k])
    fitting = _BAND_BYTES // (elements(source[d + 1 :]) * sum(dtype.bytes for dtype in notes)) - halo - 1
    wanted = min(_TASKS, _STEP_WORK * _reads(op) // TASK_WORK) // elements(fusion.dims[:k])
    steps = min(fitting, max(_HALOS * halo, -(-size // (stride * max(1, wanted)))))
    if steps < max(1, _HALOS * halo):
        return None
    bands = -(-size // (steps * stride))
    rows = -(-size // (bands * stride)) * stride
    first = estimate((at[d] - loops[k].expr + window[d].low) % stride)
    select_seams, collect_seams = ((), ()) if is_across else _seams(fusion, at[-1] - loops[-1].expr, phases)

    def row(dims: Index, seams: Sequence[int]) -> Nest:
        dims = dims or (1,)
        inside = sorted({seam for seam in seams if 0 < seam < estimate(dims[-1])})
        return Nest(dims, lanes_for(machine, dims, fusion.widest, 4 if is_across else 1), seams=tuple(inside))

    results = row((*fusion.dims[k + 1 : -1], ceil_div(fusion.dims[-1], phases)), collect_seams)
    tasks = elements(fusion.dims[:k]) * -(-size // rows)
    return BandSchedule(
        summary=f"select and collect: {counted(tasks, 'band')} of {rows} rows, {counted(results.lanes, 'lane')}",
        reason="the windows of a band note their choices, and its elements collect them in order while they are "
        "in the cache, so memory is read once",
        windows=row(squeezed(source[d + 1 :]), select_seams),
        results=results,
        phases=phases,
        notes=notes,
        dimension=d,
        loop=k,
        rows=rows,
        held=(first + rows - 1) // stride + 1 + halo,
    )


def _seams(fusion: Fusion, shift: Dim, phases: int) -> tuple[Sequence[int], Sequence[int]]:
    """Along the last dimension, where the windows, and then the results, begin and cease to need no masks."""
    op = fusion.heroes[0]
    w, x = op["window"][-1], op.operands[0]
    if not isinstance(shift, int) or phases != w.stride:
        return (), ()
    low, high, _ = x["padding"][-1] if x.opcode == "pad" else (0, 0, 0)
    size, ahead = estimate(x.dims[-1]) - low - high, shift + w.low
    last = min(estimate(op.operands[1].dims[-1]) - (ahead + phases - 1) // phases, estimate(fusion.dims[-1]) // phases)
    return interior(replace(w, low=w.low + low), size), (overlaps([w])[0] - 1 - ahead // phases, last)


HEROES["select-and-scatter"] = Hero(_schedule, _access, has_epilogue=True, ends_elemental=True)
