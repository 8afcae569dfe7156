"""The code of split and column reductions on a GPU."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from explorer.base.symbolic import Dim, delinearise, product
from explorer.compiler.loops.ir import Value
from explorer.compiler.lower import elements
from explorer.compiler.lower.elements import flatten, regroup
from explorer.compiler.lower.gpu_loops import GpuLoops
from explorer.compiler.lower.kernel import Kernel, Launch, kernel_of
from explorer.compiler.lower.reducers import Reducers
from explorer.compiler.plan.accesses import reduced_at
from explorer.compiler.plan.gpu_rows import Sweep, Teams
from explorer.compiler.plan.gpu_splits import Columns, GpuColumnSchedule, GpuSplitSchedule
from explorer.hlo.ir import Instruction

_FAN_IN = 8  # values that a thread folds between two barriers


class _Stage:
    """One launch. It folds the inputs or else the partial results, into the outputs or else partial results."""

    def __init__(
        self,
        g: Launch,
        reductions: Sequence[Instruction],
        place: Callable[[Dim, Dim], Dim],
        is_first: bool,
        is_last: bool,
    ) -> None:
        assert isinstance(g.loops, GpuLoops)
        self.g, self.b, self.loops, self.reducers = g, g.b, g.loops, Reducers(g, reductions, in_order=is_first)
        self._place, self._is_first, self._is_last = place, is_first, is_last

    def read(self, result: Dim, k: Dim) -> list[Value]:
        if self._is_first:
            return [x for reducer in self.reducers.all for x in reducer.read(reduced_at(reducer.op, result, k))]
        arrays = zip(self.g.scratch, self.reducers.dtypes)
        return flatten(elements.load(self.b, buffer, self._place(result, k), dtype) for buffer, dtype in arrays)

    def write(self, result: Dim, part: Dim, totals: Sequence[Value]) -> None:
        if self._is_last:
            self.reducers.provide(totals)
            self.g.write_outputs((result,), (product(self.g.fusion.dims),))
            return
        for buffer, element in zip(self.g.scratch, regroup(totals, self.reducers.dtypes)):
            elements.store(self.b, buffer, self._place(result, part), element)


def _launches(
    kernel: Kernel,
    reductions: Sequence[Instruction],
    parts: int,
    place: Callable[[Dim, Dim], Dim],
    first: Callable[[_Stage], None],
    final: Callable[[_Stage], None],
) -> None:
    """`place` gives the position in the scratch of one part of one result."""
    for suffix, body in [("parts", first), ("fold", final)] if parts > 1 else [("", first)]:
        with kernel.launch(suffix) as g, g.b.at(reductions[0].lineage, reductions[0].name):
            body(_Stage(g, reductions, place, is_first=suffix != "fold", is_last=suffix != "parts"))


@kernel_of(GpuSplitSchedule)
def split_rows(kernel: Kernel, schedule: GpuSplitSchedule) -> None:
    parts = schedule.row.teams
    first, final = partial(_rows, schedule.rows, schedule.row), partial(_rows, schedule.final_rows, schedule.final_row)
    _launches(kernel, kernel.fusion.heroes, parts, lambda result, part: result * parts + part, first, final)


def _rows(teams: Teams, sweep: Sweep, stage: _Stage) -> None:
    def one_part(position: Dim) -> None:
        result, part = position // sweep.teams, position % sweep.teams
        totals = stage.loops.along(sweep, part, stage.reducers, lambda column, _: stage.read(result, column[0]))
        with stage.loops.once():
            stage.write(result, part, totals)

    stage.loops.rows(teams, one_part)


@kernel_of(GpuColumnSchedule)
def columns(kernel: Kernel, schedule: GpuColumnSchedule) -> None:
    parts, results = schedule.first.parts, schedule.first.results
    first, final = partial(_columns, schedule.first), partial(_columns, schedule.final)
    _launches(kernel, schedule.reductions, parts, lambda result, part: part * results + result, first, final)


def _columns(shape: Columns, stage: _Stage) -> None:
    b, loops, reducers, lanes = stage.b, stage.loops, stage.reducers, shape.lanes

    def turn(k: Dim, _: Dim, totals: list[Value]) -> list[Value]:
        return reducers.merge(totals, stage.read(result, k))

    def own_elements() -> list[Value]:
        member, members = part * shape.down + y, shape.parts * shape.down
        return loops.in_turns("row", shape.length, member, members, shape.unroll, neutral, turn)

    with loops.threads(shape.tiles * shape.parts, shape.across * shape.down) as (block, thread):
        (part, tile), (y, x) = (
            delinearise(block, (shape.parts, shape.tiles)),
            (thread // shape.across, thread % shape.across),
        )
        vector, neutral = tile * shape.across + x, reducers.neutral()
        is_inside = b.less(vector, shape.results // lanes)
        with b.loop("lane", lanes, "vector") as lane:
            result = vector * lanes + lane.index
            totals, down = b.choose(is_inside, own_elements, lambda: neutral), shape.down
            while down > 1:
                totals = _fold_down(stage, shape, thread, lane.index, down, totals)
                down = max(1, down // _FAN_IN)
            with b.when(is_inside & b.less(thread, shape.across)):
                stage.write(result, part, totals)


def _fold_down(stage: _Stage, shape: Columns, thread: Dim, lane: Dim, down: int, totals: list[Value]) -> list[Value]:
    """The first `down` rows of threads hand their totals to the first eighth of them."""
    b, fan_in = stage.b, min(down, _FAN_IN)
    givers = down * shape.across
    takers, buffers = givers // fan_in, stage.loops.share(totals, givers * shape.lanes)

    def fold() -> list[Value]:
        with b.loop("other", fan_in - 1, "unrolled", totals) as other:
            place = (thread + (other.index + 1) * takers) * shape.lanes + lane
            other.yields = stage.reducers.merge_interleaved(
                other.carried, [b.load(buffer, place) for buffer in buffers]
            )
        return other.results

    with b.when(b.less(thread, givers)):
        for buffer, total in zip(buffers, totals):
            b.store(buffer, thread * shape.lanes + lane, total)
    b.barrier()
    return b.choose(b.less(thread, takers), fold, lambda: totals)
