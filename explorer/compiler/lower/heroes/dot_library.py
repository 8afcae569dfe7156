"""The calls of BLAS for a dot."""

from __future__ import annotations

import numpy as np

from explorer.base.dtypes import S32, U8
from explorer.base.symbolic import Dim, ceil_div, delinearise, linearise, product
from explorer.compiler.loops.ir import Value
from explorer.compiler.lower.kernel import Kernel, kernel_of
from explorer.compiler.plan.heroes.contraction import Factor
from explorer.compiler.plan.heroes.dot_blocks import part_size
from explorer.compiler.plan.heroes.dot_library import ROUTINES, LibrarySchedule, offset_of


@kernel_of(LibrarySchedule)
def library_call(kernel: Kernel, s: LibrarySchedule) -> None:
    """BLAS goes by columns, so it is asked for the transpose: right times left. It takes all by reference."""
    c, dtype = s.contraction, s.contraction.dtype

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
        return b.view(g.inputs[factor.source], offset_of(c, factor, batch, position, 0) * dtype.bytes, dtype.part)

    grid = (c.batches, ceil_div(c.rows, s.tile_rows), ceil_div(c.columns, s.tile_columns))
    with kernel.launch() as g, g.b.loop("task", product(grid), "task") as task:
        b, (batch, down, across) = g.b, delinearise(task.index, grid)
        row, column = down * s.tile_rows, across * s.tile_columns
        corner = linearise((batch, row, column), (c.batches, c.rows, c.columns))
        b.call(
            ROUTINES[dtype],
            flag(s.right.lies_along_depth),
            flag(not s.left.lies_along_depth),
            count("columns", part_size(c.columns, s.tile_columns, column)),
            count("rows", part_size(c.rows, s.tile_rows, row)),
            count("depth", product(c.depth)),
            number(1),
            start(c.right, column),
            count("right.stride", s.right.leading),
            start(c.left, row),
            count("left.stride", s.left.leading),
            number(0),
            b.view(g.outputs[c.op][0], corner * dtype.bytes, dtype.part),
            count("result.stride", c.columns),
        )
