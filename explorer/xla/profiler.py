"""The kernels' times in a profile of our own runs of a program, on a CPU, a GPU or a TPU."""

from __future__ import annotations

import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from explorer.base import units
from explorer.base.errors import HloError
from explorer.record.overlap import divide_time, ranks_of
from explorer.record.recording import PICOSECONDS, Activity, symbol_of
from explorer.runtime.runs import KernelTimes

if TYPE_CHECKING:
    from explorer.xla.profiles.planes import Flags, Ints, Track
    from explorer.xla.profiles.work import DeviceWork

RUN = "hlo-explorer run"
"""The annotation around each profiled run."""

_UNMATCHED = ""


class _Typical(NamedTuple):
    """One kernel in a run on one device."""

    name: str
    seconds: float
    launches: int
    under_way: tuple[float, float] | None  # as in KernelTimes


def kernel_times(xspace: bytes, kernels: Collection[str], counted: int = 0, on_cpu: bool = True) -> KernelTimes:
    """Averaged over the middle half of the runs, and summed over the devices.

    Only the last `counted` runs count, if those before them warmed up. For a GPU or a TPU the host's events are never
    used, since they last only as long as it takes to queue the work.
    """
    from explorer.xla.profiles import assembling, xplane  # since protobuf is slow to import

    profile = xplane.host_profile(xplane.parsed_space(xspace, "XLA's profile"), "XLA's profile")
    runs = profile.on_host(lambda label: label.name == RUN).in_order()
    host = assembling.host_work(profile)
    seconds: dict[str, float] = defaultdict(float)
    launches: Counter[str] = Counter()
    under_way: dict[str, tuple[float, float]] = {}
    devices = [work for work in host.devices if on_cpu or work.device.target != "cpu"]
    divides = on_cpu and len(devices) > 1
    for work in devices:
        for name, time, count, own in _in_a_typical_run(work, host.found.activities, runs, kernels, counted, divides):
            seconds[name] += time
            launches[name] += count
            if own:
                whole, exposed = under_way.get(name, (0, 0))
                under_way[name] = whole + own[0], exposed + own[1]
    method = "Kernels were timed by XLA's profiler."
    if unmatched := seconds.pop(_UNMATCHED, 0):
        method += f" It did not name the op of {units.duration(unmatched)} of the GPU's work, which is left out."
    if kernels and not seconds:
        raise HloError("XLA's profiler recorded none of them" + ("" if on_cpu else " on the device"))
    whole_run = statistics.fmean(runs.duration[_typical(runs.duration, counted)].tolist()) / PICOSECONDS
    counts = {name: launches[name] for name in seconds}
    return KernelTimes(dict(seconds), counts, method, whole_run, has_overhead=True, under_way=under_way)


def _typical(durations: Ints, counted: int) -> Ints:
    last = np.arange(len(durations))[-counted:]
    by_length = last[np.argsort(durations[last], kind="stable")]
    return by_length[len(by_length) // 4 : len(by_length) - len(by_length) // 4]


def _in_a_typical_run(
    work: DeviceWork, activities: list[Activity], runs: Track, kernels: Collection[str], counted: int, divides: bool
) -> Iterator[_Typical]:
    """A library's call is one launch, however many kernels it has. `divides`: kernels that overlap share the time."""
    names = _names(activities, kernels, work.device.target)
    is_counted = np.array([name is not None for name in names])[work.activity]
    if work.device.target == "tpu":  # its clock can be off from the host's by more than a run lasts
        ours = np.flatnonzero(work.runs.program == _our_program(activities, work, kernels))
        typical = ours[_typical((work.runs.end - work.runs.start)[ours], counted)]
        is_counted &= np.isin(work.run, typical) & _are_outermost(work, is_counted)
    else:
        typical = _typical(runs.duration, counted)
        is_counted &= np.isin(np.searchsorted(runs.start, work.start, "right") - 1, typical)
    activity, duration = work.activity[is_counted], work.duration[is_counted]
    divided = divide_time(work.start[is_counted], duration, ranks_of(activities)[activity]) if divides else None
    share, exposed = divided or (duration, duration)
    times = np.stack([np.bincount(activity, each) for each in (share, duration, exposed)], axis=1)
    seconds: dict[str, NDArray[np.float64]] = defaultdict(lambda: np.zeros(3))
    communicating = {name for name, each in zip(names, activities) if divides and each.kind == "communication"}
    parts: dict[str, Counter[str]] = defaultdict(Counter)
    for k, count in enumerate(np.bincount(activity).tolist()):
        if count and (name := names[k]) is not None:
            seconds[name] += times[k] / PICOSECONDS / len(typical)
            parts[name][activities[k].kernel] += count
    for name, figures in seconds.items():
        time, whole, unhidden = figures.tolist()
        launches = max(1, round(min(parts[name].values()) / len(typical)))
        yield _Typical(name, time, launches, (whole, unhidden) if name in communicating else None)


def _names(activities: list[Activity], kernels: Collection[str], target: str) -> list[str | None]:
    """What each activity's time counts for, if for anything."""
    by_symbol = {symbol_of(name): name for name in kernels}

    def name_of(each: Activity) -> str | None:
        if each.op in kernels:
            return each.op
        if target == "tpu":  # besides the kernels there are the waits for copies and collectives, which count
            return None if each.kind == "control" else each.op
        if target == "cpu":
            return None
        return by_symbol.get(symbol_of(each.kernel), _UNMATCHED if each.op else None)  # a transfer has no op

    return [name_of(each) for each in activities]


def _our_program(activities: list[Activity], work: DeviceWork, kernels: Collection[str]) -> int:
    """Other threads can run other programs. -1 if none has any of the kernels."""
    matches = Counter(each.program for each in activities if each.op in kernels and each.program is not None)
    events = Counter(work.runs.program[work.run[work.run >= 0]].tolist())
    return max(matches, key=lambda program: (matches[program], events[program]), default=-1)


def _are_outermost(work: DeviceWork, among: Flags) -> Flags:
    end = work.start + work.duration
    reach = np.maximum.accumulate(np.where(among, end, work.start))
    before = np.append(work.start[0], reach[:-1])
    return (work.start >= before) | (end > before)
