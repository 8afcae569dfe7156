"""Reductions in two launches. One leaves partial results in the scratch, at [part, result], and one folds them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from explorer.base.symbolic import Dim, Index, ceil_div, delinearise, estimate, linearise, minimum, product
from explorer.base.units import counted
from explorer.compiler.cpu.tasks import TaskNest, bundle_for, cut, fold_lanes, lanes_for, registers_for_picks, spread
from explorer.compiler.loops.ir import Value
from explorer.compiler.loops.machine import Machine
from explorer.compiler.lower.folds import serial
from explorer.compiler.lower.kernel import KernelBuilder, KernelFunction
from explorer.compiler.lower.reducers import Reducers
from explorer.compiler.lower.schedule import Schedule, takes
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.reductions import accumulator_dtypes, reduced_dims, reduces_minor
from explorer.compiler.plan.sizes import volume
from explorer.hlo.shapes import ArrayShape

_PART_OF_ROW = 1 << 15  # elements
_ACCUMULATORS = 4096  # of a column task: they stay in the first-level cache
_COLUMN_TASKS = 16
_ROWS_AT_ONCE = 8  # of a column reduction, between two trips of its accumulators through the cache


@takes("split", precedence=1)
def split_rows(fusion: Fusion, machine: Machine) -> Schedule | None:
    if not reduces_minor(fusion.heroes[0]):
        return None
    dims, results = fusion.merged(fusion.group.columns(reduced_dims(fusion.heroes[0]))) or (1,), product(fusion.dims)
    nest = cut(dims, fold_lanes(machine, dims, fusion), max(_PART_OF_ROW, volume(dims) // 1024))
    nest = replace(nest, bundle=bundle_for(fusion, fusion.heroes, nest))

    def make_parts(g: KernelFunction) -> None:
        def one_part(index: Index) -> None:
            output, part = delinearise(index[0], (results, nest.parts))
            reducers, row = Reducers(g, fusion.heroes), delinearise(output, fusion.dims)
            totals = nest.along(g.b, part, reducers, lambda column, _: reducers.read(row, fusion.dims, column, dims))
            g.store_scratch(part * results + output, reducers.dtypes, totals)

        TaskNest((results * nest.parts,), chunk=1).each(g.b, one_part, "row")

    summary = f"split reduction: {counted(nest.parts, 'part')} a row, {counted(nest.lanes, 'lane')}"
    reason = "the rows are too few or too long for one worker each; the parts are fixed by the shape alone"
    return _then_folded(fusion, machine, nest.parts, summary, reason, make_parts)


@takes("split")
def columns(fusion: Fusion, machine: Machine) -> Schedule:
    dims, length = fusion.merged(fusion.group.loops), product(reduced_dims(fusion.heroes[0]))
    nest = cut(dims, lanes_for(machine, dims, fusion.widest, registers_for_picks(fusion, machine) or 4), _ACCUMULATORS)
    wanted = -(-_COLUMN_TASKS // estimate(nest.parts))
    chunk = -(-min(4096, max(64, -(-estimate(length) // wanted))) // 8) * 8  # rows in one part
    parts, bands = ceil_div(length, chunk), chunk // _ROWS_AT_ONCE

    def make_parts(g: KernelFunction) -> None:
        b, reducers = g.b, Reducers(g, fusion.heroes)

        def slot(index: Index) -> Dim:
            return part * product(fusion.dims) + linearise(index, nest.dims)

        def add_rows(index: Index) -> None:
            def step(row: Index, totals: list[Value]) -> list[Value]:
                return reducers.merge(totals, reducers.read(index, nest.dims, (first + row[0],), (length,)))

            count, totals = minimum(_ROWS_AT_ONCE, length - first), g.load_scratch(slot(index), reducers.dtypes)
            g.store_scratch(slot(index), reducers.dtypes, serial(b, [count], totals, step, "row"))

        with b.loop("task", parts * nest.parts, "task") as task:
            part, tile = delinearise(task.index, (parts, nest.parts))
            nest.each_in(b, tile, lambda index: g.store_scratch(slot(index), reducers.dtypes, reducers.neutral()))
            with b.loop("band", minimum(bands, (length + _ROWS_AT_ONCE - 1) // _ROWS_AT_ONCE - part * bands)) as band:
                first = part * chunk + band.index * _ROWS_AT_ONCE
                nest.each_in(b, tile, add_rows)

    summary = f"columns: {counted(parts, 'part')} of {chunk} rows, {counted(nest.lanes, 'lane')}"
    reason = "neighbours in memory go to different results, so the lanes run across the results"
    return _then_folded(fusion, machine, parts, summary, reason, make_parts)


def _then_folded(
    fusion: Fusion, machine: Machine, parts: Dim, summary: str, reason: str, first: Callable[[KernelFunction], None]
) -> Schedule:
    dims = fusion.merged(fusion.group.loops)
    nest = spread(machine, dims, fusion.widest, 2, volume([*dims, parts]))

    def fold(g: KernelFunction, index: Index) -> None:
        reducers, output = Reducers(g, fusion.heroes), linearise(index, nest.dims)

        def step(part: Index, totals: list[Value]) -> list[Value]:
            return reducers.merge(totals, g.load_scratch(part[0] * product(fusion.dims) + output, reducers.dtypes))

        reducers.provide(serial(g.b, [parts], reducers.neutral(), step, "part"))
        g.write_outputs(index, nest.dims)

    def emit(kernel: KernelBuilder) -> None:
        with kernel.launch("parts") as g:
            first(g)
        with kernel.launch("fold") as g:
            nest.each(g.b, partial(fold, g))

    scratch = [ArrayShape(dtype, (parts, *fusion.dims)) for op in fusion.heroes for dtype in accumulator_dtypes(op)]
    return Schedule(f"{summary}, then their fold", reason, emit, scratch)
