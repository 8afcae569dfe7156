"""The collectives of a profile that lacks the HLO. A TPU's events have their op's text, and others only its name."""

from __future__ import annotations

import re
from typing import NamedTuple

from explorer.answers.communication.parts import is_written
from explorer.answers.communication.results import Collective
from explorer.answers.communication.times import TimedSteps, recorded_times_of
from explorer.hlo.collectives import exchanges
from explorer.hlo.name_stack import function_of
from explorer.record.record import Record
from explorer.record.recorded_program import RecordedProgram
from explorer.record.recording import Activity
from explorer.sources.profiles.activities import told_instruction

_KINDS = {
    "ragged-all-to-all": "ragged.all.to.all",
    "all-to-all": "all.?to.?all",
    "reduce-scatter": "reduce.?scatter|psum_scatter",
    "all-reduce": "all.?reduce|psum|pmax|pmin",
    "all-gather": "all.?gather",
    "collective-permute": "permute",
    "collective-broadcast": "broadcast",
    "send": "^send",
}
_WAITS_FOR = re.compile(r"-done\(.*?%([\w.\-]+)\)")
_NO_SECOND_ROW = re.compile(r"-(?:done|update)\b|^recv\b")
_NO_SIZE = "The profile lacks the HLO, and its events do not tell the groups or the size."


class _Told(NamedTuple):
    kind: str
    group_size: int | None = None
    bytes: int | None = None


def of_events(recorded: RecordedProgram, record: Record) -> list[Collective]:
    events = {
        each.op: each
        for each in recorded.recording.activities
        if each.program == recorded.program and each.kind == "communication"
    }
    waits = {found[1]: name for name, each in events.items() if (found := _WAITS_FOR.search(each.text))}
    later = {*waits.values(), *filter(_NO_SECOND_ROW.search, events)}
    kernels = [each for each in record.kernels if each.name in events and each.name not in later]
    steps = {
        each.name: TimedSteps(list(filter(None, [each.name, waits.get(each.name)])), each.frequency.most)
        for each in kernels
    }
    times, rows = recorded_times_of(steps, recorded, record), []
    for kernel in kernels:
        event, time, count = events[kernel.name], times.get(kernel.name), kernel.frequency.most
        told = _told(event)
        rows.append(
            Collective(
                kind=told.kind,
                name=kernel.name,
                axes=None,
                group_size=told.group_size,
                bytes=told.bytes,
                count=count,
                inserted=False if is_written(event.scope) else bool(function_of(event.scope)) or None,
                cause=None,
                source=(kernel.listed and kernel.listed.source) or None,
                seconds=time.each_time if time else None,
                is_estimated=False,
                exposed=time.exposed if time else None,
                total_bytes=None if told.bytes is None or count is None else count * told.bytes,
                total_seconds=time.in_one_run if time else None,
                sends="",
                parts=[],
                kernels=steps[kernel.name].names,
                notes=[_NO_SIZE] * (told.bytes is None),
            )
        )
    return rows


def _told(event: Activity) -> _Told:
    module = told_instruction(event.text)
    for each in exchanges(module) if module else ():
        return _Told(each.kind, each.group_size, None if each.sent is None else sum(each.sent))
    named = (kind for name in (event.op, event.kernel) for kind in _KINDS if re.search(_KINDS[kind], name, re.I))
    return _Told(next(named, "collective"))
