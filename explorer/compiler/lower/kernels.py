"""The code of loop kernels, row kernels and split reductions."""

from __future__ import annotations

from collections.abc import Sequence

from explorer.base.symbolic import Dim, Index, delinearise, linearise, minimum, product, reshape_index
from explorer.compiler.loops.ir import Buffer, Value
from explorer.compiler.lower import elements
from explorer.compiler.lower.elements import flatten, regroup
from explorer.compiler.lower.folds import serial
from explorer.compiler.lower.kernel import Kernel, Launch, kernel_of
from explorer.compiler.lower.reducers import Reducers
from explorer.compiler.lower.traversal import CpuLoops
from explorer.compiler.plan.indexing import interleave, rearranged
from explorer.compiler.plan.nests import Nest
from explorer.compiler.plan.reductions import reduced_dimensions, reduced_dims
from explorer.compiler.plan.rows import Phase, RowSchedule
from explorer.compiler.plan.scheduling import ColumnSchedule, LoopSchedule, SplitRowSchedule, SplitSchedule
from explorer.compiler.plan.sizes import dims_of
from explorer.hlo.ir import Instruction

_ROWS_AT_ONCE = 8  # of a column reduction, between two trips of its accumulators through the cache


@kernel_of(LoopSchedule)
def loop(kernel: Kernel, schedule: LoopSchedule) -> None:
    def visit(index: Index) -> None:
        for op in schedule.ahead:
            x, at = op.operands[0], rearranged(op, reshape_index(index, schedule.nest.dims, op.dims))
            with g.b.at(op.lineage, op.name):
                g.b.prefetch(g.inputs[x], (linearise(at, x.dims) + x.dims[-1]) * (1 + x.dtype.is_complex))
        g.write_outputs(index, schedule.nest.dims)

    with kernel.launch() as g:
        g.loops.each(schedule.nest, visit)


@kernel_of(RowSchedule)
def rows(kernel: Kernel, schedule: RowSchedule) -> None:
    fusion = kernel.fusion
    row_dims = fusion.dims[: fusion.group.row_rank] if fusion.kind == "rows" else fusion.dims

    def one_row(position: Dim) -> None:
        row, kept = delinearise(position, row_dims), dict[Instruction, Buffer]()
        for phase in schedule.phases:
            owner = (phase.reductions or phase.outputs)[0]
            with g.b.at(owner.lineage, owner.name):
                _phase(g, phase, row, row_dims, kept)
        if schedule.row_outputs:
            with g.loops.once():
                g.write_outputs(row, row_dims, schedule.row_outputs)

    with kernel.launch() as g:
        g.loops.rows(schedule.rows, one_row)


def _phase(g: Launch, phase: Phase, row: Index, row_dims: Index, kept: dict[Instruction, Buffer]) -> None:
    b, reducers, dims = g.b, Reducers(g, phase.reductions), (*row_dims, *phase.columns)
    earlier, slots = dict(kept), g.loops.slots(phase.nest)
    for op in phase.keeps:
        assert isinstance(slots, int)
        with b.at(op.lineage, f"{op.name}.kept"):
            kept[op] = b.alloc(op.dtype.part, slots * (1 + op.dtype.is_complex))

    def visit(merged: Index, slot: Dim) -> list[Value]:
        column = reshape_index(merged, phase.nest.dims, phase.columns)
        for op, buffer in earlier.items():
            g.sources[op] = lambda index, op=op, buffer=buffer: [elements.load(b, buffer, slot, op.dtype)]  # type: ignore[misc]
        for op in phase.keeps:
            element = g.read(op, reshape_index((*row, *column), dims, op.dims))
            with b.at(op.lineage, op.name):
                elements.store(b, kept[op], slot, element)
        for op in (*phase.inputs_ahead, *phase.outputs_ahead):
            buffer, rows_ahead = (g.inputs[op], 1) if op in g.inputs else (g.outputs[op][0], 0)
            position = linearise((*row, *column), dims) + rows_ahead * product(phase.columns)
            with b.at(op.lineage, op.name):
                b.prefetch(buffer, position * (1 + op.dtype.is_complex))
        g.write_outputs((*row, *column), dims, phase.outputs)
        return _inputs(reducers, row, row_dims, column, phase.columns)

    reducers.provide(g.loops.along(phase.nest, 0, reducers, visit))


