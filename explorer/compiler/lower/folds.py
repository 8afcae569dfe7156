"""What one element is, for the ops that fold many into it: a serial loop, in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from explorer.base.dtypes import DType
from explorer.base.symbolic import Dim, Index, product
from explorer.compiler.loops.builder import LoopBuilder
from explorer.compiler.loops.ir import Value
from explorer.compiler.lower import elements, elementwise
from explorer.compiler.lower.elements import Element, flatten, real, regroup
from explorer.compiler.lower.generator import Generator, element_of
from explorer.compiler.lower.movement import all_of, lands
from explorer.compiler.lower.reducers import Reducer
from explorer.compiler.plan import indexing
from explorer.compiler.plan.reductions import product_dtype, reduced_dimensions, reduced_dims
from explorer.hlo.attributes import WindowDimension
from explorer.hlo.ir import Instruction

_MOST_TAPS = 9  # of a window that is written out
Step = Callable[[Index, list[Value]], Sequence[Value]]


def serial(
    b: LoopBuilder, dims: Sequence[Dim], first: Sequence[Value], step: Step, name: str = "k", most_unrolled: int = 4
) -> list[Value]:
    """Nested loops over `dims` that carry values through `step`."""
    total = product(dims)
    is_tiny = isinstance(total, int) and total <= most_unrolled

    def nest(index: Index, carried: list[Value]) -> list[Value]:
        if len(index) == len(dims):
            return list(step(index, carried))
        with b.loop(name, dims[len(index)], "unrolled" if is_tiny else "serial", carried) as loop:
            loop.yields = nest((*index, loop.index), loop.carried)
        return loop.results

    return list(first) if total == 0 else nest((), list(first))


@element_of("reduce")
def reduce(g: Generator, op: Instruction, index: Index) -> list[Element]:
    reducer = Reducer(g, op)

    def step(inner: Index, total: list[Value]) -> list[Value]:
        return reducer.merge(total, reducer.read(indexing.interleave(index, inner, reduced_dimensions(op))))

    return reducer.finish(serial(g.b, reduced_dims(op), reducer.first(), step), from_neutral=False)


@element_of("reduce-window")
def reduce_window(g: Generator, op: Instruction, index: Index) -> list[Element]:
    """Padding and the holes of a dilation are skipped."""
    b, reducer, window = g.b, Reducer(g, op), op["window"]
    sizes, dims = [w.size for w in window], op.operands[0].dims

    def take(offsets: Index, total: list[Value]) -> list[Value]:
        source = indexing.undilated(window, indexing.window_position(window, index, offsets))
        return reducer.merge(total, reducer.read(source))

    def is_inside(offsets: Sequence[Dim]) -> Value:
        return is_element(b, window, indexing.window_position(window, index, offsets), dims)

    def checked() -> list[Value]:
        def step(offsets: Index, total: list[Value]) -> list[Value]:
            return b.choose(is_inside(offsets), lambda: take(offsets, total), lambda: total)

        return serial(b, sizes, first, step)

    first = reducer.first()
    if not g.splits_borders or not _has_plain_interior(op):
        return reducer.finish(checked(), from_neutral=False)
    is_whole = is_inside([0] * len(sizes)) & is_inside([size - 1 for size in sizes])
    totals = b.choose(is_whole, lambda: serial(b, sizes, first, take, most_unrolled=_MOST_TAPS), checked)
    return reducer.finish(totals, from_neutral=False)


def has_gaps(window: Sequence[WindowDimension]) -> bool:
    return any(w.low > 0 or w.high > 0 or w.base_dilation > 1 for w in window)


def is_element(b: LoopBuilder, window: Sequence[WindowDimension], position: Index, dims: Index) -> Value:
    """Whether a position in a window is neither padding nor a hole."""
    sides = zip(position, dims, window)
    return all_of(b, [lands(b, p, size, w.base_dilation) for p, size, w in sides if has_gaps([w])])


def _has_plain_interior(op: Instruction) -> bool:
    """Whether the windows that need no checks are worth a second copy of the code."""
    window, inputs = op["window"], op.operands[: len(op.operands) // 2]
    return all(w.base_dilation == 1 for w in window) and all(x.opcode == "parameter" for x in inputs)


def multiply_add(g: Generator, dtype: DType, x: Element, y: Element, total: Element) -> Element:
    if dtype.is_float:
        return g.b.prim("fma", real(x), real(y), real(total))
    term = elementwise.apply(g.b, "multiply", dtype, [x, y], g.options)
    return elementwise.apply(g.b, "add", dtype, [total, term], g.options)


@element_of("dot")
def dot(g: Generator, op: Instruction, index: Index) -> Element:
    b, dtype = g.b, product_dtype(op)

    def step(contracted: Index, total: list[Value]) -> list[Value]:
        sides = zip(op.operands, indexing.dot_operands(op, index, contracted))
        x, y = (elementwise.convert(b, g.read(side, at), side.dtype, dtype) for side, at in sides)
        return flatten([multiply_add(g, dtype, x, y, regroup(total, [dtype])[0])])

    total = serial(b, indexing.contracted_dims(op), flatten([elements.constant(b, 0, dtype)]), step)
    return elementwise.convert(b, regroup(total, [dtype])[0], dtype, op.dtype)
