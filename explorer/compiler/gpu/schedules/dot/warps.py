"""One factor is a vector. A warp takes one result, with its threads along the depth."""

from __future__ import annotations

from functools import partial

from explorer.base.symbolic import Dim, ceil_div, delinearise, product
from explorer.base.units import counted
from explorer.compiler.gpu.grids import BLOCK, each_thread, in_turns
from explorer.compiler.gpu.schedules.dot.fetching import ENOUGH_THREADS, SHORTEST_SPLIT, factor_lanes
from explorer.compiler.kernels.dot.ops import as_contraction
from explorer.compiler.kernels.dot.products import Products, contraction_schedule
from explorer.compiler.loops.ir import Value
from explorer.compiler.loops.machine import WARP, Machine
from explorer.compiler.lower import elementwise
from explorer.compiler.lower.elements import flatten, regroup
from explorer.compiler.lower.schedule import Schedule, takes
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.sizes import volume


@takes("dot", "convolution", precedence=1)
def by_warps(fusion: Fusion, machine: Machine) -> Schedule | None:
    c = as_contraction(fusion.heroes[0])
    if 1 not in (c.rows, c.columns):
        return None
    c = c if c.rows == 1 else c.swapped()
    lanes = factor_lanes(c, c.right, True, 8)
    wanted = ENOUGH_THREADS // (volume(c.dims) * WARP)
    splits = max(1, min(wanted, 256, volume(c.depth) // (WARP * lanes * SHORTEST_SPLIT)))
    summary = f"a warp for each result: {counted(lanes, 'element')} a thread and step"
    reason = "one factor is a vector and the other lies along the depth, so a warp reads each of its rows coalesced"
    return contraction_schedule(c, summary, reason, splits, partial(_multiply, lanes))


def _multiply(lanes: int, p: Products) -> None:
    c, each = p.c, BLOCK // WARP
    warps, vectors = (p.splits, *c.dims), product(c.depth) // lanes

    def add(vector: Dim, number: Dim, totals: list[Value]) -> list[Value]:
        step = delinearise((first + vector) * lanes + lane.index, c.depth)
        return p.add_outer([p.read(c.left, tuple(index), step)], [p.read(c.right, tuple(index), step)], totals)

    with each_thread(p.b, ceil_div(product(warps), each)) as (block, thread):
        b, warp, member = p.b, block * each + thread // WARP, thread % WARP
        with b.when(b.less(warp, product(warps))):
            split, *index = delinearise(warp, warps)
            first, count = p.share_of(vectors, split)
            with b.loop("lane", lanes, "vector") as lane:
                totals = in_turns(b, "k", count, member, WARP, 4, flatten([p.zero]), add)
                lane.yields = p.across_lanes(totals) if lanes > 1 else totals
            (total,) = p.sums(lane.results)
            for bit in range(WARP.bit_length() - 1):
                (other,) = regroup([b.shuffle(part, 1 << bit) for part in flatten([total])], [p.dtype])
                total = elementwise.apply(b, "add", p.dtype, [total, other], p.g.options)
            with b.when(b.less(member, 1)):
                p.finish(split, tuple(index), total)
