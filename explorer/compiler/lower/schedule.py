"""What a schedule is, and how a back end finds the one for a kernel."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Sequence
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from explorer.compiler.loops.machine import Machine
from explorer.compiler.lower.kernel import KernelBuilder
from explorer.compiler.plan.facts import Fusion
from explorer.hlo.shapes import ArrayShape


class Schedule(NamedTuple):
    """How one kernel runs on one machine, why, and the function that builds its loops.

    An output may be given the buffer of an input that is read only at the same position (`plan/overwriting.py`).
    So the code for a loop kernel, or for the last phase of a row kernel, must read an element before it writes there.
    """

    summary: str
    reason: str
    emit: Callable[[KernelBuilder], None]
    scratch: Sequence[ArrayShape] = ()  # buffers that live only while the kernel runs


Chooser = Callable[[Fusion, Machine], Schedule | None]


class Candidate(NamedTuple):
    patterns: Sequence[str]
    precedence: int
    choose: Chooser


def takes(*patterns: str, precedence: int = 0) -> Callable[[Chooser], Candidate]:
    """Offers a function the fusions whose `pattern` is one of these. It gives their schedule, or None to decline.

    The highest precedence is asked first. Each pattern has one function of precedence 0, which never declines.
    """
    return lambda choose: Candidate(patterns, precedence, choose)


class ScheduleTable:
    """The candidates in all files of a package. Those of equal precedence are asked in the order of their files."""

    def __init__(self, package: ModuleType) -> None:
        names = sorted(found.name for found in pkgutil.walk_packages(package.__path__, f"{package.__name__}."))
        found = [x for name in names for x in vars(import_module(name)).values() if isinstance(x, Candidate)]
        self.candidates = sorted(found, key=lambda candidate: -candidate.precedence)

    def choose(self, fusion: Fusion, machine: Machine) -> Schedule:
        pattern = fusion.pattern
        for candidate in self.candidates:
            if pattern in candidate.patterns and (chosen := candidate.choose(fusion, machine)):
                return chosen
        raise AssertionError(f"no schedule takes {fusion.name}, a {pattern} kernel")
