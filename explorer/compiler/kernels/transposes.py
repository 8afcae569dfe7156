"""Loop kernels that read an input across its rows. They go tile by tile, so that both sides move in runs.

A tile is filled along the input's runs, and emptied along the output's.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from explorer.base.dtypes import DType
from explorer.base.symbolic import Dim, Index, Var, ceil_div, delinearise, linearise, product, substitute, variables
from explorer.compiler.loops.ir import Buffer, Value
from explorer.compiler.lower.elements import flatten, regroup
from explorer.compiler.lower.kernel import KernelFunction
from explorer.compiler.plan.accesses import Needs, Place, needs, results_at
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.groups import counters
from explorer.compiler.plan.roles import WITH_LOOPS
from explorer.compiler.plan.sizes import or_large, squeezed, volume
from explorer.hlo.shapes import ArrayShape

_FEWEST = 1024  # elements; fewer stay in the nearest cache in any order
_OPAQUE = frozenset({"pad", "concatenate", "gather", "dynamic-slice", "bitcast-convert", *WITH_LOOPS})


@dataclass(frozen=True)
class Turn:
    """The kernel's elements as [batch, row, column]. Outputs run along the columns, the `staged` along the rows."""

    loops: tuple[Var, ...]
    groups: tuple[Index, Index, Index]  # the extents of the loops that make up each of the three
    staged: list[Place]
    source: Place  # the largest input that runs along the rows

    @property
    def dims(self) -> Index:
        return tuple(map(product, self.groups))

    def index_of(self, place: Place, at: Index) -> Index:
        index = [i for coordinate, dims in zip(at, self.groups) for i in delinearise(coordinate, dims)]
        return tuple(substitute(coordinate, dict(zip(self.loops, index))) for coordinate in place.at)

    def fitted(self, tile: tuple[int, int], room: int) -> Turn:
        """The staged values that do not fit into so many bytes are read where they are used."""
        staged: list[Place] = []
        for place in self.staged:
            room -= tile[0] * tile[1] * max(4, place.op.dtype.bytes)
            if room >= 0 or not staged:
                staged.append(place)
        return replace(self, staged=staged)

    def tiles(self, tile: tuple[int, int]) -> Index:
        batch, rows, columns = self.dims
        return batch, ceil_div(rows, tile[0]), ceil_div(columns, tile[1])

    @property
    def reason(self) -> str:
        return f"the memory behind {', '.join(place.op.name for place in self.staged)} runs across the result's rows"


def find_turn(fusion: Fusion) -> Turn | None:
    transposes = [op for op in fusion.body.instructions if op.opcode == "transpose"]
    total = product(fusion.dims)
    if not transposes or or_large(total) < _FEWEST:
        return None
    # A reshape after a transpose may hide the dimension along which the input runs.
    views = dict.fromkeys([fusion.dims, *(squeezed(op.dims) for op in transposes if product(op.dims) == total)])
    return next((turn for dims in views for turn in _turns(fusion, dims)), None)


def _runs_along(offset: Dim, var: Var) -> bool:
    return var not in variables(offset - var.expr) or var not in variables(offset + var.expr)


def _turns(fusion: Fusion, dims: Index) -> Iterator[Turn]:
    loops = counters(dims, "d")
    roots = results_at(fusion.outputs, linearise([var.expr for var in loops], dims))
    graph = needs(roots)
    offsets = {place: place.offset for place in graph if place.op.opcode == "parameter"}
    for source in sorted(offsets, key=lambda place: -volume(place.op.dims)):
        offset = offsets[source]
        if len(loops) < 2 or loops[-1] not in variables(offset) or _runs_along(offset, loops[-1]):
            continue
        last = next((d for d, var in enumerate(loops[:-1]) if _runs_along(offset, var)), None)
        if last is None:
            continue
        first = last
        while first and loops[first - 1] not in variables(
            offset - loops[first - 1].expr * product(dims[first : last + 1])
        ):
            first -= 1
        if staged := _staged(fusion, graph, roots, offsets, loops[last], loops[-1]):
            yield Turn(loops, (dims[:first], dims[first : last + 1], dims[last + 1 :]), staged, source)


def _staged(
    fusion: Fusion, graph: Needs, roots: list[Place], offsets: dict[Place, Dim], row: Var, column: Var
) -> list[Place]:
    """The last values that are made from inputs which run along the rows, and from none that run along the columns."""
    order = {op: k for k, op in enumerate(fusion.body.instructions)}
    places = sorted(graph, key=lambda place: order[place.op])
    straight = {place for place, offset in offsets.items() if _runs_along(offset, column)}
    turned = {place for place, offset in offsets.items() if _runs_along(offset, row) and column in variables(offset)}
    for place in places:
        for kind in (straight, turned):
            if not kind.isdisjoint(graph[place]):
                kind.add(place)
    reads, reached, staged = Counter(place.op for place in places), set(roots), []
    for place in reversed(places):
        if place not in reached or place not in turned:
            continue
        if place not in straight and reads[place.op] == 1 and isinstance(place.op.shape, ArrayShape):
            staged.append(place)
        elif place.op.opcode not in _OPAQUE:  # beneath those, an index is valid only inside a branch or a loop
            reached.update(graph[place])
    return staged


class TurnedTile:
    """One tile of the kernel's elements. The staged values are flat: a complex one is two."""

    def __init__(self, g: KernelFunction, turn: Turn, size: tuple[int, int], number: Dim) -> None:
        self.g, self.turn = g, turn
        self.batch, row, column = delinearise(number, turn.tiles(size))
        self.top, self.left = row * size[0], column * size[1]
        self.rows_left, self.columns_left = self.turn.dims[1] - self.top, self.turn.dims[2] - self.left
        self.owners = [op for op, _ in self.turn.staged for _ in range(1 + op.dtype.is_complex)]

    def compute(self, row: Dim, column: Dim) -> list[Value]:
        """At coordinates in the whole array."""
        at = self.batch, row, column
        return flatten(self.g.read(place.op, self.turn.index_of(place, at)) for place in self.turn.staged)

    def finish(self, row: Dim, column: Dim, values: Sequence[Value]) -> None:
        """At coordinates in the tile."""
        staged = [place.op for place in self.turn.staged]
        for op, element in zip(staged, regroup(values, [op.dtype for op in staged])):
            self.g.provide(op, [element])
        self.g.write_outputs((self.batch, self.top + row, self.left + column), self.turn.dims)

    def each_value(self, make: Callable[[int], Value | None]) -> list[Value]:
        """Runs `make` for each staged value, as code that belongs to its instruction."""
        made = []
        for k, op in enumerate(self.owners):
            with self.g.b.at(op.lineage, f"{op.name}.tile"):
                made.append(make(k))
        return [value for value in made if value is not None]

    def allocate(self, make: Callable[[DType], Buffer]) -> list[Buffer]:
        buffers = self.each_value(lambda k: make(self.owners[k].dtype.part))
        return [buffer for buffer in buffers if isinstance(buffer, Buffer)]
