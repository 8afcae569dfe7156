"""Loop kernels that read an input across its rows. They go tile by tile, so that both sides move in runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from explorer.base.symbolic import (
    Dim,
    Index,
    Var,
    ceil_div,
    delinearise,
    estimate,
    linearise,
    product,
    substitute,
    variables,
)
from explorer.base.units import counted
from explorer.compiler.loops.machine import WARP, Machine
from explorer.compiler.plan.accesses import Place, needs, results_at
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.gpu_loops import is_heavy, launch_size, or_large, streamed_bytes
from explorer.compiler.plan.groups import counters
from explorer.compiler.plan.nests import BLOCK, TASK_WORK
from explorer.compiler.plan.roles import WITH_LOOPS
from explorer.compiler.plan.schedule import Schedule
from explorer.compiler.plan.sizes import elements, power_of_two_above, squeezed
from explorer.hlo.shapes import ArrayShape

SQUARE = 8  # the side of what a CPU turns over in its registers
_FEWEST = 1024  # elements; fewer stay in the nearest cache in any order
_NARROW = 2 * WARP  # a side this short is not cut
_GPU_TILE = 1024  # elements
_THREAD_ELEMENTS = 8
_SHARED_BYTES = 44 << 10  # with its padding, within the 48 KiB that a kernel may declare
_CPU_RUNS = 1024, 512  # bytes of a tile's sides, in the input and in the output: it fits the second-level cache
_STREAMED = 1 << 20  # bytes: an array this large is not in a core's own caches
_STACK_BYTES = 256 << 10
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


@dataclass(kw_only=True)
class TransposeSchedule(Schedule):
    turn: Turn
    tile: tuple[int, int]  # rows, columns
    unrolls: bool

    @property
    def tiles(self) -> Index:
        return _tiles(self.turn, self.tile)


@dataclass(kw_only=True)
class GpuTransposeSchedule(TransposeSchedule):
    threads: int


@dataclass(kw_only=True)
class CpuTransposeSchedule(TransposeSchedule):
    lanes: int
    tiles_per_task: int
    fetches_ahead: bool  # the source's next square, since hardware does not foresee eight short runs side by side


def schedule_transpose(fusion: Fusion, machine: Machine) -> Schedule | None:
    transposes = [op for op in fusion.body.instructions if op.opcode == "transpose"]
    total = product(fusion.dims)
    if not transposes or or_large(total) < _FEWEST:
        return None
    if not machine.is_gpu and not isinstance(total, int):
        return None  # ragged tiles at run-time sizes are more code than anyone could read
    # A reshape after a transpose may hide the dimension along which the input runs.
    views = dict.fromkeys([fusion.dims, *(squeezed(op.dims) for op in transposes if product(op.dims) == total)])
    turn = next((turn for dims in views for turn in _turns(fusion, dims)), None)
    if turn is None:
        return None
    return _on_gpu(fusion, turn) if machine.is_gpu else _on_cpu(fusion, turn, machine)


def _runs_along(offset: Dim, var: Var) -> bool:
    return var not in variables(offset - var.expr) or var not in variables(offset + var.expr)


def _turns(fusion: Fusion, dims: Index) -> Iterator[Turn]:
    loops = counters(dims, "d")
    roots = results_at(fusion.outputs, linearise([var.expr for var in loops], dims))
    graph = needs(roots)
    offsets = {place: place.offset for place in graph if place.op.opcode == "parameter"}
    for source in sorted(offsets, key=lambda place: -elements(place.op.dims)):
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
    fusion: Fusion,
    graph: dict[Place, list[Place]],
    roots: list[Place],
    offsets: dict[Place, Dim],
    row: Var,
    column: Var,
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


def _fitted(turn: Turn, tile: tuple[int, int], room: int) -> Turn:
    """Those that do not fit are read where they are used."""
    staged: list[Place] = []
    for place in turn.staged:
        room -= tile[0] * tile[1] * max(4, place.op.dtype.bytes)
        if room >= 0 or not staged:
            staged.append(place)
    return replace(turn, staged=staged)


def _tiles(turn: Turn, tile: tuple[int, int]) -> Index:
    batch, rows, columns = turn.dims
    return batch, ceil_div(rows, tile[0]), ceil_div(columns, tile[1])


def _why(turn: Turn) -> str:
    return f"the memory behind {', '.join(place.op.name for place in turn.staged)} runs across the result's rows"


def _on_gpu(fusion: Fusion, turn: Turn) -> Schedule | None:
    """One side of a tile is a multiple of a warp, which is what lets padding remove all bank conflicts."""
    rows, columns = map(or_large, turn.dims[1:])
    short, long = sorted((rows, columns))
    if long <= 8:  # a warp takes whole matrices as it is
        return None
    if short <= _NARROW:
        other = WARP * max(1, min(_GPU_TILE // short // WARP, -(-long // WARP)))
        tile = (short, other) if rows == short else (other, short)
    else:
        is_wide = max(streamed_bytes(fusion), sum(place.op.dtype.bytes for place in turn.staged)) >= 4
        tile = (WARP, WARP) if is_wide else (2 * WARP, 2 * WARP)
    turn = _fitted(turn, tile, _SHARED_BYTES)
    threads = min(BLOCK, max(WARP, power_of_two_above(tile[0] * tile[1] // _THREAD_ELEMENTS)))
    return GpuTransposeSchedule(
        summary=f"transpose: {launch_size(product(_tiles(turn, tile)), threads)}, tiles of {tile[0]} by {tile[1]}",
        reason=f"{_why(turn)}; through a shared tile, padded against bank conflicts, reads and writes both coalesce",
        turn=turn,
        tile=tile,
        unrolls=not is_heavy(fusion),
        threads=threads,
    )


def _on_cpu(fusion: Fusion, turn: Turn, machine: Machine) -> Schedule | None:
    if min(map(or_large, turn.dims[1:])) < SQUARE:  # the plain loop reads such short strides with a few wide loads
        return None
    size = max(4, sum(place.op.dtype.bytes for place in turn.staged))
    lanes = machine.lanes(fusion.widest)
    rows, columns = (
        _even_part(dim, max(unit, run // size), unit)
        for dim, run, unit in zip(turn.dims[1:], _CPU_RUNS, (SQUARE, max(SQUARE, lanes)))
    )
    turn = _fitted(turn, (rows + SQUARE, columns + 2 * SQUARE), _STACK_BYTES)
    count = product(_tiles(turn, (rows, columns)))
    per_task = max(1, min(estimate(count), TASK_WORK * estimate(count) // max(1, fusion.group.work)))
    source_bytes = turn.source.op.array.bytes
    is_plain = variables(turn.source.offset) <= {*turn.loops, *variables(source_bytes)}
    return CpuTransposeSchedule(
        summary=f"transpose: {counted(ceil_div(count, per_task), 'task')}, tiles of {rows} by {columns}, "
        f"{counted(lanes, 'lane')}",
        reason=f"{_why(turn)}; squares of {SQUARE} are turned in registers, into a tile that stays in the cache",
        turn=turn,
        tile=(rows, columns),
        unrolls=not is_heavy(fusion),
        lanes=lanes,
        tiles_per_task=per_task,
        fetches_ahead=is_plain and or_large(source_bytes) >= _STREAMED and columns >= 4 * SQUARE,
    )


def _even_part(dim: Dim, most: int, unit: int) -> int:
    """A multiple of `unit` that cuts the dimension into as few parts as `most` would, but even ones."""
    size = or_large(dim)
    return -(-size // (-(-size // most) * unit)) * unit
