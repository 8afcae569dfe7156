"""The questions of the Passes tab, and of the panes that show a diff or LLVM's remarks."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypedDict

from explorer.answers.passes.diff import stage_before
from explorer.answers.passes.history import all_changes
from explorer.answers.passes.lookup import check_kernel, hlo_stages, kernels_with_ir, open_llvm_passes
from explorer.answers.passes.timeline import PassSummary, hlo_timeline, llvm_timeline, size_of
from explorer.base.errors import HloError
from explorer.base.results import Result
from explorer.hlo.ir import count_instructions
from explorer.record.changes.diff_text import DiffMark, Row, diff_rows
from explorer.record.changes.history import NamedOp
from explorer.record.llvm_passes import LlvmPasses
from explorer.record.record import Record
from explorer.record.stage import Line
from explorer.view.measured import Duration, duration
from explorer.view.questions import Question, Request

_WHOLE_LINES = 2000  # a longer diff is sent without its unchanged runs
_LONGEST_LINE = 2000
# What a report holds. Instructions are summed over the passes, and the characters pack into about 250 kB.
_STORED_INSTRUCTIONS = 40_000
_FEW_KERNELS = 4
_STORED_CHARACTERS = 1_500_000


class TimelineStep(Result):
    name: str
    unit: str  # the loop or function that it ran on, where that needs saying
    result: int | None  # the stage that an HLO pass made, or the place of an LLVM pass; null if it changed nothing
    took: Duration | None
    instructions: int | None  # null where the module cannot be read
    growth: int | None


class HloTimeline(TypedDict):
    steps: list[TimelineStep]
    llvmTargets: list[str]
    historyWaits: bool  # the changes take long to find, so they wait until the user asks


class NumberedOp(NamedTuple):
    name: str
    opcode: str
    lineage: int


class PassChange(NamedTuple):
    stage: int
    action: Literal["made", "replaced", "removed", "fused"]
    rule: str
    old: list[NumberedOp]
    made: list[NumberedOp]


LlvmRemark = TypedDict(
    "LlvmRemark", {"message": str, "run": int, "pass": str, "function": str, "location": int, "lineage": int | None}
)


class LlvmTimeline(TypedDict):
    steps: list[TimelineStep]
    remarks: list[LlvmRemark]
    whyFew: str


class DiffRun(NamedTuple):
    mark: DiffMark | Literal["gap"]
    first: int  # a place in `lines`
    length: int


class PackedDiffs(TypedDict):
    lines: list[tuple[str, int | None, str | None]]  # each once: its text, lineage and kernel
    diffs: dict[int, list[DiffRun]]


def _step(each: PassSummary, result: int | None, unit: str = "") -> TimelineStep:
    took = None if each.seconds is None else duration(each.seconds)
    return TimelineStep(each.name, unit, result, took, each.instructions, each.growth)


def _is_quick(record: Record) -> bool:
    """Whether all HLO stages can be read without keeping the user waiting."""
    return sum(size_of(stage) or 0 for stage in hlo_stages(record) if stage.is_lazy) <= _STORED_INSTRUCTIONS


def _timeline(request: Request) -> HloTimeline:
    record = request.record
    places = {stage.name: place for place, stage in enumerate(record.stages) if stage.kind == "hlo"}
    return {
        "steps": [_step(each, places.get(each.stage or "")) for each in hlo_timeline(record)],
        "llvmTargets": list(record.llvm_passes),
        "historyWaits": not _is_quick(record),
    }


def _changes(request: Request) -> list[PassChange]:
    def ops(found: Sequence[NamedOp]) -> list[NumberedOp]:
        return [NumberedOp(op.name, op.opcode, request.number(op.lineage)) for op in found]

    places = {stage: place for place, stage in enumerate(request.record.stages)}
    found = all_changes(request.record, request.view.progress)
    return [PassChange(places[stage], action, rule, ops(old), ops(new)) for stage, (action, rule, old, new) in found]


def _packed(request: Request, diffs: Mapping[int, Sequence[Row]]) -> PackedDiffs:
    lines: dict[Line, int] = {}
    packed: dict[int, list[DiffRun]] = {}
    for key, rows in diffs.items():
        runs = packed[key] = []
        for row in rows:
            if isinstance(row, int):
                runs.append(DiffRun("gap", 0, row))
                continue
            mark, number = row[0], lines.setdefault(row[1], len(lines))
            if runs and runs[-1].mark == mark and runs[-1].first + runs[-1].length == number:
                runs[-1] = DiffRun(mark, runs[-1].first, runs[-1].length + 1)
            else:
                runs.append(DiffRun(mark, number, 1))
    texts = [(x.text[:_LONGEST_LINE], request.number(x.lineage) if x.lineage else None, x.kernel) for x in lines]
    return {"lines": texts, "diffs": packed}


def _stage_diff(request: Request, stage: int) -> PackedDiffs:
    after = request.record.stages[stage]
    if not (before := stage_before(request.record, after)):
        raise HloError(f"no stage before {after.name} is in its language")
    context = None if len(after.lines) <= _WHOLE_LINES else 3
    return _packed(request, {stage: diff_rows(before.lines, after.lines, after.kind, context)})


def _llvm_timeline(request: Request, target: str, kernel: str) -> LlvmTimeline:
    request.view.progress(f"Watching LLVM compile {kernel}")
    found = open_llvm_passes(request.exploration, target, kernel)
    has_several = len({run.function for run in found.runs}) > 1
    return {
        "steps": [
            _step(each, place if each.stage else None, run.unit or (run.function if has_several else ""))
            for place, (each, run) in enumerate(zip(llvm_timeline(found), found.runs))
        ],
        "remarks": [
            {
                "message": remark.message,
                "run": remark.run,
                "pass": found.runs[remark.run].name,
                "function": found.runs[remark.run].function,
                "location": remark.location,
                "lineage": request.number(remark.lineage) if remark.lineage else None,
            }
            for remark in found.remarks
        ],
        "whyFew": _why_few_remarks(found),
    }


def _why_few_remarks(passes: LlvmPasses) -> str:
    if passes.level in ("2", "3"):
        return "" if passes.remarks else "LLVM made no remark on this kernel."
    return f"At llvm_level={passes.level}, few of the passes that make remarks run. They say most at llvm_level=2 or 3."


def _llvm_diffs(request: Request, target: str, kernel: str, run: int | None = None) -> PackedDiffs:
    """Of one run or, for a report, of all: they share most of their lines."""
    found = _llvm_passes(request.record, target, kernel)
    diffs = {
        place: diff_rows(found.text(each.before), found.text(each.after), "llvm", context=None)
        for place, each in enumerate(found.runs)
        if each.before != each.after and run in (None, place)
    }
    return _packed(request, diffs)


def _llvm_passes(record: Record, target: str, kernel: str) -> LlvmPasses:
    check_kernel(record, kernel)
    return record.llvm_passes[target](kernel)


def _stored_changes(request: Request) -> list[dict[str, int]]:
    size = count_instructions(request.record.module)
    return [{}] if size <= _STORED_INSTRUCTIONS and _is_quick(request.record) else []


def _stored_stages(request: Request) -> Iterator[dict[str, int]]:
    record, spent = request.record, 0
    for place, stage in enumerate(record.stages):
        spent += (size_of(stage) or 0) if stage.kind == "hlo" else 0
        fits = spent <= _STORED_INSTRUCTIONS if stage.kind == "hlo" else len(record.kernels) <= _FEW_KERNELS
        if fits and stage_before(record, stage):
            yield {"stage": place}


def _stored_kernels(request: Request) -> Iterator[dict[str, str]]:
    """Those that were opened, and of a small module the others too, as far as there is room."""
    record, spent = request.record, 0
    opened = [(target, kernel) for target, kernel in request.exploration.measurements.get("llvm_passes", ())]
    kernels = kernels_with_ir(record)
    every = [(target, kernel) for kernel in kernels for target in record.llvm_passes]
    for target, kernel in dict.fromkeys([*opened, *(every if len(kernels) <= _FEW_KERNELS else ())]):
        try:
            spent += sum(len(line.text) for line in _llvm_passes(record, target, kernel).lines)
        except HloError:
            continue
        if (target, kernel) in opened or spent <= _STORED_CHARACTERS:
            yield {"target": target, "kernel": kernel}
        else:
            return


QUESTIONS: dict[str, Question] = {
    "passes": Question(_timeline, lambda _: [{}]),
    "pass_changes": Question(_changes, _stored_changes),
    "stage_diff": Question(_stage_diff, _stored_stages),
    "llvm_passes": Question(_llvm_timeline, _stored_kernels),
    "llvm_diffs": Question(_llvm_diffs, _stored_kernels),
}
