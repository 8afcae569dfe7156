"""What `explore` returns: the stages of one compilation, and their view."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from explorer.answers import decisions, launches, memory, search, sharding, summary, unfused
from explorer.answers.communication import listing
from explorer.answers.compare.pair import compare_tab
from explorer.answers.editing import edit
from explorer.answers.elements import reads
from explorer.answers.exploration import Exploration
from explorer.answers.findings import review
from explorer.answers.guard.checking import MARGINS, Margins
from explorer.answers.guard.results import CheckOutcome
from explorer.answers.passes import diff, history, remarks, timeline
from explorer.answers.running import counters, profile, run, sweep
from explorer.answers.steps import split
from explorer.answers.table import answer
from explorer.answers.values import errors, first_nan, value
from explorer.answers.values.departure import first_departure
from explorer.api import guard
from explorer.base.errors import HloError, showable
from explorer.base.files import check_output
from explorer.base.tables import as_text
from explorer.base.targets import parse_targets
from explorer.hlo.ir import Module
from explorer.record.record import Kernel, Record
from explorer.record.sharing import shared_message
from explorer.record.stage import Stage
from explorer.runtime.compilation import Compilation
from explorer.system.interrupts import public_call
from explorer.view.first_look import first_look
from explorer.xla.profiles import is_profile


class Trace:
    """One compilation, with all its stages and the answers about it. In a notebook it displays as the explorer."""

    def __init__(self, exploration: Exploration) -> None:
        self._exploration = exploration

    @property
    def module(self) -> Module:
        """The input module. For a profile that lacks the HLO it has only a name, and its `problems` say so."""
        return self._compilation.module

    @property
    def stages(self) -> list[Stage]:
        """Every form that the program took, in pipeline order."""
        return list(self._record.stages)

    @property
    def kernels(self) -> list[Kernel]:
        """The kernels that the compiler made."""
        return list(self._record.kernels)

    @property
    def problems(self) -> list[HloError]:
        """Why stages are missing: faults in the module, and what the compiler refused. Empty if it compiled."""
        return list(self._record.problems)

    @property
    def widget(self) -> Any:
        """The view as an ipywidget. Its `selection` can be observed and set, and so can its `trace`."""
        return notebook_widget(self, self._exploration)

    # The table of answers. Each row is also a question of the viewer, a command and an entry in the reference.
    summary = answer(summary.summary, needs_hlo=False)
    findings = answer(review.findings, needs_hlo=False)
    run = answer(run.run, command=False)  # the command `run` also writes the results and sets the exit status
    profile = answer(profile.profile, needs_hlo=False)
    steps = answer(split.steps, needs_hlo=False)
    simulate = answer(counters.simulate)
    sweep = answer(sweep.sweep, command=False)
    decisions = answer(decisions.decisions)
    unfused = answer(unfused.unfused)
    launches = answer(launches.launches)
    passes = answer(timeline.passes)
    diff = answer(diff.diff, command=False)
    history = answer(history.history)
    remarks = answer(remarks.remarks)
    find = answer(search.find)
    neighbours = answer(search.neighbours)
    memory = answer(memory.memory)
    sharding = answer(sharding.sharding)
    collectives = answer(listing.collectives, needs_hlo=False)
    reads = answer(reads.reads)
    value = answer(value.value)
    first_nan = answer(first_nan.first_nan)
    errors = answer(errors.errors)
    first_departure = answer(first_departure.first_departure)
    kernel_code = answer(edit.kernel_code, command=False)
    edit = answer(edit.edit, command=False)

    @public_call
    def what_if(
        self, *, target: str | Sequence[str] | None = None, mesh: Mapping[str, int] | None = None, **options: Any
    ) -> Trace:
        """A new trace of the same input through the same compiler, with these options on top of this trace's own.

        Without `target`, the targets stay. None puts one of XLA's options back to its default. `mesh` gives axes of
        the program's mesh other sizes, as in `{"data": 64, "model": 8}`; the devices need not exist.
        `donate_argnums` or `donate_argnames` has XLA compile it with those arguments donated and no others, as
        `jax.jit` would. Your arrays are never used up.
        """
        return Trace(self._exploration.variant(parse_targets(target), options | {"mesh": mesh}))

    def assert_no_worse_than(
        self,
        baseline: Any,
        *,
        kernels: float | None = MARGINS["kernels"],
        flops: float | None = MARGINS["flops"],
        bytes: float | None = MARGINS["bytes"],
        peak: float | None = MARGINS["peak"],
        communication: float | None = MARGINS["communication"],
        time: float | None = MARGINS["time"],
        allow: Collection[str] = (),
    ) -> CheckOutcome:
        """Raises an AssertionError that names the line, if a figure grew past its margin or a finding is new.

        `baseline` is the path of one that `save_baseline` wrote, a trace, or anything that `explore` takes with no
        arguments. A margin of 0.05 lets a figure grow by 5%, and None leaves it unchecked. Nothing is run unless `time`
        has a margin. `allow` names the kinds of finding that may be new, or is "all".
        """
        __tracebackhide__ = True  # pytest then shows the user's line
        margins: Margins = {"kernels": kernels, "flops": flops, "bytes": bytes, "peak": peak}
        margins = {**margins, "communication": communication, "time": time}
        old = baseline._exploration if isinstance(baseline, Trace) else baseline
        if not (found := guard.checked_against(self._exploration, old, margins, allow)).passes:
            raise AssertionError(as_text(found.sections()))
        return found

    @public_call
    def save_baseline(self, path: str | os.PathLike[str], *, time: bool = False) -> None:
        """Writes the few kilobytes of JSON that `assert_no_worse_than` needs. With `time` it also times the program."""
        guard.save_baseline(self._exploration, Path(os.path.expanduser(path)), time)

    def save(
        self, path: str | os.PathLike[str], *, source: bool | None = None, values: bool = False, paths: bool = False
    ) -> None:
        """Writes a report, one HTML file that works offline, or a trace that `explore` can open again.

        `path` ends in .html for a report, and in .json for a trace. The Python source of an explored function is
        included unless `source` is False; if it is True, so are the files that a text's or a dump's metadata names.
        `values` keeps the data of constants, and puts array values into a report. `paths` keeps whole file paths.
        """
        path = Path(os.path.expanduser(path))
        pair = compare_tab(self._exploration).pair
        sides = [self._exploration, *(pair.sides if pair else ())]
        # A saved trace may take the place of its own file, as long as it keeps the constants.
        inputs = [side.compilation.module.read_from for side in sides]
        check_output(path, [file for file in inputs if file and (file.suffix.lower() != ".json" or is_profile(file))])
        if path.suffix.lower() == ".json":
            from explorer.record import saved

            own = self._exploration
            contents = saved.SavedTrace(self._record, own.measurements, own.recorded)
            saved.save(contents, path, not own.reasons_wait, source, values, paths, own.static_numbers)
        elif path.suffix.lower() in (".html", ".htm"):
            from explorer.view import report  # with Graphviz and all tabs, which most traces never need

            report.save(self._exploration, path, source, values, paths)
        else:
            raise HloError(f"cannot save as {path.name}", hint="A report's name ends in .html, and a trace's in .json.")

    def __repr__(self) -> str:
        record = first_look(self._exploration).compilation.record  # displaying must not wait for the compiler
        head = showable(f"<trace of {record.module.name} for {', '.join(record.targets)}>")
        return "\n".join([head, *map(str, record.problems)])

    def _repr_mimebundle_(self, **_: Any) -> object:
        return notebook_output(self, self._exploration, repr(self))

    def _to_display(self) -> Exploration:
        return self._exploration

    @property
    def _record(self) -> Record:
        return self._compilation.record

    @property
    def _compilation(self) -> Compilation:
        return self._exploration.compilation


def exploration_of(trace: Trace) -> Exploration:
    """For the package's own front ends."""
    return trace._exploration


def notebook_widget(shown: object, exploration: Exploration) -> object:
    from explorer.jupyter.display import widget_of

    return widget_of(exploration, shown)


def notebook_output(shown: object, exploration: Exploration, text: str) -> object:
    """The explorer, and `text` for where that cannot be shown. IPython and the widgets load only now."""
    from explorer.jupyter.display import mimebundle

    data, metadata = mimebundle(exploration, shown)
    data["text/plain"] = shared_message(text)
    return (data, metadata) if metadata else data
