"""select-and-scatter in bands of rows whose notes stay in the cache, or else in two launches."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from explorer.base import symbolic
from explorer.base.dtypes import S32
from explorer.base.symbolic import Dim, Index, ceil_div, delinearise, estimate, linearise, minimum, reshape_index
from explorer.base.units import counted
from explorer.compiler.cpu.tasks import TASK_WORK, TaskNest, lanes_for, spread
from explorer.compiler.kernels import select_and_scatter
from explorer.compiler.kernels.select_and_scatter import STEP_WORK, Notes, collect, note, note_dtypes, overlaps
from explorer.compiler.loops.machine import Machine
from explorer.compiler.lower.kernel import KernelBuilder, Nest
from explorer.compiler.lower.movement import lands
from explorer.compiler.lower.schedule import Schedule, takes
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.heroes import window_reads
from explorer.compiler.plan.indexing import interior
from explorer.compiler.plan.sizes import squeezed, volume
from explorer.hlo.attributes import WindowDimension

_MOST_PHASES = 4
_BAND_BYTES = 192 << 10  # of notes
_HALOS = 4  # a band is so many times as high as what it must choose again
_TASKS = 32


def _lanes_and_phases(fusion: Fusion) -> tuple[bool, int]:
    """Whether the lanes run across the windows, and how many neighbours each step of the results takes."""
    minor = select_and_scatter.minor_window(fusion.heroes[0])
    return minor == WindowDimension(1), minor.stride if fusion.dims and minor.stride <= _MOST_PHASES else 1


@takes("select-and-scatter")
def select_then_collect(fusion: Fusion, machine: Machine) -> Schedule:
    is_across, phases = _lanes_and_phases(fusion)

    def nest(dims: Index, work: int) -> Nest:
        return spread(machine, dims, fusion.widest, 4 if is_across else 1, work)

    # Lanes that run along a window need masks at its ends, which narrow loads do not have.
    return select_and_scatter.in_two_launches(fusion, nest, phases, may_use_bytes=is_across)


@takes("select-and-scatter", precedence=1)
def in_bands(fusion: Fusion, machine: Machine) -> Schedule | None:
    """A task makes a band of rows, and keeps the notes on its stack."""
    is_across, phases = _lanes_and_phases(fusion)
    op, loops = fusion.heroes[0], fusion.group.loops
    window, source, notes = op["window"], op.operands[1].dims, note_dtypes(op, S32)
    d = next((d for d, w in enumerate(window) if w != WindowDimension(1)), 0)
    at, sizes = fusion.group.reads[fusion.group.heroes[0]][0].at, (*op.dims, *source, *fusion.dims)
    is_static = all(isinstance(size, int) and size for size in sizes)
    if not at or not is_static or volume(select_and_scatter.spans(window)) >= 2**31:
        return None
    # What follows the op in its kernel may only shift the rows.
    k = next((k for k, loop in enumerate(loops[:-1]) if isinstance(at[d] - loop.expr, int)), None)
    if k is None or not all(symbolic.variables(i) <= set(loops[:k]) for i in at[:d]) or window[d].base_dilation > 1:
        return None
    is_mostly_kept = volume(op.dims) <= 2 * volume(fusion.dims)
    if not is_mostly_kept or any(not symbolic.variables(i).isdisjoint(loops[: k + 1]) for i in at[d + 1 :]):
        return None
    stride, halo, size = window[d].stride, overlaps(window)[d] - 1, estimate(fusion.dims[k])
    fitting = _BAND_BYTES // (volume(source[d + 1 :]) * sum(dtype.bytes for dtype in notes)) - halo - 1
    wanted = min(_TASKS, STEP_WORK * window_reads(op) // TASK_WORK) // volume(fusion.dims[:k])
    steps = min(fitting, max(_HALOS * halo, -(-size // (stride * max(1, wanted)))))
    if steps < max(1, _HALOS * halo):
        return None
    bands = -(-size // (steps * stride))
    rows = -(-size // (bands * stride)) * stride
    first = estimate((at[d] - loops[k].expr + window[d].low) % stride)
    select_seams, collect_seams = ((), ()) if is_across else _seams(fusion, at[-1] - loops[-1].expr, phases)

    def row(dims: Index, seams: Sequence[int]) -> TaskNest:
        dims = dims or (1,)
        inside = sorted({seam for seam in seams if 0 < seam < estimate(dims[-1])})
        return TaskNest(dims, lanes_for(machine, dims, fusion.widest, 4 if is_across else 1), seams=tuple(inside))

    results = row((*fusion.dims[k + 1 : -1], ceil_div(fusion.dims[-1], phases)), collect_seams)
    tasks = volume(fusion.dims[:k]) * -(-size // rows)
    windows, held = row(squeezed(source[d + 1 :]), select_seams), (first + rows - 1) // stride + 1 + halo
    return Schedule(
        f"select and collect: {counted(tasks, 'band')} of {rows} rows, {counted(results.lanes, 'lane')}",
        "the windows of a band note their choices, and its elements collect them in order while they are "
        "in the cache, so memory is read once",
        partial(_emit, _Bands(d, k, rows, held, windows, results, phases)),
    )


class _Bands(NamedTuple):
    dimension: int  # of the op: the first that has windows
    loop: int  # of the kernel, which runs along that
    rows: int
    held: int  # rows of windows that reach into a band
    windows: TaskNest  # this and the next are the loops of one row
    results: TaskNest
    phases: int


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


def _emit(bands: _Bands, kernel: KernelBuilder) -> None:
    fusion, d, k = kernel.fusion, bands.dimension, bands.loop
    op, group = fusion.heroes[0], fusion.group
    w, windows = op["window"][d], op.operands[1].dims
    tasks = (*fusion.dims[:k], ceil_div(fusion.dims[k], bands.rows))

    def note_window(merged: Index) -> None:
        note(g, op, (*corner[:d], first + row.index, *reshape_index(merged, bands.windows.dims, rest)), notes)

    with kernel.launch() as g, g.b.loop("task", volume(tasks), "task") as task:
        b, rest = g.b, windows[d + 1 :]
        *outer, band = delinearise(task.index, tasks)
        top = band * bands.rows
        start = dict(zip(group.loops, (*outer, top)))
        corner = [symbolic.substitute(i, start) for i in group.reads[group.heroes[0]][0].at]
        first = (corner[d] + w.low) // w.stride - (overlaps([w])[0] - 1)
        count = bands.held * volume(rest)
        with b.at(op.lineage, f"{op.name}.notes"):
            buffers = [b.alloc(dtype.part, count * (1 + dtype.is_complex)) for dtype in note_dtypes(op, S32)]
        notes = Notes(buffers, lambda at: linearise((at[d] - first, *at[d + 1 :]), (bands.held, *rest)))
        with b.loop("window", bands.held) as row, b.when(lands(b, first + row.index, windows[d])):
            bands.windows.each_in(b, 0, note_window)
        g.sources[op] = lambda index: select_and_scatter.collected(g, op, index, notes)
        with b.loop("row", minimum(bands.rows, fusion.dims[k] - top)) as row:
            bands.results.each_in(b, 0, lambda at: collect(g, (*outer, top + row.index, *at), bands.phases))
