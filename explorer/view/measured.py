"""The kernels' measured times, on the ops and the lines of Python that they come from."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, TypedDict

from explorer.base import units
from explorer.base.provenance import Lineage
from explorer.view.questions import Request

_IDLE = ("parameter", "constant")
_WHOLE_KERNELS = "A line has the time of each kernel that it is part of."


class Duration(NamedTuple):
    seconds: float
    text: str


class Measured(TypedDict):
    total: Duration
    ops: dict[int, Duration]  # by lineage: a kernel's own time, and for an op that of the kernels that hold it
    lines: dict[int, Duration]  # by line of the Python stage, from 1: that of the kernels that hold any of its ops
    notes: list[str]


def measured(request: Request) -> Measured | None:
    """Of the last run. None before the first."""
    record = request.record
    timing = request.exploration.measurements.get("timing")
    if not (timing and timing["kernels"]):
        return None
    seconds = {k.lineage: timing["kernels"][k.name] for k in record.kernels if k.name in timing["kernels"]}
    # These do no work, and would take the time of all their users.
    idle = {op.lineage for op in record.module.instructions if op.opcode in _IDLE}
    holders: defaultdict[Lineage, set[Lineage]] = defaultdict(set)
    for kernel in seconds:
        for ancestor in kernel.ancestors():
            if ancestor not in idle:
                holders[ancestor].add(kernel)

    def time(kernels: Iterable[Lineage]) -> Duration:
        return duration(sum(seconds[kernel] for kernel in kernels))

    ops = {lineage: time(kernels) for lineage, kernels in holders.items()} | {k: time([k]) for k in seconds}
    python = next((stage.lines for stage in record.stages if stage.kind == "python"), ())
    by_line = [{kernel for member in line.members for kernel in holders.get(member, ())} for line in python]
    return {
        "total": duration(sum(timing["kernels"].values())),
        "ops": {request.number(lineage): figure for lineage, figure in ops.items()},
        "lines": {number: time(kernels) for number, kernels in enumerate(by_line, 1) if kernels},
        "notes": [f"On {timing['target']}. {_WHOLE_KERNELS}", *timing["notes"]],
    }


def duration(seconds: float) -> Duration:
    return Duration(seconds, units.duration(seconds))
