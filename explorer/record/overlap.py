"""How events that overlap on one device divide its time.

A CPU device starts a collective and goes on, and the collective lasts until the last device has got round to it. So
several are under way at once, and their durations add up to more than the step.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from explorer.record.recording import Activity, Recording

_Times = NDArray[np.int64]
_RANKS = {"compute": 0, "copy": 0, "communication": 1, "control": 2}


class DividedTime(NamedTuple):
    """For each event."""

    share: NDArray[np.float64]  # these add up to the time in which the device was busy
    exposed: NDArray[np.float64]  # the part of its duration in which no event of an earlier rank was under way


def ranks_of(activities: Sequence[Activity]) -> NDArray[np.int8]:
    return np.array([_RANKS[each.kind] for each in activities], np.int8)


def divide_time(start: _Times, duration: _Times, rank: NDArray[np.int8]) -> DividedTime:
    """Each moment goes, in equal parts, to the events of the first rank that are under way."""
    edges, places = np.unique(np.concatenate([start, start + duration]), return_inverse=True)
    first, last = places.reshape(2, -1)
    free, found = np.diff(edges).astype(np.float64), DividedTime(np.zeros(len(start)), np.zeros(len(start)))
    for rows in (rank == each for each in np.unique(rank)):
        begun, ended = (np.bincount(each[rows], minlength=len(edges)) for each in (first, last))
        under_way = np.cumsum(begun - ended)[:-1]
        for column, parts in zip(found, (free / np.maximum(under_way, 1), free)):
            before = np.append(0, np.cumsum(parts))
            column[rows] = before[last[rows]] - before[first[rows]]
        free = np.where(under_way, 0, free)
    return found


def kernel_time(recording: Recording) -> NDArray[np.float64]:
    """Each event's own time or, in a program that ran on several CPU devices, its share of its device's."""
    events, time = recording.events, recording.events.own.astype(np.float64)
    on_cpus: dict[int, set[int]] = {}
    for run in recording.runs:
        if recording.devices[run.device].target == "cpu":
            on_cpus.setdefault(run.program, set()).add(run.device)
    if not (shared := [program for program, devices in on_cpus.items() if len(devices) > 1]):
        return time
    program = np.array([-1 if each.program is None else each.program for each in recording.activities])
    rows = np.flatnonzero(np.isin(program, shared)[events.activity])
    device = np.array([lane.device for lane in recording.lanes], np.int64)[events.lane[rows]]
    rank = ranks_of(recording.activities)
    for own in (rows[device == each] for each in np.unique(device)):
        shares = divide_time(events.start[own], events.duration[own], rank[events.activity[own]]).share
        time[own] = np.minimum(time[own], shares)
    return time
