"""Scans: along rows by shuffles, or with a thread for each column."""

from __future__ import annotations

from explorer.base.symbolic import ceil_div, minimum
from explorer.base.units import counted
from explorer.compiler.gpu.grids import BLOCK, ThreadGrid, each_thread, lanes_for, launch_size
from explorer.compiler.kernels.scan import Scan, ScanLaunch, scan_row
from explorer.compiler.loops.machine import WARP, Machine
from explorer.compiler.lower.schedule import Schedule, takes
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.sizes import power_of_two_above, volume

_FEW_THREADS = 1 << 14  # with fewer, a long axis is cut into parts
_LEAST_PART = 32  # elements for one thread
_MOST_PARTS = 1024


@takes("reduce-window")
def scan_in_threads(fusion: Fusion, machine: Machine) -> Schedule:
    scan = Scan.of(fusion.heroes[0])
    team = WARP if scan.inner == 1 else 1
    if volume([scan.outer, team, scan.inner]) < _FEW_THREADS:
        scan = scan.in_parts(min(_MOST_PARTS, scan.length // (_LEAST_PART * team)))
    rows = scan.outer * scan.parts
    if scan.inner != 1:
        return scan.down_columns(ThreadGrid((rows, scan.inner)))
    neighbours = lanes_for((scan.length,), fusion.widest)
    width = min(WARP, power_of_two_above(scan.length // neighbours))
    blocks = ceil_div(rows * width, BLOCK)

    def along_rows(s: ScanLaunch) -> None:
        with each_thread(s.b, blocks) as (block, thread):
            # Every thread of a warp must join its shuffles, so those beyond the last row repeat it and write nothing.
            row = block * (BLOCK // width) + thread // width
            scan_row(s, minimum(row, rows - 1), thread % width, width, neighbours, s.b.less(row, rows))

    summary = f"scan along rows: {counted(width, 'thread')} a row, by shuffles, {launch_size(blocks, BLOCK)}"
    return scan.schedule(summary, "", along_rows)
