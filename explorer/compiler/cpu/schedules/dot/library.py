"""A large dot as calls of the BLAS that SciPy has, one for each tile of the result."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from explorer.base.dtypes import S32, U8
from explorer.base.symbolic import Dim, Var, ceil_div, delinearise, estimate, linearise, product
from explorer.base.units import counted
from explorer.compiler.cpu.blas import ROUTINES
from explorer.compiler.cpu.schedules.dot.tiling import part_size, wanted_tasks
from explorer.compiler.cpu.tasks import even_part
from explorer.compiler.kernels.dot.contraction import Contraction, Factor, stride_of
from explorer.compiler.kernels.dot.ops import as_contraction
from explorer.compiler.loops.ir import Value
from explorer.compiler.loops.machine import Machine
from explorer.compiler.lower.kernel import KernelBuilder
from explorer.compiler.lower.schedule import Schedule, takes
from explorer.compiler.plan import indexing
from explorer.compiler.plan.facts import Fusion

# The library gains a few percent, and only on tiles this large. There must be enough of them for the cores.
_SHORTEST_SIDE = 512
_FEWEST_CALLS = 8
_LARGEST_COUNT = 2**31 - 1


class _Matrix(NamedTuple):
    """A factor as BLAS takes it."""

    lies_along_depth: bool
    leading: int  # the stride that is not 1


@takes("dot", precedence=4)
def library_calls(fusion: Fusion, machine: Machine) -> Schedule | None:
    """An epilogue would need a pass of its own, which takes back what the library gains."""
    c = as_contraction(fusion.heroes[0])
    sides = (c.rows, c.columns, product(c.depth))
    if not machine.calls_blas or fusion.outputs != [c.op] or c.op.dtype not in ROUTINES:
        return None
    if not all(isinstance(side, int) and _SHORTEST_SIDE <= side <= _LARGEST_COUNT for side in sides):
        return None
    left, right = _as_matrix(c, c.left), _as_matrix(c, c.right)
    if left is None or right is None:
        return None
    rows, columns, down, across = estimate(c.rows), estimate(c.columns), 1, 1
    while estimate(c.batches) * down * across < wanted_tasks(c.work):
        if max(rows // down, columns // across) < 2 * _SHORTEST_SIDE:
            break
        down, across = (2 * down, across) if rows // down >= columns // across else (down, 2 * across)
    tile_rows, tile_columns = even_part(rows, -(-rows // down), 16), even_part(columns, -(-columns // across), 16)
    calls = estimate(c.batches) * -(-rows // tile_rows) * -(-columns // tile_columns)
    if calls < _FEWEST_CALLS:
        return None
    return Schedule(
        f"dot, BLAS {ROUTINES[c.op.dtype]}: {counted(calls, 'call')} on tiles of {tile_rows}x{tile_columns}",
        "for a large product with no epilogue the library is a little faster; each call has one thread and a "
        "tile fixed by the shape, so the bits do not depend on the cores; library_calls=False shows the loops",
        partial(_emit, c, left, right, tile_rows, tile_columns),
    )


def _offset_of(c: Contraction, factor: Factor, batch: Dim, position: Dim, step: Dim) -> Dim:
    return factor.offset(factor.place(c.index_for(factor, batch, position), delinearise(step, c.depth)).at)


def _as_matrix(c: Contraction, factor: Factor) -> _Matrix | None:
    source = factor.operand
    while source.opcode in indexing.REARRANGEMENTS:
        source = source.operands[0]
    if source.opcode != "parameter" or source.dtype is not c.op.dtype:
        return None
    size, depth = estimate(product(c.extents(factor))), estimate(product(c.depth))
    position, step = Var("position", below=size), Var("step", below=depth)
    offset = _offset_of(c, factor, Var("batch", below=c.batches).expr, position.expr, step.expr)
    across, along = stride_of(offset, position), stride_of(offset, step)
    for unit, leading, least in ((along, across, depth), (across, along, size)):
        if unit == 1 and isinstance(leading, int) and least <= leading <= _LARGEST_COUNT:
            return _Matrix(along == 1, leading)
    return None


def _emit(
    c: Contraction, left: _Matrix, right: _Matrix, tile_rows: int, tile_columns: int, kernel: KernelBuilder
) -> None:
    """BLAS goes by columns, so it is asked for the transpose: right times left. It takes all by reference."""
    dtype = c.dtype

    def count(name: str, value: Dim) -> Value:
        with b.at(b.lineage, name):
            cell = b.alloc(S32, 1)
            b.store(cell, 0, b.index(value, S32))
        return cell

    def flag(is_transposed: bool) -> Value:
        return b.table(np.frombuffer(b"T" if is_transposed else b"N", np.uint8), U8)

    def number(value: int) -> Value:
        return b.table(np.array([value, 0], dtype.part.numpy), dtype.part)

    def start(factor: Factor, position: Dim) -> Value:
        return b.view(g.inputs[factor.source], _offset_of(c, factor, batch, position, 0) * dtype.bytes, dtype.part)

    grid = (c.batches, ceil_div(c.rows, tile_rows), ceil_div(c.columns, tile_columns))
    with kernel.launch() as g, g.b.loop("task", product(grid), "task") as task:
        b, (batch, down, across) = g.b, delinearise(task.index, grid)
        row, column = down * tile_rows, across * tile_columns
        corner = linearise((batch, row, column), (c.batches, c.rows, c.columns))
        b.call(
            ROUTINES[dtype],
            flag(right.lies_along_depth),
            flag(not left.lies_along_depth),
            count("columns", part_size(c.columns, tile_columns, column)),
            count("rows", part_size(c.rows, tile_rows, row)),
            count("depth", product(c.depth)),
            number(1),
            start(c.right, column),
            count("right.stride", right.leading),
            start(c.left, row),
            count("left.stride", left.leading),
            number(0),
            b.view(g.outputs[c.op][0], corner * dtype.bytes, dtype.part),
            count("result.stride", c.columns),
        )
