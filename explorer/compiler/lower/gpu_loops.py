"""The loops that visit a nest on a GPU, by blocks and threads."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING

from explorer.base.symbolic import Dim, bounds, ceil_div, delinearise, maximum, product
from explorer.compiler.loops.builder import Builder
from explorer.compiler.loops.ir import Buffer, Value
from explorer.compiler.loops.machine import WARP
from explorer.compiler.lower.reducers import Reducers
from explorer.compiler.plan.gpu_loops import Grid
from explorer.compiler.plan.gpu_rows import Sweep, Teams
from explorer.compiler.plan.nests import BLOCK, Nest

if TYPE_CHECKING:
    from explorer.compiler.lower.traversal import AlongRow, Visit

Turn = Callable[[Dim, Dim, list[Value]], Sequence[Value]]
"""Gets an item, the number of this thread's turn and the values so far. Gives their next ones."""


class GpuLoops:
    def __init__(self, b: Builder) -> None:
        self.b = b
        self._team = WARP
        self._row: Dim = 0
        self._member: Dim = 0  # the thread's place in its team

    @contextmanager
    def threads(self, blocks: Dim, size: int = BLOCK) -> Iterator[tuple[Dim, Dim]]:
        with self.b.loop("block", blocks, "block") as block, self.b.loop("thread", size, "thread") as thread:
            yield block.index, thread.index

    def each(self, nest: Nest, visit: Visit) -> None:
        """The whole of a launch: visit every element, in parallel."""
        b, lanes, total = self.b, nest.lanes, product(nest.dims)
        grid = nest if isinstance(nest, Grid) else Grid(nest.dims, lanes)

        def vector(step: Dim, may_overrun: bool) -> None:
            position = (block * grid.steps + step) * grid.threads + thread
            is_inside = b.less(position, total // lanes) if may_overrun else b.less(0, 1)
            with b.when(is_inside), b.loop("lane", lanes, "vector") as lane:
                visit(delinearise(position * lanes + lane.index, nest.dims))

        with self.threads(grid.blocks, grid.threads) as (block, thread):
            self._steps(grid.steps, b.less(block, total // (grid.threads * grid.steps * lanes)), vector)
            if total % lanes != 0:
                with b.when(b.less(block * grid.threads + thread, total % lanes)):
                    visit(delinearise(total // lanes * lanes + thread, nest.dims))

    def _steps(self, count: int, is_whole: Value, step: Callable[[Dim, bool], None]) -> None:
        """A whole block checks no bounds: with no branch between them, the loads of all steps are in flight at once."""

        def run(may_overrun: bool) -> list[Value]:
            with self.b.loop("step", count, "serial" if may_overrun else "unrolled") as loop:
                step(loop.index, may_overrun)
            return []

        if count == 1:
            run(True)
        else:
            self.b.choose(is_whole, lambda: run(False), lambda: run(True))

    def rows(self, teams: Nest, visit: Callable[[Dim], None]) -> None:
        """The whole of a launch: give each row to a team."""
        assert isinstance(teams, Teams)
        with self.threads(teams.blocks, teams.threads) as (block, thread):
            self._team, self._member = teams.team, thread % teams.team
            self._row = block * (teams.threads // teams.team) + thread // teams.team
            with self.b.when(self.b.less(self._row, teams.dims[0])):
                visit(self._row)

    def slots(self, nest: Nest) -> Dim:
        """The last is for an element before or after the vectors."""
        return ceil_div(product(nest.dims), self._team * nest.lanes) * nest.lanes + 1

    def once(self) -> AbstractContextManager[None]:
        """Around what is done once for a row."""
        return self.b.when(self.b.less(self._member, 1))

    def along(self, sweep: Nest, part: Dim, reducers: Reducers, visit: AlongRow) -> list[Value]:
        """Inside `rows`: visit this team's part of the row, and give every member what the reducers make of it."""
        assert isinstance(sweep, Sweep)
        b, lanes, (length,) = self.b, sweep.lanes, sweep.dims
        row, member = self._row // sweep.teams, part * self._team + self._member
        skipped = -row * length % sweep.align
        vectors = maximum(0, (length - skipped) // lanes)

        def turn(vector: Dim, number: Dim, totals: list[Value]) -> list[Value]:
            column = sweep.start(row) + vector * lanes + lane.index
            return reducers.merge(totals, visit((column,), number * lanes + lane.index))

        def with_edge() -> list[Value]:
            """It may lie before the vectors, so that an argmax must compare positions to break a tie."""
            return reducers.merge_interleaved(totals, visit((edge,), self.slots(sweep) - 1))

        neutral = reducers.neutral()
        with b.loop("lane", lanes, "vector") as lane:
            totals = self.in_turns("col", vectors, member, self._team * sweep.teams, sweep.unroll, neutral, turn)
            lane.yields = reducers.across_lanes(totals, lanes)
        totals = lane.results
        if sweep.has_edges:
            column = b.select(b.less(member, skipped), b.index(member), b.index(member + vectors * lanes))
            edge = b.unknown(column, "edge", 0, bounds(length)[1] + self._team * sweep.teams)
            totals = b.choose(b.less(edge, length), with_edge, lambda: totals)
        return self._across_team(reducers, totals)

    def in_turns(
        self, name: str, items: Dim, member: Dim, members: int, unroll: int, first: Sequence[Value], turn: Turn
    ) -> list[Value]:
        """Deal the items out to the members, and run this member's. Only a last, partial round checks its bound."""
        b, carried = self.b, list(first)
        least, most = bounds(items)

        def unrolled(start: Dim, count: int, carried: list[Value], may_overrun: bool = False) -> list[Value]:
            if count == 0:
                return carried
            with b.loop(name, count, "unrolled", carried) as loop:
                number = start + loop.index
                item = number * members + member
                is_inside = b.less(item, items) if may_overrun else b.less(0, 1)
                loop.yields = b.choose(is_inside, lambda: turn(item, number, loop.carried), lambda: loop.carried)
            return loop.results

        is_known = most - least <= members  # so the number of turns is, but for the last ones
        rounds = int(least) // members if is_known else items // members
        groups = 0 if is_known and most <= unroll * members else rounds // unroll
        if groups != 0:
            with b.loop(f"{name}s", groups, carry=carried) as group:
                group.yields = unrolled(group.index * unroll, unroll, group.carried)
            carried = group.results
        if isinstance(rounds, int) and isinstance(groups, int):
            carried = unrolled(groups * unroll, rounds - groups * unroll, carried)
            return unrolled(rounds, math.ceil(most / members) - rounds, carried, may_overrun=True)
        with b.loop(name, ceil_div(items % (unroll * members) - member, members), carry=carried) as rest:
            number = groups * unroll + rest.index
            rest.yields = turn(number * members + member, number, rest.carried)
        return rest.results

    def share(self, values: Sequence[Value], count: int) -> list[Buffer]:
        """Shared memory for `count` of each value. None is used twice, which spares a barrier."""
        return [self.b.alloc(value.dtype, count, "shared") for value in values]

    def _across_team(self, reducers: Reducers, totals: list[Value]) -> list[Value]:
        b, warps = self.b, self._team // WARP
        totals = reducers.butterfly(totals, min(WARP, self._team))
        if warps <= 1 or not totals:
            return totals
        buffers = self.share(totals, warps)
        with b.when(b.less(self._member % WARP, 1)):
            for buffer, total in zip(buffers, totals):
                b.store(buffer, self._member // WARP, total)
        b.barrier()
        return reducers.butterfly([b.load(buffer, self._member % warps) for buffer in buffers], warps)
