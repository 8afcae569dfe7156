"""What one device sends in a run, by axis and by kind."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from explorer.answers.communication.results import Collective


class SentBy(NamedTuple):
    name: str
    bytes: int
    is_partial: bool  # it lacks a collective whose bytes in a run are not known


def sent_by(rows: Sequence[Collective], name_of: Callable[[Collective], str]) -> list[SentBy]:
    """The most first."""
    groups = defaultdict[str, list[int | None]](list)
    for row in rows:
        groups[name_of(row)].append(row.total_bytes)
    totals = (SentBy(name, sum(filter(None, sent)), None in sent) for name, sent in groups.items())
    return sorted(totals, key=lambda total: -total.bytes)
