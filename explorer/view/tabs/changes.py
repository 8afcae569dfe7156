"""What changed? The view is of b, so only b's lines and kernels are linked."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Literal, NotRequired, TypedDict, cast

from explorer.answers.agreement import Kind
from explorer.answers.compare.counters import ComparedCounters
from explorer.answers.compare.kernel_times import ComparedKernelTimes
from explorer.answers.compare.pair import NAMES, Pair, compare_tab
from explorer.answers.compare.results import KernelTotals, by_change
from explorer.answers.compare.times import SideTimes
from explorer.answers.running.counters import COUNTER_TITLES
from explorer.base import units
from explorer.base.errors import HloError
from explorer.compiler.stages.kernels import of_whole_run
from explorer.hlo.ir import count_instructions
from explorer.record.stage import Line, StageKind
from explorer.view.line_ops import LineOps, line_ops
from explorer.view.questions import Question, Request

_CONTEXT = 40  # unchanged lines that the view can unfold on either side of a change
_LONGEST_LINE = 2000
_MOST_GROUPS_STORED = 12
_MOST_INSTRUCTIONS_FOR_CODE = 400


class ShownTime(SideTimes):
    text: str
    range: str


class ShownSide(TypedDict):
    label: str
    kernels: int
    traffic: str
    work: str
    note: str
    peak: str
    time: ShownTime | None


class ShownKernels(TypedDict):
    names: list[str]
    flops: str
    bytes: str
    note: str  # why a figure is unknown, or else what was assumed
    seconds: str | None


class ShownGroup(TypedDict):
    a: ShownKernels
    b: ShownKernels
    lineages: list[int]


class ShownVerdict(TypedDict):
    verdict: NotRequired[Kind]
    agrees: bool | None
    summary: str
    without_elements: NotRequired[str]


class ShownCounters(TypedDict):
    summary: str
    titles: list[str]
    sides: list[list[str]]  # the figures under those
    groups: list[list[list[str]]]  # the same for each side of each group of kernels
    notes: list[str]


class ShownComparison(TypedDict):
    sides: list[ShownSide]
    groups: list[ShownGroup]
    ranking: NotRequired[list[int]]  # the order of the groups until their kernels are timed
    stages: list[tuple[str, StageKind]]
    results: ShownVerdict | None
    times: str | None
    canSimulate: NotRequired[bool]
    counters: NotRequired[ShownCounters | None]
    kernelTimes: NotRequired[ComparedKernelTimes | None]
    isRecorded: NotRequired[bool]  # the times are those of two profiles
    extents: NotRequired[str]  # whether each side's figures are for one device
    sent: NotRequired[list[str]]  # by a device of each side, or empty if neither sends
    ops: NotRequired[LineOps]  # of the lines of `kernelTimes`


class DiffLine(TypedDict):
    mark: Literal["same", "removed", "added"]
    text: str
    lineage: int | None


class DiffGap(TypedDict):
    mark: Literal["gap"]
    count: int


class DiffNote(TypedDict):
    mark: Literal["note"]
    text: str


def _pair(request: Request) -> Pair | None:
    tab, original = compare_tab(request.exploration), request.exploration.original
    if tab.pair is None and original:
        tab.pair = Pair(original, request.exploration)
    return tab.pair


def _summary(
    request: Request, switch: bool = False, run: bool = False, simulate: bool = False
) -> ShownComparison | None:
    if switch:
        request.view.progress("Compiling with the other compiler")
        compare_tab(request.exploration).pair = Pair(request.exploration.switched(), request.exploration)
    if not (pair := _pair(request)):
        return None
    if simulate:
        pair.simulate(request.view.progress)
    if run:
        request.view.progress("Running both in alternation")
    is_recorded = pair.profiles is not None
    if run or is_recorded or not pair.can_run:
        pair.time_kernels()
    has_results = run or pair.has_run if pair.can_run else not is_recorded
    is_timed = has_results or is_recorded
    peaks = ["unknown"] * 2 if pair.why_no_hlo else list(map(str, pair.memory().values()))
    sides: list[ShownSide] = [
        {
            "label": label,
            "kernels": len(record.kernels),
            "traffic": units.size(total.bytes),
            "work": units.flops(total.flops),
            "note": record.lacks_hlo or total.note,
            "peak": peak,
            "time": _time(pair.times[name]) if is_timed else None,
        }
        for name, label, record, peak in zip(NAMES, pair.labels, pair.records, peaks)
        for total in [of_whole_run(record)]
    ]
    groups = pair.kernel_groups()
    return {
        "sides": sides,
        "groups": [
            {"a": _kernels(group.a), "b": _kernels(group.b), "lineages": [request.number(k.lineage) for k in own]}
            for group, (_, own) in zip(groups, pair.kernels)
        ],
        "ranking": by_change(groups),
        "stages": [(name, stage.kind) for name, (stage, _) in pair.stages.items()],
        "results": cast(ShownVerdict, pair.verdict._asdict()) if has_results else None,
        "times": pair.times.summary if is_timed else None,
        "canSimulate": pair.can_simulate,
        "counters": _counters(pair.counters) if pair.counters else None,
        "kernelTimes": pair.kernel_times,
        "isRecorded": is_recorded,
        "sent": pair.communication,
        "extents": pair.extent_note,
        "ops": line_ops(request, (pair.kernel_times and pair.kernel_times.by_line) or ()),
    }


def _counters(found: ComparedCounters) -> ShownCounters:
    return {
        "summary": found.summary,
        "titles": [title.capitalize() for title in COUNTER_TITLES],
        "sides": [found.a.cells(), found.b.cells()],
        "groups": [[group.a.cells(), group.b.cells()] for group in found.groups],
        "notes": found.notes,
    }


def _kernels(side: KernelTotals) -> ShownKernels:
    flops, moved = units.flops(side.flops), units.size(side.bytes)
    seconds = units.duration(side.seconds) if side.seconds else None
    return {"names": side.names, "flops": flops, "bytes": moved, "note": side.note, "seconds": seconds}


def _time(times: SideTimes | None) -> ShownTime | None:
    if not times:
        return None
    between = f"{units.duration(times.low)} to {units.duration(times.high)}"
    return ShownTime(**times, text=units.duration(times.median), range=between)


def _diff(request: Request, stage: str, group: int | None) -> list[DiffLine | DiffGap | DiffNote]:
    if not (pair := _pair(request)):
        raise HloError("there is nothing to compare with")

    def described(mark: Any, line: Line) -> DiffLine:
        lineage = request.number(line.lineage) if line.lineage and mark != "removed" else None
        return {"mark": mark, "text": line.text[:_LONGEST_LINE], "lineage": lineage}

    rows = pair.diff(stage, _CONTEXT, group)
    shown = [DiffGap(mark="gap", count=row) if isinstance(row, int) else described(*row) for row in rows]
    return [*shown, DiffNote(mark="note", text=note)] if (note := pair.not_compared(stage, group)) else [*shown]


def _stored_diffs(request: Request) -> Iterator[dict[str, str | int | None]]:
    if not (pair := _pair(request)):
        return
    is_small = count_instructions(request.record.module) <= _MOST_INSTRUCTIONS_FOR_CODE
    groups = range(len(pair.kernels)) if 1 < len(pair.kernels) <= _MOST_GROUPS_STORED else ()
    has_python = any(stage.kind == "python" for stage in request.record.stages)  # a report may leave it out
    for name, (stage, _) in pair.stages.items():
        if stage.kind == "python" and not has_python:
            continue
        if name in ("input", "fusion") or (is_small and not stage.is_lazy and stage.kind not in ("sass", "mlir")):
            yield from ({"stage": name, "group": group} for group in (None, *groups))


QUESTIONS = {"comparison": Question(_summary, lambda _: [{}]), "comparison-diff": Question(_diff, _stored_diffs)}
