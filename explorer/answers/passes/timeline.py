"""Which passes ran, and how did each change the size of the program?"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Annotated

from explorer.answers.exploration import Exploration
from explorer.answers.passes.lookup import hlo_stages, open_llvm_passes
from explorer.base.errors import HloError
from explorer.base.results import Result, Rows, Seconds
from explorer.hlo.builder import Names
from explorer.hlo.ir import count_instructions
from explorer.record.llvm_passes import LlvmPasses
from explorer.record.record import Record
from explorer.record.stage import Stage


class PassSummary(Result):
    """One run of a pass."""

    name: str
    """The name of the pass."""
    stage: str | None
    """The name of its result, to give to `diff`, or None if it changed nothing."""
    seconds: Seconds | None
    """How long it took, measured once. None in a dump, which has no times."""
    instructions: int | None
    """How many there are after it, or None if that module cannot be read."""
    growth: Annotated[int, "{:+,}".format] | None
    """The instructions after it, less those before it."""


def passes(
    exploration: Exploration, kernel: str | None = None, target: str | None = None, *, unchanged: bool = False
) -> Rows[PassSummary]:
    """The HLO passes in order or, given a kernel, LLVM's passes over it for `target`, by default the first.

    Passes that changed nothing are listed only with `unchanged`.
    """
    if kernel is None:
        found = hlo_timeline(exploration.compilation.record)
    else:
        found = llvm_timeline(open_llvm_passes(exploration, target, kernel))
    rows = Rows(each for each in found if unchanged or each.stage)
    return rows.or_else(exploration.why_nothing("No pass changed anything."))


def hlo_timeline(record: Record) -> Iterator[PassSummary]:
    stages = {stage.name: stage for stage in hlo_stages(record)}
    size = size_of(stages["input"])
    for run in record.passes:
        before, size = size, size_of(stages[run.stage]) if run.stage else size
        growth = None if size is None or before is None else size - before
        yield PassSummary(run.name, run.stage, run.seconds, size, growth)


def llvm_timeline(found: LlvmPasses) -> Iterator[PassSummary]:
    names = Names()
    for run in found.runs:
        before, after = (found.versions[version].instructions for version in (run.before, run.after))
        stage = names.claim(run.name) if run.before != run.after else None
        yield PassSummary(run.name, stage, run.seconds, after, after - before)


def size_of(stage: Stage) -> int | None:
    """In instructions, without parsing."""
    try:
        if stage.is_lazy:
            count = stage.count_instructions
            return count() if count else sum(line.lineage is not None for line in stage.lines)
    except HloError:
        return None
    return count_instructions(stage.module) if stage.module else 0
