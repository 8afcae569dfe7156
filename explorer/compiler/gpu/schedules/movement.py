"""Kernels that copy blocks: concatenate, and dynamic-update-slice in place."""

from __future__ import annotations

from explorer.compiler.gpu.grids import spread
from explorer.compiler.kernels.movement import concatenate_blocks, launch_each, update_in_place
from explorer.compiler.loops.machine import Machine
from explorer.compiler.lower.schedule import Schedule, takes
from explorer.compiler.plan.facts import Fusion


@takes("concatenate")
def block_by_block(fusion: Fusion, machine: Machine) -> Schedule:
    return concatenate_blocks(fusion, machine, spread, launch_each)


@takes("dynamic-update-slice")
def update(fusion: Fusion, machine: Machine) -> Schedule:
    return update_in_place(fusion, machine, spread)
