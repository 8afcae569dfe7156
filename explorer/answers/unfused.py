"""Which values go through memory between kernels, and why?"""

from __future__ import annotations

from typing import Annotated

from explorer.answers.exploration import Exploration
from explorer.base.results import HIDDEN, Bytes, Result, Rows


class UnfusedEdge(Result):
    """Two kernels that meet in memory. A loop, a conditional and an op that the host runs count as kernels."""

    producer: str
    """The kernel that writes the value."""
    consumer: str
    """The kernel that reads it."""
    bytes: Bytes
    """What is written and read again because the two are not fused."""
    reason: str
    """Why they are not, in plain words."""
    xla_reason: Annotated[str | None, HIDDEN]
    """The reason as XLA logged it, or None where there is no log."""


def unfused(exploration: Exploration) -> Rows[UnfusedEdge]:
    """Each edge between kernels, the costliest first, with the reason why it was not fused."""
    return Rows(
        UnfusedEdge(edge.producer.name, edge.consumer.name, edge.bytes, edge.meaning, edge.reason or None)
        for edge in exploration.unfused()
    )
