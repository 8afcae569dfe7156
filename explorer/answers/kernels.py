"""Which kernels are there, and what does each cost? The terminal's form of the Kernels tab."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Self

from explorer.answers.exploration import Exploration
from explorer.answers.running.profile import kernel_figures
from explorer.base.results import Result, Rows, Seconds, SymbolicBytes, SymbolicFlops
from explorer.base.symbolic import estimate
from explorer.base.tables import Section, Table
from explorer.record.attribution.parts import attribution
from explorer.record.extent import extent_of
from explorer.record.record import Kernel


class ListedKernel(Result):
    """On one device. `flops` and `bytes` are of one launch, and the totals and `seconds` of one run."""

    name: str
    kind: str
    launches: int | None
    flops: SymbolicFlops | None
    bytes: SymbolicBytes | None
    total_flops: SymbolicFlops | None
    total_bytes: SymbolicBytes | None
    seconds: Seconds | None  # where the source holds times
    source: str | None
    note: str  # why a count is None, or else what was assumed

    @classmethod
    def table(cls, rows: Sequence[Self]) -> Table:
        cells = {
            "name": [row.name for row in rows],
            "launches": [row.cell("launches") or "unknown" for row in rows] * any(row.launches != 1 for row in rows),
            "time": [row.cell("seconds") for row in rows] * any(row.seconds for row in rows),
            "flops": [row._in_a_run("flops") for row in rows],
            "bytes": [row._in_a_run("bytes") for row in rows],
            "source": [row.cell("source") for row in rows],
        }
        filled = {title: texts for title, texts in cells.items() if any(texts)}
        return Table(list(filled), list(zip(*filled.values())))

    def _in_a_run(self, key: str) -> str:
        is_for_one = self[f"total_{key}"] is None and self[key] is not None
        return f"{self.cell(key)}/launch" if is_for_one else self.cell(f"total_{key}")


class KernelList(Rows[ListedKernel]):
    heading = ""

    def sections(self) -> list[Section]:
        return [self.heading, *super().sections()]


def list_of_kernels(exploration: Exploration) -> KernelList:
    """The slowest first or, with no times, those with the most operations and bytes in a run."""
    record, timing = exploration.compilation.record, exploration.measurements.get("timing")
    seconds = {row.name: row.seconds for row in kernel_figures(timing, record)} if timing else {}

    def listed(kernel: Kernel) -> ListedKernel:
        source = (kernel.listed.source or None) if kernel.listed else attribution(record).source(kernel)
        kind, (flops, moved, note) = next(iter(kernel.schedules.values()), kernel.library), kernel.total
        time = seconds.get(kernel.name)
        return ListedKernel(
            kernel.name, kind, kernel.launches, kernel.flops, kernel.bytes, flops, moved, time, source, note
        )

    def cost(row: ListedKernel) -> tuple[float, int]:
        counts = row.total_flops or row.flops, row.total_bytes or row.bytes
        return row.seconds or 0, sum(estimate(count) for count in counts if count)

    rows = KernelList(sorted(map(listed, record.kernels), key=cost, reverse=True))
    if rows:
        each = extent_of(record, timing).after("")
        counted = "as the profile's events tell them" if record.lacks_hlo else "counted from the shapes"
        rows.heading = f"{len(rows):,} kernel{'s' * (len(rows) > 1)}{each}, with the costs of one run.\n"
        rows.heading += f"Work and traffic are {counted}{', and time is measured' * bool(seconds)}."
    return rows.or_else(exploration.why_nothing("It has no kernel." if record.fused else "It has no HLO after fusion."))
