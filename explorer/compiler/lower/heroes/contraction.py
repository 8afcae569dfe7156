"""What all kernels of dots and convolutions share: reading the factors, adding products, and the epilogue."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from explorer.base.dtypes import PRED, DType
from explorer.base.symbolic import Dim, Index, delinearise, linearise, minimum, product, reshape_index
from explorer.compiler.loops.builder import Builder
from explorer.compiler.loops.ir import Buffer, Value
from explorer.compiler.lower import elements, elementwise
from explorer.compiler.lower.elements import Complex, Element, flatten, regroup
from explorer.compiler.lower.folds import multiply_add, serial
from explorer.compiler.lower.kernel import Kernel, Launch, kernel_of
from explorer.compiler.lower.movement import all_of, lands
from explorer.compiler.plan.heroes.contraction import ContractionSchedule, Factor, Guard, Padded, Place
from explorer.compiler.plan.heroes.dot import DirectSchedule
from explorer.compiler.plan.nests import Nest, lanes_for, share
from explorer.compiler.plan.sizes import elements as count_of
from explorer.compiler.plan.sizes import squeezed
from explorer.hlo.ir import Instruction


def clamped(position: Dim, size: Dim, together: int) -> Dim:
    """Where a tile of `together` overhangs, it reads the last element again. Its sums there are never written."""
    return position if size % together == 0 else minimum(position, size - 1)


@dataclass(eq=False)
class Local:
    """An array of a kernel's own. Real and imaginary parts lie apart, so that vectors of each are contiguous."""

    b: Builder
    dtype: DType
    parts: list[Buffer]

    @classmethod
    def new(cls, b: Builder, name: str, dtype: DType, count: int) -> Local:
        with b.at(b.lineage, name):
            return cls(b, dtype, [b.alloc(dtype.part, count) for _ in range(1 + dtype.is_complex)])

    def load(self, position: Dim) -> Element:
        return regroup([self.b.load(part, position) for part in self.parts], [self.dtype])[0]

    def store(self, position: Dim, element: Element) -> None:
        for part, value in zip(self.parts, flatten([element]), strict=True):
            self.b.store(part, position, value)

    def load_neighbours(self, position: Dim, count: int) -> list[Element]:
        """In one access, outside any vector loop."""
        vectors = [self.b.load(part, position, count) for part in self.parts]
        scalars = [self.b.permute([vector], [k]) if count > 1 else vector for k in range(count) for vector in vectors]
        return regroup(scalars, [self.dtype] * count)

    def store_neighbours(self, position: Dim, neighbours: Sequence[Element]) -> None:
        b, count = self.b, len(neighbours)
        for k, part in enumerate(self.parts):
            vector, *rest = flatten(neighbours)[k :: len(self.parts)]
            for lane, value in enumerate(rest, 1):
                picks = [count if other == lane else other for other in range(count)]
                vector = b.permute([b.splat(vector, count), b.splat(value, count)], picks)
            b.store(part, position, vector)


