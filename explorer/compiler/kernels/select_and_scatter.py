"""select-and-scatter, turned round: each window notes its choice, and then each element collects what chose it.

A choice is a position within the window's spans, or else their product. Padding and holes are never chosen.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product as cross
from typing import NamedTuple

from explorer.base.dtypes import S32, S64, U8, DType, signed_of
from explorer.base.symbolic import Dim, Index, ceil_div, linearise, product, provably_less, reshape_index
from explorer.compiler.loops.ir import Buffer, Value
from explorer.compiler.lower import elements
from explorer.compiler.lower.elements import Element, flatten, real, regroup
from explorer.compiler.lower.folds import has_gaps, is_element, serial
from explorer.compiler.lower.kernel import KernelBuilder, KernelFunction, Nest
from explorer.compiler.lower.movement import all_of, lands
from explorer.compiler.lower.schedule import Schedule
from explorer.compiler.plan import indexing
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.heroes import window_reads
from explorer.compiler.plan.sizes import dims_of, squeezed, volume
from explorer.hlo.attributes import WindowDimension
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import ArrayShape

STEP_WORK = 4  # for one element of one window, in the units of `roles.cost`


class Notes(NamedTuple):
    buffers: Sequence[Buffer]
    position: Callable[[Index], Dim]  # of a window's


def spans(window: Sequence[WindowDimension]) -> list[int]:
    """How far a window reaches, holes and all."""
    return [(w.size - 1) * w.window_dilation + 1 for w in window]


def overlaps(window: Sequence[WindowDimension]) -> list[int]:
    """The most windows that reach over one element."""
    return [-(-span // w.stride) for span, w in zip(spans(window), window)]


def minor_window(op: Instruction) -> WindowDimension:
    """The windows along the dimension in which neighbours lie."""
    return next((w for w, size in zip(op["window"][::-1], op.dims[::-1]) if size != 1), WindowDimension(1))


def note_dtypes(op: Instruction, choice: DType) -> list[DType]:
    """A source that is computed is noted beside the choice."""
    return [choice] if op.operands[1].opcode == "parameter" else [choice, op.dtype]


def in_two_launches(fusion: Fusion, nest: Callable[[Index, int], Nest], phases: int, may_use_bytes: bool) -> Schedule:
    """`nest` shares out loops of some work. A step takes `phases` neighbours, so lanes meet neighbouring windows."""
    op = fusion.heroes[0]
    source, positions = op.operands[1].dims, volume(spans(op["window"]))
    choice = U8 if positions < 2**8 and may_use_bytes else S32 if positions < 2**31 else S64
    groups = (*fusion.dims[:-1], *(ceil_div(size, phases) for size in fusion.dims[-1:]))
    windows = nest(squeezed(source), STEP_WORK * window_reads(op))
    results = nest(groups, STEP_WORK * volume([*fusion.dims, *overlaps(op["window"])]))

    def emit(kernel: KernelBuilder) -> None:
        with kernel.launch("select") as g:
            notes = Notes(g.scratch, lambda index: linearise(index, source))
            windows.each(g.b, lambda at: note(g, op, reshape_index(at, windows.dims, source), notes))
        with kernel.launch("collect") as g:
            notes = notes._replace(buffers=g.scratch)
            g.sources[op] = lambda index: collected(g, op, index, notes)
            results.each(g.b, lambda index: collect(g, index, phases))

    return Schedule(
        f"select: {windows.describe()}; then collect: {results.describe()}",
        "each window notes its choice, and each element then collects from the windows that chose it, "
        "in order: nothing is written twice, so windows may overlap",
        emit,
        [ArrayShape(dtype, source) for dtype in note_dtypes(op, choice)],
    )


def note(g: KernelFunction, op: Instruction, index: Index, notes: Notes) -> None:
    choices, *values = notes.buffers
    g.b.store(choices, notes.position(index), _choice(g, op, index, choices.element))
    for buffer in values:
        elements.store(g.b, buffer, notes.position(index), g.read(op.operands[1], index))


def collect(g: KernelFunction, index: Index, phases: int) -> None:
    dims = g.fusion.dims or (1,)
    places = [(*index[:-1], index[-1] * phases + phase) for phase in range(phases)]  # each has other windows
    if provably_less(places[-1][-1], dims[-1]):  # stores that follow each other can become one
        for place, op in cross(places, g.fusion.outputs):
            g.read_all(op, reshape_index(place, dims, dims_of(op)))
    for place in places:
        with g.b.when(g.b.less(place[-1], dims[-1])):
            g.write_outputs(place, dims)


def _choice(g: KernelFunction, op: Instruction, index: Index, stored: DType) -> Value:
    b, window, operand = g.b, op["window"], op.operands[0]
    # As wide as the elements, so that one mask serves both selects.
    dtype = max(stored, signed_of(max(32, op.dtype.part.bits)), key=lambda dtype: dtype.bits)
    none = b.const(product(spans(window)), dtype)

    def step(offsets: Index, carried: list[Value]) -> list[Value]:
        position = indexing.window_position(window, index, offsets)

        def challenge() -> list[Value]:
            choice, (best,) = carried[0], regroup(carried[1:], [op.dtype])
            candidate = g.read(operand, indexing.undilated(window, position))
            stays = real(g.apply(op, op["select"], [best, candidate])[0])
            stays = stays & b.prim("ne", choice, none) if has_gaps(window) else stays
            here = linearise([k * w.window_dilation for k, w in zip(offsets, window)], spans(window))
            return flatten([b.select(stays, choice, b.index(here, dtype)), elements.select(b, stays, best, candidate)])

        return b.choose(is_element(b, window, position, operand.dims), challenge, lambda: carried)

    if has_gaps(window):
        first = flatten([none, elements.constant(b, 0, op.dtype)])
    else:  # the first element then challenges itself, which changes nothing
        corner = g.read(operand, indexing.window_position(window, index, [0] * len(window)))
        first = flatten([b.const(0, dtype), corner])
    return b.convert(serial(b, [w.size for w in window], first, step)[0], stored)


def collected(g: KernelFunction, op: Instruction, index: Index, notes: Notes) -> list[Element]:
    b, window, (_, source, first) = g.b, op["window"], op.operands
    position = [i * w.base_dilation + w.low for i, w in zip(index, window)]
    counts, reach = overlaps(window), spans(window)
    choices, *values = notes.buffers
    dtype = max(choices.element, signed_of(32), key=lambda dtype: dtype.bits)

    def step(steps: Index, total: list[Value]) -> list[Value]:
        back = [count - 1 - k for count, k in zip(counts, steps)]
        which = tuple(p // w.stride - k for p, w, k in zip(position, window, back))
        offsets = [p % w.stride + k * w.stride for p, w, k in zip(position, window, back)]

        def add() -> list[Value]:
            choice = b.convert(b.load(choices, notes.position(which)), dtype)
            is_chosen = b.prim("eq", choice, b.index(linearise(offsets, reach), dtype))
            update = elements.load(b, values[0], notes.position(which), op.dtype) if values else g.read(source, which)
            (old,) = regroup(total, [op.dtype])
            return flatten([elements.select(b, is_chosen, g.apply(op, op["scatter"], [old, update])[0], old)])

        covers = [lands(b, i, size) & b.less(k, span) for i, size, k, span in zip(which, source.dims, offsets, reach)]
        return b.choose(all_of(b, covers), add, lambda: total)

    return regroup(serial(b, counts, flatten([g.read(first, ())]), step, "window"), [op.dtype])
