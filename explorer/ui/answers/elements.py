"""Which element goes where?"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from explorer.analysis.elements.inquiry import Catalogue, Inquiry
from explorer.analysis.elements.owners import owner
from explorer.errors import HloError
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import leaves
from explorer.ui.answers.calls import Calls
from explorer.ui.asking import Asker, Question

if TYPE_CHECKING:
    from explorer.ui.subject import Subject

_PAGE = 1 << 14  # of a table, as extension/src/tabs/elements-terms.ts has it
_CHEAP_BYTES = 1 << 20
_MOST_STORED = 150
_TELLING = (
    *("gather", "convolution", "reduce-window", "scatter", "pad", "select-and-scatter", "dynamic-slice"),
    *("dynamic-update-slice", "sort", "topk", "dot", "concatenate", "reduce", "transpose", "slice", "reverse"),
    *("reshape", "broadcast"),
)


@dataclass(frozen=True)
class Reads:
    """What one element of a result is made from, and who makes it."""

    formulas: list[str]  # the first names the element, as in "y[i, j]", and the others are what it reads
    elements: dict[str, list[tuple[int, ...]]]  # by operand
    padding: int  # how many of its reads fall on padding
    kernel: str | None
    computed_by: dict[str, dict[str, int] | str]  # by target: block, thread, task and lane, or why it cannot be told
    notes: list[str]


class ElementCalls(Calls):
    def reads(self, name: str, index: int | Sequence[int] = (), result: int = 0) -> Reads:
        """The elements of its operands that one element of an instruction or a kernel reads.

        `result` picks one array of a tuple. Indices that are data come from the trace's arguments, or made-up ones.
        """
        desk = _desk(self._subject)
        inquiry = desk.inquiry(desk.catalogue.named(name), result)
        picture = inquiry.picture
        at = _checked(index, picture.result.dims, f"{inquiry.op.name} is {picture.result.shape}")
        position = sum(i * math.prod(picture.result.dims[d + 1 :]) for d, i in enumerate(at))
        kernel, sites = inquiry.owners()
        owners = {
            target: own
            if isinstance(own, str)
            else owner(own, position) or "none of its kernel's stores is found to write it"
            for target, own in sites.items()
        }
        formulas = [inquiry.map.head, *(reading.formula for reading in picture.readings)]
        elements, padding = picture.read_by(at, inquiry.table)
        return Reads(formulas, elements, padding, kernel.name if kernel else None, owners, list(inquiry.notes()))


def _checked(index: Any, dims: Sequence[int], what: str) -> list[int]:
    try:
        at = [operator.index(i) for i in (index if np.ndim(index) else [index])]
    except (TypeError, ValueError):
        raise HloError(f"an index is a whole number for each dimension, not {index!r}") from None
    if len(at) != len(dims) or not all(-size <= i < size for i, size in zip(at, dims)):
        raise HloError(f"{what}, which has no element {at}")
    return [i % size for i, size in zip(at, dims)]


class _Desk:
    """Keeps the last inquiry, since its tables are asked for a page at a time."""

    def __init__(self, subject: Subject) -> None:
        self.catalogue = Catalogue(subject.compilation.record, subject.arguments)
        self._last: dict[tuple[Instruction, int], Inquiry] = {}

    def inquiry(self, op: Instruction, result: int) -> Inquiry:
        if (op, result) not in self._last:
            self._last = {(op, result): Inquiry(self.catalogue, op, result)}
        return self._last[op, result]


_DESKS: WeakKeyDictionary[Subject, _Desk] = WeakKeyDictionary()


def _desk(subject: Subject) -> _Desk:
    return _DESKS.get(subject) or _DESKS.setdefault(subject, _Desk(subject))


def _inquiry(asker: Asker, op: int, result: int) -> Inquiry:
    desk = _desk(asker.subject)
    return desk.inquiry(desk.catalogue.bearing(asker.lineage(op)), result)


def _worth_seeing(asker: Asker) -> list[Instruction]:
    """The ops that move elements about, each kind in turn, then the kernels, then the rest."""
    catalogue, record = _desk(asker.subject).catalogue, asker.record
    applied = {callee for op in catalogue.homes if op.opcode != "call" and (callee := op.attributes.get("to_apply"))}
    ops = [op for each in record.module.computations if each not in applied for op in each.instructions]
    kinds = [[op for op in ops if op.opcode == opcode] for opcode in _TELLING]
    turns = sorted((turn, k) for k, kind in enumerate(kinds) for turn in range(min(len(kind), _MOST_STORED)))
    telling = [kinds[k][turn] for turn, k in turns]
    kernels = [catalogue.by_lineage[k.lineage] for k in record.kernels if k.lineage in catalogue.by_lineage]
    plain = ("parameter", "constant", "tuple", "get-tuple-element", "while", "conditional", "custom-call")
    share = _MOST_STORED // 2
    ordered = dict.fromkeys([*telling[:share], *kernels[:share], *telling, *ops[::-1]])
    return [op for op in ordered if op.opcode not in plain][:_MOST_STORED]


def _choices(asker: Asker) -> list[int]:
    return [asker.number(op.lineage) for op in _worth_seeing(asker)]


def _picture(asker: Asker, op: int, result: int) -> dict[str, Any]:
    inquiry = _inquiry(asker, op, result)
    picture = inquiry.picture
    return {
        "head": inquiry.map.head,
        "results": len(leaves(inquiry.op.shape)),
        "result": asdict(picture.result),
        "operands": [
            {**asdict(grid), "lineage": asker.number(array.lineage)}
            for grid, (array, _) in zip(picture.operands, picture.arrays)
        ],
        "readings": [asdict(reading) for reading in picture.readings],
        "tables": [_cheap_table(inquiry, number) for number in range(len(picture.tables))],
        "notes": list(inquiry.notes()),
    }


def _cheap_table(inquiry: Inquiry, number: int) -> list[int] | None:
    """The first page, where it costs little and tells nothing of the user's arrays."""
    table = inquiry.picture.tables[number]
    if inquiry.indices.is_given(table) or inquiry.indices.cost(table) > _CHEAP_BYTES:
        return None
    try:
        return _page_of(inquiry, number, 0)
    except HloError:  # the view asks again, and shows why
        return None


