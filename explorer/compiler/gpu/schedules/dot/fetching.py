"""What the schedules of this folder share: how wide a thread can read a factor, and when the depth is split."""

from __future__ import annotations

from collections.abc import Callable

from explorer.base.symbolic import Dim, Index, Var, delinearise, product, variables
from explorer.base.symbolic.expr import terms_of
from explorer.compiler.gpu.grids import WIDEST_ACCESS
from explorer.compiler.kernels.dot.contraction import Contraction, Factor, GuardedIndex, stride_of

ENOUGH_THREADS = 1 << 16
SHORTEST_SPLIT = 8  # steps


def aligned_lanes(size: Dim, most: int, place: Callable[[Dim], GuardedIndex], offset: Callable[[Index], Dim]) -> int:
    """How many neighbours along `size` positions one aligned access can take."""
    for lanes in (16, 8, 4, 2):
        if lanes <= most and size % lanes == 0:
            lane = Var("lane", below=lanes)
            at, guards = place(Var("vector", below=size // lanes).expr * lanes + lane.expr)
            position = offset(at)
            is_aligned = all(coefficient % lanes == 0 for _, coefficient in terms_of(position - lane.expr))
            if stride_of(position, lane) == 1 and is_aligned and not any(lane in variables(g.position) for g in guards):
                return lanes
    return 1


def any_of(size: Dim) -> Dim:
    return Var("any", below=size).expr


def factor_lanes(c: Contraction, factor: Factor, along_depth: bool, most: int) -> int:
    size, depth = product(c.extents(factor)), product(c.depth)

    def place(position: Dim) -> GuardedIndex:
        own, step = (any_of(size), position) if along_depth else (position, any_of(depth))
        return factor.place(c.index_for(factor, any_of(c.batches), own), delinearise(step, c.depth))

    most = 1 if c.dtype.is_complex else min(most, WIDEST_ACCESS // factor.source.dtype.bytes)
    return aligned_lanes(depth if along_depth else size, most, place, factor.offset)
