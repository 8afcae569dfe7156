"""The question of the Summary tab: the lines that take the most time, work and memory."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, NotRequired, TypedDict

from explorer.answers.attribution.counts import counts_by_line
from explorer.answers.attribution.times import PhaseTimes, TimedKernels, split_times, total_of
from explorer.answers.memory import memory_on_arguments, peak_by_line, sizes_from
from explorer.answers.running.profile import why_totals_differ
from explorer.answers.summary import summary
from explorer.base import units
from explorer.record.attribution.parts import attribution
from explorer.record.recorded_times import NO_WHOLE_RUN
from explorer.view.line_ops import LineOps, line_ops
from explorer.view.questions import Question, Request

_MOST_LINES = 5
_INFLATED = "The kernels' times are distorted: the profiler, or other work on the machine, slowed their calls."


class CountedLine(NamedTuple):
    line: str
    flops: float
    bytes: float | None
    is_partial: bool


class ShownSummary(TypedDict):
    """A list that was cut ends in a row for all the rest, whose name says how many those are."""

    kernels: int | None
    work: str | None
    traffic: str | None
    sent: NotRequired[str]  # to other devices; empty if nothing is, or if that is not known
    peak: int | None
    isPeakEstimated: bool
    devices: int
    unknown: dict[str, str]
    notes: list[str]
    hasPython: bool  # without it, a line is an op of the input
    counts: list[CountedLine]
    timedOn: str | None
    recorded: NotRequired[str | None]  # where, if the times are a profile's
    recompiled: NotRequired[str | None]  # why
    times: list[tuple[str, PhaseTimes]]
    memory: list[tuple[str, int]]
    ops: LineOps


def _summary(request: Request, target: str | None) -> ShownSummary:
    """`target` is that of the memory, by default the first."""
    exploration, record = request.exploration, request.record
    found, timing = summary(exploration, target), exploration.measurements.get("timing")
    has_python = (TimedKernels(timing, record) if timing else attribution(record)).has_python

    def cut(lines: Iterable[str]) -> list[tuple[str, list[str]]]:
        rows = [(line, [line]) for line in lines]
        rest = [line for line, _ in rows[_MOST_LINES:]]
        return [*rows[:_MOST_LINES], (f"{len(rest):,} more", rest)] if len(rest) > 1 else rows

    def counted(name: str, lines: list[str]) -> CountedLine:
        rows = [counts[line] for line in lines]
        moved = None if rows[0].bytes is None else round(sum(row.bytes or 0 for row in rows))
        return CountedLine(name, round(sum(row.flops for row in rows)), moved, any(row.is_partial for row in rows))

    times = split_times(timing, record).by_line if timing else {}
    counts = {} if times else counts_by_line(record, sizes_from(record.module, exploration.arguments, {}))
    memory = {} if found.peak is None else peak_by_line(record, memory_on_arguments(exploration, target, {}))
    cautions = [] if not timing else [_INFLATED] if timing.get("is_inflated") else [] if times else [timing["method"]]
    if timing and (gap := why_totals_differ(timing)):
        cautions.append(gap)
    if timing and times and not timing["seconds"]:
        cautions.append(NO_WHOLE_RUN)
    return {
        "kernels": found.kernels,
        "work": None if found.flops is None else units.flops(found.flops),
        "traffic": None if found.bytes is None else units.size(found.bytes),
        "sent": units.size(found.communication) if found.communication else "",
        "peak": found.peak,
        "isPeakEstimated": found.is_peak_estimated,
        "devices": found.devices,
        "unknown": {key: why for key, why in found.unknown.items() if key not in ("seconds", "verdict")},
        "notes": [*cautions, *found.notes],
        "hasPython": has_python,
        "counts": [counted(*row) for row in cut(counts)],
        "timedOn": timing["target"] if timing else None,
        "recorded": found.recorded,
        "recompiled": found.recompiled,
        "times": [(name, total_of([times[line] for line in lines])) for name, lines in cut(times)],
        "memory": [(name, sum(memory[line] for line in lines)) for name, lines in cut(memory)],
        "ops": line_ops(request, (name for each in (counts, times, memory) for name, _ in cut(each))),
    }


QUESTIONS = {
    "summary": Question(_summary, lambda request: ({"target": t} for t in [None, *request.record.targets[1:]]))
}
