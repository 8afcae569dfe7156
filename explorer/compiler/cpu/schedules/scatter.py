"""scatter by tasks, each of which applies its updates in order."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from explorer.base.dtypes import S32
from explorer.base.symbolic import Dim, Index, ceil_div, delinearise, estimate, minimum, product, reshape_index
from explorer.base.units import counted
from explorer.compiler.cpu.tasks import TASK_WORK, TaskNest, cut, lanes_for, share
from explorer.compiler.kernels.scatter import Coordinates, Ownership, Scatter, ScatterAxes, choose_owners, why_ordered
from explorer.compiler.loops.machine import Machine
from explorer.compiler.lower.kernel import KernelBuilder
from explorer.compiler.lower.schedule import Schedule, takes
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.sizes import volume

_INDEX_WORK = 16  # reading an index and checking it, in the units of `roles.cost`
_LEAST_STRIP = 1024  # elements of a window for one task
_WINDOW_PER_OWNER = 64  # every owner reads every index, which only a window this long for each makes up for
_MOST_OWNERS = 8
_LISTED = 1024  # updates at a time
_AHEAD = 4  # of them
_WORTH_FETCHING = 32  # elements of a window


class _ScatterLoops(NamedTuple):
    """The dimensions of the updates, from the outermost loops to the innermost."""

    shared: list[int]
    serial: list[int]
    inner: list[int]
    shared_nest: TaskNest
    inner_nest: TaskNest
    owners: Ownership | None


@takes("scatter")
def scatter_in_tasks(fusion: Fusion, machine: Machine) -> Schedule:
    axes = ScatterAxes(fusion.heroes[0])  # the order is kept even if a promise of unique indices is broken
    last = max((u for u in axes.batch if axes.update_dims[u] != 1), default=-1)
    shared = [u for u in range(last + 1) if axes.separates(u)]
    serial = [u for u in axes.batch if u not in shared]
    inner = [u for u in axes.window if u not in shared]
    dims = _runs(axes, inner)
    is_contiguous = bool(inner) and product(axes.dims[axes.window[inner[-1]] + 1 :]) == 1
    lanes = lanes_for(machine, dims, fusion.widest, registers=4) if is_contiguous else 1
    work = fusion.group.work + 2 * volume(axes.update_dims) + _INDEX_WORK * volume(axes.sizes(shared + serial))
    shared_nest, inner_nest, owners = share(axes.sizes(shared), 1, work), TaskNest(dims, lanes), None
    wanted = work // TASK_WORK // estimate(shared_nest.parts)
    if wanted > 1 and volume(dims) >= 2 * _LEAST_STRIP and all(map(axes.separates, inner)):
        inner_nest = cut(dims, lanes, max(_LEAST_STRIP, volume(dims) // wanted))
    elif axes.may_collide and serial:
        owners = choose_owners(axes, min(wanted, _MOST_OWNERS, volume(dims) // _WINDOW_PER_OWNER))
    tasks = shared_nest.parts * inner_nest.parts * (owners.count if owners else 1)
    emit = partial(_emit, _ScatterLoops(shared, serial, inner, shared_nest, inner_nest, owners))
    summary = f"scatter in place: {counted(tasks, 'task')}, {counted(lanes, 'lane')}"
    return Schedule(summary, why_ordered(axes, "task", tasks, owners), emit)


def _runs(axes: ScatterAxes, inner: Sequence[int]) -> Index:
    """The loops over a window. Where whole rows of the operand follow each other, they are one."""
    dims: list[Dim] = []
    is_plain = all(update.opcode in ("parameter", "reshape") for update in axes.updates)
    for u in inner:
        d = axes.window[u]
        if is_plain and u - 1 in inner and axes.window[u - 1] == d - 1 and axes.update_dims[u] == axes.dims[d]:
            dims[-1] *= axes.update_dims[u]
        else:
            dims.append(axes.update_dims[u])
    return tuple(dims) or (1,)


def _emit(loops: _ScatterLoops, kernel: KernelBuilder) -> None:
    axes, owners = ScatterAxes(kernel.fusion.heroes[0]), loops.owners

    def window(at: Coordinates, corner: Coordinates, upcoming: Coordinates | None = None) -> None:
        upcoming_corner = scatter.nearest_corner(upcoming) if upcoming else {}

        def element(merged: Index) -> None:
            inner = dict(zip(loops.inner, reshape_index(merged, loops.inner_nest.dims, axes.sizes(loops.inner))))
            if upcoming:
                scatter.prefetch({**upcoming, **inner}, upcoming_corner)
            scatter.apply({**at, **inner}, corner)

        loops.inner_nest.each_in(b, strip, element, "window")

    def any_update(at: Coordinates) -> None:
        with scatter.landing(at) as corner:
            ahead = {u: minimum(at[u] + _AHEAD, axes.update_dims[u] - 1) for u in loops.serial[-1:]}
            is_long = loops.inner_nest.lanes > 1 and estimate(loops.inner_nest.dims[-1]) >= _WORTH_FETCHING
            window(at, corner, {**at, **ahead} if ahead and is_long else None)

    def own_updates(shared: Coordinates) -> None:
        """They are listed first, which takes no branch, and tells which to fetch ahead."""
        dims = axes.sizes(loops.serial)

        def located(number: Dim) -> Coordinates:
            return {**shared, **dict(zip(loops.serial, delinearise(batch.index * _LISTED + number, dims)))}

        def listed(slot: Dim) -> Coordinates:
            return located(b.unknown(b.load(own, slot), "update", 0, _LISTED - 1))

        own = b.alloc(S32, _LISTED, name="own")
        with b.loop("batch", ceil_div(product(dims), _LISTED)) as batch:
            size = minimum(_LISTED, product(dims) - batch.index * _LISTED)
            with b.loop("update", size, carry=[b.const(0, S32)]) as update:
                b.store(own, b.unknown(update.carried[0], "slot", 0, _LISTED - 1), b.index(update.index, S32))
                is_own, _ = scatter.aim(located(update.index), owners, owner)
                update.yields = [update.carried[0] + b.convert(is_own, S32)]
            count = b.unknown(update.results[0], "count", 0, _LISTED)
            with b.loop("slot", count) as slot:
                at = listed(slot.index)
                window(at, scatter.aim(at)[1], listed(minimum(slot.index + _AHEAD, count - 1)))

    def work(index: Index) -> None:
        shared = dict(zip(loops.shared, index))
        if owners:
            own_updates(shared)
        else:
            scatter.in_order(loops.serial, "update", shared, any_update)

    parts = owners.count if owners else 1, loops.shared_nest.parts, loops.inner_nest.parts
    with kernel.launch() as g, g.b.loop("task", product(parts), "task") as task:
        b, scatter = g.b, Scatter(g)
        owner, part, strip = delinearise(task.index, parts)
        loops.shared_nest.each_in(b, part, work)
