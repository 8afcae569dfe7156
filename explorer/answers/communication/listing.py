"""The rows of `Trace.collectives`."""

from __future__ import annotations

import math

from explorer.answers.communication.results import Collective, CollectivePart, Collectives
from explorer.answers.communication.sending import Sending
from explorer.answers.exploration import Exploration
from explorer.base import units
from explorer.base.errors import HloError
from explorer.base.results import Rows
from explorer.hlo.collectives import Exchange
from explorer.record.python.user_lines import user_lines

LINK_SPEED = 90e9
"""Bytes a second: both directions of a ring of TPU v5e, whose links carry 45 GB/s each way."""


def collectives(exploration: Exploration, link_speed: float | None = None) -> Rows[Collective]:
    """What the devices send to each other: each collective once, the costliest in a run first.

    Times are measured if there is a profile. Otherwise they are estimated from `link_speed`, the bytes that one device
    can send in a second, which is 90e9 by default.
    """
    return listed(exploration, link_speed)


def listed(exploration: Exploration, link_speed: float | None = None) -> Collectives:
    speed = LINK_SPEED if link_speed is None else link_speed
    if isinstance(speed, bool) or not isinstance(speed, int | float) or not 0 < speed < math.inf:
        raise HloError(f"link_speed must be a positive number, not {speed!r}", hint="Give bytes a second.")
    sending = exploration.derived(Sending)
    rows = [_row(sending, exchange, speed) for exchange in sending.exchanges]
    found = Collectives(sorted(rows, key=lambda row: -(row.total_seconds or row.seconds or 0)))
    found.total_bytes, found.why_no_total = sending.total()
    found.link_speed = speed
    found.notes = [f"Times with ~ are estimated from a link speed of {units.bandwidth(speed)}."] * bool(rows)
    if sending.why_incomplete:
        found.notes.append(f"Only what is written is listed: {sending.why_incomplete}.")
    return found.or_else("None is written." if sending.why_incomplete else "The program has no collectives.")


def exchanges_of(exploration: Exploration) -> dict[str, Exchange]:
    """The instructions behind each row, by its name."""
    return {each.op.name: each for each in exploration.derived(Sending).exchanges}


def _row(sending: Sending, exchange: Exchange, speed: float) -> Collective:
    frequency, total = sending.frequency(exchange), sending.in_one_run(exchange)
    sent = None if exchange.sent is None else sum(exchange.sent)
    source = user_lines(sending.record).of(exchange.op.lineage).source
    sizes = exchange.sent or [None] * len(exchange.arrays)
    parts = [CollectivePart(str(x), size, None, None, None, None, source) for x, size in zip(exchange.arrays, sizes)]
    return Collective(
        kind=exchange.kind,
        name=exchange.op.name,
        axes=None,
        group_size=exchange.group_size,
        bytes=sent,
        count=frequency.most,
        inserted=None,
        cause=None,
        source=source,
        seconds=None if sent is None else sent / speed,
        is_estimated=True,
        exposed=None,
        total_bytes=total,
        total_seconds=None if total is None else total / speed,
        sends="",
        parts=parts,
        kernels=[op.name for op in exchange.steps],
        notes=list(filter(None, (exchange.note, frequency.reason))),
    )
