"""Which values go through memory between kernels, and why?"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated

from explorer.answers.exploration import Exploration
from explorer.base import units
from explorer.base.results import HIDDEN, Bytes, Result, Rows, optional
from explorer.base.symbolic import typical_values
from explorer.base.tables import Table
from explorer.hlo.shapes import Shape, leaves
from explorer.record.extent import Extent, extent_of
from explorer.record.record import Unfused


class UnfusedEdge(Result):
    """Two kernels that meet in memory. A loop, a conditional and an op that the host runs count as kernels."""

    producer: str
    """The kernel that writes the value."""
    consumer: str
    """The kernel that reads it."""
    bytes: Bytes
    """What is written and read again, each time, because the two are not fused."""
    count: int | None
    """How often that happens in one run that takes its branch. None in a loop whose length the data decides."""
    assumed_sizes: Annotated[list[int], HIDDEN]
    """What run-time sizes were taken to be, whatever the arguments are: 1,024, or their limit. Empty if none."""
    reason: str
    """Why they are not, in plain words."""
    xla_reason: Annotated[str | None, HIDDEN]
    """The reason as XLA logged it, or None where there is no log."""
    devices: Annotated[int | None, HIDDEN] = optional()
    """For a program of several devices: how many each have these figures, or 1 if they are for the whole program."""

    @classmethod
    def table(cls, rows: Sequence[UnfusedEdge]) -> Table:
        cells = [(row.producer, row.consumer, row.traffic, row.reason) for row in rows]
        return Table(("producer", "consumer", "bytes", "reason"), cells)

    @classmethod
    def caption(cls, rows: Sequence[UnfusedEdge]) -> str:
        return Extent(rows[0].devices).sentence("The bytes")

    @property
    def traffic(self) -> str:
        often = "" if self.count == 1 else " a step" if self.count is None else f" × {self.count:,}"
        sizes = " or ".join(f"{size:,}" for size in self.assumed_sizes)
        return units.size(self.bytes) + often + f" if each size is {sizes}" * self.is_estimated

    @property
    def is_estimated(self) -> bool:
        return bool(self.assumed_sizes)

    @property
    def weight(self) -> int:
        return self.bytes * (1 if self.count is None else self.count)


def unfused(exploration: Exploration) -> Rows[UnfusedEdge]:
    """Each edge between kernels, the costliest in one run first, with the reason why it was not fused."""
    rows = Rows(row for _, row in ranked_edges(exploration))
    return rows.or_else(exploration.why_nothing("No value goes through memory from one kernel to another."))


def ranked_edges(exploration: Exploration) -> list[tuple[Unfused, UnfusedEdge]]:
    edges, fused = exploration.unfused(), exploration.compilation.record.fused
    if not (edges and fused):
        return []
    costs, ops = exploration.compilation.record.costs_of(fused), {op.lineage: op for op in fused.instructions}
    devices = extent_of(exploration.compilation.record).devices

    def row(edge: Unfused) -> UnfusedEdge:
        op = ops.get(edge.producer)
        count, sizes = (costs.frequency(op).most, _assumed_sizes(op.shape)) if op else (None, [])
        names = edge.producer.name, edge.consumer.name
        return UnfusedEdge(*names, edge.bytes, count, sizes, edge.meaning, edge.reason or None, devices)

    return sorted(((edge, row(edge)) for edge in edges), key=lambda pair: -pair[1].weight)


def _assumed_sizes(shape: Shape) -> list[int]:
    return sorted({size for leaf in leaves(shape) for dim in leaf.dims for size in typical_values(dim).values()})
