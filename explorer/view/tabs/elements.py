"""Which element goes where?"""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from explorer.answers.elements.inquiry import Catalogue, Inquiry
from explorer.answers.elements.owners import owner
from explorer.base.errors import HloError
from explorer.compiler.compilation import ExplorerCompilation
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import leaves
from explorer.view.questions import Question, Request
from explorer.view.tabs.calls import Calls

if TYPE_CHECKING:
    from explorer.answers.exploration import Exploration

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
        desk = _desk(self._exploration)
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

    def __init__(self, exploration: Exploration) -> None:
        made = exploration.compilation
        loops = (lambda target: made.codegen(target).loops) if isinstance(made, ExplorerCompilation) else None
        self.catalogue = Catalogue(made.record, exploration.arguments, loops)
        self._last: dict[tuple[Instruction, int], Inquiry] = {}

    def inquiry(self, op: Instruction, result: int) -> Inquiry:
        if (op, result) not in self._last:
            self._last = {(op, result): Inquiry(self.catalogue, op, result)}
        return self._last[op, result]


_DESKS: WeakKeyDictionary[Exploration, _Desk] = WeakKeyDictionary()


def _desk(exploration: Exploration) -> _Desk:
    return _DESKS.get(exploration) or _DESKS.setdefault(exploration, _Desk(exploration))


def _inquiry(request: Request, op: int, result: int) -> Inquiry:
    desk = _desk(request.exploration)
    return desk.inquiry(desk.catalogue.bearing(request.lineage(op)), result)


def _worth_seeing(request: Request) -> list[Instruction]:
    """The ops that move elements about, each kind in turn, then the kernels, then the rest."""
    catalogue, record = _desk(request.exploration).catalogue, request.record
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


def _choices(request: Request) -> list[int]:
    return [request.number(op.lineage) for op in _worth_seeing(request)]


def _picture(request: Request, op: int, result: int) -> dict[str, Any]:
    inquiry = _inquiry(request, op, result)
    picture = inquiry.picture
    return {
        "head": inquiry.map.head,
        "results": len(leaves(inquiry.op.shape)),
        "result": asdict(picture.result),
        "operands": [
            {**asdict(grid), "lineage": request.number(array.lineage)}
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


def _page(request: Request, op: int, result: int, table: int, page: int) -> list[int]:
    return _page_of(_inquiry(request, op, result), table, page)


def _owners(request: Request, op: int, result: int) -> dict[str, Any]:
    kernel, sites = _inquiry(request, op, result).owners()
    return {
        "kernel": request.number(kernel.lineage) if kernel else None,
        "sites": {
            target: own if isinstance(own, str) else [asdict(site) for site in own] for target, own in sites.items()
        },
    }


def _stored(request: Request) -> Iterator[dict[str, int]]:
    for op in _worth_seeing(request):
        yield from ({"op": request.number(op.lineage), "result": k} for k in range(min(len(leaves(op.shape)), 4)))


def _stored_pages(request: Request) -> Iterator[dict[str, int]]:
    for keywords in _stored(request):
        try:
            inquiry = _inquiry(request, **keywords)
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
