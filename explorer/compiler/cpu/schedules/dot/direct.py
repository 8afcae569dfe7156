"""A lane takes one sum, where tiles would not pay."""

from __future__ import annotations

from explorer.compiler.cpu.tasks import spread
from explorer.compiler.kernels.dot.direct import sum_by_sum, why_no_tiles
from explorer.compiler.kernels.dot.ops import as_contraction
from explorer.compiler.loops.machine import Machine
from explorer.compiler.lower.schedule import Schedule, takes
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.sizes import squeezed


@takes("dot", "convolution", precedence=3)
def direct(fusion: Fusion, machine: Machine) -> Schedule | None:
    c = as_contraction(fusion.heroes[0], may_copy=True)
    reason = why_no_tiles(c)
    return sum_by_sum(c, spread(machine, squeezed(c.dims), c.dtype, 4, 2 * c.work), 1, reason) if reason else None
