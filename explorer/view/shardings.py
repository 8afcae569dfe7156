"""The sharding of each op of a stage, for the graph and the status line."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import TypedDict

from explorer.answers.sharding import described, shardings_in
from explorer.base.errors import HloError
from explorer.hlo.ir import count_instructions
from explorer.hlo.shapes import ArrayShape
from explorer.record.extent import extent_of
from explorer.record.op_shardings import Placed
from explorer.record.partitioning import partitioning_of
from explorer.record.record import Record
from explorer.record.stage import Stage
from explorer.view.questions import Question, Request

_MOST_INSTRUCTIONS_FOR_PASSES = 10_000
_BASES = {
    "written": "It is written on the op.",
    "propagated": "XLA propagated it to the op.",
    "inferred": "It is inferred from the op that this was made of.",
}


class ShownSharding(TypedDict):
    spec: str
    globalShape: str | None
    localShape: str
    isLocal: bool  # the op's own shape is that on one device
    titles: Sequence[str]  # of the picture
    rows: Sequence[Sequence[str]]
    notes: str


class StageShardings(TypedDict):
    kinds: list[ShownSharding | str]  # a string says why it is not known
    ops: dict[int, int]  # by lineage, an index of those. Tuples have none


def _shardings(request: Request, stage: str) -> StageShardings:
    record, shardings = request.record, shardings_in(request.exploration)
    if not (module := next((each.module for each in record.stages if each.name == stage), None)):
        raise HloError(f"there is no HLO stage {stage!r}")
    if shardings.devices == 1:
        return {"kinds": [], "ops": {}}
    kinds, ops = defaultdict[tuple[Placed, bool] | str, int](count().__next__), {}
    for op in (op for op in module.instructions if isinstance(op.shape, ArrayShape)):
        found = shardings.find(op, module)
        kind = found if isinstance(found, str) else (found[0], op.dims != found[0].whole.dims)
        ops[request.number(op.lineage)] = kinds[kind]

    def shown(placed: Placed, is_local: bool) -> ShownSharding:
        own = described(placed, request.exploration)
        titles, rows = own.picture() or ((), ())
        return {
            "spec": own.spec or "",
            "globalShape": own.global_shape,
            "localShape": own.local_shape or "",
            "isLocal": is_local,
            "titles": titles,
            "rows": rows,
            "notes": " ".join(filter(None, [_BASES[placed.basis], own.note])),
        }

    return {"kinds": [kind if isinstance(kind, str) else shown(*kind) for kind in kinds], "ops": ops}


def stored_passes(record: Record) -> Sequence[Stage]:
    """The modules around the partitioner, which a report keeps even where it leaves out those of the other passes."""
    is_small = count_instructions(record.module) <= _MOST_INSTRUCTIONS_FOR_PASSES
    return (is_small and partitioning_of(record)) or ()


def _stored(request: Request) -> Iterator[dict[str, str]]:
    record = request.record
    if extent_of(record).devices:
        yield from ({"stage": stage.name} for stage in record.stages if stage.name in ("input", "fusion"))
        yield from ({"stage": stage.name} for stage in stored_passes(record))


QUESTIONS = {"shardings": Question(_shardings, _stored)}
