"""What changed? The view is of b, so only b's lines and kernels are linked."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from explorer.answers.comparison import NAMES, Pair
from explorer.base import units
from explorer.base.errors import HloError
from explorer.record.kernels import in_one_run, of_whole_run
from explorer.record.record import Kernel
from explorer.record.stage import Line
from explorer.view.questions import Question, Request

_CONTEXT = 40  # unchanged lines that the view can unfold on either side of a change
_LONGEST_LINE = 2000
_MOST_GROUPS_STORED = 12
_MOST_INSTRUCTIONS_FOR_CODE = 400


def kernel_groups(pair: Pair) -> list[dict[str, Any]]:
    """The figures are for one run."""

    def total(kernels: Sequence[Kernel], taken: Mapping[str, Any]) -> dict[str, Any]:
        times = taken.get("timing", {}).get("kernels", {})
        flops, moved, note = in_one_run(kernels)
        sums = {"flops": flops, "bytes": moved}
        return {
            "names": [kernel.name for kernel in kernels],
            **{name: amount if isinstance(amount, int | None) else str(amount) for name, amount in sums.items()},
            "note": note,
            "seconds": sum(times.get(kernel.name, 0) for kernel in kernels) if times and kernels else None,
        }

    return [
        {name: total(kernels, side.measurements) for name, kernels, side in zip(NAMES, group, pair.sides)}
        for group in pair.kernels
    ]


def _pair(request: Request) -> Pair | None:
    exploration = request.exploration
    if exploration.comparison is None and exploration.original:
        exploration.comparison = Pair(exploration.original, exploration)
    return exploration.comparison


def _summary(request: Request, switch: bool = False, run: bool = False) -> dict[str, Any] | None:
    if switch:
        request.view.progress("Compiling with the other compiler")
        request.exploration.comparison = Pair(request.exploration.switched(), request.exploration)
    if not (pair := _pair(request)):
        return None
    if run:
        request.view.progress("Running both, turn about")
    memory = pair.memory()
    is_timed = run or pair.has_run or not pair.can_run
    groups = kernel_groups(pair)
    for group, (_, kernels) in zip(groups, pair.kernels):
        group["lineages"] = [request.number(kernel.lineage) for kernel in kernels]
        for side in (group[name] for name in NAMES):
            side.update(flops=units.flops(side["flops"]), bytes=units.size(side["bytes"]))
            side["seconds"] = side["seconds"] and units.duration(side["seconds"])
    totals = [of_whole_run(record) for record in pair.records]
    sides = [
        {
            "label": label,
            "kernels": len(record.kernels),
            "traffic": units.size(total.bytes),
            "work": units.flops(total.flops),
            "note": total.note,
            "peak": units.size(memory[name]["peak"]) + " (estimated)" * memory[name]["is_estimated"],
            "time": _time(pair.times[name]) if is_timed else None,
        }
        for name, label, record, total in zip(NAMES, pair.labels, pair.records, totals)
    ]
    return {
        "sides": sides,
        "groups": groups,
        "stages": [[name, stage.kind] for name, (stage, _) in pair.stages.items()],
        "results": pair.results if is_timed else None,
        "times": pair.times["summary"] if is_timed else None,
    }


def _time(spread: Mapping[str, Any] | None) -> dict[str, Any] | None:
    if not spread:
        return None
    low, median, high = (units.duration(spread[name]) for name in ("low", "median", "high"))
    return {**spread, "text": median, "range": f"{low} to {high}"}


def _diff(request: Request, stage: str, group: int | None) -> list[dict[str, Any]]:
    if not (pair := _pair(request)):
        raise HloError("there is nothing to compare with")

    def described(mark: str, line: Line) -> dict[str, Any]:
        lineage = request.number(line.lineage) if line.lineage and mark != "removed" else None
        return {"mark": mark, "text": line.text[:_LONGEST_LINE], "lineage": lineage}

    rows = pair.diff(stage, _CONTEXT, group)
    shown = [{"mark": "gap", "count": row} if isinstance(row, int) else described(*row) for row in rows]
    return [*shown, {"mark": "note", "text": note}] if (note := pair.not_compared(stage, group)) else shown


def _stored_diffs(request: Request) -> Iterator[dict[str, Any]]:
    if not (pair := _pair(request)):
        return
    is_small = request.exploration.documents.instructions <= _MOST_INSTRUCTIONS_FOR_CODE
    groups = range(len(pair.kernels)) if 1 < len(pair.kernels) <= _MOST_GROUPS_STORED else ()
    has_python = any(stage.kind == "python" for stage in request.record.stages)  # a report may leave it out
    for name, (stage, _) in pair.stages.items():
        if stage.kind == "python" and not has_python:
            continue
        if name in ("input", "fusion") or (is_small and not stage.is_lazy and stage.kind not in ("sass", "mlir")):
            yield from ({"stage": name, "group": group} for group in (None, *groups))


QUESTIONS = {"comparison": Question(_summary, lambda _: [{}]), "comparison-diff": Question(_diff, _stored_diffs)}
