"""A trace's runs on the simulator: their progress, and the counters that they leave for the viewer."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import traitlets

from explorer.answers.running.simulation import count
from explorer.answers.timing import Run, simulated_run, what_is_made_up
from explorer.base.errors import HloError
from explorer.compiler.compilation import ExplorerCompilation
from explorer.runtime.compilation import Compilation
from explorer.runtime.cuda.counting import Counts
from explorer.simulator import SimulationError
from explorer.view.documents import Documents
from explorer.view.heat import Simulated

# Of an instruction by a warp. This many take the simulator about a minute.
_MOST_EXECUTIONS = 50_000_000
_SECONDS_BETWEEN_REPORTS = 0.1


class Simulation(traitlets.HasTraits):
    progress = traitlets.Any(None)  # while it runs: what it is doing, and the fraction done or None
    simulated = traitlets.Int()  # how often the viewer's "counters" have changed

    def __init__(self, documents: Documents, compilation: Compilation, arguments: Sequence[Any]) -> None:
        super().__init__()
        self._documents, self._any, self._arguments = documents, compilation, arguments
        self._reported_at = 0.0

    @property
    def _compilation(self) -> ExplorerCompilation:
        if not isinstance(self._any, ExplorerCompilation):
            raise HloError("the simulator runs only the PTX of our own compiler")
        return self._any

    def count(self) -> Counts | HloError:
        """Whichever it gives, the viewer shows. Large launches are sampled."""
        outcome: Counts | HloError
        with self._running():
            try:
                outcome = count(self._compilation, self._arguments, progress=self._report_kernels)
            except HloError as error:
                outcome = error
            self._publish(outcome)
        return outcome

    def run(self) -> Run:
        """Counts, and then runs every block for the result."""
        counts = self.count()
        if isinstance(counts, SimulationError):
            raise counts
        # Replicas cannot be counted, but they can run.
        kernels = counts.kernels.values() if isinstance(counts, Counts) else ()
        work = sum(k.total.executions * k.blocks // max(k.simulated_blocks, 1) for k in kernels)
        if work > _MOST_EXECUTIONS:
            raise HloError(
                f"a result would take about {work:,} executions, and Run simulates at most {_MOST_EXECUTIONS:,}",
                hint="The view has the counters of a sample. For a result, use smaller shapes.",
            )
        with self._running():
            try:
                return simulated_run(self._compilation, self._arguments, self._report_blocks)
            except SimulationError as error:  # in a block that the sample left out
                self._publish(error)
                raise

    def _publish(self, outcome: Counts | HloError) -> None:
        compilation, notes = self._compilation, []
        has_code = isinstance(outcome, Counts | SimulationError)
        ptx = compilation.codegen("sim").code.stages["ptx"] if has_code else None
        if made_up := what_is_made_up(compilation, self._arguments):
            notes.append(f"Made-up data: {made_up}.")
        self._documents.simulated = Simulated(outcome, ptx, notes)
        self.simulated += 1

    @contextmanager
    def _running(self) -> Iterator[None]:
        self.progress = ("Simulating", None)
        try:
            yield
        finally:
            self.progress = None

    def _report_kernels(self, done: int, total: int) -> None:
        self._report(f"Simulating kernel {min(done + 1, total):,} of {total:,}", done / total if done else None)

    def _report_blocks(self, done: int, total: int) -> None:
        self._report(f"Simulating for the result: {done:,} of a launch's {total:,} blocks", done / total)

    def _report(self, doing: str, fraction: float | None) -> None:
        if time.monotonic() - self._reported_at >= _SECONDS_BETWEEN_REPORTS:
            self._reported_at = time.monotonic()
            self.progress = (doing, fraction)
