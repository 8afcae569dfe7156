"""The kernels' measured times, on the ops and the lines of Python that they come from."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple, NotRequired, TypedDict

from explorer.answers.attribution.times import SPLIT_IS_ESTIMATED, TimedKernels
from explorer.base import units
from explorer.base.provenance import Lineage
from explorer.hlo.asynchronous import is_waiting
from explorer.record.extent import extent_of
from explorer.record.python.user_lines import user_lines
from explorer.record.recorded_times import where_recorded
from explorer.view.questions import Request


class Duration(NamedTuple):
    seconds: float
    text: str


class Measured(TypedDict):
    total: Duration
    ops: dict[int, Duration]  # by lineage: a kernel's own time, and an op's shares of the kernels that hold it
    lines: dict[int, Duration]  # by line of the Python stage, from 1, as `by_line` has it
    inCalls: NotRequired[dict[int, Duration]]
    """The same for the lines that each line calls. Older outputs lack it, and give whole kernels in place of shares."""
    notes: list[str]
    recorded: NotRequired[str]  # where, if the times are a profile's


def measured(request: Request) -> Measured | None:
    """Of the profile, or else of the last run. None before the first."""
    record = request.record
    timing = request.exploration.measurements.get("timing")
    if not (timing and timing["kernels"]):
        return None
    if "recorded" in timing:  # an op that ran in no typical run has no time, which is not a time of zero
        timing = {**timing, "kernels": {name: seconds for name, seconds in timing["kernels"].items() if seconds}}
    lines, inputs = user_lines(record), {op.lineage for op in record.module.instructions}
    ops: defaultdict[Lineage, float] = defaultdict(float)
    own: defaultdict[str, float] = defaultdict(float)
    in_calls: defaultdict[str, float] = defaultdict(float)
    for part, seconds in TimedKernels(timing, record):
        own[part.line] += seconds
        sources, places = lines.of(part.lineage)
        for place in places[len(sources) :]:
            in_calls[place] += seconds
        # Of the input's ops that were merged into one, the tables name only the first.
        later = [each for each in part.lineage.ancestors() if each not in inputs] if part.op else []
        for lineage in {*later, *(op.lineage for op in lines.route(part.lineage))}:
            ops[lineage] += seconds
    waits = [op for op in record.fused.instructions if is_waiting(op)] if record.fused else []
    whole = {**{op.name: op.lineage for op in waits}, **{kernel.name: kernel.lineage for kernel in record.kernels}}
    ops |= {lineage: timing["kernels"][name] for name, lineage in whole.items() if name in timing["kernels"]}
    python = next((stage.lines for stage in record.stages if stage.kind == "python"), ())
    numbered = {n: f"{line.place.title}:{line.place.number}" for n, line in enumerate(python, 1) if line.place}

    def by_number(times: dict[str, float]) -> dict[int, Duration]:
        return {number: duration(times[place]) for number, place in numbered.items() if place in times}

    where = f"Recorded {where_recorded(timing)}" if "recorded" in timing else f"On {timing['target']}"
    extent = extent_of(record, timing).sentence("The times")
    found: Measured = {
        "total": duration(sum(timing["kernels"].values())),
        "ops": {request.number(lineage): duration(seconds) for lineage, seconds in ops.items()},
        "lines": by_number(own),
        "inCalls": by_number(in_calls),
        "notes": [*filter(None, [f"{where}.", extent, SPLIT_IS_ESTIMATED]), *timing["notes"]],
    }
    if "recorded" in timing:
        found["recorded"] = where_recorded(timing)
    return found


def duration(seconds: float) -> Duration:
    return Duration(seconds, units.duration(seconds))
