"""Lineages under the numbers that the viewer knows them by."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache
from typing import NotRequired, TypedDict

from explorer.answers.facts import Facts
from explorer.base import units
from explorer.base.provenance import Lineage
from explorer.base.symbolic import Dim
from explorer.hlo import metadata
from explorer.hlo.costs import Frequency
from explorer.hlo.ir import Module
from explorer.hlo.ops import OPS
from explorer.hlo.order import needs_first
from explorer.record.python.user_lines import UserLines
from explorer.record.record import ListedOp

_LONGEST_SHAPE = 200


class LineageInfo(TypedDict):
    id: int  # greater than those of its parents
    name: str
    parents: list[int]
    rule: NotRequired[str]
    opcode: NotRequired[str]
    shape: NotRequired[str]
    flops: NotRequired[str]
    extent: NotRequired[str]  # whether its work is that on one device, where the overview's words do not hold
    lines: NotRequired[tuple[str, ...]]  # such as model.py:14; an op of a helper that is not inlined has each call's
    source: NotRequired[str]  # where it has no line, its op_name; older outputs have a line here
    says: NotRequired[str]  # what it does, where there is more to say than the help of its opcode


class LineageTable:
    """`entries[n]` describes lineage n. Parents are numbered before their children."""

    def __init__(self, lines: UserLines | None = None, numbered_as: LineageTable | None = None) -> None:
        """`lines` are those of the input. Without them, each module stands for itself."""
        self._lines = lines
        self.entries: list[LineageInfo] = []
        self.in_overview = 0  # how many of the entries the overview holds
        self._numbers: dict[Lineage, int] = numbered_as._numbers if numbered_as else {}
        self._lineages: list[Lineage] = numbered_as._lineages if numbered_as else []

    def copy_overview(self, other: LineageTable) -> None:
        """In place of describing the same modules again."""
        self.entries = [entry.copy() for entry in other.entries[: other.in_overview]]
        self.in_overview = other.in_overview

    def lineage(self, number: int) -> Lineage:
        return self._lineages[number]

    def number(self, lineage: Lineage) -> int:
        if (number := self._numbers.get(lineage)) is None:
            for each in needs_first([lineage], self._unnumbered_parents) if lineage.parents else [lineage]:
                number = self._numbers[each] = len(self._lineages)
                self._lineages.append(each)
            assert number is not None
        while len(self.entries) <= number:
            self._add_entry()
        return number

    def describe(self, module: Module, facts: Facts) -> None:
        """The first instruction to bear a lineage says what it is."""
        in_words = cache(_work_in_words)
        lines = self._lines or UserLines(module)
        for computation in module.computations:
            for instruction in computation.instructions:
                entry = self.entries[self.number(instruction.lineage)]
                if "opcode" in entry:
                    continue
                work, op = facts.work(instruction), OPS.get(instruction.opcode)
                entry["name"], entry["opcode"] = instruction.name, instruction.opcode
                entry["shape"] = work.shape[:_LONGEST_SHAPE]
                if sources := lines.of(instruction.lineage).sources:
                    entry["lines"] = sources
                elif instruction.metadata:
                    entry["source"] = metadata.op_name(instruction)
                if work.sentence != (op.help if op else ""):
                    entry["says"] = work.sentence
                if work.flops:
                    if (extent := facts.extent.of(instruction)) != facts.extent.of_kernels:
                        entry["extent"] = extent.words
                    entry["flops"] = in_words(work.flops, facts.costs.frequency_of_computation(computation))

    def describe_listed(self, lineage: Lineage, op: ListedOp) -> None:
        entry = self.entries[self.number(lineage)]
        if op.opcode:
            entry["opcode"], entry["shape"] = op.opcode, op.shape[:_LONGEST_SHAPE]
        if op.source:
            entry["lines"] = (op.source,)
        elif op.scope:
            entry["source"] = op.scope

    def beyond_overview(self, numbers: Iterable[int]) -> list[LineageInfo]:
        """The entries of these lineages and their ancestors, less those that the overview holds."""
        first = self.in_overview
        later = [number for number in numbers if number >= first]
        found = needs_first(later, lambda number: [p for p in self.entries[number]["parents"] if p >= first])
        return [self.entries[number] for number in sorted(found)]

    def _unnumbered_parents(self, lineage: Lineage) -> list[Lineage]:
        return [parent for parent in lineage.parents if parent not in self._numbers]

    def _add_entry(self) -> None:
        lineage = self._lineages[number := len(self.entries)]
        entry: LineageInfo = {
            "id": number,
            "name": lineage.name,
            "parents": [self._numbers[p] for p in lineage.parents],
        }
        self.entries.append({**entry, "rule": lineage.rule} if lineage.rule else entry)


def _work_in_words(flops: Dim, frequency: Frequency) -> str:
    if frequency.most is None:
        return f"{units.flops(flops)} each time it runs"
    if frequency.most <= 1:
        return units.flops(flops)
    times = f"{'at most ' * (frequency.exact is None)}{frequency.most:,} times"
    return f"{units.flops(flops)}, {times}: {units.flops(flops * frequency.most)} a run"
