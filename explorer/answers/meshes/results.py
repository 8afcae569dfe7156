"""What a sweep over meshes gives."""

from __future__ import annotations

from collections.abc import Sequence

from explorer.answers.meshes.plot import Mark, plot_html
from explorer.base.results import Bytes, Result, Rows, SymbolicFlops
from explorer.base.tables import Section, Table
from explorer.xla.meshes.sizes import spelt


class MeshPoint(Result):
    """The program as XLA compiled it for one mesh. Each figure is for one device, as `summary` gives it."""

    mesh: dict[str, int]
    """The size of each axis."""
    devices: int
    """Their product."""
    peak: Bytes | None = None
    """The most memory that is alive at one step."""
    communication: Bytes | None = None
    """The bytes that a device sends in one run."""
    flops: SymbolicFlops | None = None
    """The arithmetic operations. They grow where devices repeat each other's work."""
    is_best: bool = False
    """Whether no other mesh of as many devices is better in memory or in bytes sent, and no worse in the other."""
    error: str | None = None
    """Why this mesh did not compile, or why a figure is None."""

    @classmethod
    def table(cls, rows: Sequence[MeshPoint]) -> Table:
        def cells(row: MeshPoint) -> list[str]:
            figures = [row.cell(key) * (row[key] is not None) for key in ("devices", "peak", "communication", "flops")]
            return [spelt(row.mesh), *figures, row.error or "best" * row.is_best]

        return Table(("mesh", "devices", "memory", "sent", "work", ""), list(map(cells, rows)))


class MeshSweep(Rows[MeshPoint]):
    """In a notebook it has a plot."""

    notes: list[str]

    def sections(self) -> list[Section]:
        return [*super().sections(), *self.notes]

    def _repr_html_(self) -> str:
        marks = [
            Mark(row.communication, row.peak, "×".join(map(str, row.mesh.values())), row.is_best)
            for row in self
            if row.communication is not None and row.peak is not None
        ]
        return (plot_html(marks, " × ".join(self[0].mesh)) if marks else "") + super()._repr_html_()
