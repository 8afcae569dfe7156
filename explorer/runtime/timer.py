"""The loop that times a program, for our compiler and for XLA, on a CPU and on a GPU."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import NamedTuple

Sample = Callable[[], float]
"""Runs once, and gives the seconds that the part of interest took."""

_PATIENCE = 10.0  # seconds that a measurement goes on for, to reach its fewest runs
_SLOW = 0.5  # seconds; so long a run owes nothing to the state of the caches


class Budget(NamedTuple):
    seconds: float = 0.5
    fewest_runs: int = 5
    most_runs: int = 1000


MEASUREMENT = Budget()


class Timer:
    """Times one program, as often as it is asked to.

    The program's first run is never counted, however long it takes: it compiles, imports and faults pages in. Nor is
    the first of a later series, unless it is slow, since it finds the caches as other work left them.
    """

    def __init__(self, has_run: bool = False) -> None:
        self.has_run = has_run

    def repeat(self, sample: Sample, budget: Budget = MEASUREMENT) -> list[float]:
        """The seconds of at least one run."""
        start = time.perf_counter()
        seconds = [sample()]
        if not self.has_run or seconds[0] < _SLOW:
            start, seconds = time.perf_counter(), []
        self.has_run = True
        while not seconds or _has_room(budget, len(seconds), time.perf_counter() - start):
            seconds.append(sample())
        return seconds


def _has_room(budget: Budget, runs: int, spent: float) -> bool:
    return runs < budget.most_runs and spent < (budget.seconds if runs >= budget.fewest_runs else _PATIENCE)


def seconds_of(call: Callable[[], object]) -> float:
    """By the wall clock."""
    start = time.perf_counter()
    result = call()
    end = time.perf_counter()
    del result  # freeing it is no part of the run
    return end - start