def _inputs(reducers: Reducers, row: Index, row_dims: Index, column: Index, column_dims: Index) -> list[Value]:
    """What the reductions take in at one element of one row."""
    values = []
    for reducer in reducers.all:
        op = reducer.op
        kept, reduced = reshape_index(row, row_dims, dims_of(op)), reshape_index(column, column_dims, reduced_dims(op))
        values += reducer.read(interleave(kept, reduced, reduced_dimensions(op)))
    return values


class _Partials:
    """The scratch arrays of a split reduction."""

    def __init__(self, g: Launch) -> None:
        self.g, self.reducers = g, Reducers(g, g.fusion.heroes)

    def load(self, part: Dim, output: Dim) -> list[Value]:
        position = part * product(self.g.fusion.dims) + output
        arrays = zip(self.g.scratch, self.reducers.dtypes)
        return flatten(elements.load(self.g.b, buffer, position, dtype) for buffer, dtype in arrays)

    def store(self, part: Dim, output: Dim, values: Sequence[Value]) -> None:
        for buffer, element in zip(self.g.scratch, regroup(values, self.reducers.dtypes)):
            elements.store(self.g.b, buffer, part * product(self.g.fusion.dims) + output, element)


@kernel_of(SplitRowSchedule)
def split_rows(kernel: Kernel, schedule: SplitRowSchedule) -> None:
    dims, nest = kernel.fusion.dims, schedule.row

    def one_part(position: Dim) -> None:
        output, part = delinearise(position, (product(dims), schedule.parts))
        partials, row = _Partials(g), delinearise(output, dims)
        totals = g.loops.along(
            nest, part, partials.reducers, lambda column, _: _inputs(partials.reducers, row, dims, column, nest.dims)
        )
        with g.loops.once():
            partials.store(part, output, totals)

    with kernel.launch("parts") as g:
        g.loops.rows(Nest((product(dims) * schedule.parts,), chunk=1), one_part)
    _fold_parts(kernel, schedule)


@kernel_of(ColumnSchedule)
def columns(kernel: Kernel, schedule: ColumnSchedule) -> None:
    nest, length = schedule.columns, product(reduced_dims(kernel.fusion.heroes[0]))

    def fold_rows(index: Index, first: Dim, count: Dim, totals: list[Value]) -> list[Value]:
        def step(row: Index, totals: list[Value]) -> list[Value]:
            return reducers.merge(totals, _inputs(reducers, index, nest.dims, (first + row[0],), (length,)))

        return serial(g.b, [count], totals, step, "row")

    def in_task(loops: CpuLoops, part: Dim, tile: Dim) -> None:
        def add_rows(index: Index) -> None:
            output = linearise(index, nest.dims)
            count = minimum(_ROWS_AT_ONCE, length - first)
            partials.store(part, output, fold_rows(index, first, count, partials.load(part, output)))

        loops.each_in(nest, tile, lambda index: partials.store(part, linearise(index, nest.dims), reducers.neutral()))
        bands = schedule.chunk // _ROWS_AT_ONCE
        with g.b.loop("band", minimum(bands, (length + _ROWS_AT_ONCE - 1) // _ROWS_AT_ONCE - part * bands)) as band:
            first = part * schedule.chunk + band.index * _ROWS_AT_ONCE
            loops.each_in(nest, tile, add_rows)

    with kernel.launch("parts") as g:
        partials = _Partials(g)
        reducers = partials.reducers
        assert isinstance(g.loops, CpuLoops)
        with g.b.loop("task", schedule.parts * nest.parts, "task") as task:
            in_task(g.loops, *delinearise(task.index, (schedule.parts, nest.parts)))
    _fold_parts(kernel, schedule)


def _fold_parts(kernel: Kernel, schedule: SplitSchedule) -> None:
    def visit(index: Index) -> None:
        partials, output = _Partials(g), linearise(index, schedule.final.dims)
        reducers = partials.reducers

        def step(part: Index, totals: list[Value]) -> list[Value]:
            return reducers.merge(totals, partials.load(part[0], output))

        reducers.provide(serial(g.b, [schedule.parts], reducers.neutral(), step, "part"))
        g.write_outputs(index, schedule.final.dims)

    with kernel.launch("fold") as g:
        g.loops.each(schedule.final, visit)
