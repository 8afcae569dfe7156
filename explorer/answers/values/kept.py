"""What the answers about values find, and how a trace keeps that for its view, its report and its saved form."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal

from explorer.answers.exploration import Exploration
from explorer.base.results import HIDDEN, Result

Topic = Literal["nan", "errors", "departure"]
_PRIVATE = frozenset(["value", "operands", "got", "reference", "f64", "arrays", "code"])


class LocatedOp(Result):
    name: str
    """The instruction's name in the input."""
    computation: Annotated[str, HIDDEN]
    """The computation that holds it."""
    source: str
    """The line of your Python that it comes from, such as "model.py:14", or ""."""


def place_in_words(source: str, where: str, device: int | None = None) -> str:
    """To follow an op's name, as in "log.1 at model.py:14, in iteration 3 of while.5, on device 2"."""
    on_device = "" if device is None else f" on device {device}"
    return ",".join(filter(None, [source and f" at {source}", where and f" in {where}", on_device]))


class KeptValues(dict[str, Any]):
    """As a dict, which is all that is saved, they hold no element of an array and no line of Python.

    Those that come from a saved trace may lack fields, and are never turned back into results.
    """

    def __init__(self, saved: Mapping[str, Any]) -> None:
        super().__init__(saved)
        self.in_full: dict[str, Result] = {}


def kept_of(exploration: Exploration) -> KeptValues:
    if not isinstance(kept := exploration.measurements.get("values", {}), KeptValues):
        kept = exploration.measurements["values"] = KeptValues(kept)
    return kept


def keep(exploration: Exploration, arguments: Sequence[Any], topic: Topic, found: Result) -> None:
    """Unless it was found on other `arguments` than the trace's."""
    kept = kept_of(exploration)
    if not arguments:
        kept[topic], kept.in_full[topic] = _without_private(found), copy.deepcopy(found)


def _without_private(found: Any) -> Any:
    if isinstance(found, dict):
        return {key: _without_private(part) for key, part in found.items() if key not in _PRIVATE}
    return list(map(_without_private, found)) if isinstance(found, list) else found
