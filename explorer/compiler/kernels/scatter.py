"""scatter, in place. As in XLA, a window that lies partly outside the operand is dropped whole.

Workers get updates that cannot meet; on a GPU, atomics may settle those that do.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from explorer.base.dtypes import S32, S64, U32, U64
from explorer.base.symbolic import Dim, Index, bounds, ceil_div, estimate, linearise, maximum, minimum, product
from explorer.compiler.loops.ir import Value
from explorer.compiler.lower import elements
from explorer.compiler.lower.elements import Element, real
from explorer.compiler.lower.kernel import KernelFunction
from explorer.compiler.lower.movement import all_of, clamped_start
from explorer.compiler.plan.indexing import index_vector_element
from explorer.hlo.ir import Instruction

Coordinates = Mapping[int, Dim]  # by dimension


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
class Ownership:
    """Each of `count` workers applies only the updates that land in its `span` of one dimension of the operand."""

    dimension: int
    count: Dim
    span: int


def choose_owners(axes: ScatterAxes, wanted: int) -> Ownership | None:
    """They divide the longest indexed dimension that no window reaches along."""
    candidates = [d for d in axes.moving if axes.window_sizes[d] == 1 and estimate(axes.dims[d]) > 1]
    if wanted < 2 or not candidates:
        return None
    d = max(candidates, key=lambda d: estimate(axes.dims[d]))
    if not isinstance(size := axes.dims[d], int):
        return None
    span = -(-size // wanted)
    return Ownership(d, ceil_div(size, span), span)


def why_ordered(axes: ScatterAxes, worker: str, workers: Dim, owners: Ownership | None) -> str:
    if not axes.may_collide:
        return "no two updates meet in one element, so any order gives the same result"
    if owners:
        owned = f"{owners.span} of the operand's dimension {owners.dimension}"
        return f"updates may meet in one element, so each {worker} owns {owned} and applies, in order, what lands there"
    if workers == 1:
        return f"updates may meet in one element, so one {worker} applies them in order"
    return f"each {worker} applies its updates in order, and they cannot meet those of another"


class Scatter:
    """The code for single updates, inside one launch."""

    def __init__(self, g: KernelFunction) -> None:
        self.g, self.b, self.op = g, g.b, g.fusion.heroes[0]
        self.axes = ScatterAxes(self.op)

    def aim(self, at: Coordinates, owners: Ownership | None = None, owner: Dim = 0) -> tuple[Value, Coordinates]:
        """Whether the update's window lies inside the operand, or the owner's part, and if so its corner."""
        b, axes = self.b, self.axes
        corner, inside = {}, []
        for k, d in enumerate(axes.indexed):
            start = real(self.g.read(axes.indices, self._start_index(at, k)))
            room = maximum(0, axes.dims[d] - axes.window_sizes[d] + 1)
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
        axes, start = self.axes, clamped_start(self.g)
        return {
            d: start(axes.indices, self._start_index(at, k), maximum(0, axes.dims[d] - axes.window_sizes[d]))
            for k, d in enumerate(axes.indexed)
        }

    def _start_index(self, at: Coordinates, k: int) -> Index:
        batch = tuple(at[u] for u in self.axes.batch)
        return index_vector_element(self.axes.indices, self.op["index_vector_dim"], batch, k)

    @contextmanager
    def landing(self, at: Coordinates, owners: Ownership | None = None, owner: Dim = 0) -> Iterator[Coordinates]:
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
            counters = {u: loops.enter_context(self.b.loop(name, self.axes.update_dims[u])).index for u in dimensions}
            visit({**at, **counters})
