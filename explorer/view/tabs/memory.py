"""The questions of the Memory tab and of the toolbar's peak."""

from __future__ import annotations

from typing import NamedTuple, TypedDict

from explorer.answers.memory import memory_on_arguments
from explorer.record.extent import device_count
from explorer.record.memory import Home
from explorer.record.python.buffer_lines import makers
from explorer.view.questions import Question, Request


class PackedBuffer(NamedTuple):
    name: str
    lineage: int
    shape: str
    bytes: int
    role: Home
    first: int
    last: int
    opcode: str
    line: str | None


class MemoryChart(TypedDict):
    steps: list[tuple[str, int]]  # the name and the lineage of each
    buffers: list[PackedBuffer]
    peakStep: int
    reserved: int | None
    isEstimated: bool
    notes: list[str]
    targets: list[str]


class ShownPeak(TypedDict):
    bytes: int
    isEstimated: bool
    isPerDevice: bool  # each of several runs this module


def _peak(request: Request, target: str) -> ShownPeak | None:
    """None where one figure would mislead: the module did not compile, or its sizes are not known."""
    record = request.record
    if record.problems and not record.kernels:
        return None
    memory = memory_on_arguments(request.exploration, target, {})
    peak = ShownPeak(bytes=memory.peak, isEstimated=memory.is_estimated, isPerDevice=device_count(record) > 1)
    return None if memory.assumes_sizes else peak


def _answer(request: Request, target: str | None) -> MemoryChart:
    memory = memory_on_arguments(request.exploration, target, {})
    made_by = makers(request.record, memory)
    return {
        "steps": [(step.name, request.number(step.lineage)) for step in memory.steps],
        "buffers": [
            PackedBuffer(b.name, request.number(b.lineage), b.shape, b.bytes, b.role, b.first, b.last, *made_by[b][:2])
            for b in memory.buffers
        ],
        "peakStep": memory.peak_step,
        "reserved": memory.reserved,
        "isEstimated": memory.is_estimated,
        "notes": list(memory.notes),
        "targets": list(request.record.memory),
    }


QUESTIONS = {
    "peak": Question(_peak, lambda request: ({"target": target} for target in request.record.targets)),
    "memory": Question(_answer, lambda request: ({"target": t} for t in [None, *list(request.record.memory)[1:]])),
}
