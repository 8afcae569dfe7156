"""What did this pass do? extension/src/tabs/passes-data.ts has the types of the answers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from explorer.answers import passes as analysis
from explorer.answers.passes import Row, Step
from explorer.base import units
from explorer.base.errors import HloError
from explorer.hlo.ir import count_instructions
from explorer.record.history import Op
from explorer.record.llvm_passes import LlvmPasses
from explorer.record.record import Record
from explorer.record.stage import Line
from explorer.view.questions import Question, Request
from explorer.view.tabs.calls import Calls

if TYPE_CHECKING:
    from explorer.answers.exploration import Exploration

_SIGNS = {"same": " ", "removed": "-", "added": "+"}
_WHOLE_LINES = 2000  # a longer diff is sent without its unchanged runs
_LONGEST_LINE = 2000
# What a report holds. Instructions are summed over the passes, and the characters pack into about 250 kB.
_STORED_INSTRUCTIONS = 40_000
_FEW_KERNELS = 4
_STORED_CHARACTERS = 1_500_000


class PassCalls(Calls):
    def passes(
        self, kernel: str | None = None, target: str | None = None, *, unchanged: bool = False
    ) -> list[dict[str, Any]]:
        """The HLO passes in order or, given a kernel, LLVM's. Those that changed nothing come only with `unchanged`.

        Each has "name", "stage" (for `diff`), measured "seconds", the "instructions" after it, and their "growth".
        """
        if kernel is None:
            steps = analysis.hlo_steps(self._record)
        else:
            steps = analysis.llvm_steps(_opened(self._exploration, target, kernel))
        return [step._asdict() for step in steps if unchanged or step.stage]

    def diff(self, stage: str, kernel: str | None = None, target: str | None = None) -> str:
        """What changed on the way to a stage, as lines that start with "-", "+" or " ". New names are no change.

        `stage` is one from `passes`, or any that follows another in its language, such as "llvm-optimised".
        """
        record = self._record
        pairs = {
            each.name: (before, each)
            for each in reversed(record.stages)
            if (each.target is None or target in (None, each.target, each.target.partition(":")[0]))
            and (before := analysis.stage_before(record, each))
        }
        if stage in pairs:
            if kernel is not None:
                _check_kernel(record, kernel)
            before, after = pairs[stage]
            old, new = ([x for x in s.lines if not after.target or kernel in (None, x.kernel)] for s in (before, after))
            return _as_text(analysis.diff_rows(old, new, after.kind, False))
        if kernel is None:
            analysis.refuse(f"there is no diff for {stage}", stage, reversed(pairs))
        found = _opened(self._exploration, target, kernel)
        runs = {step.stage: run for step, run in zip(analysis.llvm_steps(found), found.runs) if step.stage}
        if stage not in runs:
            analysis.refuse(f"no pass named {stage} changed {kernel}", stage, runs)
        return _as_text(
            analysis.diff_rows(found.text(runs[stage].before), found.text(runs[stage].after), "llvm", False)
        )

    def history(self, name: str) -> list[dict[str, Any]]:
        """What the HLO passes did to an instruction of any stage, to what it came from and to what it became.

        Each entry has "stage", "rule", "action" ("made", "replaced", "removed" or "fused"), and names "old" and "new".
        """
        return [
            {"stage": stage.name, "rule": rule, "action": action, "old": _names(old), "new": _names(new)}
            for stage, (action, rule, old, new) in analysis.history(
                self._record, analysis.find_lineage(self._record, name)
            )
        ]

    def remarks(self, kernel: str | None = None, target: str | None = None) -> list[dict[str, Any]]:
        """LLVM's remarks on one kernel or all. Each has "kernel", "pass", "message" and the "origins" of its line."""
        target = analysis.llvm_target(self._record, target)
        kernels = analysis.kernels_with_ir(self._record) if kernel is None else [kernel]
        return [
            {
                "kernel": name,
                "pass": found.runs[remark.run].name,
                "message": remark.message,
                "origins": sorted(remark.lineage.origins) if remark.lineage else [],
            }
            for name in kernels
            for found in [_opened(self._exploration, target, name)]
            for remark in found.remarks
        ]


def _names(ops: Sequence[Op]) -> list[str]:
    return [op.name for op in ops]


def _as_text(rows: Sequence[Row]) -> str:
    return "".join(
        f"@ {row:,} unchanged lines\n" if isinstance(row, int) else f"{_SIGNS[row[0]]} {row[1].text}\n" for row in rows
    )


def _check_kernel(record: Record, kernel: str) -> None:
    if kernel not in (kernels := analysis.kernels_with_ir(record)):
        analysis.refuse(f"there is no kernel named {kernel} with code of its own", kernel, kernels)


def _llvm_passes(record: Record, target: str, kernel: str) -> LlvmPasses:
    _check_kernel(record, kernel)
    return record.llvm_passes[target](kernel)


def _opened(exploration: Exploration, target: str | None, kernel: str) -> LlvmPasses:
    """Notes the kernel, so that reports and saved traces keep its passes."""
    record = exploration.compilation.record
    target = analysis.llvm_target(record, target)
    found = _llvm_passes(record, target, kernel)
    if [target, kernel] not in (opened := exploration.measurements.setdefault("llvm_passes", [])):
        opened.append([target, kernel])
    return found


