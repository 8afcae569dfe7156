"""Runs one wave: picks which threads go next, splits them at branches, joins them, and holds them at barriers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from operator import attrgetter

import numpy as np

from explorer.base.dtypes import Array
from explorer.simulator.counters import count_runs
from explorer.simulator.faults import SimulationError, ThreadFault
from explorer.simulator.flow import BasicBlock, DecodedInstruction
from explorer.simulator.kernel import DecodedKernel
from explorer.simulator.threads import WARP, Threads, Wave

STEPS_BETWEEN_REPORTS = 5_000
Parked = dict[BasicBlock, Array]
_rank: Callable[[BasicBlock], int] = attrgetter("rank")


def _park(parked: Parked, block: BasicBlock, lanes: Array) -> None:
    if len(lanes):
        parked[block] = np.sort(np.concatenate((parked[block], lanes)), kind="stable") if block in parked else lanes


class Scheduler:
    def __init__(self, kernel: DecodedKernel, wave: Wave, max_steps: int, report: Callable[[], None]) -> None:
        self.kernel = kernel
        self.wave = wave
        self.max_steps = max_steps
        self.report = report
        self.steps = 0
        self.next_check = min(STEPS_BETWEEN_REPORTS, max_steps)
        self.ready: Parked = {kernel.blocks[0]: np.flatnonzero(wave.alive)}
        self.at_barrier: Parked = {}
        self.stalled: Parked = {}
        """Threads that wait for others of their warp."""
        self.admitted = np.zeros(wave.width, np.bool_)
        """Stalled threads whose wait has ended."""
        self.visits: defaultdict[BasicBlock, list[int]] = defaultdict(lambda: [0, 0])

    def run(self) -> None:
        while self.ready or self.stalled or self.at_barrier:
            if self.ready:
                block = min(self.ready, key=_rank)
                self.follow(block, Threads.resume(self.wave, self.ready.pop(block)))
            elif not self.release_warps() and not self.release_barriers():
                raise self.deadlock()
        lines = self.wave.launch.lines
        for block, (warps, threads) in self.visits.items():
            for step in block.steps:
                if step.counts:
                    lines[step.source.line].executions += warps
                    lines[step.source.line].thread_executions += threads

    def follow(self, block: BasicBlock, threads: Threads) -> None:
        """Runs these threads until they part, exit, must wait, or others are further behind."""
        alone = not (self.ready or self.stalled or self.at_barrier)
        first_ready = min(map(_rank, self.ready), default=len(self.kernel.blocks))
        while True:
            if block.members and not self.admit(block, threads, alone):
                return
            self.execute(block, threads)
            if not block.successors:
                self.wave.alive[threads.lanes] = False
                return
            if block.barrier:
                if not alone or block.barrier.threads:
                    threads.suspend(block.live_out, alone)
                    _park(self.at_barrier, block, threads.lanes)
                    return
                self.wave.block_synced[:] = self.wave.all_synced = len(self.wave.launch.history)
            way = 0
            if block.selector:
                ways = threads.pop(block.selector)
                way = int(ways[0])
                if len(ways) > 1 and (ways != ways[0]).any():
                    threads.suspend(block.live_out, alone)
                    self.split(block, threads, ways)
                    return
            block = block.successors[way]
            if block.rank >= first_ready:
                threads.suspend(block.live_in, alone)
                _park(self.ready, block, threads.lanes)
                return

    def execute(self, block: BasicBlock, threads: Threads) -> None:
        visits = self.visits[block]
        visits[0] += threads.warp_count
        visits[1] += threads.count
        drop = threads.pop
        try:
            for step in block.steps:
                step.run(threads)
                for register in step.dead:
                    drop(register, None)
        except ThreadFault as fault:
            raise self.error(fault, step) from None
        self.steps += len(block.steps)
        if self.steps > self.next_check:
            if self.steps > self.max_steps:
                cause = f"is still running after {self.max_steps:,} steps; raise max_steps if the loop does end"
                raise self.error(threads.fault("budget", cause), block.steps[-1])
            self.next_check = min(self.steps + STEPS_BETWEEN_REPORTS, self.max_steps)
            self.report()

    def split(self, block: BasicBlock, threads: Threads, ways: Array) -> None:
        torn = threads.warps[1:][(ways[1:] != ways[:-1]) & (threads.warps[1:] == threads.warps[:-1])]
        if len(torn):
            self.wave.launch.lines[block.steps[-1].source.line].divergent += count_runs(torn)
        for way, successor in enumerate(block.successors):
            _park(self.ready, successor, threads.lanes[ways == ways.dtype.type(way)])

    def absent_members(self, block: BasicBlock, threads: Threads, present: list[Array]) -> Array:
        """For each thread, whether its mask names one that has neither exited nor arrived."""
        assert block.members
        elsewhere = self.wave.alive.copy()
        for lanes in present:
            elsewhere[lanes] = False
        masks = np.packbits(elsewhere, bitorder="little").view(np.uint32)
        absent: Array = masks[threads.warps] & block.members(threads) != 0
        return absent

    def admit(self, block: BasicBlock, threads: Threads, alone: bool) -> bool:
        if alone:
            self.admitted.fill(False)
            return True
        absent = self.absent_members(block, threads, [threads.lanes]) & ~self.admitted[threads.lanes]
        if not absent.any():
            self.admitted[threads.lanes] = False
            return True
        threads.suspend(block.live_in, alone=False)
        _park(self.stalled, block, threads.lanes[absent])
        _park(self.ready, block, threads.lanes[~absent])
        return False

    def release_warps(self) -> bool:
        """Threads meet at the same instruction, or at any `bar.warp.sync`."""
        at_warp_barriers = [block for block in self.stalled if block.steps[0].source.mnemonic.startswith("bar")]
        released: Parked = {}
        for block, lanes in self.stalled.items():
            present = [self.stalled[other] for other in (at_warp_barriers if block in at_warp_barriers else [block])]
            _park(released, block, lanes[~self.absent_members(block, Threads.resume(self.wave, lanes), present)])
        for block, lanes in released.items():
            _park(self.stalled, block, np.setdiff1d(self.stalled.pop(block), lanes))
            self.admitted[lanes] = True
            self.ready[block] = lanes
        return bool(released)

    def release_barriers(self) -> bool:
        """A barrier opens for a block when all its threads that have not exited, or the stated number, are there."""
        wave, waiting = self.wave, dict(self.at_barrier)
        block_lanes, released = wave.launch.block_lanes, False
        self.check_aligned_barriers()
        for barrier in {(b.barrier.number, b.barrier.threads) for b in waiting if b.barrier}:
            blocks = [b for b in waiting if b.barrier and (b.barrier.number, b.barrier.threads) == barrier]
            arrived = np.zeros(wave.width, np.bool_)
            for block in blocks:
                arrived[waiting[block]] = True
            late = wave.alive & ~arrived
            if barrier[1]:
                whole_warps = arrived.reshape(-1, WARP).any(axis=1) & ~late.reshape(-1, WARP).any(axis=1)
                opens = WARP * whole_warps.reshape(wave.block_count, -1).sum(axis=1) >= barrier[1]
            else:
                opens = ~late.reshape(wave.block_count, -1).any(axis=1)
            wave.block_synced[opens] = len(wave.launch.history)
            if opens.all():
                wave.all_synced = len(wave.launch.history)
            for block in blocks:
                lanes = self.at_barrier.pop(block)
                goes = opens[lanes // block_lanes]
                _park(self.ready, block.successors[0], lanes[goes])
                _park(self.at_barrier, block, lanes[~goes])
                released |= bool(goes.any())
        return released

    def check_aligned_barriers(self) -> None:
        taken = np.zeros(self.wave.width // WARP, np.bool_)
        for block, lanes in self.at_barrier.items():
            if block.barrier and block.barrier.is_aligned:
                if (clashes := taken[lanes >> 5]).any():
                    cause = "waits at this barrier while others of its warp wait at another"
                    raise self.error(ThreadFault("deadlock", cause, int(lanes[clashes][0])), block.steps[-1])
                taken[lanes >> 5] = True

    def deadlock(self) -> SimulationError:
        block, lanes = next(iter((self.stalled or self.at_barrier).items()))
        whom, step = ("warp", block.steps[0]) if self.stalled else ("block", block.steps[-1])
        cause = f"waits here for threads of its {whom} that wait elsewhere"
        return self.error(ThreadFault("deadlock", cause, int(lanes[0])), step)

    def error(self, fault: ThreadFault, step: DecodedInstruction) -> SimulationError:
        block, thread = self.wave.launch.place(self.wave.first_identity + fault.lane)
        return SimulationError(fault.kind, fault.cause, step.source.span, self.kernel.name, block, thread)
