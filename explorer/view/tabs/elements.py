"""The questions of the Elements tab."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypedDict

from explorer.answers.elements.analysis import ElementAnalysis, OpLookup
from explorer.answers.elements.picture import ArrayGrid, ReadFormula
from explorer.base.errors import HloError
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import leaves
from explorer.record.stores import StoreSite
from explorer.view.questions import Question, Request

_PAGE = 1 << 14  # of a table, as extension/src/tabs/elements/terms.ts has it
_CHEAP_BYTES = 1 << 20
_MOST_STORED = 150
_TELLING = (
    *("gather", "convolution", "reduce-window", "scatter", "pad", "select-and-scatter", "dynamic-slice"),
    *("dynamic-update-slice", "sort", "topk", "dot", "concatenate", "reduce", "transpose", "slice", "reverse"),
    *("reshape", "broadcast"),
)


class OperandGrid(ArrayGrid):
    lineage: int


class ElementPicture(TypedDict):
    head: str
    results: int
    result: ArrayGrid
    operands: list[OperandGrid]
    readings: list[ReadFormula]
    tables: list[list[int] | None]  # the first page of each, where it came along
    notes: list[str]


class ElementOwners(TypedDict):
    kernel: int | None
    sites: dict[str, list[StoreSite] | str]  # by target; a string says why there are none


def _analysis(request: Request, op: int, result: int) -> ElementAnalysis:
    lookup = request.exploration.derived(OpLookup)
    return lookup.analysis(lookup.bearing(request.lineage(op)), result)


def _worth_seeing(request: Request) -> list[Instruction]:
    """The ops that move elements about, each kind in turn, then the kernels, then the rest."""
    lookup, record = request.exploration.derived(OpLookup), request.record
    applied = {callee for op in lookup.homes if op.opcode != "call" and (callee := op.attributes.get("to_apply"))}
    ops = [op for each in record.module.computations if each not in applied for op in each.instructions]
    kinds = [[op for op in ops if op.opcode == opcode] for opcode in _TELLING]
    turns = sorted((turn, k) for k, kind in enumerate(kinds) for turn in range(min(len(kind), _MOST_STORED)))
    telling = [kinds[k][turn] for turn, k in turns]
    kernels = [lookup.by_lineage[k.lineage] for k in record.kernels if k.lineage in lookup.by_lineage]
    plain = ("parameter", "constant", "tuple", "get-tuple-element", "while", "conditional", "custom-call")
    share = _MOST_STORED // 2
    ordered = dict.fromkeys([*telling[:share], *kernels[:share], *telling, *ops[::-1]])
    return [op for op in ordered if op.opcode not in plain][:_MOST_STORED]


def _choices(request: Request) -> list[int]:
    return [request.number(op.lineage) for op in _worth_seeing(request)]


def _picture(request: Request, op: int, result: int) -> ElementPicture:
    analysis = _analysis(request, op, result)
    picture = analysis.picture
    return {
        "head": analysis.map.head,
        "results": len(leaves(analysis.op.shape)),
        "result": picture.result,
        "operands": [
            OperandGrid(
                grid.name, grid.shape, grid.dims, grid.plane, grid.margins, grid.table_, request.number(x.lineage)
            )
            for grid, (x, _) in zip(picture.operands, picture.arrays)
        ],
        "readings": picture.readings,
        "tables": [_cheap_table(analysis, number) for number in range(len(picture.tables))],
        "notes": list(analysis.notes()),
    }


def _cheap_table(analysis: ElementAnalysis, number: int) -> list[int] | None:
    """The first page, where it costs little and tells nothing of the user's arrays."""
    table = analysis.picture.tables[number]
    if analysis.indices.is_given(table) or analysis.indices.cost(table) > _CHEAP_BYTES:
        return None
    try:
        return _page_of(analysis, number, 0)
    except HloError:  # the view asks again, and shows why
        return None


def _page_of(analysis: ElementAnalysis, table: int, page: int) -> list[int]:
    values: list[int] = analysis.table(table)[page * _PAGE : (page + 1) * _PAGE].tolist()
    return values


def _page(request: Request, op: int, result: int, table: int, page: int) -> list[int]:
    return _page_of(_analysis(request, op, result), table, page)


def _owners(request: Request, op: int, result: int) -> ElementOwners:
    kernel, sites = _analysis(request, op, result).owners()
    return {"kernel": request.number(kernel.lineage) if kernel else None, "sites": sites}


def _stored(request: Request) -> Iterator[dict[str, int]]:
    for op in _worth_seeing(request):
        yield from ({"op": request.number(op.lineage), "result": k} for k in range(min(len(leaves(op.shape)), 4)))


def _stored_pages(request: Request) -> Iterator[dict[str, int]]:
    for keywords in _stored(request):
        try:
            analysis = _analysis(request, **keywords)
            costs = [analysis.indices.cost(table) for table in analysis.picture.tables]
        except HloError:
            continue
        yield from ({**keywords, "table": k, "page": 0} for k, cost in enumerate(costs) if cost <= _CHEAP_BYTES)


QUESTIONS = {
    "element-choices": Question(_choices, lambda _: [{}]),
    "elements": Question(_picture, _stored),
    "element-owners": Question(_owners, _stored),
    "element-indices": Question(_page, _stored_pages, holds_values=True),
}
