"""Which elements does this element read, and which thread stores it?"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from explorer.answers.elements.analysis import OpLookup
from explorer.answers.exploration import Exploration
from explorer.base.errors import HloError
from explorer.base.results import Result
from explorer.base.tables import Section, Table
from explorer.base.units import counted
from explorer.record.stores import owner

_MOST_LISTED = 4


class Reads(Result):
    """What one element of a result depends on, and who stores it."""

    formulas: list[str]
    """The element, as in "y[i, j]", and then what it reads. A range such as `0..2` includes both ends."""
    elements: dict[str, list[tuple[int, ...]]]
    """For each operand, the indices that are read, in order."""
    padding: int
    """How many of its reads fall on padding."""
    kernel: str | None
    """The kernel that computes it, if one does."""
    computed_by: dict[str, dict[str, int] | str]
    """For each target, the "block" and "thread" or the "task", and the "lane"; or a string that says why they are
    not known."""
    notes: list[str]
    """Where indices and run-time sizes came from."""

    def sections(self) -> list[Section]:
        element, *read = self.formulas
        operands = [(name, f"{len(at):,}", _listed(at)) for name, at in self.elements.items()]
        stores = [
            (target, f"not known: {who}" if isinstance(who, str) else ", ".join(f"{k} {n}" for k, n in who.items()))
            for target, who in self.computed_by.items()
        ]
        return [
            f"{element} reads " + ("\n    ".join(["", *read]) if len(read) > 1 else "".join(read) or "nothing"),
            Table(("operand", "elements", "at"), operands),
            f"It also reads {counted(self.padding, 'element')} of padding." * bool(self.padding),
            Table(("target", f"stored in {self.kernel} by" if self.kernel else "stored by"), stores),
            *self.notes,
        ]


def _listed(indices: Sequence[tuple[int, ...]]) -> str:
    if len(indices) > _MOST_LISTED:
        return f"{_listed(indices[:2])}, ..., {list(indices[-1])}"
    return ", ".join(str(list(index)) for index in indices)


def reads(exploration: Exploration, name: str, index: int | Sequence[int] = (), result: int = 0) -> Reads:
    """The elements of its operands that one element of an instruction or a kernel reads.

    `index` has a number for each dimension, and `result` picks one array of a tuple. Indices that are data, as in a
    gather, come from the trace's arguments or from made-up ones.
    """
    lookup = exploration.derived(OpLookup)
    analysis = lookup.analysis(lookup.named(name), result)
    picture = analysis.picture
    at = _checked(index, picture.result.dims, f"{analysis.op.name} is {picture.result.shape}")
    position = sum(i * math.prod(picture.result.dims[d + 1 :]) for d, i in enumerate(at))
    kernel, sites = analysis.owners()
    not_found = "none of its kernel's stores is found to write it"
    owners = {name: own if isinstance(own, str) else owner(own, position) or not_found for name, own in sites.items()}
    formulas = [analysis.map.head, *(reading.formula for reading in picture.readings)]
    elements, padding = picture.read_by(at, analysis.table)
    return Reads(formulas, elements, padding, kernel.name if kernel else None, owners, list(analysis.notes()))


def _checked(index: Any, dims: Sequence[int], what: str) -> list[int]:
    try:
        at = [operator.index(i) for i in (index if np.ndim(index) else [index])]
    except (TypeError, ValueError):
        raise HloError(f"an index is a whole number for each dimension, not {index!r}") from None
    if len(at) != len(dims) or not all(-size <= i < size for i, size in zip(at, dims)):
        raise HloError(f"{what}, which has no element {at}")
    return [i % size for i, size in zip(at, dims)]
