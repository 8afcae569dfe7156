"""A thread takes one sum, or a part of it, where neither tiles nor a warp's help would pay."""

from __future__ import annotations

from explorer.compiler.gpu.grids import BLOCK, ThreadGrid
from explorer.compiler.gpu.schedules.dot.fetching import ENOUGH_THREADS
from explorer.compiler.kernels.dot.contraction import Contraction
from explorer.compiler.kernels.dot.direct import sum_by_sum, why_no_tiles
from explorer.compiler.kernels.dot.ops import as_contraction
from explorer.compiler.loops.machine import WARP, Machine
from explorer.compiler.lower.schedule import Schedule, takes
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.sizes import squeezed, volume

_SHORT_SUM = 64  # products; no thread of a GPU gets fewer by a split
_MOST_SPLITS = 128


@takes("dot", "convolution", precedence=2)
def direct(fusion: Fusion, machine: Machine) -> Schedule | None:
    c = as_contraction(fusion.heroes[0])
    if not (reason := why_no_tiles(c) or _why_no_help(c)):
        return None
    splits = max(1, min(ENOUGH_THREADS // volume(c.dims), volume(c.depth) // _SHORT_SUM, _MOST_SPLITS)) if c.work else 1
    return sum_by_sum(c, ThreadGrid(squeezed((splits, *c.dims)) or (1,)), splits, reason)


def _why_no_help(c: Contraction) -> str | None:
    if 1 in (c.rows, c.columns):
        suits_warps = c.lies_along_depth(c.right if c.rows == 1 else c.left, 1) and volume(c.depth) >= WARP
        return None if suits_warps else "one factor is a vector, so no element of the other is used twice"
    is_small = volume((c.rows, c.columns)) < BLOCK and volume(c.depth) <= _SHORT_SUM
    return "its matrices are too small to fill a tile" if is_small else None
