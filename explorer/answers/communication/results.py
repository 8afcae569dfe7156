"""What `Trace.collectives` gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, Literal, Self

from explorer.base import units
from explorer.base.results import HIDDEN, Bytes, Result, Rows, Seconds, Share
from explorer.base.tables import Section, Table

ArrayRole = Literal["weights", "activations", "gradients"]


class CollectiveCause(Result):
    """Why the partitioner put a collective in."""

    kind: Literal["reshard", "sum", "neighbours"]
    """"reshard" if two shardings disagreed, "sum" if an op reduces over a dimension that is split, and "neighbours" if
    it reads elements that other devices hold, as a slice or a convolution may."""
    op: str
    """The name of the op that needed it, in the input module. Of equal ops on one line, it may be another."""
    opcode: str
    """That op's opcode."""
    shardings: list[str]
    """Such as `P("data", None)`: the one that the array has, and the one that it disagreed with. For a sum, those of
    the op's operands."""
    summary: str
    """The same in one sentence."""


class CollectivePart(Result):
    """One of the arrays of a collective. XLA combines many collectives into one, such as those of all gradients."""

    shape: str
    """What one device puts in."""
    bytes: Bytes | None
    """Its share of the collective's bytes."""
    role: ArrayRole | None
    """"weights", "activations" or "gradients", or None if that cannot be told."""
    argument: str | None
    """The argument that it is, or is the gradient of, such as `params['w']`."""
    inserted: bool | None
    """As for a collective, and so are `cause` and `source`."""
    cause: Annotated[CollectiveCause | None, HIDDEN]
    """Why the partitioner sends this array."""
    source: str | None
    """The line that needed this array."""


class Collective(Result):
    """One collective. An asynchronous one is listed once, under the name of its start."""

    kind: str
    """Such as "all-gather", "all-reduce", "reduce-scatter", "all-to-all", "collective-permute" or "send"."""
    name: str
    """The name of its op in the compiler's last HLO, or of the fusion or `async-start` that holds it."""
    axes: list[str] | None
    """The axes of the mesh along which it sends. None if no mesh is known. A group may be only a part of an axis."""
    group_size: int | None
    """How many devices take part together. For a permute, how many its pairs connect."""
    bytes: Bytes | None
    """What one device sends each time, by the ring algorithm."""
    count: int | None
    """How often one run comes to it. None in a loop whose length depends on the data."""
    inserted: bool | None
    """True if the partitioner put it in, False if the program asks for it, and None if that cannot be told."""
    cause: CollectiveCause | None
    """Why the partitioner put it in, if that is known. This and `source` are those of its largest part."""
    source: str | None
    """The line of Python that needed it."""
    seconds: Seconds | None
    """How long it takes each time, on one device."""
    is_estimated: bool
    """Whether `seconds` is `bytes` over the link speed. If not, it is from a profile."""
    exposed: Share | None
    """The share of `seconds` in which the device computed nothing. None without a profile."""
    total_bytes: Bytes | None
    """What one device sends for it in one run. Of a conditional, only the branch of most work counts."""
    total_seconds: Seconds | None
    """How long it takes in one run, on one device."""
    sends: str
    """What is sent, in a few words, such as "the gradient of params['w'] and 3 more"."""
    parts: list[CollectivePart]
    """Its arrays, the largest first."""
    kernels: list[str]
    """The names under which a profile has it: its own or its fusion's, and then those that wait for it."""
    notes: list[str]
    """Why a figure is None, what was assumed, and what another device would do otherwise."""

    @classmethod
    def table(cls, rows: Sequence[Self]) -> Table:
        cells = [row._cells() for row in rows]
        titles = [title for title in cells[0] if any(each[title] for each in cells)]
        if all(row.name.startswith(row.kind) for row in rows):
            titles.remove("kind")
        return Table(titles, [[each[title] for title in titles] for each in cells])

    def _cells(self) -> dict[str, str]:
        return {
            "name": self.name,
            "kind": self.kind,
            "axes": self.cell("axes"),
            "group": self.cell("group_size") or "unknown",
            "bytes": self.cell("bytes"),
            "count": self.cell("count") or "unknown",
            "time": "~" * (self.is_estimated and self.seconds is not None) + self.cell("seconds"),
            "exposed": "" if self.exposed is None else self.cell("exposed"),
            "source": self.cell("source"),
            "why": self._why(),
        }

    def _why(self) -> str:
        if self.cause:
            return self.cause.summary + f" It is one of {len(self.parts):,} arrays." * (len(self.parts) > 1)
        if self.inserted is None and self.sends == "an array":
            return ""
        who = {True: "The partitioner", False: "The program itself", None: "It"}[self.inserted]
        return f"{who} sends {self.sends}." if self.sends else ""


class Collectives(Rows[Collective]):
    """With what holds for all of them."""

    notes: Sequence[str] = ()
    total_bytes: int | None = 0  # that one device sends in one run
    why_no_total = ""
    link_speed = 0.0  # of the estimates

    def sections(self) -> list[Section]:
        if not self:
            return [self._why_empty, *self.notes]
        total = f"One device sends {units.size(self.total_bytes)} in a run. " * (self.total_bytes is not None)
        return [f"{total}Bytes and time are one device's, for each occurrence.", self[0].table(self), *self.notes]
