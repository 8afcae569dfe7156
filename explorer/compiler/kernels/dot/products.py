"""What all kernels of dots and convolutions share: reading the factors, adding products, and the epilogue."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from explorer.base.dtypes import PRED, DType
from explorer.base.symbolic import Dim, Index, linearise, minimum, product, reshape_index
from explorer.compiler.kernels.dot.contraction import BorderCheck, Contraction, Factor, GuardedIndex, Padded
from explorer.compiler.loops.builder import LoopBuilder
from explorer.compiler.loops.ir import Buffer, Value
from explorer.compiler.lower import elements, elementwise
from explorer.compiler.lower.elements import Complex, Element, flatten, regroup
from explorer.compiler.lower.folds import multiply_add, serial
from explorer.compiler.lower.kernel import KernelBuilder, KernelFunction, Nest
from explorer.compiler.lower.movement import all_of, lands
from explorer.compiler.lower.schedule import Schedule
from explorer.compiler.plan.sizes import squeezed, volume
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import ArrayShape


def clamped(position: Dim, size: Dim, together: int) -> Dim:
    """Where a tile of `together` overhangs, it reads the last element again. Its sums there are never written."""
    return position if size % together == 0 else minimum(position, size - 1)


@dataclass(eq=False)
class Local:
    """An array of a kernel's own. Real and imaginary parts lie apart, so that vectors of each are contiguous."""

    b: LoopBuilder
    dtype: DType
    parts: list[Buffer]

    @classmethod
    def new(cls, b: LoopBuilder, name: str, dtype: DType, count: int) -> Local:
        return cls(b, dtype, [b.alloc(dtype.part, count, name=name) for _ in range(1 + dtype.is_complex)])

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

    def __init__(self, g: KernelFunction, c: Contraction, splits: int) -> None:
        self.g, self.b, self.c, self.dtype, self.splits = g, g.b, c, c.dtype, splits

    @property
    def zero(self) -> Element:
        return elements.constant(self.b, 0, self.dtype)

    def holds(self, guards: Iterable[BorderCheck]) -> Value:
        return all_of(self.b, [lands(self.b, *guard) for guard in guards])

    def in_result(self, index: Index) -> tuple[GuardedIndex, Index]:
        """With the dimensions that the place is an index into."""
        return (self.c.result(index), self.c.op.dims) if self.c.result else (GuardedIndex(index), self.c.dims)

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


def contraction_schedule(
    c: Contraction, summary: str, reason: str, splits: int, multiply: Callable[[Products], None]
) -> Schedule:
    """`multiply` builds the main launch. Any padded copy is made before it.

    With `splits` above 1, each takes a part of the depth and leaves its sums in the scratch, for a last launch.
    """
    copies, scratch = [(factor.operand, factor.padded) for factor in (c.left, c.right) if factor.padded], []
    if splits > 1:
        scratch.append(ArrayShape(c.dtype, (splits, *c.dims)))
        summary += f", the depth in {splits} parts"
        reason += "; the results are too few to share out, so the depth is cut too, by the shape alone"
    for _, padded in copies:
        scratch.append(ArrayShape(c.dtype, padded.dims))
        reason += "; a padded copy of the image spares the tests for its border"

    def emit(kernel: KernelBuilder) -> None:
        for operand, padded in copies:
            _pad(kernel, operand, padded, c.dtype)
        with kernel.launch("parts" if splits > 1 else "") as g:
            multiply(Products(g, c, splits))
        if splits > 1:
            _add_parts(kernel, c, splits)

    return Schedule(f"{c.op.opcode}, {summary}", reason, emit, scratch)


def _nest(kernel: KernelBuilder, dims: Index, dtype: DType, cost: int) -> Nest:
    return kernel.spread(kernel.machine, dims, dtype, 2, cost * volume(dims))


def _pad(kernel: KernelBuilder, operand: Instruction, padded: Padded, dtype: DType) -> None:
    with kernel.launch("clear") as g:
        zero, nest = elements.constant(g.b, 0, dtype), _nest(kernel, (product(padded.dims),), dtype, 1)
        nest.each(g.b, lambda index: elements.store(g.b, g.scratch[-1], index[0], zero))

    def copy(merged: Index) -> None:
        index = reshape_index(merged, nest.dims, operand.dims)
        position = linearise([first + i for first, i in zip(padded.corner, index)], padded.dims)
        element = elementwise.convert(g.b, g.read(operand, index), operand.dtype, dtype)
        elements.store(g.b, g.scratch[-1], position, element)

    inner = 1 + max(d for d, (size, given) in enumerate(zip(padded.dims, operand.dims)) if size != given)
    nest = _nest(kernel, (*operand.dims[: inner - 1], product(operand.dims[inner - 1 :])), dtype, 2)
    with kernel.launch("pad") as g:
        nest.each(g.b, copy)


def _add_parts(kernel: KernelBuilder, c: Contraction, splits: int) -> None:
    nest = _nest(kernel, squeezed(c.dims), c.dtype, splits)

    def visit(merged: Index) -> None:
        index = reshape_index(merged, nest.dims, c.dims)

        def add(split: Index, total: list[Value]) -> list[Value]:
            part = elements.load(g.b, g.scratch[0], linearise((*split, *index), (p.splits, *c.dims)), c.dtype)
            return flatten([elementwise.apply(g.b, "add", c.dtype, [*p.sums(total), part], g.options)])

        p.epilogue(index, p.sums(serial(g.b, [p.splits], flatten([p.zero]), add, "part"))[0])

    with kernel.launch("fold") as g:
        p = Products(g, c, splits)
        nest.each(g.b, visit)
