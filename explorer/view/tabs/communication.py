"""The question of the Communication tab."""

from __future__ import annotations

from typing import TypedDict

from explorer.answers.communication.axes import along
from explorer.answers.communication.listing import ON_ESTIMATES, exchanges_of, listed
from explorer.answers.communication.results import Collective
from explorer.answers.communication.totals import SentBy, sent_by
from explorer.hlo.collectives import Exchange
from explorer.record.extent import device_count, extent_of
from explorer.record.partitioning import mesh_of
from explorer.view.line_ops import LineOps, line_ops
from explorer.view.questions import Question, Request


class ShownCollective(TypedDict):
    """The fields of a `Collective`, without its parts, of which there may be hundreds."""

    name: str
    kind: str
    axes: list[str] | None
    along: str  # the row of `byAxis` that it counts for
    groupSize: int | None
    bytes: int | None
    count: int | None
    inserted: bool | None
    sends: str
    why: str
    source: str | None
    seconds: float | None
    totalSeconds: float | None
    isEstimated: bool
    exposed: float | None
    notes: list[str]
    ops: list[int]  # the lineage of the op that has its name, then of those that wait for it or that it holds
    neededBy: list[int]  # the lineages of the input's ops, first the one that `why` is of


class ShownCommunication(TypedDict):
    rows: list[ShownCollective]
    total: int | None
    whyNoTotal: str
    devices: int
    mesh: str
    byAxis: list[SentBy]
    byKind: list[SentBy]
    linkSpeed: float  # an estimate is inversely proportional to it, so the viewer can apply another without a kernel
    notes: list[str]
    lines: LineOps


def _communication(request: Request) -> ShownCommunication:
    record, found, exchanges = request.record, listed(request.exploration), exchanges_of(request.exploration)
    inputs = {op.name: op for op in record.module.instructions} if any(row.cause for row in found) else {}

    def shown(row: Collective, exchange: Exchange) -> ShownCollective:
        needed_by = dict.fromkeys(cause.op for cause in (row.cause, *(part.cause for part in row.parts)) if cause)
        return {
            "name": row.name,
            "kind": row.kind,
            "axes": row.axes,
            "along": along(row.axes, row.group_size),
            "groupSize": row.group_size,
            "bytes": row.bytes,
            "count": row.count,
            "inserted": row.inserted,
            "sends": row.sends,
            "why": row.cause.summary if row.cause else "",
            "source": row.source,
            "seconds": row.seconds,
            "totalSeconds": row.total_seconds,
            "isEstimated": row.is_estimated,
            "exposed": row.exposed,
            "notes": row.notes,
            "ops": [request.number(op.lineage) for op in dict.fromkeys([*exchange.steps, exchange.op])],
            "neededBy": [request.number(inputs[name].lineage) for name in needed_by if name in inputs],
        }

    return {
        "rows": [shown(row, exchanges[row.name]) for row in found],
        "total": found.total_bytes,
        "whyNoTotal": found.why_no_total,
        "devices": device_count(record),
        "mesh": str(mesh_of(record) or ""),
        "byAxis": sent_by(found, lambda row: along(row.axes, row.group_size)),
        "byKind": sent_by(found, lambda row: row.kind),
        "linkSpeed": found.link_speed,
        "notes": [note for note in found.notes if not note.startswith(ON_ESTIMATES)],  # the viewer has its own speed
        "lines": line_ops(request, (row.source for row in found if row.source)),
    }


def has_collectives(request: Request) -> bool:
    return bool(extent_of(request.record).devices and exchanges_of(request.exploration))


QUESTIONS = {"communication": Question(_communication, lambda request: [{}] * has_collectives(request))}
