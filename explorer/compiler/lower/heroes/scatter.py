"""The kernels of scatter. As in XLA, a window that lies partly outside the operand is dropped whole."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from explorer.base.dtypes import PRED, S32, S64, U8, U32, U64, DType, unsigned_of
from explorer.base.symbolic import (
    Dim,
    Index,
    bounds,
    ceil_div,
    delinearise,
    estimate,
    linearise,
    maximum,
    minimum,
    product,
    reshape_index,
)
from explorer.compiler.loops.builder import Builder
from explorer.compiler.loops.ir import Buffer, Value
from explorer.compiler.lower import elements, elementwise
from explorer.compiler.lower.elements import Element, flatten, real
from explorer.compiler.lower.kernel import Kernel, Launch, kernel_of
from explorer.compiler.lower.movement import all_of, clamped_start
from explorer.compiler.lower.traversal import CpuLoops
from explorer.compiler.plan.heroes.scatter import (
    AtomicScatterSchedule,
    OrderedScatterSchedule,
    OverwriteSchedule,
    Owners,
    ScatterAxes,
)
from explorer.compiler.plan.indexing import index_vector_element
from explorer.compiler.plan.nests import Nest

Coordinates = Mapping[int, Dim]  # by dimension
_LISTED = 1024  # updates at a time
_AHEAD = 4  # of them
_WORTH_FETCHING = 32  # elements of a window


class _Scatter:
    def __init__(self, g: Launch) -> None:
        self.g, self.b, self.op = g, g.b, g.fusion.heroes[0]
        self.axes = ScatterAxes(self.op)

    def aim(self, at: Coordinates, owners: Owners | None = None, owner: Dim = 0) -> tuple[Value, Coordinates]:
        """Whether the update's window lies inside the operand, or the owner's part, and if so its corner."""
        b, axes = self.b, self.axes
        batch = tuple(at[u] for u in axes.batch)
        corner, inside = {}, []
        for k, d in enumerate(axes.indexed):
            index = index_vector_element(axes.indices, self.op["index_vector_dim"], batch, k)
            start, room = real(self.g.read(axes.indices, index)), maximum(0, axes.dims[d] - axes.window_sizes[d] + 1)
            # Once it is unsigned, a negative start is too large, and one comparison checks both ends.
            wide = U32 if start.dtype.bits <= 32 and bounds(room)[1] < 2**31 else U64
            offset = b.convert(start, wide)
            corner[d] = b.unknown(b.bitcast(offset, S32 if wide is U32 else S64), "start", 0, bounds(room)[1] - 1)
            if owners and owners.dimension == d:
                first = owner * owners.span
                offset, room = offset - b.convert(b.index(first), wide), minimum(owners.span, room - first)
            inside.append(offset < b.convert(b.index(room), wide))
        return all_of(b, inside), corner

    def nearest_corner(self, at: Coordinates) -> Coordinates:
        """Inside the operand, even for an update that is dropped."""
        axes, batch, start = self.axes, tuple(at[u] for u in self.axes.batch), clamped_start(self.g)
        corner = {}
        for k, d in enumerate(axes.indexed):
            index = index_vector_element(axes.indices, self.op["index_vector_dim"], batch, k)
            corner[d] = start(axes.indices, index, maximum(0, axes.dims[d] - axes.window_sizes[d]))
        return corner

    @contextmanager
    def landing(self, at: Coordinates, owners: Owners | None = None, owner: Dim = 0) -> Iterator[Coordinates]:
        is_inside, corner = self.aim(at, owners, owner)
        with self.b.when(is_inside):
            yield corner

    def place(self, at: Coordinates, corner: Coordinates) -> Index:
        along = {d: at.get(u, 0) for u, d in (self.axes.window | self.axes.paired).items()}
        return tuple(corner.get(d, 0) + along.get(d, 0) for d in range(len(self.axes.dims)))

    def updates(self, at: Coordinates) -> list[Element]:
        return [self.g.read(update, tuple(at[u] for u in range(len(at)))) for update in self.axes.updates]

    def prefetch(self, at: Coordinates, corner: Coordinates) -> None:
        """An element of an update, and the one that it will meet."""
        for buffer, array in zip(self.g.outputs[self.op], self.axes.arrays):
            self.b.prefetch(buffer, linearise(self.place(at, corner), self.axes.dims) * (1 + array.dtype.is_complex))
        position = linearise([at[u] for u in range(len(at))], self.axes.update_dims)
        for op, buffer in self.g.inputs.items():
            if op not in self.axes.arrays and product(op.dims) == product(self.axes.update_dims):
                self.b.prefetch(buffer, position * (1 + op.dtype.is_complex))

    def combined(self, old: Sequence[Element], updates: Sequence[Element]) -> list[Element]:
        return self.g.apply(self.op, self.op["to_apply"], [*old, *updates])

    def apply(self, at: Coordinates, corner: Coordinates) -> None:
        place = self.place(at, corner)
        position = linearise(place, self.axes.dims)
        arrays = zip(self.g.outputs[self.op], self.axes.arrays)
        old = [elements.load(self.b, buffer, position, array.dtype) for buffer, array in arrays]
        self.g.write(self.op, place, self.combined(old, self.updates(at)))

    def in_order(
        self, dimensions: Sequence[int], name: str, at: Coordinates, visit: Callable[[Coordinates], None]
    ) -> None:
        with ExitStack() as loops:
            visit(
                {
                    **at,
                    **{u: loops.enter_context(self.b.loop(name, self.axes.update_dims[u])).index for u in dimensions},
                }
            )


@kernel_of(OrderedScatterSchedule)
def ordered(kernel: Kernel, schedule: OrderedScatterSchedule) -> None:
    with kernel.launch() as g:
        (_in_threads if kernel.machine.is_gpu else _in_tasks)(_Scatter(g), schedule)


def _in_threads(scatter: _Scatter, schedule: OrderedScatterSchedule) -> None:
    def update(at: Coordinates, owner: Dim) -> None:
        with scatter.landing(at, schedule.owners, owner) as corner:
            scatter.in_order(schedule.inner, "window", at, lambda at: scatter.apply(at, corner))

    def thread(index: Index) -> None:
        shared = dict(zip(schedule.shared, index[1:]))
        scatter.in_order(schedule.serial, "update", shared, lambda at: update(at, index[0]))

    scatter.g.loops.each(schedule.shared_nest, thread)


def _in_tasks(scatter: _Scatter, schedule: OrderedScatterSchedule) -> None:
    b, axes, loops, owners = scatter.b, scatter.axes, CpuLoops(scatter.b), schedule.owners

    def window(at: Coordinates, corner: Coordinates, upcoming: Coordinates | None = None) -> None:
        upcoming_corner = scatter.nearest_corner(upcoming) if upcoming else {}

        def element(merged: Index) -> None:
            inner = dict(
                zip(schedule.inner, reshape_index(merged, schedule.inner_nest.dims, axes.sizes(schedule.inner)))
            )
            if upcoming:
                scatter.prefetch({**upcoming, **inner}, upcoming_corner)
            scatter.apply({**at, **inner}, corner)

        loops.each_in(schedule.inner_nest, strip, element, "window")

    def any_update(at: Coordinates) -> None:
        with scatter.landing(at) as corner:
            ahead = {u: minimum(at[u] + _AHEAD, axes.update_dims[u] - 1) for u in schedule.serial[-1:]}
            is_long = schedule.inner_nest.lanes > 1 and estimate(schedule.inner_nest.dims[-1]) >= _WORTH_FETCHING
            window(at, corner, {**at, **ahead} if ahead and is_long else None)

    def own_updates(shared: Coordinates) -> None:
        """They are listed first, which takes no branch, and tells which to fetch ahead."""
        dims = axes.sizes(schedule.serial)

        def located(number: Dim) -> Coordinates:
            return {**shared, **dict(zip(schedule.serial, delinearise(batch.index * _LISTED + number, dims)))}

        def listed(slot: Dim) -> Coordinates:
            return located(b.unknown(b.load(own, slot), "update", 0, _LISTED - 1))

        with b.at(b.lineage, "own"):
            own = b.alloc(S32, _LISTED)
        with b.loop("batch", ceil_div(product(dims), _LISTED)) as batch:
            size = minimum(_LISTED, product(dims) - batch.index * _LISTED)
            with b.loop("update", size, carry=[b.const(0, S32)]) as update:
                b.store(own, b.unknown(update.carried[0], "slot", 0, _LISTED - 1), b.index(update.index, S32))
                update.yields = [
                    update.carried[0] + b.convert(scatter.aim(located(update.index), owners, owner)[0], S32)
                ]
            count = b.unknown(update.results[0], "count", 0, _LISTED)
            with b.loop("slot", count) as slot:
                at = listed(slot.index)
                window(at, scatter.aim(at)[1], listed(minimum(slot.index + _AHEAD, count - 1)))

    def work(index: Index) -> None:
        shared = dict(zip(schedule.shared, index))
        if owners:
            own_updates(shared)
        else:
            scatter.in_order(schedule.serial, "update", shared, any_update)

    parts = owners.count if owners else 1, schedule.shared_nest.parts, schedule.inner_nest.parts
    with b.loop("task", product(parts), "task") as task:
        owner, part, strip = delinearise(task.index, parts)
        loops.each_in(schedule.shared_nest, part, work)


@kernel_of(AtomicScatterSchedule)
def by_atomics(kernel: Kernel, schedule: AtomicScatterSchedule) -> None:
    def visit(index: Index) -> None:
        at = dict(enumerate(index))
        with scatter.landing(at) as corner:
            position, updates = linearise(scatter.place(at, corner), scatter.axes.dims), scatter.updates(at)
            if schedule.atomic is None:
                _swap_in(g.b, result, position, lambda old: real(scatter.combined([old], updates)[0]))
                return
            parts = flatten(updates)
            for k, part in enumerate(parts):
                g.b.atomic(schedule.atomic, result, position * len(parts) + k, part)

    with kernel.launch() as g:
        scatter = _Scatter(g)
        (result,) = g.outputs[scatter.op]
        g.loops.each(schedule.updates, visit)


def _swap_in(b: Builder, buffer: Buffer, position: Dim, change: Callable[[Value], Value]) -> None:
    """Change an element, and try again for as long as another thread got to its word in between."""
    dtype: DType = buffer.element
    bits, word = unsigned_of(dtype.bits), unsigned_of(max(32, dtype.bits))
    words, per_word = b.view(buffer, 0, word), word.bits // dtype.bits
    shift = b.convert(b.index(position % per_word * dtype.bits), word)

    def attempt(carried: list[Value]) -> list[Value]:
        expected = carried[0]
        old = b.convert(expected >> shift, bits)
        new = change(real(elementwise.convert(b, old, U8, PRED)) if dtype is PRED else b.bitcast(old, dtype))
        new = b.convert(new, U8) if dtype is PRED else b.bitcast(new, bits)
        wanted = b.convert(new, word) if per_word == 1 else expected ^ b.convert(old ^ new, word) << shift
        found = b.atomic("swap_if", words, position // per_word, expected, wanted)
        return [found, b.prim("ne", found, expected)]

    first = b.load(words, position // per_word, volatile=True)
    b.repeat([first, b.const(True, PRED)], lambda carried: carried[1], attempt)


@kernel_of(OverwriteSchedule)
def overwrite(kernel: Kernel, schedule: OverwriteSchedule) -> None:
    axes = ScatterAxes(kernel.fusion.heroes[0])
    (claims,) = schedule.scratch

    def launch(name: str, dimensions: Sequence[int]) -> None:
        def visit(index: Index) -> None:
            b, at = g.b, dict(zip(dimensions, index))
            with scatter.landing(at) as corner:
                place = scatter.place(at, corner)
                position = linearise([place[d] for d in schedule.contested], claims.dims)
                number = b.convert(
                    b.index(linearise([at[u] for u in axes.batch], axes.sizes(axes.batch))), claims.dtype
                )
                if name == "clear":
                    b.atomic("and", g.scratch[0], position, b.const(0, claims.dtype))
                elif name == "claim":
                    b.atomic("max", g.scratch[0], position, number)
                else:
                    with b.when(b.prim("eq", b.load(g.scratch[0], position), number)):
                        g.write(scatter.op, place, scatter.updates(at))

        with kernel.launch(name) as g:
            scatter = _Scatter(g)
            g.loops.each(Nest(axes.sizes(dimensions)), visit)

    launch("clear", schedule.claiming)
    launch("claim", schedule.claiming)
    launch("store", range(len(axes.update_dims)))
