"""A large dot as calls of the BLAS that SciPy has, one for each tile of the result."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from explorer.base.dtypes import C64, C128, F32, F64
from explorer.base.symbolic import Dim, Var, delinearise, estimate, product
from explorer.base.units import counted
from explorer.compiler.plan import indexing
from explorer.compiler.plan.heroes.contraction import Contraction, ContractionSchedule, Factor, stride_of
from explorer.compiler.plan.heroes.dot_blocks import even_part, wanted_tasks
from explorer.compiler.plan.schedule import Schedule

if TYPE_CHECKING:
    from explorer.compiler.plan.facts import Fusion

ROUTINES = {F32: "sgemm", F64: "dgemm", C64: "cgemm", C128: "zgemm"}
# The library gains a few percent, and only on tiles this large. There must be enough of them for the cores.
_SHORTEST_SIDE = 512
_FEWEST_CALLS = 8
_LARGEST_COUNT = 2**31 - 1


class Matrix(NamedTuple):
    """A factor as BLAS takes it."""

    lies_along_depth: bool
    leading: int  # the stride that is not 1


@dataclass(kw_only=True)
class LibrarySchedule(ContractionSchedule):
    left: Matrix
    right: Matrix
    tile_rows: int
    tile_columns: int


def offset_of(c: Contraction, factor: Factor, batch: Dim, position: Dim, step: Dim) -> Dim:
    return factor.offset(factor.place(c.index_for(factor, batch, position), delinearise(step, c.depth)).at)


def _as_matrix(c: Contraction, factor: Factor) -> Matrix | None:
    source = factor.operand
    while source.opcode in indexing.REARRANGEMENTS:
        source = source.operands[0]
    if source.opcode != "parameter" or source.dtype is not c.op.dtype:
        return None
    size, depth = estimate(product(c.extents(factor))), estimate(product(c.depth))
    position, step = Var("position", below=size), Var("step", below=depth)
    offset = offset_of(c, factor, Var("batch", below=c.batches).expr, position.expr, step.expr)
    across, along = stride_of(offset, position), stride_of(offset, step)
    for unit, leading, least in ((along, across, depth), (across, along, size)):
        if unit == 1 and isinstance(leading, int) and least <= leading <= _LARGEST_COUNT:
            return Matrix(along == 1, leading)
    return None


def library_schedule(c: Contraction, fusion: Fusion) -> Schedule | None:
    """An epilogue would need a pass of its own, which takes back what the library gains."""
    sides = (c.rows, c.columns, product(c.depth))
    if fusion.outputs != [c.op] or c.op.dtype not in ROUTINES:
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
    return LibrarySchedule(
        summary=f"dot, BLAS {ROUTINES[c.op.dtype]}: {counted(calls, 'call')} on tiles of {tile_rows}x{tile_columns}",
        reason="for a large product with no epilogue the library is a little faster; each call has one thread and a "
        "tile fixed by the shape, so the bits do not depend on the cores; library_calls=False shows the loops",
        contraction=c,
        left=left,
        right=right,
        tile_rows=tile_rows,
        tile_columns=tile_columns,
    )
