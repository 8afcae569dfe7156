"""The loops that visit a nest on a CPU, by tasks and lanes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import reduce
from itertools import pairwise

from explorer.base.symbolic import Dim, Index, delinearise, estimate, linearise, minimum, product
from explorer.compiler.loops.builder import Builder
from explorer.compiler.loops.ir import Value
from explorer.compiler.lower.reducers import Reducers
from explorer.compiler.plan.nests import Nest

Visit = Callable[[Index], object]
AlongRow = Callable[[Index, Dim], Sequence[Value]]
"""Gets an element's index, and its slot among those that one worker sees. Gives what is to be reduced."""

_COUNTERS = "ijklmnpq"


class CpuLoops:
    def __init__(self, b: Builder) -> None:
        self.b = b

    def each(self, nest: Nest, visit: Visit) -> None:
        """The whole of a launch: visit every element, in parallel."""
        with self.b.loop("task", nest.parts, "task") as task:
            self.each_in(nest, task.index, visit)

    def each_in(self, nest: Nest, part: Dim, visit: Visit, name: str = "") -> None:
        """Visit the elements of one part. A static remainder gets a narrower vector, a run-time one a mask."""
        b, lanes = self.b, nest.lanes

        def along_last(outer: Index, carried: list[Value]) -> list[Value]:
            for start, end in pairwise((0, *nest.seams, nest.dims[-1])):
                stretch(outer, start, end - start)
            return []

        def stretch(outer: Index, start: Dim, length: Dim) -> None:
            first, vectors, is_last = self._vectors(nest, part, length)
            if vectors != 0:
                with b.loop(name or _counter(len(outer)), vectors) as step, b.loop("lane", lanes, "vector") as lane:
                    visit((*outer, start + (first + step.index) * lanes + lane.index))
            if (rest := length % lanes) != 0:
                with (
                    b.when(is_last),
                    b.loop("lane", rest if isinstance(rest, int) else lanes, "vector") as lane,
                    b.when(b.less(lane.index, rest)),
                ):
                    visit((*outer, start + length // lanes * lanes + lane.index))

        self._outer(nest, part, (), [], along_last)

    def rows(self, nest: Nest, visit: Callable[[Dim], None]) -> None:
        """The whole of a launch: give each row to one worker."""
        with self.b.loop("task", nest.parts, "task") as task:
            self.each_in(nest, task.index, lambda index: visit(index[0]), "row")

    def slots(self, nest: Nest) -> Dim:
        return product(nest.dims)

    def once(self) -> AbstractContextManager[None]:
        """Around what is done once for a row."""
        return nullcontext()

    def along(self, nest: Nest, part: Dim, reducers: Reducers, visit: AlongRow) -> list[Value]:
        """Inside `rows`: visit one part of the row, and give what the reducers make of it."""
        b, lanes = self.b, nest.lanes

        def at(index: Index) -> Sequence[Value]:
            return visit(index, linearise(index, nest.dims))

        if nest.is_unrolled:
            return list(reduce(reducers.merge, (at((k,)) for k in range(estimate(nest.dims[0]))), reducers.neutral()))
        if not reducers.all:
            self.each_in(nest, part, at, "col")
            return []

        def along_last(outer: Index, totals: list[Value]) -> list[Value]:
            first, vectors, is_last = self._vectors(nest, part, nest.dims[-1])

            def vector(number: Dim) -> Sequence[Value]:
                return at((*outer, (first + number) * lanes + lane.index))

            bundled = vectors // nest.bundle * nest.bundle if nest.bundle > 1 else 0
            if bundled != 0:
                with b.loop("bundle", vectors // nest.bundle, carry=totals) as step:
                    own = [vector(step.index * nest.bundle + k) for k in range(nest.bundle)]
                    step.yields = reducers.merge(step.carried, reduce(reducers.merge, own))
                totals = step.results
            with b.loop("col", vectors - bundled, carry=totals) as step:
                step.yields = reducers.merge(step.carried, vector(bundled + step.index))
            end = (*outer, nest.dims[-1] // lanes * lanes + lane.index)
            in_rest = is_last & b.less(lane.index, nest.dims[-1] % lanes)
            return b.choose(in_rest, lambda: reducers.merge(step.results, at(end)), lambda: step.results)

        neutral = reducers.neutral()
        with b.loop("lane", lanes, "vector") as lane:
            lane.yields = reducers.across_lanes(self._outer(nest, part, (), neutral, along_last), lanes)
        return lane.results

    def _outer(
        self,
        nest: Nest,
        part: Dim,
        index: Index,
        carried: list[Value],
        last: Callable[[Index, list[Value]], list[Value]],
    ) -> list[Value]:
        d = len(index)
        if d == len(nest.dims) - 1:
            return last(index, carried)
        place = _place(nest, part)
        start, extent = (place[d], 1) if d < nest.split else (0, nest.dims[d])
        if d == nest.split and nest.chunk is not None:
            start = place[d] * nest.chunk
            extent = minimum(nest.chunk, nest.dims[d] - start)
        with self.b.loop(_counter(d), extent, carry=carried) as loop:
            loop.yields = self._outer(nest, part, (*index, start + loop.index), loop.carried, last)
        return loop.results

    def _vectors(self, nest: Nest, part: Dim, length: Dim) -> tuple[Dim, Dim, Value]:
        """Along the last dimension: the part's first whole vector, their number, and whether the rest is its too."""
        whole = length // nest.lanes
        if nest.chunk is None or nest.split < len(nest.dims) - 1:
            return 0, whole, self.b.less(0, 1)
        chunk, each = _place(nest, part)[-1], nest.chunk // nest.lanes
        return chunk * each, minimum(each, whole - chunk * each), self.b.less(nest.chunks - 2, chunk)


def _place(nest: Nest, part: Dim) -> Index:
    return delinearise(part, (*nest.dims[: nest.split], nest.chunks))


def _counter(dimension: int) -> str:
    return _COUNTERS[dimension % len(_COUNTERS)]
