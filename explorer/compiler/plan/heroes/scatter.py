"""scatter, in place. Workers get updates that cannot meet; on a GPU, atomics may settle those that do."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from explorer.base.dtypes import U32, U64
from explorer.base.options import Options
from explorer.base.symbolic import Dim, Index, bounds, ceil_div, estimate, product
from explorer.base.units import counted
from explorer.compiler.loops.machine import Machine
from explorer.compiler.plan.heroes.table import HEROES, Access, Hero
from explorer.compiler.plan.nests import TASK_WORK, Nest, cut, lanes_for, share
from explorer.compiler.plan.reductions import monoids
from explorer.compiler.plan.schedule import Schedule
from explorer.compiler.plan.sizes import elements
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import ArrayShape

if TYPE_CHECKING:
    from explorer.compiler.plan.facts import Fusion

_INDEX_WORK = 16  # reading an index and checking it, in the units of `roles.cost`
_LEAST_STRIP = 1024  # elements of a window for one task
_WINDOW_PER_OWNER = 64  # every owner reads every index, which only a window this long for each makes up for
_MOST_OWNERS = 8
_GPU_THREADS = 1 << 14


class ScatterAxes:
    """What each dimension of the updates stands for."""

    def __init__(self, op: Instruction, trusts_unique: bool = False) -> None:
        count = len(op.operands) // 2
        self.arrays, self.indices, self.updates = op.operands[:count], op.operands[count], op.operands[count + 1 :]
        self.dims, self.update_dims = self.arrays[0].dims, self.updates[0].dims
        self.indexed: Sequence[int] = op["scatter_dims_to_operand_dims"]
        dropped = {*op["inserted_window_dims"], *op["input_batching_dims"]}
        # These two map a dimension of the updates to the one of the operand that it runs along.
        self.window = dict(zip(op["update_window_dims"], (d for d in range(len(self.dims)) if d not in dropped)))
        self.batch = [u for u in range(len(self.update_dims)) if u not in self.window]
        pairs = zip(op["scatter_indices_batching_dims"], op["input_batching_dims"])
        self.paired = {self.batch[k - (k > op["index_vector_dim"])]: d for k, d in pairs}
        sizes = {d: self.update_dims[u] for u, d in self.window.items()}
        self.window_sizes = tuple(sizes.get(d, 1) for d in range(len(self.dims)))
        self.moving = [d for d in self.indexed if self.window_sizes[d] != self.dims[d]]  # where windows start apart
        repeating = [u for u in self.batch if u not in self.paired]
        is_promised = trusts_unique and op["unique_indices"]
        self.may_collide = not is_promised and self.sizes(repeating) != (1,) * len(repeating)

    def sizes(self, dimensions: Sequence[int]) -> Index:
        return tuple(self.update_dims[u] for u in dimensions)

    def separates(self, u: int) -> bool:
        """Whether two updates that differ in this dimension of theirs never meet in one element."""
        return not self.may_collide or u in self.paired or (u in self.window and self.window[u] not in self.moving)


@dataclass(frozen=True, slots=True)
class Owners:
    """Each of `count` workers applies only the updates that land in its `span` of one dimension of the operand."""

    dimension: int
    count: Dim
    span: int


@dataclass(kw_only=True)
class OrderedScatterSchedule(Schedule):
    """The dimensions of the updates, from the outermost loops to the innermost."""

    shared: list[int]
    serial: list[int]
    inner: list[int]
    shared_nest: Nest
    inner_nest: Nest
    owners: Owners | None = None


@dataclass(kw_only=True)
class AtomicScatterSchedule(Schedule):
    updates: Nest
    atomic: str | None  # the computation as one instruction; without that, a compare-and-swap loop


@dataclass(kw_only=True)
class OverwriteSchedule(Schedule):
    """The scratch holds, for each place, the number of the last update that goes there."""

    claiming: list[int]  # the dimensions of the updates that decide whether two of them meet
    contested: list[int]  # the dimensions of the operand that those run along


def _access(op: Instruction, k: int) -> Access:
    axes = ScatterAxes(op)
    if k < len(axes.arrays):
        return Access.IN_PLACE
    return Access.MANY if k == len(axes.arrays) and product(axes.window_sizes) != 1 else Access.ONCE


def _schedule(fusion: Fusion, machine: Machine, options: Options) -> Schedule:
    op = fusion.heroes[0]
    axes = ScatterAxes(op, trusts_unique=machine.is_gpu)  # a CPU keeps the order even if that promise is broken
    if not machine.is_gpu:
        return _in_tasks(fusion, axes, machine)
    if axes.may_collide and _overwrites(op):
        return _last_wins(axes, machine)
    array = axes.arrays[0].array
    atomic = _native_atomic(op)
    fills_words = array.bytes % U32.bytes == 0  # a narrow element is swapped with the word around it
    if axes.may_collide and len(axes.arrays) == 1 and (atomic or (fills_words and not array.dtype.is_complex)):
        nest = Nest(axes.update_dims or (1,))
        return AtomicScatterSchedule(
            summary=f"scatter by {f'atomic {atomic}' if atomic else 'compare-and-swap'}: {nest.describe(machine)}",
            reason="updates may meet in one element, and may reach it in any order"
            + ("" if atomic else "; no one instruction does this computation on this type"),
            updates=nest,
            atomic=atomic,
        )
    return _in_threads(axes, machine)


def _in_tasks(fusion: Fusion, axes: ScatterAxes, machine: Machine) -> Schedule:
    last = max((u for u in axes.batch if axes.update_dims[u] != 1), default=-1)
    shared = [u for u in range(last + 1) if axes.separates(u)]
    serial = [u for u in axes.batch if u not in shared]
    inner = [u for u in axes.window if u not in shared]
    dims = _runs(axes, inner)
    is_contiguous = bool(inner) and product(axes.dims[axes.window[inner[-1]] + 1 :]) == 1
    lanes = lanes_for(machine, dims, fusion.widest, registers=4) if is_contiguous else 1
    work = fusion.group.work + 2 * elements(axes.update_dims) + _INDEX_WORK * elements(axes.sizes(shared + serial))
    shared_nest, inner_nest, owners = share(machine, axes.sizes(shared), 1, work), Nest(dims, lanes), None
    wanted = work // TASK_WORK // estimate(shared_nest.parts)
    if wanted > 1 and elements(dims) >= 2 * _LEAST_STRIP and all(map(axes.separates, inner)):
        inner_nest = cut(dims, lanes, max(_LEAST_STRIP, elements(dims) // wanted))
    elif axes.may_collide and serial:
        owners = _owners(axes, min(wanted, _MOST_OWNERS, elements(dims) // _WINDOW_PER_OWNER))
    tasks = shared_nest.parts * inner_nest.parts * (owners.count if owners else 1)
    return OrderedScatterSchedule(
        summary=f"scatter in place: {counted(tasks, 'task')}, {counted(lanes, 'lane')}",
        reason=_why_ordered(axes, "task", tasks, owners),
        shared=shared,
        serial=serial,
        inner=inner,
        shared_nest=shared_nest,
        inner_nest=inner_nest,
        owners=owners,
    )


def _in_threads(axes: ScatterAxes, machine: Machine) -> Schedule:
    shared = [u for u in range(len(axes.update_dims)) if axes.separates(u)]
    inner = [u for u in axes.window if u not in shared]
    threads = elements(axes.sizes(shared))
    owners = _owners(axes, _GPU_THREADS // max(1, threads)) if axes.may_collide else None
    nest = Nest((owners.count if owners else 1, *axes.sizes(shared)))
    return OrderedScatterSchedule(
        summary=f"scatter by plain stores: {nest.describe(machine)}",
        reason=_why_ordered(axes, "thread", product(nest.dims), owners)
        + ("; no atomic can update such elements whole" if axes.may_collide else ""),
        shared=shared,
        serial=[u for u in axes.batch if u not in shared],
        inner=inner,
        shared_nest=nest,
        inner_nest=Nest(axes.sizes(inner)),
        owners=owners,
    )


def _last_wins(axes: ScatterAxes, machine: Machine) -> Schedule:
    claiming = [u for u in range(len(axes.update_dims)) if u in axes.paired or not axes.separates(u)]
    contested = sorted({*axes.moving, *axes.paired.values()})
    dtype = U32 if bounds(product(axes.sizes(axes.batch)))[1] < 2**31 else U64
    nest = Nest(axes.update_dims)
    return OverwriteSchedule(
        summary=f"scatter, the last update wins: claims by atomic max, then {nest.describe(machine)}",
        reason="updates may meet in one element, so they first settle which is the last, and only that one is stored",
        scratch=[ArrayShape(dtype, tuple(axes.dims[d] for d in contested))],
        claiming=claiming,
        contested=contested,
    )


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


def _owners(axes: ScatterAxes, wanted: int) -> Owners | None:
    """They divide the longest indexed dimension that no window reaches along."""
    candidates = [d for d in axes.moving if axes.window_sizes[d] == 1 and estimate(axes.dims[d]) > 1]
    if wanted < 2 or not candidates:
        return None
    d = max(candidates, key=lambda d: estimate(axes.dims[d]))
    if not isinstance(size := axes.dims[d], int):
        return None
    span = -(-size // wanted)
    return Owners(d, ceil_div(size, span), span)


def _why_ordered(axes: ScatterAxes, worker: str, workers: Dim, owners: Owners | None) -> str:
    if not axes.may_collide:
        return "no two updates meet in one element, so any order gives the same result"
    if owners:
        owned = f"{owners.span} of the operand's dimension {owners.dimension}"
        return f"updates may meet in one element, so each {worker} owns {owned} and applies, in order, what lands there"
    if workers == 1:
        return f"updates may meet in one element, so one {worker} applies them in order"
    return f"each {worker} applies its updates in order, and they cannot meet those of another"


def _overwrites(op: Instruction) -> bool:
    computation = op["to_apply"]
    results = computation.root.operands if computation.root.opcode == "tuple" else [computation.root]
    return list(results) == list(computation.parameters[len(results) :])


def _native_atomic(op: Instruction) -> str | None:
    steps = monoids(op["to_apply"])
    if not steps or len(steps) > 1 or steps[0].dtype.part.bits < 32:
        return None
    of_integers = {"maximum": "max", "minimum": "min", "and": "and", "or": "or", "xor": "xor"}
    return {"add": "add", **(of_integers if steps[0].dtype.is_integer else {})}.get(steps[0].opcode)


HEROES["scatter"] = Hero(_schedule, _access)
