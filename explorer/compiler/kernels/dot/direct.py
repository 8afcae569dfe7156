"""A contraction without tiles: a lane or a thread takes one sum, from its start to its end."""

from __future__ import annotations

from functools import partial

from explorer.base.symbolic import Index, delinearise, product, reshape_index
from explorer.compiler.kernels.dot.contraction import Contraction
from explorer.compiler.kernels.dot.products import Products, contraction_schedule
from explorer.compiler.loops.ir import Value
from explorer.compiler.lower.elements import flatten
from explorer.compiler.lower.folds import serial
from explorer.compiler.lower.kernel import Nest
from explorer.compiler.lower.schedule import Schedule

_TINY = 512  # products


def why_no_tiles(c: Contraction) -> str | None:
    """Where no machine gains by them."""
    op = c.op
    if op.opcode == "convolution" and op["feature_group_count"] * op["batch_group_count"] > 1 and c.columns == 1:
        return "each group has one output feature, so no patch of the image is used twice"
    return "it has too few products for tiles to pay" if c.work <= _TINY else None


def sum_by_sum(c: Contraction, nest: Nest, splits: int, reason: str) -> Schedule:
    """The nest runs over the splits and the results."""

    def visit(p: Products, merged: Index) -> None:
        place = reshape_index(merged, nest.dims, (splits, *c.dims))
        split, index, zero = place[0], place[1:], flatten([p.zero])

        def add(step: Index, total: list[Value]) -> list[Value]:
            return p.add_outer([p.read(c.left, index, step)], [p.read(c.right, index, step)], total)

        if splits == 1:
            total = serial(p.b, c.depth, zero, add)
        else:
            first, count = p.share_of(product(c.depth), split)
            total = serial(p.b, [count], zero, lambda k, total: add(delinearise(first + k[0], c.depth), total))
        p.finish(split, index, p.sums(total)[0])

    summary = f"a sum for each result: {nest.describe()}"
    return contraction_schedule(c, summary, reason, splits, lambda p: nest.each(p.b, partial(visit, p)))
