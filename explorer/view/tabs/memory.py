"""Where does the memory go?"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from explorer.answers.memory import memory_at, sizes_from
from explorer.base import units
from explorer.record.buffer_lines import makers
from explorer.record.memory import Memory, in_use
from explorer.view.questions import Question, Request
from explorer.view.tabs.calls import Calls

if TYPE_CHECKING:
    from explorer.answers.exploration import Exploration

_SHOWN = 8
_WITH_NO_LINE = {"argument": "arguments", "constant": "constants"}


@dataclass(frozen=True, slots=True)
class Lifetime:
    name: str
    opcode: str
    shape: str
    bytes: int
    role: str  # "argument", "constant", "result" or "temporary"
    first: int  # steps, both included
    last: int
    line: str | None  # such as "model.py:14"


@dataclass(frozen=True, repr=False)
class MemoryUse:
    """Sizes are bytes, and steps count from 0. Each list and dict has the largest first."""

    peak: int
    peak_step: int
    at_peak: list[Lifetime]
    by_op: dict[str, int]  # at the peak, by opcode
    by_line: dict[str, int]  # at the peak
    buffers: list[Lifetime]
    steps: list[str]
    in_use: list[int]  # for each step
    reserved: int | None
    is_estimated: bool
    notes: list[str]

    def __repr__(self) -> str:
        basis = "estimated" if self.is_estimated else "as planned"
        head = f"peak {units.size(self.peak)} ({basis}), at step {self.peak_step}: {self.steps[self.peak_step]}"
        rows = [
            f"{units.size(b.bytes):>9}  {b.name}  {b.shape}  {b.line or b.role}".rstrip() for b in self.at_peak[:_SHOWN]
        ]
        if rest := self.at_peak[_SHOWN:]:
            rows.append(f"{units.size(sum(b.bytes for b in rest)):>9}  in {len(rest)} more")
        return "\n".join([head, *rows, *self.notes])


class MemoryCalls(Calls):
    def memory(self, target: str | None = None, sizes: Mapping[str, int] | None = None) -> MemoryUse:
        """When each array is alive, and what fills the peak. Nothing is run or allocated.

        `target` is by default the trace's first. `sizes` gives run-time sizes by name, as in {"n": 4096}.
        """
        memory = _memory(self._exploration, target, sizes or {})
        made_by = makers(self._record, memory)
        buffers = [
            Lifetime(b.name, made_by[b].opcode, b.shape, b.bytes, b.role, b.first, b.last, made_by[b].line)
            for b in sorted(memory.buffers, key=lambda b: -b.bytes)
        ]
        alive = [b for b in buffers if b.first <= memory.peak_step <= b.last]
        return MemoryUse(
            memory.peak,
            memory.peak_step,
            alive,
            _totals((b.opcode, b.bytes) for b in alive),
            _totals((b.line or _WITH_NO_LINE.get(b.role, "no line"), b.bytes) for b in alive),
            buffers,
            [step.name for step in memory.steps],
            in_use(memory.buffers, len(memory.steps)),
            memory.reserved,
            memory.is_estimated,
            list(memory.notes),
        )


def _memory(exploration: Exploration, target: str | None, sizes: Mapping[str, int]) -> Memory:
    record = exploration.compilation.record
    return memory_at(record, target, sizes_from(record.module, exploration.arguments, sizes))


def _totals(parts: Iterable[tuple[str, int]]) -> dict[str, int]:
    totals: defaultdict[str, int] = defaultdict(int)
    for key, size in parts:
        totals[key] += size
    return dict(sorted(totals.items(), key=lambda item: -item[1]))


def _answer(request: Request, target: str | None) -> dict[str, Any]:
    memory = _memory(request.exploration, target, {})
    made_by = makers(request.record, memory)
    return {
        "steps": [(step.name, request.number(step.lineage)) for step in memory.steps],
        "buffers": [
            (b.name, request.number(b.lineage), b.shape, b.bytes, b.role, b.first, b.last, *made_by[b])
            for b in memory.buffers
        ],
        "peakStep": memory.peak_step,
        "reserved": memory.reserved,
        "isEstimated": memory.is_estimated,
        "notes": memory.notes,
        "targets": list(request.record.memory),
    }


QUESTIONS = {
    "memory": Question(_answer, lambda request: ({"target": t} for t in [None, *list(request.record.memory)[1:]]))
}
