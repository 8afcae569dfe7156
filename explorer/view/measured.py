"""The kernels' measured times, as the document that extension/src/documents.ts calls Measured."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from explorer.answers.profile import Timing
from explorer.base import units
from explorer.base.provenance import Lineage
from explorer.record.record import Record
from explorer.view.lineages import LineageTable

_IDLE = ("parameter", "constant")
_WHOLE_KERNELS = "A line has the time of each kernel that it is part of."


def document(timing: Timing | None, record: Record, lineages: LineageTable) -> dict[str, Any] | None:
    if not (timing and timing["kernels"]):
        return None
    seconds = {k.lineage: timing["kernels"][k.name] for k in record.kernels if k.name in timing["kernels"]}
    # These do no work, and would take the time of all their users.
    idle = {op.lineage for c in record.module.computations for op in c.instructions if op.opcode in _IDLE}
    holders: defaultdict[Lineage, set[Lineage]] = defaultdict(set)
    for kernel in seconds:
        for ancestor in kernel.ancestors():
            if ancestor not in idle:
                holders[ancestor].add(kernel)

    def time(kernels: Iterable[Lineage]) -> tuple[float, str]:
        return duration(sum(seconds[kernel] for kernel in kernels))

    ops = {lineage: time(kernels) for lineage, kernels in holders.items()} | {k: time([k]) for k in seconds}
    python = next((stage.lines for stage in record.stages if stage.kind == "python"), ())
    by_line = [{kernel for member in line.members for kernel in holders.get(member, ())} for line in python]
    return {
        "total": duration(sum(timing["kernels"].values())),
        "ops": {lineages.number(lineage): figure for lineage, figure in ops.items()},
        "lines": {number: time(kernels) for number, kernels in enumerate(by_line, 1) if kernels},
        "notes": [f"On {timing['target']}. {_WHOLE_KERNELS}", *timing["notes"]],
    }


def duration(seconds: float) -> tuple[float, str]:
    return seconds, units.duration(seconds)
