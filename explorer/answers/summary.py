"""The few figures that describe a compilation, each from the answer that owns it."""

from __future__ import annotations

import statistics

from explorer.answers.communication.sending import Sending
from explorer.answers.exploration import Exploration
from explorer.answers.memory import memory_on_arguments, sizes_from
from explorer.answers.running.last_run import last_run
from explorer.base import units
from explorer.base.errors import HloError
from explorer.base.results import Bytes, Result, Seconds, SymbolicBytes, SymbolicFlops
from explorer.base.symbolic import Dim, evaluate, variables
from explorer.base.tables import Section, Table
from explorer.compiler.stages.kernels import of_whole_run
from explorer.hlo.devices import partition_count
from explorer.hlo.verifier import is_cut_off
from explorer.record.extent import Extent, extent_of
from explorer.record.measurements import Kind, StoredTiming, recorded_times
from explorer.record.recorded_times import where_recorded

_NO_KERNELS = "the trace has no module from after fusion"


class Summary(Result):
    """What one run of the program costs. A figure that is not known is None, and `unknown` says why."""

    kernels: int | None
    """How many kernels the compiler made."""
    flops: SymbolicFlops | None
    """The arithmetic operations, counted from the shapes. A formula if the arguments do not give the run-time sizes."""
    bytes: SymbolicBytes | None
    """The bytes that the kernels read and write, counted in the same way."""
    peak: Bytes | None
    """The most memory that is alive at one step, as `memory` gives it."""
    is_peak_estimated: bool
    """Whether the peak is an estimate, because no compiler's plan is at hand."""
    communication: Bytes | None
    """The bytes that one device sends to the others in one run, as `collectives` counts them."""
    devices: int
    """If more than 1, the program runs on that many devices, and the figures above are for one of them."""
    seconds: Seconds | None
    """The median time of the recorded runs if there is a profile, or else of the last run."""
    target: str | None
    """Where that ran."""
    verdict: Kind | None
    """The [verdict](verdict.md) on its result, which is "unchecked" after `profile`."""
    agrees: bool | None
    """Whether that result agrees with the reference. None if it was not checked."""
    unknown: dict[str, str]
    """The reason for each of the figures above, and for a `verdict`, that is None."""
    notes: list[str]
    """What was assumed."""
    recorded: str | None = None
    """Where a profile recorded that time, such as "on TPU v6 Lite, over 100 runs on 4 devices"."""
    recompiled: str | None = None
    """Why its function was compiled again, as `explorer.programs` gives it."""

    def sections(self) -> list[Section]:
        extent = Extent(self.devices if self.devices > 1 else None)
        each = extent.after("", ", ")
        how = f"recorded {self.recorded}" if self.recorded else f"measured on {self.target}"
        figures = {
            "kernels": f"{self.cell('kernels')}{each}",
            "flops": f"{self.cell('flops')}, counted{each}",
            "bytes": f"{self.cell('bytes')}, counted{each}",
            "peak": f"{self.cell('peak')}, {'estimated' if self.is_peak_estimated else 'as planned'}{each}",
            "communication": f"{self.cell('communication')} sent, counted{each}",
            "seconds": extent.of_call.after(f"{self.cell('seconds')}, {how}", ", "),
            "verdict": str(self.verdict),
        } | {key: f"unknown: {reason}" for key, reason in self.unknown.items()}
        if self.devices == 1 and self.communication == 0:
            del figures["communication"]
        figures |= {"recompiled": self.recompiled} if self.recompiled else {}
        return [Table((), [(key.replace("seconds", "time"), text) for key, text in figures.items()]), *self.notes]


