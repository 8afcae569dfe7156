"""A trace's runs on the simulator, and the counters that they leave for the view."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from explorer.answers.exploration import Exploration
from explorer.answers.running.arguments import complete, made_up_notes, what_is_made_up
from explorer.answers.running.execution import run_and_time
from explorer.base.errors import HloError
from explorer.base.targets import SIM
from explorer.runtime.compilation import Compilation
from explorer.runtime.cuda import counting
from explorer.runtime.cuda.counting import Counts, Simulated
from explorer.runtime.runs import Run
from explorer.simulator import SimulationError
from explorer.system.progress import Progress

# Of an instruction by a warp. This many take the simulator about a minute.
_MOST_EXECUTIONS = 50_000_000


def count(compilation: Compilation, arguments: Sequence[Any] = (), **settings: Any) -> Counts:
    """With the keywords of `counting.count`."""
    program = compilation.device_program(SIM)
    values = complete(compilation, arguments).values
    return counting.count(program, compilation.executable(SIM).bind(values), **settings)


def count_for_the_view(exploration: Exploration, arguments: Sequence[Any], progress: Progress) -> Counts | HloError:
    """Whichever it gives, the view shows. Large launches are sampled."""

    def report(done: int, total: int) -> None:
        progress(f"Simulating kernel {min(done + 1, total):,} of {total:,}", done / total if done else None)

    outcome: Counts | HloError
    try:
        outcome = count(exploration.compilation, arguments, progress=report)
    except HloError as error:
        outcome = error
    _keep(exploration, arguments, outcome)
    return outcome


def simulate_in_full(exploration: Exploration, arguments: Sequence[Any], progress: Progress) -> Run:
    """Counts, and then runs every block for the result."""

    def report(done: int, total: int) -> None:
        progress(f"Simulating for the result: {done:,} of a launch's {total:,} blocks", done / total)

    counts = count_for_the_view(exploration, arguments, progress)
    if isinstance(counts, SimulationError):
        raise counts
    kernels = counts.kernels.values() if isinstance(counts, Counts) else ()  # replicas cannot be counted, but can run
    work = sum(k.total.executions * k.blocks // max(k.simulated_blocks, 1) for k in kernels)
    if work > _MOST_EXECUTIONS:
        raise HloError(
            f"a result would take about {work:,} executions, and Run simulates at most {_MOST_EXECUTIONS:,}",
            hint="The view has the counters of a sample. For a result, use smaller shapes.",
        )
    try:
        return run_and_time(exploration.compilation, SIM, arguments, progress=report)
    except SimulationError as error:  # in a block that the sample left out
        _keep(exploration, arguments, error)
        raise


def _keep(exploration: Exploration, arguments: Sequence[Any], outcome: Counts | HloError) -> None:
    compilation = exploration.compilation
    program = compilation.device_program(SIM) if isinstance(outcome, Counts | SimulationError) else None
    listings = (stage for stage in compilation.record.stages if stage.kind == "ptx")
    targets = [stage.target for stage in listings if program and stage.text == program.ptx]
    exploration.simulated = Simulated(outcome, program, targets, made_up_notes(what_is_made_up(compilation, arguments)))