def _page_of(inquiry: Inquiry, table: int, page: int) -> list[int]:
    values: list[int] = inquiry.table(table)[page * _PAGE : (page + 1) * _PAGE].tolist()
    return values


def _page(asker: Asker, op: int, result: int, table: int, page: int) -> list[int]:
    return _page_of(_inquiry(asker, op, result), table, page)


def _owners(asker: Asker, op: int, result: int) -> dict[str, Any]:
    kernel, sites = _inquiry(asker, op, result).owners()
    return {
        "kernel": asker.number(kernel.lineage) if kernel else None,
        "sites": {
            target: own if isinstance(own, str) else [asdict(site) for site in own] for target, own in sites.items()
        },
    }


def _stored(asker: Asker) -> Iterator[dict[str, int]]:
    for op in _worth_seeing(asker):
        yield from ({"op": asker.number(op.lineage), "result": k} for k in range(min(len(leaves(op.shape)), 4)))


def _stored_pages(asker: Asker) -> Iterator[dict[str, int]]:
    for keywords in _stored(asker):
        try:
            inquiry = _inquiry(asker, **keywords)
            costs = [inquiry.indices.cost(table) for table in inquiry.picture.tables]
        except HloError:
            continue
        yield from ({**keywords, "table": k, "page": 0} for k, cost in enumerate(costs) if cost <= _CHEAP_BYTES)


QUESTIONS = {
    "element-choices": Question(_choices, lambda _: [{}]),
    "elements": Question(_picture, _stored),
    "element-owners": Question(_owners, _stored),
    "element-indices": Question(_page, _stored_pages, holds_values=True),
}
