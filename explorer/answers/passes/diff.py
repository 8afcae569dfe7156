"""What did this pass change?"""

from __future__ import annotations

from explorer.answers.exploration import Exploration
from explorer.answers.passes.lookup import check_kernel, not_found, open_llvm_passes, stands_for
from explorer.answers.passes.timeline import llvm_timeline
from explorer.record.changes.diff_text import DiffText, diff_rows, diff_text
from explorer.record.record import Record
from explorer.record.stage import Stage


def diff(exploration: Exploration, stage: str, kernel: str | None = None, target: str | None = None) -> DiffText:
    """What changed on the way to a stage, as a string of lines that start with "-", "+" or " ".

    `stage` is one from `passes`, or any that follows another in its language, such as "llvm-optimised". New names
    are no change, and the string is empty if nothing else changed.
    """
    record = exploration.compilation.record
    pairs = {
        each.name: (before, each)
        for each in reversed(record.stages)
        if (each.target is None or stands_for(target, each.target)) and (before := stage_before(record, each))
    }
    if stage in pairs:
        if kernel is not None:
            check_kernel(record, kernel)
        before, after = pairs[stage]
        old, new = ([x for x in s.lines if not after.target or kernel in (None, x.kernel)] for s in (before, after))
        return diff_text(diff_rows(old, new, after.kind))
    if kernel is None:
        raise not_found(f"there is no diff for {stage}", stage, reversed(pairs))
    found = open_llvm_passes(exploration, target, kernel)
    runs = {each.stage: run for each, run in zip(llvm_timeline(found), found.runs) if each.stage}
    if stage not in runs:
        raise not_found(f"no pass named {stage} changed {kernel}", stage, runs)
    return diff_text(diff_rows(found.text(runs[stage].before), found.text(runs[stage].after), "llvm"))


def stage_before(record: Record, stage: Stage) -> Stage | None:
    """The last one in the same language. StableHLO and the MLIR of kernels differ in their target."""
    earlier = record.stages[: record.stages.index(stage)]
    return next((s for s in reversed(earlier) if (s.kind, s.target) == (stage.kind, stage.target)), None)
