"""What a comparison gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated

from explorer.base import units
from explorer.base.results import Bytes, Result, Seconds
from explorer.base.tables import Section, Table
from explorer.record.kernels import in_one_run
from explorer.record.record import Kernel


class KernelTotals(Result):
    """Some kernels of one side, added up over one run."""

    names: list[str]
    flops: Annotated[int | str, units.flops] | None
    """Counted. A formula where it depends on run-time sizes, and None where it is not known."""
    bytes: Annotated[int | str, units.size] | None
    """Read and written, in the same way."""
    note: str
    """Why a count is None, or else what was assumed."""
    seconds: Seconds | None
    """Measured, where that side has been profiled."""

    @classmethod
    def of(cls, kernels: Sequence[Kernel], times: Mapping[str, float]) -> KernelTotals:
        *amounts, note = in_one_run(kernels)
        flops, moved = (amount if isinstance(amount, int | None) else str(amount) for amount in amounts)
        seconds = sum(times.get(kernel.name, 0) for kernel in kernels) if times and kernels else None
        return cls([kernel.name for kernel in kernels], flops, moved, note, seconds)


class KernelGroup(Result):
    """Kernels of the two sides that do the same work."""

    a: KernelTotals
    b: KernelTotals

    @classmethod
    def table(cls, rows: Sequence[KernelGroup]) -> Table:
        """Side by side. A side with no kernels has no figures."""
        keys = ["names", "flops", "bytes"] + ["seconds"] * any(row.a.seconds or row.b.seconds for row in rows)
        titles = [title for side in "ab" for title in (side, "flops", "bytes", "time")[: len(keys)]]
        return Table(
            titles, [[side.cell(key) * bool(side.names) for side in row.values() for key in keys] for row in rows]
        )


class PeakMemory(Result):
    peak: Bytes
    is_estimated: bool
    """No compiler has planned this side's buffers."""

    def __str__(self) -> str:
        return units.size(self.peak) + " (estimated)" * self.is_estimated


class ComparedMemory(Result):
    """The peak memory of each side."""

    a: PeakMemory
    b: PeakMemory

    def sections(self) -> list[Section]:
        return [Table(("side", "peak"), [(name, str(side)) for name, side in self.items()])]


class ComparedResults(Result):
    """The verdict on a run of each side."""

    agrees: bool | None
    """True also if they differ only by rounding, and None if they could not be compared."""
    summary: str
    """The verdict in a sentence, or why there is none."""

    def sections(self) -> list[Section]:
        return [self.summary]
