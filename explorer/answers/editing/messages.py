"""What passes between the notebook and the process that runs an edit."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from explorer.base.arrays import arrays_of
from explorer.base.options import Options
from explorer.base.targets import Target

OVERRUN = "overrun: "  # starts the line in which a worker says why it is about to end


class EditRequest(NamedTuple):
    module: str
    target: Target
    options: Options
    kernel: str
    language: str
    text: str
    arguments: Sequence[Any]
    time_limit: float


class EditStep(NamedTuple):
    doing: str  # it follows "while"
    seconds: float | None = None  # how long it may take, if the edit has a part in it


class EditSide(NamedTuple):
    result: Any
    seconds: list[float]  # of the whole program; none on the simulator
    cycles: list[float]  # the kernel's in each run, on a CPU; none where it did not run
    counters: dict[str, int]  # the kernel's, on the simulator
    other_results: Sequence[Any] = ()  # those that differed, when memory held something else at the start


class EditReply(NamedTuple):
    device: str
    original: EditSide
    edited: EditSide


def same_bits(result: Any, other: Any) -> bool:
    return all(x.tobytes() == y.tobytes() for x, y in zip(arrays_of(result), arrays_of(other)))
