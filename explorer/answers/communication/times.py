"""How long each collective took, in a recorded profile or in the last profiled run."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from explorer.answers.communication.sending import Sending
from explorer.answers.exploration import Exploration
from explorer.answers.steps.busy import busy_times
from explorer.answers.steps.intervals import Times, union
from explorer.hlo.collectives import Exchange
from explorer.record.measurements import StoredTiming, timing_of_run
from explorer.record.record import Record
from explorer.record.recorded_program import RecordedProgram
from explorer.record.recorded_times import op_names, typical_runs, where_recorded
from explorer.record.recording import PICOSECONDS, Events

_Key = TypeVar("_Key")


class CollectiveTime(NamedTuple):
    """On one device."""

    each_time: float
    in_one_run: float | None
    exposed: float | None


class TimedSteps(NamedTuple):
    """The ops of one collective, from its start to its done."""

    names: list[str]
    times: int | None  # in one run


def measured_times(exploration: Exploration) -> tuple[Mapping[Exchange, CollectiveTime], str]:
    """With the words for where they were measured."""
    if exploration.recorded and (timing := exploration.measurements.get("timing")) and "recorded" in timing:
        return exploration.derived(_recorded), f"recorded {where_recorded(timing)}"
    sending = exploration.derived(Sending)
    if sending.is_compiled and (timing := timing_of_run(exploration.measurements)):
        return dict(_of_run(sending, timing)), f"measured on {timing['target']}"
    return {}, ""


def _of_run(sending: Sending, timing: StoredTiming) -> Iterator[tuple[Exchange, CollectiveTime]]:
    for exchange in sending.exchanges:
        if not (names := [op.name for op in exchange.steps if op.name in timing["kernels"]]):
            continue
        spans = [timing.get("under_way", {}).get(name) for name in names]
        total = sum(span[0] if span else timing["kernels"][name] for name, span in zip(names, spans))
        exposed = sum(span[1] for span in spans if span) / total if total and all(spans) else None
        if times := sending.frequency(exchange).if_it_ran or timing["launches"].get(names[0]):
            yield exchange, CollectiveTime(total / times, total, exposed)


def _recorded(exploration: Exploration) -> dict[Exchange, CollectiveTime]:
    assert exploration.recorded
    sending = exploration.derived(Sending)
    steps = {each: TimedSteps(_names(each), sending.frequency(each).if_it_ran) for each in sending.exchanges}
    return recorded_times_of(steps, exploration.recorded, sending.record)


def recorded_times_of(
    collectives: Mapping[_Key, TimedSteps], recorded: RecordedProgram, record: Record
) -> dict[_Key, CollectiveTime]:
    recording, events, is_typical = recorded.recording, recorded.recording.events, typical_runs(*recorded)
    rows_of = _rows_by_op(recorded, record, {name for each in collectives.values() for name in each.names}, is_typical)
    device = np.array([lane.device for lane in recording.lanes], np.int64)[events.lane]
    compute = [busy.compute for busy in busy_times(recording)] if rows_of else []
    found = {}
    for key, collective in collectives.items():
        steps = [rows_of[name] for name in collective.names if name in rows_of]
        total = hidden = launches = runs = 0
        for number in np.unique(device[steps[0]]).tolist() if steps else ():
            own = [rows[device[rows] == number] for rows in steps]
            start, end = union(*_spans(events, own, recording.devices[number].target == "tpu"))
            total, hidden = total + int((end - start).sum()), hidden + int(compute[number].within(start, end).sum())
            launches, runs = launches + len(own[0]), runs + len(np.unique(events.run[own[0]]))
        if launches:
            times = collective.times if is_typical.any() else None
            each_time = total / PICOSECONDS / (runs * times if times else launches)
            # The profile cannot tell the two apart in a kernel that also computes.
            is_apart = recording.activities[events.activity[steps[0][0]]].kind == "communication" or len(steps) > 1
            in_one_run = total / PICOSECONDS / runs if is_typical.any() else None
            found[key] = CollectiveTime(each_time, in_one_run, 1 - hidden / total if total and is_apart else None)
    return found


def _names(exchange: Exchange) -> list[str]:
    """A GPU's profile may name the op inside an `async-start`."""
    return list(dict.fromkeys(op.name for op in (exchange.steps[0], exchange.op, exchange.steps[-1])))


def _rows_by_op(
    recorded: RecordedProgram, record: Record, wanted: set[str], is_typical: NDArray[np.bool_]
) -> dict[str, Times]:
    """The events of the typical runs, or all if no run is whole."""
    events = recorded.recording.events
    names = {index: name for index, name in op_names(*recorded, record).items() if name in wanted}
    rows = np.flatnonzero(np.isin(events.activity, list(names)))
    if is_typical.any():
        rows = rows[np.append(is_typical, False)[events.run[rows]]]
    rows = rows[np.argsort(events.activity[rows], kind="stable")]
    activities, firsts = np.unique(events.activity[rows], return_index=True)
    found = defaultdict(list)
    for activity, part in zip(activities.tolist(), np.split(rows, firsts[1:])):
        found[names[activity]].append(part)
    return {name: np.concatenate(parts) for name, parts in found.items()}


def _spans(events: Events, steps: Sequence[Times], is_paired: bool) -> tuple[Times, Times]:
    """On a GPU, the start's kernel lasts as long as the transfer. On a TPU, that goes on until its done has ended."""
    rows = np.concatenate(steps)
    start, end = events.start[rows], events.start[rows] + events.duration[rows]
    if is_paired and len(steps) > 1 and len(steps[0]):
        begun, ended = np.sort(events.start[steps[0]]), events.start[steps[-1]] + events.duration[steps[-1]]
        latest = np.searchsorted(begun, events.start[steps[-1]], "right") - 1
        return np.append(start, begun[latest[latest >= 0]]), np.append(end, ended[latest >= 0])
    return start, end
