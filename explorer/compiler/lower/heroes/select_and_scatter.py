"""The two steps of select-and-scatter. Padding and the holes of a dilation are never chosen."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product as cross
from typing import NamedTuple

from explorer.base.dtypes import DType, signed_of
from explorer.base.symbolic import (
    Dim,
    Index,
    ceil_div,
    delinearise,
    estimate,
    linearise,
    minimum,
    product,
    provably_less,
    reshape_index,
    substitute,
)
from explorer.compiler.loops.ir import Buffer, Value
from explorer.compiler.lower import elements
from explorer.compiler.lower.elements import Element, flatten, real, regroup
from explorer.compiler.lower.folds import has_gaps, serial
from explorer.compiler.lower.kernel import Kernel, Launch, kernel_of
from explorer.compiler.lower.movement import all_of, lands
from explorer.compiler.lower.traversal import CpuLoops
from explorer.compiler.plan import indexing
from explorer.compiler.plan.heroes.select_and_scatter import BandSchedule, SelectAndScatterSchedule, overlaps, spans
from explorer.compiler.plan.sizes import dims_of
from explorer.hlo.ir import Instruction


class _Notes(NamedTuple):
    buffers: Sequence[Buffer]
    position: Callable[[Index], Dim]  # of a window's


@kernel_of(SelectAndScatterSchedule)
def select_and_scatter(kernel: Kernel, schedule: SelectAndScatterSchedule) -> None:
    op = kernel.fusion.heroes[0]
    windows = op.operands[1].dims
    with kernel.launch("select") as g:
        notes = _Notes(g.scratch, lambda index: linearise(index, windows))
        g.loops.each(
            schedule.windows, lambda at: _note(g, op, reshape_index(at, schedule.windows.dims, windows), notes)
        )
    with kernel.launch("collect") as g:
        notes = notes._replace(buffers=g.scratch)
        g.sources[op] = lambda index: _collected(g, op, index, notes)
        g.loops.each(schedule.results, lambda index: _collect(g, index, schedule.phases))


@kernel_of(BandSchedule)
def in_bands(kernel: Kernel, schedule: BandSchedule) -> None:
    fusion, d, k = kernel.fusion, schedule.dimension, schedule.loop
    op, group = fusion.heroes[0], fusion.group
    w, windows = op["window"][d], op.operands[1].dims
    tasks = (*fusion.dims[:k], ceil_div(fusion.dims[k], schedule.rows))

    def note(merged: Index) -> None:
        _note(g, op, (*corner[:d], first + row.index, *reshape_index(merged, schedule.windows.dims, rest)), notes)

    with kernel.launch() as g, g.b.loop("task", product(tasks), "task") as task:
        b, loops, rest = g.b, CpuLoops(g.b), windows[d + 1 :]
        *outer, band = delinearise(task.index, tasks)
        top = band * schedule.rows
        corner = [substitute(i, dict(zip(group.loops, (*outer, top)))) for i in group.reads[group.heroes[0]][0].at]
        first = (corner[d] + w.low) // w.stride - (overlaps([w])[0] - 1)
        count = schedule.held * estimate(product(rest))
        with b.at(op.lineage, f"{op.name}.notes"):
            buffers = [b.alloc(dtype.part, count * (1 + dtype.is_complex)) for dtype in schedule.notes]
        notes = _Notes(buffers, lambda at: linearise((at[d] - first, *at[d + 1 :]), (schedule.held, *rest)))
        with b.loop("window", schedule.held) as row, b.when(lands(b, first + row.index, windows[d])):
            loops.each_in(schedule.windows, 0, note)
        g.sources[op] = lambda index: _collected(g, op, index, notes)
        with b.loop("row", minimum(schedule.rows, fusion.dims[k] - top)) as row:
            loops.each_in(schedule.results, 0, lambda at: _collect(g, (*outer, top + row.index, *at), schedule.phases))


def _note(g: Launch, op: Instruction, index: Index, notes: _Notes) -> None:
    choices, *values = notes.buffers
    g.b.store(choices, notes.position(index), _choice(g, op, index, choices.element))
    for buffer in values:
        elements.store(g.b, buffer, notes.position(index), g.read(op.operands[1], index))


def _collect(g: Launch, index: Index, phases: int) -> None:
    dims = g.fusion.dims or (1,)
    places = [(*index[:-1], index[-1] * phases + phase) for phase in range(phases)]  # each has other windows
    if provably_less(places[-1][-1], dims[-1]):  # stores that follow each other can become one
        for place, op in cross(places, g.fusion.outputs):
            g.read_all(op, reshape_index(place, dims, dims_of(op)))
    for place in places:
        with g.b.when(g.b.less(place[-1], dims[-1])):
            g.write_outputs(place, dims)


def _choice(g: Launch, op: Instruction, index: Index, stored: DType) -> Value:
    b, window, operand = g.b, op["window"], op.operands[0]
    # As wide as the elements, so that one mask serves both selects.
    dtype = max(stored, signed_of(max(32, op.dtype.part.bits)), key=lambda dtype: dtype.bits)
    none = b.const(product(spans(window)), dtype)

    def step(offsets: Index, carried: list[Value]) -> list[Value]:
        position = indexing.window_position(window, index, offsets)

        def challenge() -> list[Value]:
            choice, (best,) = carried[0], regroup(carried[1:], [op.dtype])
            candidate = g.read(operand, indexing.undilated(window, position))
            stays = real(g.apply(op, op["select"], [best, candidate])[0])
            stays = stays & b.prim("ne", choice, none) if has_gaps(window) else stays
            here = linearise([k * w.window_dilation for k, w in zip(offsets, window)], spans(window))
            return [
                b.select(stays, choice, b.index(here, dtype)),
                *flatten([elements.select(b, stays, best, candidate)]),
            ]

        inside = [
            lands(b, p, size, w.base_dilation) for p, size, w in zip(position, operand.dims, window) if has_gaps([w])
        ]
        return b.choose(all_of(b, inside), challenge, lambda: carried)

    if has_gaps(window):
        first = [none, *flatten([elements.constant(b, 0, op.dtype)])]
    else:  # the first element then challenges itself, which changes nothing
        corner = g.read(operand, indexing.window_position(window, index, [0] * len(window)))
        first = [b.const(0, dtype), *flatten([corner])]
    return b.convert(serial(b, [w.size for w in window], first, step)[0], stored)


def _collected(g: Launch, op: Instruction, index: Index, notes: _Notes) -> list[Element]:
    b, window, (_, source, first) = g.b, op["window"], op.operands
    position = [i * w.base_dilation + w.low for i, w in zip(index, window)]
    counts, reach = overlaps(window), spans(window)
    choices, *values = notes.buffers
    dtype = max(choices.element, signed_of(32), key=lambda dtype: dtype.bits)

    def step(steps: Index, total: list[Value]) -> list[Value]:
        back = [count - 1 - k for count, k in zip(counts, steps)]
        which = tuple(p // w.stride - k for p, w, k in zip(position, window, back))
        offsets = [p % w.stride + k * w.stride for p, w, k in zip(position, window, back)]

        def add() -> list[Value]:
            choice = b.convert(b.load(choices, notes.position(which)), dtype)
            is_chosen = b.prim("eq", choice, b.index(linearise(offsets, reach), dtype))
            update = elements.load(b, values[0], notes.position(which), op.dtype) if values else g.read(source, which)
            (old,) = regroup(total, [op.dtype])
            return flatten([elements.select(b, is_chosen, g.apply(op, op["scatter"], [old, update])[0], old)])

        covers = [lands(b, i, size) & b.less(k, span) for i, size, k, span in zip(which, source.dims, offsets, reach)]
        return b.choose(all_of(b, covers), add, lambda: total)

    return regroup(serial(b, counts, flatten([g.read(first, ())]), step, "window"), [op.dtype])
