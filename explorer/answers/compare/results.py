"""What a comparison gives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Annotated

from explorer.base import units
from explorer.base.results import HIDDEN, Bytes, Result, Seconds, optional
from explorer.base.tables import Section, Table
from explorer.record.extent import Extent
from explorer.record.record import Kernel, in_one_run


def extents_in_words(a: Extent, b: Extent, subject: str) -> str:
    """Empty if both are programs of one device."""
    if a == b:
        return a.sentence(subject)
    first, second = (Extent(each.devices or 1).words for each in (a, b))
    return f"{subject} of a are {first}, and those of b {second}." if first != second else Extent(1).sentence(subject)


class KernelTotals(Result):
    """Some kernels of one side, added up over one run."""

    names: list[str]
    """The names of the kernels. The list is empty if only the other side does this work."""
    flops: Annotated[int | str, units.flops] | None
    """Their counted operations, as a formula if that depends on run-time sizes, or None if unknown."""
    bytes: Annotated[int | str, units.size] | None
    """The bytes that they read and write, in the same form."""
    note: str
    """Why a count is None, or else what was assumed."""
    seconds: Seconds | None
    """Their measured time, if that side has been profiled."""
    devices: Annotated[int | None, HIDDEN] = optional()
    """For a program of several devices: how many each have these figures, or 1 if they are for the whole program."""

    @classmethod
    def of(cls, kernels: Sequence[Kernel], times: Mapping[str, float], extent: Extent) -> KernelTotals:
        *amounts, note = in_one_run(kernels)
        flops, moved = (amount if isinstance(amount, int | None) else str(amount) for amount in amounts)
        seconds = sum(times.get(kernel.name, 0) for kernel in kernels) if times and kernels else None
        return cls([kernel.name for kernel in kernels], flops, moved, note, seconds, extent.devices)


class KernelGroup(Result):
    """Kernels of the two sides that do the same work."""

    a: KernelTotals
    """Those of the first program."""
    b: KernelTotals
    """Those of the second."""

    @classmethod
    def table(cls, rows: Sequence[KernelGroup]) -> Table:
        """Side by side. A side with no kernels has no figures."""
        keys = ["names", "flops", "bytes"] + ["seconds"] * any(row.a.seconds or row.b.seconds for row in rows)
        titles = [title for side in "ab" for title in (side, "flops", "bytes", "time")[: len(keys)]]
        cells = [[side.cell(key) * bool(side.names) for side in row.values() for key in keys] for row in rows]
        return Table(titles, cells)

    @classmethod
    def caption(cls, rows: Sequence[KernelGroup]) -> str:
        return extents_in_words(Extent(rows[0].a.devices), Extent(rows[0].b.devices), "The figures")


def by_change(groups: Sequence[KernelGroup]) -> list[int]:
    """Their indices, by the change of work or traffic as a share of all, and then by size. The largest is first."""
    counts = [[(group.a.flops, group.b.flops), (group.a.bytes, group.b.bytes)] for group in groups]
    totals = [sum(n for pair in column for n in pair if isinstance(n, int)) or 1 for column in zip(*counts)]

    def rank(index: int) -> tuple[float, bool, float]:
        pairs = zip(counts[index], totals)
        shares = [(a / total, b / total) for (a, b), total in pairs if isinstance(a, int) and isinstance(b, int)]
        may_differ = any(a != b or a is None for a, b in counts[index])  # a formula or an unknown count has no size
        return max((abs(b - a) for a, b in shares), default=0), may_differ, max(map(sum, shares), default=0)

    return sorted(range(len(groups)), key=rank, reverse=True)


class PeakMemory(Result):
    """The peak memory of one side."""

    peak: Bytes
    """The most bytes that are alive at one step."""
    is_estimated: bool
    """Whether that is an estimate, because no compiler has planned this side's buffers."""
    devices: Annotated[int | None, HIDDEN] = optional()
    """For a program of several devices: how many each have these figures, or 1 if they are for the whole program."""

    def __str__(self) -> str:
        return units.size(self.peak) + " (estimated)" * self.is_estimated


class ComparedMemory(Result):
    """The peak memory of each side."""

    a: PeakMemory
    """That of the first program."""
    b: PeakMemory
    """That of the second."""

    def sections(self) -> list[Section]:
        return [Table(("side", "peak"), [(name, Extent(side.devices).after(str(side))) for name, side in self.items()])]


class ComparedResults(Result):
    """The verdict on a run of each side."""

    agrees: bool | None
    """True if they agree or differ only by rounding, and None if they could not be compared."""
    summary: str
    """The verdict in a sentence, or why there is none."""

    def sections(self) -> list[Section]:
        return [self.summary]
