"""select-and-scatter in two launches, with a thread for each window and then for each element."""

from __future__ import annotations

from explorer.base.symbolic import Index
from explorer.compiler.gpu.grids import ThreadGrid, lanes_for
from explorer.compiler.kernels.select_and_scatter import in_two_launches, minor_window
from explorer.compiler.loops.machine import Machine
from explorer.compiler.lower.schedule import Schedule, takes
from explorer.compiler.plan.facts import Fusion
from explorer.hlo.attributes import WindowDimension


@takes("select-and-scatter")
def select_then_collect(fusion: Fusion, machine: Machine) -> Schedule:
    is_across = minor_window(fusion.heroes[0]) == WindowDimension(1)  # along a window, lanes would need masks

    def grid(dims: Index, work: int) -> ThreadGrid:
        return ThreadGrid(dims or (1,), lanes_for(dims, fusion.widest) if is_across else 1)

    return in_two_launches(fusion, grid, phases=1, may_use_bytes=True)