def _row(step: Step, result: int | None, unit: str = "") -> dict[str, Any]:
    took = None if step.seconds is None else (step.seconds, units.duration(step.seconds))
    sizes = {"instructions": step.instructions, "growth": step.growth}
    return {"name": step.name, "unit": unit, "result": result, "took": took, **sizes}


def _is_quick(record: Record) -> bool:
    """Whether all HLO stages can be read without keeping the user waiting."""
    sizes = (analysis.size_of(stage) or 0 for stage in analysis.hlo_stages(record) if stage.is_lazy)
    return sum(sizes) <= _STORED_INSTRUCTIONS


def _timeline(request: Request) -> dict[str, Any]:
    record = request.record
    places = {stage.name: place for place, stage in enumerate(record.stages) if stage.kind == "hlo"}
    return {
        "steps": [_row(step, places.get(step.stage or "")) for step in analysis.hlo_steps(record)],
        "llvmTargets": list(record.llvm_passes),
        "historyWaits": not _is_quick(record),
    }


def _changes(request: Request) -> list[Any]:
    def ops(found: Sequence[Op]) -> list[Any]:
        return [(op.name, op.opcode, request.number(op.lineage)) for op in found]

    def tell(name: str, fraction: float) -> None:
        if request.record.compiler == "xla":
            request.view.progress(f"Reading the module after {name}", fraction)

    places = {stage: place for place, stage in enumerate(request.record.stages)}
    found = analysis.all_changes(request.record, tell)
    return [(places[stage], action, rule, ops(old), ops(new)) for stage, (action, rule, old, new) in found]


def _packed(request: Request, diffs: Mapping[int, Sequence[Row]]) -> dict[str, Any]:
    """Each line stands once. A diff is a list of runs: a mark, the first line and a count."""
    lines: dict[Line, int] = {}
    packed: dict[int, list[list[Any]]] = {}
    for key, rows in diffs.items():
        runs = packed[key] = []
        for row in rows:
            if isinstance(row, int):
                runs.append(["gap", 0, row])
                continue
            mark, number = row[0], lines.setdefault(row[1], len(lines))
            if runs and runs[-1][0] == mark and runs[-1][1] + runs[-1][2] == number:
                runs[-1][2] += 1
            else:
                runs.append([mark, number, 1])
    texts = [(x.text[:_LONGEST_LINE], x.lineage and request.number(x.lineage), x.kernel) for x in lines]
    return {"lines": texts, "diffs": packed}


def _stage_diff(request: Request, stage: int) -> dict[str, Any]:
    after = request.record.stages[stage]
    if not (before := analysis.stage_before(request.record, after)):
        raise HloError(f"no stage before {after.name} is in its language")
    rows = analysis.diff_rows(before.lines, after.lines, after.kind, len(after.lines) <= _WHOLE_LINES)
    return _packed(request, {stage: rows})


def _llvm_timeline(request: Request, target: str, kernel: str) -> dict[str, Any]:
    request.view.progress(f"Watching LLVM compile {kernel}")
    found = _opened(request.exploration, target, kernel)
    steps = enumerate(zip(analysis.llvm_steps(found), found.runs))
    has_several = len({run.function for run in found.runs}) > 1
    return {
        "steps": [
            _row(step, place if step.stage else None, run.unit or (run.function if has_several else ""))
            for place, (step, run) in steps
        ],
        "remarks": [
            {
                "message": remark.message,
                "run": remark.run,
                "pass": found.runs[remark.run].name,
                "function": found.runs[remark.run].function,
                "location": remark.location,
                "lineage": remark.lineage and request.number(remark.lineage),
            }
            for remark in found.remarks
        ],
        "whyFew": analysis.why_few_remarks(found),
    }


def _llvm_diffs(request: Request, target: str, kernel: str, run: int | None = None) -> dict[str, Any]:
    """Of one run or, for a report, of all: they share most of their lines."""
    found = _llvm_passes(request.record, target, kernel)
    diffs = {
        place: analysis.diff_rows(found.text(each.before), found.text(each.after), "llvm", True)
        for place, each in enumerate(found.runs)
        if each.before != each.after and run in (None, place)
    }
    return _packed(request, diffs)


def _stored_changes(request: Request) -> list[dict[str, Any]]:
    size = count_instructions(request.record.module)
    return [{}] if size <= _STORED_INSTRUCTIONS and _is_quick(request.record) else []


def _stored_stages(request: Request) -> Iterator[dict[str, Any]]:
    record, spent = request.record, 0
    for place, stage in enumerate(record.stages):
        spent += (analysis.size_of(stage) or 0) if stage.kind == "hlo" else 0
        fits = spent <= _STORED_INSTRUCTIONS if stage.kind == "hlo" else len(record.kernels) <= _FEW_KERNELS
        if fits and analysis.stage_before(record, stage):
            yield {"stage": place}


def _stored_kernels(request: Request) -> Iterator[dict[str, Any]]:
    """Those that were opened, and of a small module the others too, as far as there is room."""
    record, spent = request.record, 0
    opened = [(target, kernel) for target, kernel in request.exploration.measurements.get("llvm_passes", ())]
    kernels = analysis.kernels_with_ir(record)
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
