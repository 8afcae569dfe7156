"""What is counted for each PTX line, and the models of the memory system behind the counts."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from explorer.base.dtypes import Array

SECTOR_BYTES = 32
BANK_BYTES = 4
BANK_ROW_BYTES = 128


@dataclass(slots=True)
class LineCounters:
    """Simulated totals for one line. They add up with `+`."""

    executions: int = 0
    """Times that a warp issued it."""
    thread_executions: int = 0
    requests: int = 0
    """Times that a warp went to global memory."""
    sectors: int = 0
    """Distinct 32-byte sectors of each request, summed."""
    bytes_used: int = 0
    """Distinct bytes of each request, summed."""
    bank_conflicts: int = 0
    """Passes through shared memory beyond those that the access needs at the least."""
    divergent: int = 0
    """Times that a branch split a warp."""

    @property
    def sectors_per_request(self) -> float | None:
        return self.sectors / self.requests if self.requests else None

    @property
    def sector_efficiency(self) -> float | None:
        return self.bytes_used / (SECTOR_BYTES * self.sectors) if self.sectors else None

    def __add__(self, other: LineCounters) -> LineCounters:
        return LineCounters(*(getattr(self, name) + getattr(other, name) for name in self.__slots__))


def count_runs(values: Array) -> int:
    """The number of distinct values in a sorted array that is not empty."""
    return 1 + int(np.count_nonzero(values[1:] != values[:-1]))


def count_sectors(counters: LineCounters, warps: Array, offsets: Array, size: int) -> None:
    keys = (warps << 40) | offsets
    if (keys[1:] < keys[:-1]).any():
        keys.sort()
    counters.bytes_used += size * count_runs(keys)
    counters.sectors += count_runs(keys >> 5)


def count_bank_conflicts(lanes: Array, offsets: Array, size: int) -> int:
    """Shared memory serves 128 bytes a pass: a warp's words, half a warp's doubles, a quarter's 16-byte vectors.

    Threads of one pass that want different words of one bank take turns; those that want the same word share it.
    """
    unit = max(size, BANK_BYTES)
    banks = BANK_ROW_BYTES // unit
    keys = np.sort(((lanes // banks) << 24) | (offsets // unit))
    keys = keys[np.concatenate(([True], keys[1:] != keys[:-1]))]
    passes = keys >> 24
    turns = np.bincount(passes * banks + (keys & (banks - 1)), minlength=(int(passes[-1]) + 1) * banks)
    return int(turns.reshape(-1, banks).max(axis=1).sum()) - count_runs(passes)
