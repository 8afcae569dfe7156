"""What the passes of either compiler did, from a record alone."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple, NoReturn

from explorer.base.errors import HloError
from explorer.base.provenance import Lineage
from explorer.hlo.builder import Names
from explorer.hlo.ir import count_instructions
from explorer.hlo.order import needs_first
from explorer.record.diff import diff
from explorer.record.history import Change, inferred_changes, logged_changes
from explorer.record.llvm_passes import LlvmPasses
from explorer.record.record import Record
from explorer.record.stage import Line, Stage, StageKind

_CONTEXT = 3
_MOST_LISTED = 12
NO_LLVM_PASSES = "XLA does not show LLVM's single passes or its remarks"


class Step(NamedTuple):
    """One row of a timeline."""

    name: str
    stage: str | None  # the name of its result, or None if it changed nothing
    seconds: float | None
    instructions: int | None  # after it, unless that module cannot be read
    growth: int | None


Row = tuple[str, Line] | int
"""A mark and its line, or a count of unchanged lines that are left out."""


def hlo_stages(record: Record) -> list[Stage]:
    return [stage for stage in record.stages if stage.kind == "hlo"]


def size_of(stage: Stage) -> int | None:
    """In instructions, without parsing."""
    try:
        if stage.is_lazy:
            count = stage.count_instructions
            return count() if count else sum(line.lineage is not None for line in stage.lines)
    except HloError:
        return None
    return count_instructions(stage.module) if stage.module else 0


def hlo_steps(record: Record) -> Iterator[Step]:
    stages = {stage.name: stage for stage in hlo_stages(record)}
    size = size_of(stages["input"])
    for run in record.passes:
        before, size = size, size_of(stages[run.stage]) if run.stage else size
        yield Step(run.name, run.stage, run.seconds, size, None if size is None or before is None else size - before)


def llvm_steps(passes: LlvmPasses) -> Iterator[Step]:
    names = Names()
    for run in passes.runs:
        before, after = (passes.versions[version].instructions for version in (run.before, run.after))
        yield Step(
            run.name, names.claim(run.name) if run.before != run.after else None, run.seconds, after, after - before
        )


def kernels_with_ir(record: Record) -> list[str]:
    return [kernel.name for kernel in record.kernels if not kernel.library]


def llvm_target(record: Record, target: str | None) -> str:
    """By default the first. "cuda" stands for any GPU."""
    if not record.llvm_passes:
        if record.compiler == "xla":
            raise HloError(NO_LLVM_PASSES, hint='diff("llvm-optimised") shows what they did together.')
        raise HloError("this trace has no LLVM IR")
    fitting = [each for each in record.llvm_passes if target in (None, each, each.partition(":")[0])]
    if not fitting:
        refuse(f"this trace has no LLVM IR for {target}", str(target), record.llvm_passes)
    return target if target in fitting else fitting[0]


def refuse(cause: str, wanted: object, known: Iterable[str]) -> NoReturn:
    names = list(dict.fromkeys(known))
    if len(names) <= _MOST_LISTED:
        raise HloError(cause, hint=f"There are: {', '.join(names)}." if names else "There are none.")
    close = difflib.get_close_matches(str(wanted), names) or names[:_MOST_LISTED]
    raise HloError(cause, hint=f"Among the {len(names):,} are: {', '.join(close)}.")


def why_few_remarks(passes: LlvmPasses) -> str:
    if passes.level in ("2", "3"):
        return "" if passes.remarks else "LLVM made no remark on this kernel."
    return f"At llvm_level={passes.level}, few of the passes that make remarks run. They say most at llvm_level=2 or 3."


def stage_before(record: Record, stage: Stage) -> Stage | None:
    """The last one in the same language. StableHLO and the MLIR of kernels differ in their target."""
    earlier = record.stages[: record.stages.index(stage)]
    return next((s for s in reversed(earlier) if (s.kind, s.target) == (stage.kind, stage.target)), None)


def diff_rows(
    before: Sequence[Line], after: Sequence[Line], kind: StageKind, is_whole: bool, context: int = _CONTEXT
) -> list[Row]:
    """Unless `is_whole`, only `context` unchanged lines stand around each change, and a number for the rest."""
    runs = [list(run) for _, run in groupby(diff(before, after, kind), lambda row: row.mark)]
    rows: list[Row] = []
    for run in runs:
        lines = [(row.mark, before[row.before or 0] if row.after is None else after[row.after]) for row in run]
        start, end = context * (run is not runs[0]), len(run) - context * (run is not runs[-1])
        is_cut = run[0].mark == "same" and not is_whole and end - start > 1
        rows += [*lines[:start], end - start, *lines[end:]] if is_cut else lines
    return rows


def all_changes(record: Record, tell: Callable[[str, float], None] = lambda *_: None) -> Iterator[tuple[Stage, Change]]:
    """Each with the stage that its pass made. For XLA this reads the module after every pass."""
    stages, changes = hlo_stages(record), inferred_changes if record.compiler == "xla" else logged_changes
    for done, (before, after) in enumerate(pairwise(stages)):
        tell(after.name, done / len(stages))
        yield from ((after, change) for change in changes(before, after))


def find_lineage(record: Record, name: str) -> Lineage:
    """Of the first instruction to bear the name. The input is searched first, and in each module the entry."""
    names = []
    for stage in sorted(hlo_stages(record), key=lambda stage: stage.is_lazy):
        assert stage.module
        for computation in (stage.module.entry, *stage.module.computations):
            for op in computation.instructions:
                if op.name == str(name).strip().removeprefix("%"):
                    return op.lineage
                names.append(op.name)
    refuse(f"no stage has an instruction named {name}", name, names)


def history(record: Record, lineage: Lineage) -> Iterator[tuple[Stage, Change]]:
    """The changes to an instruction's ancestors and descendants, as the viewer picks them for a selection."""
    ancestors, descends = set(lineage.ancestors()), {lineage: True}

    def is_related(other: Lineage) -> bool:
        if other not in descends:
            for each in needs_first([other], lambda child: [p for p in child.parents if p not in descends]):
                descends[each] = any(descends[parent] for parent in each.parents)
        return descends[other] or other in ancestors

    for stage, change in all_changes(record):
        old = [op for op in change.old if is_related(op.lineage)]
        if old or (change.action != "fused" and any(is_related(op.lineage) for op in change.new)):
            yield stage, change._replace(old=old or change.old)