class Products:
    """A contraction inside one launch."""

    def __init__(self, g: Launch, schedule: ContractionSchedule) -> None:
        self.g, self.b, self.splits = g, g.b, schedule.splits
        self.c, self.dtype = schedule.contraction, schedule.contraction.dtype

    @property
    def zero(self) -> Element:
        return elements.constant(self.b, 0, self.dtype)

    def holds(self, guards: Iterable[Guard]) -> Value:
        return all_of(self.b, [lands(self.b, *guard) for guard in guards])

    def in_result(self, index: Index) -> tuple[Place, Index]:
        """With the dimensions that the place is an index into."""
        return (self.c.result(index), self.c.op.dims) if self.c.result else (Place(index), self.c.dims)

    def read(
        self, factor: Factor, index: Index, step: Index, dtype: DType | None = None, only_if: Value | None = None
    ) -> Element:
        """Zero in the padding, and where `only_if` does not hold."""
        b, operand, wanted = self.b, factor.operand, dtype or self.dtype
        at, guards = factor.place(index, step)
        inside = all_of(b, [self.holds(guards), *([only_if] if only_if else [])])

        def element() -> list[Value]:
            if factor.padded:
                return flatten([elements.load(b, self.g.scratch[-1], factor.offset(at), wanted)])
            return flatten([elementwise.convert(b, self.g.read(operand, at), operand.dtype, wanted)])

        return regroup(b.choose(inside, element, lambda: flatten([elements.constant(b, 0, wanted)])), [wanted])[0]

    def add_product(self, x: Element, y: Element, total: Element) -> Element:
        if isinstance(x, Complex) and isinstance(y, Complex) and isinstance(total, Complex):
            real = self.b.prim("fma", -x.imag, y.imag, self.b.prim("fma", x.real, y.real, total.real))
            return Complex(real, self.b.prim("fma", x.imag, y.real, self.b.prim("fma", x.real, y.imag, total.imag)))
        return multiply_add(self.g, self.dtype, x, y, total)

    def add_outer(self, lefts: Iterable[Element], rights: Sequence[Element], totals: Sequence[Value]) -> list[Value]:
        """A tile of sums, by rows, after one step. A left that is read only when it is needed saves registers."""
        sums = iter(self.sums(totals))
        return flatten(self.add_product(x, y, next(sums)) for x in lefts for y in rights)

    def across_lanes(self, totals: Sequence[Value]) -> list[Value]:
        return [self.b.combine("or" if self.dtype is PRED else "add", total) for total in totals]

    def sums(self, values: Sequence[Value]) -> list[Element]:
        return regroup(values, [self.dtype] * (len(values) // (1 + self.dtype.is_complex)))

    def share_of(self, count: Dim, split: Dim) -> tuple[Dim, Dim]:
        """The first of `count` steps that a split takes, and how many."""
        first = split * count // self.splits
        return first, (split + 1) * count // self.splits - first

    def finish(self, split: Dim, index: Index, total: Element) -> None:
        if self.splits == 1:
            self.epilogue(index, total)
        else:
            position = linearise((split, *index), (self.splits, *self.c.dims))
            elements.store(self.b, self.g.scratch[0], position, total)

    def epilogue(self, index: Index, total: Element) -> None:
        (at, guards), dims = self.in_result(index)
        with self.b.when(self.holds(guards)):
            self.g.provide(self.c.op, [elementwise.convert(self.b, total, self.dtype, self.c.op.dtype)])
            self.g.write_outputs(at, dims)


@contextmanager
def contracting(kernel: Kernel, schedule: ContractionSchedule) -> Iterator[Products]:
    """The launch that multiplies, between those that the schedule's scratch needs."""
    c = schedule.contraction
    for factor in (c.left, c.right):
        if factor.padded:
            _pad(kernel, factor.operand, factor.padded, c.dtype)
    with kernel.launch("parts" if schedule.splits > 1 else "") as g:
        yield Products(g, schedule)
    if schedule.splits > 1:
        _add_parts(kernel, schedule)


def _nest(kernel: Kernel, dims: Index, dtype: DType, cost: int) -> Nest:
    return share(kernel.machine, dims, lanes_for(kernel.machine, dims, dtype, 2), cost * count_of(dims))


def _pad(kernel: Kernel, operand: Instruction, padded: Padded, dtype: DType) -> None:
    with kernel.launch("clear") as g:
        zero, nest = elements.constant(g.b, 0, dtype), _nest(kernel, (product(padded.dims),), dtype, 1)
        g.loops.each(nest, lambda index: elements.store(g.b, g.scratch[-1], index[0], zero))

    def copy(merged: Index) -> None:
        index = reshape_index(merged, nest.dims, operand.dims)
        position = linearise([first + i for first, i in zip(padded.corner, index)], padded.dims)
        element = elementwise.convert(g.b, g.read(operand, index), operand.dtype, dtype)
        elements.store(g.b, g.scratch[-1], position, element)

    inner = 1 + max(d for d, (size, given) in enumerate(zip(padded.dims, operand.dims)) if size != given)
    nest = _nest(kernel, (*operand.dims[: inner - 1], product(operand.dims[inner - 1 :])), dtype, 2)
    with kernel.launch("pad") as g:
        g.loops.each(nest, copy)


def _add_parts(kernel: Kernel, schedule: ContractionSchedule) -> None:
    c = schedule.contraction
    nest = _nest(kernel, squeezed(c.dims), c.dtype, schedule.splits)

    def visit(merged: Index) -> None:
        index = reshape_index(merged, nest.dims, c.dims)

        def add(split: Index, total: list[Value]) -> list[Value]:
            part = elements.load(g.b, g.scratch[0], linearise((*split, *index), (p.splits, *c.dims)), c.dtype)
            return flatten([elementwise.apply(g.b, "add", c.dtype, [*p.sums(total), part], g.options)])

        p.epilogue(index, p.sums(serial(g.b, [p.splits], flatten([p.zero]), add, "part"))[0])

    with kernel.launch("fold") as g:
        p = Products(g, schedule)
        g.loops.each(nest, visit)


@kernel_of(DirectSchedule)
def direct(kernel: Kernel, schedule: DirectSchedule) -> None:
    c = schedule.contraction

    def visit(merged: Index) -> None:
        place = reshape_index(merged, schedule.nest.dims, (schedule.splits, *c.dims))
        split, index, zero = place[0], place[1:], flatten([p.zero])

        def add(step: Index, total: list[Value]) -> list[Value]:
            return p.add_outer([p.read(c.left, index, step)], [p.read(c.right, index, step)], total)

        if schedule.splits == 1:
            total = serial(p.b, c.depth, zero, add)
        else:
            first, count = p.share_of(product(c.depth), split)
            total = serial(p.b, [count], zero, lambda k, total: add(delinearise(first + k[0], c.depth), total))
        p.finish(split, index, p.sums(total)[0])

    with contracting(kernel, schedule) as p:
        p.g.loops.each(schedule.nest, visit)
