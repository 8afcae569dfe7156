"""Finds data races, and reads of shared memory that nobody wrote.

Each cell of a region remembers its last writer and two of its readers as stamps: time in the high half, thread in
the low. Two accesses are ordered if one thread made both, or a barrier that both threads took lies between them.
Reads are only logged until a write comes, since most are never followed by one.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from explorer.base.dtypes import Array
from explorer.simulator.memory import Region
from explorer.simulator.threads import Threads

UNWRITTEN = 0
ORDERED = 1
"""The stamp of a write that races with nothing."""
LOGGED_READS = 1 << 22
_THREAD = 0xFFFF_FFFF


class _Read(NamedTuple):
    time: int
    indices: Array
    size: int
    identities: Array


def shadow_of(threads: Threads, region: Region) -> Shadow | None:
    wave = threads.wave
    if region.space not in wave.launch.race_spaces:
        return None
    shadows = wave.shadows if region.space == "shared" else wave.launch.shadows
    if region not in shadows:
        shadows[region] = Shadow(region)
    return shadows[region]


class Shadow:
    """`index` counts in units of `size` bytes throughout. A cell is as large as the smallest access so far."""

    def __init__(self, region: Region) -> None:
        self.region = region
        self.is_shared = region.space == "shared"
        self.cell_bytes = 0
        self.stamps: dict[str, Array] = {}
        self.log: list[_Read] = []
        self.logged = 0

    def read(self, threads: Threads, index: Array, size: int, line: int, is_plain: bool) -> None:
        if self.is_shared or self.stamps:
            cells = self._cells(index, size)
            writers = self._table("writer").take(cells)
            if self.is_shared and writers.min() == UNWRITTEN:
                cause = f"reads shared memory in {self.region.name} that no thread has written"
                if threads.wave.copies_in_flight:
                    cause += ", or whose cp.async has not been waited for"
                raise threads.fault("unwritten", cause, (writers == UNWRITTEN).any(axis=1))
            self._check(threads, writers, "reads", "wrote")
        if is_plain:
            self._log(threads, _Read(self._tick(threads, line), index, size, threads.identities))

    def require_unwritten(self, threads: Threads, index: Array, size: int) -> None:
        if self.stamps:
            cells = self._cells(index, size)
            if (written := (self._table("writer").take(cells) != UNWRITTEN).any(axis=1)).any():
                cause = (
                    f"reads {self.region.name} through the read-only cache, which misses what this launch wrote there"
                )
                raise threads.fault("race", cause, written)

    def write(self, threads: Threads, index: Array, line: int, values: Array, is_plain: bool) -> None:
        """Call it before the store. Threads may write the same value to one place."""
        self._replay_reads(threads)
        size = values.dtype.itemsize
        cells, table = self._cells(index, size), self._table("writer")
        if not is_plain:
            table[cells] = ORDERED
            return
        for name in ("reader", "other reader"):
            if name in self.stamps:
                self._check(threads, self.stamps[name].take(cells), "writes", "read")
        earlier = table.take(cells)
        if earlier.max() >= self._horizon(threads):
            changes = self.region.data.view(values.dtype)[index] != values
            self._check(threads, earlier * changes[:, None], "writes", "wrote")
        mine = threads.identities | (self._tick(threads, line) << 32)
        table[cells] = mine[:, None]
        winners = table.take(cells[:, 0])
        if (winners != mine).any():
            differs = values[np.searchsorted(mine, winners)] != values
            self._check(threads, (winners * differs)[:, None], "writes", "wrote")

    def forget(self, index: Array, size: int) -> None:
        cells = self._cells(index, size)
        self._table("writer")[cells] = UNWRITTEN

    def _tick(self, threads: Threads, line: int) -> int:
        history = threads.wave.launch.history
        history.append(line)
        return len(history) - 1

    def _horizon(self, threads: Threads) -> int:
        """Stamps below this are ordered before whatever happens now."""
        return (threads.wave.all_synced if self.is_shared else 1) << 32

    def _table(self, name: str) -> Array:
        if name not in self.stamps:
            self.stamps[name] = np.zeros(len(self.region.data) // self.cell_bytes, np.int64)
        return self.stamps[name]

    def _cells(self, index: Array, size: int) -> Array:
        """A row of cells for each access."""
        if size < self.cell_bytes or not self.cell_bytes:
            self.stamps = {name: np.repeat(table, self.cell_bytes // size) for name, table in self.stamps.items()}
            self.cell_bytes = size
        per_access = size // self.cell_bytes
        return index[:, None] if per_access == 1 else (index * per_access + np.arange(per_access)[:, None]).T

    def _log(self, threads: Threads, read: _Read) -> None:
        if self.log and self.log[-1].time << 32 < self._horizon(threads):
            self.log, self.logged = [], 0
        self.log.append(read)
        self.logged += max(threads.count, 256)
        if self.logged > LOGGED_READS:
            if self.stamps:
                self._replay_reads(threads)
            self.log, self.logged = [], 0  # Memory that was read this much and never written is taken for an input.

    def _replay_reads(self, threads: Threads) -> None:
        horizon = self._horizon(threads)
        for time, index, size, identities in self.log:
            if time << 32 < horizon:
                continue
            cells = self._cells(index if len(index) > 1 else index.repeat(len(identities)), size)
            mine = (identities | (time << 32))[:, None]
            readers = self._table("reader")
            earlier = readers.take(cells)
            readers[cells] = mine
            displaced = (earlier >= horizon) & ((earlier ^ mine) & _THREAD != 0)
            for stamps, kept in ((earlier, displaced), (mine, readers.take(cells) != mine)):
                if kept.any():
                    self._table("other reader")[cells[kept]] = np.broadcast_to(stamps, kept.shape)[kept]
        self.log, self.logged = [], 0

    def _check(self, threads: Threads, stamps: Array, does: str, did: str) -> None:
        horizon = self._horizon(threads)
        if stamps.max() < horizon:
            return
        wave, launch = threads.wave, threads.wave.launch
        others, mine = stamps & _THREAD, threads.identities[:, None]
        racing = (others != mine) & (stamps >= horizon)
        if not racing.any():
            return
        times = stamps >> 32
        same_block = others // launch.block_lanes == mine // launch.block_lanes
        if launch.fences and not self.is_shared:
            racing &= ~same_block
        racing &= ~(same_block & (times < wave.block_synced[threads.blocks, None]))
        racing &= ~((others >> 5 == mine >> 5) & (times < wave.warp_synced[threads.warps, None]))
        if racing.any():
            stamp = int(np.broadcast_to(stamps, racing.shape)[racing][0])
            block, thread = launch.place(stamp & _THREAD)
            cause = (
                f"is in a race: it {does} {self.region.space} memory in {self.region.name} that thread {thread} of "
                f"block {block} {did} at line {launch.history[stamp >> 32]}, with no barrier between them"
            )
            raise threads.fault("race", cause, racing.any(axis=1))
