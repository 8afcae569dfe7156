"""What became of this instruction?"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Literal

from explorer.answers.exploration import Exploration
from explorer.answers.passes.lookup import hlo_stages, not_found
from explorer.base.provenance import Lineage
from explorer.base.results import Result, Rows
from explorer.hlo.order import needs_first
from explorer.record.changes.history import Change, inferred_changes, logged_changes
from explorer.record.record import Record
from explorer.record.stage import Stage


class HistoryEntry(Result):
    """One thing that an HLO pass did. XLA keeps no log, so its entries are inferred by comparing its modules."""

    stage: str
    """The stage that the pass made."""
    rule: str
    """The rule of the pass that applied, or "" where none is known, as for XLA."""
    action: Literal["made", "replaced", "removed", "fused"]
    """What it did."""
    old: list[str]
    """The names of the instructions that it acted on."""
    new: list[str]
    """The names of those that it made, or that took their place."""


def history(exploration: Exploration, name: str) -> Rows[HistoryEntry]:
    """What the HLO passes did to an instruction of any stage, to what it came from and to what it became."""
    record = exploration.compilation.record
    lineage = _find_lineage(record, name)
    ancestors, descends = set(lineage.ancestors()), {lineage: True}

    def is_related(other: Lineage) -> bool:
        """The viewer picks the changes for a selection by the same rule."""
        if other not in descends:
            for each in needs_first([other], lambda child: [p for p in child.parents if p not in descends]):
                descends[each] = any(descends[parent] for parent in each.parents)
        return descends[other] or other in ancestors

    entries: Rows[HistoryEntry] = Rows()
    for stage, (action, rule, old, new) in all_changes(record):
        related = [op for op in old if is_related(op.lineage)]
        if related or (action != "fused" and any(is_related(op.lineage) for op in new)):
            before, after = ([op.name for op in ops] for ops in (related or old, new))
            entries.append(HistoryEntry(stage.name, rule, action, before, after))
    return entries


def all_changes(
    record: Record, progress: Callable[[str, float], None] = lambda *_: None
) -> Iterator[tuple[Stage, Change]]:
    """Each with the stage that its pass made. For XLA this reads the module after every pass."""
    stages = hlo_stages(record)
    changes = inferred_changes if record.traits.is_read_from_dumps else logged_changes
    for done, (before, after) in enumerate(pairwise(stages)):
        if after.is_lazy:
            progress(f"Reading the module after {after.name}", done / len(stages))
        yield from ((after, change) for change in changes(before, after))


def _find_lineage(record: Record, name: str) -> Lineage:
    """Of the first instruction to bear the name. The input is searched first, and in each module the entry."""
    names = []
    for stage in sorted(hlo_stages(record), key=lambda stage: stage.is_lazy):
        assert stage.module
        for computation in (stage.module.entry, *stage.module.computations):
            for op in computation.instructions:
                if op.name == str(name).strip().removeprefix("%"):
                    return op.lineage
                names.append(op.name)
    raise not_found(f"no stage has an instruction named {name}", name, names)
