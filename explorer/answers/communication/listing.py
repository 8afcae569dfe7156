"""The rows of `Trace.collectives`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from explorer.answers.communication.events import of_events
from explorer.answers.communication.parts import Explained, Explainer
from explorer.answers.communication.results import Collective, Collectives
from explorer.answers.communication.sending import Sending
from explorer.answers.communication.times import CollectiveTime, measured_times
from explorer.answers.exploration import Exploration
from explorer.base import units
from explorer.base.errors import HloError
from explorer.base.results import Rows
from explorer.hlo.collectives import Exchange
from explorer.record.measurements import timing_of_run

ON_ESTIMATES = "Times with ~ are estimated"
LINK_SPEED = 90e9
"""Bytes a second: both directions of a ring of TPU v5e, whose links carry 45 GB/s each way."""
_FROM_EVENTS = (
    "The profile lacks the HLO, so this is what its events tell. Times include waiting for the other devices."
)
_OVERLAPPING = "A CPU device has several under way at once, so their times can add up to more than the run."


class _Described(NamedTuple):
    exchange: Exchange
    axes: list[str] | None
    parts: list[Explained]  # the largest first


def collectives(exploration: Exploration, link_speed: float | None = None) -> Rows[Collective]:
    """What the devices send to each other: each collective once, the costliest in a run first.

    Times are measured if there is a profile. Otherwise they are estimated from `link_speed`, the bytes that one device
    can send in a second, which is 90e9 by default.
    """
    return listed(exploration, link_speed)


def listed(exploration: Exploration, link_speed: float | None = None) -> Collectives:
    speed = LINK_SPEED if link_speed is None else link_speed
    if isinstance(speed, bool) or not isinstance(speed, int | float) or not 0 < speed < math.inf:
        raise HloError(f"link_speed must be a positive number, not {speed!r}", hint="Give bytes a second, as in 450e9.")
    if exploration.recorded and exploration.compilation.why_no_hlo:
        return exploration.derived(_without_hlo)
    exploration.check_has_hlo()
    sending, described = exploration.derived(Sending), exploration.derived(_described)
    times, where = measured_times(exploration) if described else ({}, "")
    rows = [_row(sending, each, times.get(each.exchange), speed) for each in described]
    found = Collectives(sorted(rows, key=_cost, reverse=True))
    found.total_bytes, found.why_no_total = sending.total()
    found.link_speed = speed
    notes = [f"Only what is written is listed: {sending.why_incomplete}."] * bool(sending.why_incomplete)
    notes += [f"Times were {where}, and include waiting for the other devices."] * bool(times)
    notes += [_OVERLAPPING] * bool(times and "under_way" in (timing_of_run(exploration.measurements) or {}))
    if len(times) < len(rows):
        notes.append(f"{ON_ESTIMATES}: the bytes at {units.bandwidth(speed)}, with no latency.")
    found.notes = [*notes, *_on_accelerators(sending, described)]
    return found.or_else("None is written." if sending.why_incomplete else "The program has no collectives.")


def _without_hlo(exploration: Exploration) -> Collectives:
    assert exploration.recorded
    found = Collectives(
        sorted(of_events(exploration.recorded, exploration.compilation.record), key=_cost, reverse=True)
    )
    found.total_bytes, found.why_no_total = None, "the profile lacks the HLO"
    found.notes = [_FROM_EVENTS]
    return found.or_else("The profile has no event of a collective.")


def exchanges_of(exploration: Exploration) -> dict[str, Exchange]:
    """The instructions behind each row, by its name."""
    return {each.name: each for each in exploration.derived(Sending).exchanges}


def _described(exploration: Exploration) -> list[_Described]:
    if not (sending := exploration.derived(Sending)).exchanges:
        return []
    explainer = Explainer(sending)
    return [
        _Described(each, explainer.axes(each), sorted(explainer.parts(each), key=lambda x: -(x.part.bytes or 0)))
        for each in sending.exchanges
    ]


def _cost(row: Collective) -> float:
    """One whose count is not known counts once."""
    return (row.seconds or 0) if row.total_seconds is None else row.total_seconds


def _row(sending: Sending, described: _Described, time: CollectiveTime | None, speed: float) -> Collective:
    exchange, axes, explained = described
    frequency, total = sending.frequency(exchange), sending.in_one_run(exchange)
    sent = None if exchange.sent is None else sum(exchange.sent)
    parts = [each.part for each in explained]
    inserted = {part.inserted for part in parts}
    return Collective(
        kind=exchange.kind,
        name=exchange.name,
        axes=axes,
        group_size=exchange.group_size,
        bytes=sent,
        count=frequency.most,
        inserted=parts[0].inserted if len(inserted) == 1 else (True in inserted or None),
        cause=next((part.cause for part in parts if part.inserted), None),
        source=next((part.source for part in parts if part.source), None),
        seconds=time.each_time if time else None if sent is None else sent / speed,
        is_estimated=time is None,
        exposed=time.exposed if time else None,
        total_bytes=total,
        total_seconds=time.in_one_run if time else None if total is None else total / speed,
        sends=explained[0].contents.words + f" and {len(parts) - 1:,} more" * (len(parts) > 1) if parts else "",
        parts=parts,
        kernels=[op.name for op in exchange.steps],
        notes=[_sentence(note) for note in (exchange.note, frequency.reason) if note] + list(_unlike(explained)),
    )


def _sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}." if words.startswith(("the ", "its ")) else f"{words}."


def _unlike(parts: Sequence[Explained]) -> Iterator[str]:
    if narrower := next((each.narrower for each in parts if each.narrower), ""):
        yield f"XLA:CPU widened it. A GPU or a TPU sends {narrower}."
    if any(each.is_sliced for each in parts):
        yield "Each device keeps only a slice. For a GPU or a TPU, XLA makes that a reduce-scatter, of half the bytes."


def _on_accelerators(sending: Sending, described: Sequence[_Described]) -> Iterator[str]:
    parts = [(each.exchange, part) for each in described for part in each.parts]
    changes = ["send narrow types without widening them"] * any(part.narrower for _, part in parts)
    changes += ["make a reduce-scatter of an all-reduce and a slice"] * any(part.is_sliced for _, part in parts)
    if not changes:
        return
    total = sending.total()[0]
    saved = sum(
        ((x.part.bytes or 0) - (x.on_accelerator or 0)) * (sending.frequency(at).counted or 0) for at, x in parts
    )
    figure = "" if total is None else f", and so send about {units.size(total - saved)} in a run"
    yield f"Compiled for a GPU or a TPU, it would {' and '.join(changes)}{figure}."
