"""The stores of a kernel as plain data, and from those the thread or lane that stores an element."""

from __future__ import annotations

from collections.abc import Sequence

from explorer.base.results import Result
from explorer.base.symbolic.terms import Term, evaluate

PARALLEL = ("block", "thread", "task", "vector")


class LoopCounter(Result):
    name: str
    kind: str
    value: Term  # of variable 0, the element's position
    extent: Term  # these and the rest have the counters as their variables


class StoreSite(Result):
    """One store to the array."""

    counters: list[LoopCounter]
    offset: Term
    conditions: list[Term]  # each is above 0 where the store runs


def owner(sites: Sequence[StoreSite], position: int) -> dict[str, int] | None:
    """The block and thread, or the task, and the lane, that store the element at a row-major position."""
    for site in sites:
        values = [int(evaluate(counter.value, [position])) for counter in site.counters]
        in_loops = all(0 <= value < evaluate(c.extent, values) for c, value in zip(site.counters, values))
        is_there = in_loops and evaluate(site.offset, values) == position
        if is_there and all(evaluate(condition, values) > 0 for condition in site.conditions):
            parallel = ((c.kind, value) for c, value in zip(site.counters, values) if c.kind in PARALLEL)
            found = {"lane" if kind == "vector" else kind: value for kind, value in parallel}
            return found if "block" in found else {"task": 0, **found}
    return None
