"""The simulator's progress, and when its counters change, as the viewer follows them."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager

import traitlets

from explorer.answers.exploration import Exploration
from explorer.answers.running.simulation import count_for_the_view

_SECONDS_BETWEEN_REPORTS = 0.1


class SimulatorStatus(traitlets.HasTraits):
    progress = traitlets.Any(None)  # while it runs: what it is doing, and the fraction done or None
    simulated = traitlets.Int()  # how often the viewer's counters have changed

    def __init__(self, exploration: Exploration) -> None:
        super().__init__(simulated=int(exploration.simulated is not None))
        self._exploration, self._shown, self._reported_at = exploration, exploration.simulated, 0.0

    def count(self) -> None:
        with self.running():
            count_for_the_view(self._exploration, self._exploration.arguments, self.report)

    @contextmanager
    def running(self) -> Iterator[None]:
        self.progress = ("Simulating", None)
        try:
            yield
        finally:
            self.show_counters()
            self.progress = None

    def report(self, doing: str, fraction: float | None) -> None:
        self.show_counters()  # those of the sample, while the run for the result goes on
        if time.monotonic() - self._reported_at >= _SECONDS_BETWEEN_REPORTS:
            self._reported_at = time.monotonic()
            self.progress = (doing, fraction)

    def show_counters(self) -> None:
        if self._shown is not self._exploration.simulated:
            self._shown = self._exploration.simulated
            self.simulated += 1