def summary(exploration: Exploration, target: str | None = None) -> Summary:
    """The kernels, work, traffic and peak memory of the program, and the time and the verdict of its last run.

    Nothing is run. `target` is the one whose memory is meant; by default it is the trace's first.
    """
    record = exploration.compilation.record
    extent = extent_of(record, recorded_times(exploration.measurements))
    devices = extent.devices or 1
    found = Summary(None, None, None, None, False, None, devices, None, None, None, None, {}, [])
    _add_costs(found, exploration)
    _add_peak(found, exploration, target)
    _add_communication(found, exploration)
    if timing := recorded_times(exploration.measurements):
        _add_recorded(found, exploration, timing)
    else:
        _add_run(found, exploration)
    if own := record.programs and record.programs.own():
        found.recompiled = own.recompiled
    if extent.devices == 1:
        count = partition_count(record.module)
        found.notes.append(f"It is written for {count:,} devices, but these figures are {extent.words}, on one.")
    return found


def _add_communication(found: Summary, exploration: Exploration) -> None:
    why = exploration.compilation.record.lacks_hlo
    found.communication, why = (None, why) if why else exploration.derived(Sending).total()
    if why:
        found.unknown["communication"] = why


def _add_costs(found: Summary, exploration: Exploration) -> None:
    record = exploration.compilation.record
    if record.lacks_hlo:
        found.kernels = len(record.kernels)
        found.unknown |= dict.fromkeys(("flops", "bytes"), record.lacks_hlo)
        return
    if not record.fused:
        reason = f"the module did not compile: {record.problems[0].cause}" if record.problems else _NO_KERNELS
        found.unknown |= dict.fromkeys(("kernels", "flops", "bytes"), reason)
        return
    sizes = sizes_from(record.module, exploration.arguments, {})

    def at_sizes(count: Dim | None) -> Dim | None:
        if count is None or any(var.name not in sizes for var in variables(count)):
            return count
        return evaluate(count, {var: sizes[var.name] for var in variables(count)})

    cost = of_whole_run(record)
    found.kernels, found.flops, found.bytes = len(record.kernels), at_sizes(cost.flops), at_sizes(cost.bytes)
    found.unknown |= {key: cost.note for key in ("flops", "bytes") if found[key] is None}
    if cost.note and cost.is_known:
        found.notes.append(f"Work and traffic: {cost.note}.")


def _add_peak(found: Summary, exploration: Exploration, target: str | None) -> None:
    if why := exploration.compilation.record.lacks_hlo:
        found.unknown["peak"] = why
        return
    if is_cut_off(module := exploration.compilation.record.module):
        found.unknown["peak"] = module.problems[0].cause
        return
    try:
        memory = memory_on_arguments(exploration, target, {})
    except HloError as error:
        if target not in (None, *exploration.compilation.record.targets):
            raise
        found.unknown["peak"] = error.cause
        return
    found.peak, found.is_peak_estimated = memory.peak, memory.is_estimated
    found.notes += memory.notes


def _add_recorded(found: Summary, exploration: Exploration, timing: StoredTiming) -> None:
    """A run here is of another machine, so neither its time nor its verdict stands beside the recorded time."""
    found.target, found.recorded = timing["target"], where_recorded(timing)
    found.unknown["verdict"] = "a profile holds no result"
    if timing["seconds"]:
        found.seconds = statistics.median(timing["seconds"])
    else:
        found.unknown["seconds"] = f"the profile holds no {'whole run' if timing['kernels'] else 'event'} of it"
    if run := last_run(exploration):
        took = "" if run.median is None else f" took {units.duration(run.median)}, and"
        data = " on made-up data" * bool(run.made_up)
        found.notes.append(f'The last run here, on {run.target}{data},{took} has the verdict "{run.verdict}".')


def _add_run(found: Summary, exploration: Exploration) -> None:
    if not (run := last_run(exploration)):
        why = exploration.compilation.why_no_run
        found.unknown |= dict.fromkeys(("seconds", "verdict"), why.cause if why else "it has not been run")
        return
    found.seconds, found.target, found.verdict, found.agrees = run.median, run.target, run.verdict, run.agrees
    if run.median is None:
        found.unknown["seconds"] = "the simulator gives no time"
    if run.made_up:
        found.notes.append(f"The run had made-up data: {run.made_up}.")
    if run.on_other_arguments:
        found.notes.append("The run was on other arguments than the trace's own.")
