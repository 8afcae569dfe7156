"""The times of one program in a recording, as a trace keeps them."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from explorer.base import units
from explorer.base.targets import TPU, Target
from explorer.record.accelerators import accelerator_of, peak_of
from explorer.record.measurements import RecordedOp, StoredTiming
from explorer.record.overlap import kernel_time
from explorer.record.python.files import title_of
from explorer.record.record import Record
from explorer.record.recording import PICOSECONDS, Activity, ProfiledDevice, Recording, symbol_of

NO_WHOLE_RUN = "The profile holds no whole run, so times by line and by scope are totals of all that it holds."
_MOST_FOR_TYPICAL = 2  # times the median run


@dataclass
class _OpEvents:
    """The events of one op. Times are in picoseconds."""

    activities: list[Activity] = field(default_factory=list)
    total: float = 0
    in_typical_runs: float = 0
    in_slow_runs: float = 0
    devices: set[int] = field(default_factory=set)
    launches: defaultdict[str, int] = field(default_factory=lambda: defaultdict(int))  # in typical runs, by kernel


def recorded_timing(recording: Recording, program: int, record: Record) -> StoredTiming:
    """`program` is an index of `recording.programs`, and `record` its compilation, which may have no kernels."""
    runs, calls = [run for run in recording.runs if run.program == program], _whole_calls(recording, program)
    is_typical = typical_runs(recording, program)
    is_slow = np.array([run.program == program and run.is_whole for run in recording.runs], bool) & ~is_typical
    device = np.array([run.device for run in recording.runs], np.int64)
    typical, slow = (np.bincount(device[each], minlength=len(recording.devices)) for each in (is_typical, is_slow))
    tallies = _tallies(recording, op_names(recording, program, record), is_typical, is_slow)
    used = sorted({run.device for run in runs}.union(*(tally.devices for tally in tallies.values())))
    devices = [recording.devices[index] for index in used]
    planned = {kernel.name: kernel.launches for kernel in record.kernels}
    seconds: dict[str, float] = {}
    excess: dict[str, float] = {}
    ops: dict[str, RecordedOp] = {}
    for name, tally in tallies.items():
        samples = int(typical[list(tally.devices)].sum())
        mean = tally.in_typical_runs / max(samples, 1)
        seconds[name] = (mean if calls else tally.total) / PICOSECONDS
        excess[name] = tally.in_slow_runs - mean * int(slow[list(tally.devices)].sum())
        ops[name] = _op(tally, samples, planned.get(name))
    counted = len({recording.runs[index].number for index in np.flatnonzero(is_typical).tolist()})
    cut = len({run.number for run in runs} - calls.keys())
    left_out = [*_on_cut_runs(len(calls), cut), *_on_slow_runs(len(calls) - counted, calls, excess)] if ops else []
    return StoredTiming(
        target=devices[0].target if devices else record.targets[0],
        machine=" and ".join(dict.fromkeys(map(_model, devices))) or "an unknown device",
        seconds=[duration / PICOSECONDS for duration in calls.values()],
        kernels=seconds,
        launches={name: max(1, round(op["launches"])) if op["launches"] else None for name, op in ops.items()},
        sizes={},
        peak=peak_of(devices[0]) if len(set(map(_model, devices))) == 1 else None,
        method=_method(counted, len(devices)) if ops else "The profile has no event of its kernels.",
        notes=[*left_out, *_on_absent_devices(len(devices), record), *_how_named(devices), *recording.notes],
        recorded={"devices": len(devices), "ops": ops},
    )


def typical_runs(recording: Recording, program: int) -> NDArray[np.bool_]:
    """Which of `recording.runs` a kernel's time in one run comes from. One stall would outweigh many other runs."""
    calls = _whole_calls(recording, program)
    longest = _MOST_FOR_TYPICAL * statistics.median(calls.values()) if calls else 0
    return np.array(
        [run.program == program and run.is_whole and calls[run.number] <= longest for run in recording.runs], bool
    )


def _whole_calls(recording: Recording, program: int) -> dict[int, int]:
    """The duration of each on its slowest device, by its number."""
    calls: dict[int, int] = {}
    for run in sorted((run for run in recording.runs if run.program == program), key=lambda run: run.number):
        if run.is_whole:
            calls[run.number] = max(calls.get(run.number, 0), run.duration)
    return calls


def where_recorded(timing: StoredTiming) -> str:
    """Such as "on TPU v6 Lite, over 100 runs on 4 devices"."""
    runs, devices = len(timing["seconds"]), timing["recorded"]["devices"]
    if not (runs or timing["kernels"]):
        return "with no event of this program"
    over = f"over {runs:,} run{'s' * (runs > 1)}" if runs else "in no whole run"
    return f"on {timing['machine']}, {over} on {units.counted(devices, 'device')}"


def op_names(recording: Recording, program: int, record: Record) -> dict[int, str]:
    """The key in a timing's `kernels` of each of the program's activities, by its index.

    All kernels of a CUDA graph have the op that launched the graph, but XLA names its own after their ops.
    """
    symbols = {symbol_of(kernel.name): kernel.name for kernel in record.kernels}
    kernels = set(symbols.values())
    return {
        index: each.op if each.op in kernels else symbols.get(each.kernel) or each.op or each.kernel
        for index, each in enumerate(recording.activities)
        if each.program == program
    }


def _tallies(
    recording: Recording, names: Mapping[int, str], is_typical: NDArray[np.bool_], is_slow: NDArray[np.bool_]
) -> dict[str, _OpEvents]:
    events, count = recording.events, len(recording.activities)
    ours = np.isin(np.arange(count), list(names))[events.activity]
    activity, own = events.activity[ours], kernel_time(recording)[ours]
    # The index -1 stands for no run, and finds the element that is added.
    typical, slow = (np.append(each, False)[events.run[ours]] for each in (is_typical, is_slow))
    totals = np.bincount(activity, own, count)
    in_typical_runs, in_slow_runs = (np.bincount(activity[each], own[each], count) for each in (typical, slow))
    launches = np.bincount(activity[typical], minlength=count)
    device = np.array([lane.device for lane in recording.lanes], np.int64)[events.lane[ours]]
    tallies: defaultdict[str, _OpEvents] = defaultdict(_OpEvents)
    for index in np.unique(activity).tolist():
        tally = tallies[names[index]]
        tally.activities.append(recording.activities[index])
        tally.total += float(totals[index])
        tally.in_typical_runs += float(in_typical_runs[index])
        tally.in_slow_runs += float(in_slow_runs[index])
        tally.launches[recording.activities[index].kernel] += int(launches[index])
    for pair in np.unique(device * count + activity).tolist():
        tallies[names[pair % count]].devices.add(pair // count)
    return dict(tallies)


def _op(tally: _OpEvents, samples: int, planned: int | None) -> RecordedOp:
    """A library may launch several kernels for one op, and one of them more than once."""
    counts = [count / samples for count in tally.launches.values() if count]
    is_shared = any(each.is_in_graph for each in tally.activities) and bool(
        planned and planned < min(counts, default=0)
    )
    launches = planned if planned and planned <= sum(counts) and not is_shared else min(counts, default=0)
    kinds = {activity.kind for activity in tally.activities}
    file, colon, line = next(filter(None, (activity.source for activity in tally.activities)), "").rpartition(":")
    op = RecordedOp(
        total=tally.total / PICOSECONDS,
        launches=launches,
        devices=len(tally.devices),
        kind=next(kind for kind in ("communication", "control", "compute", "copy") if kind in kinds),
        scope=next(filter(None, (activity.scope for activity in tally.activities)), ""),
        source=f"{title_of(file, {})}:{line}" if colon and file else "",
    )
    return {**op, "is_shared": True} if is_shared else op


def _model(device: ProfiledDevice) -> str:
    target = Target.recorded(device.target)
    if device.model:
        return device.model
    if known := accelerator_of(device):
        return known.name
    kind = "an NVIDIA GPU" if target.on_cuda else "an AMD GPU" if target.on_gpu else "a CPU" if target.on_cpu else ""
    return kind or {TPU.kind: "a TPU", "gpu": "a GPU"}.get(target.kind, "an unknown device")


def _how_named(devices: Sequence[ProfiledDevice]) -> list[str]:
    if not any(accelerator_of(device) for device in devices[:1] if not device.model):
        return []
    return ["The profile does not name the GPU, so its model is inferred from its cores and its memory."]


def _method(runs: int, devices: int) -> str:
    if not runs:
        return "The kernels' times were recorded by a profiler."
    time = f"the mean of {runs:,} recorded runs" if runs > 1 else "that of one recorded run"
    each = " A run's time is that of its slowest device." * (devices > 1)
    return f"A kernel's time is {time} on one device, and its total is over all runs and devices.{each}"


def _on_absent_devices(devices: int, record: Record) -> list[str]:
    if not 0 < devices < record.partitions:
        return []
    return [f"The program runs on {record.partitions:,} devices, and the profile holds {devices:,} of them."]


def _on_cut_runs(whole: int, cut: int) -> list[str]:
    if not whole:
        return [NO_WHOLE_RUN]
    more = units.counted(cut, "more run")
    return [f"The profile holds only a part of {more}, which only the totals count."] * (cut > 0)


def _on_slow_runs(count: int, calls: Mapping[int, int], excess: Mapping[str, float]) -> list[str]:
    """`excess` is the time that each op took in them beyond its usual."""
    if not count:
        return []
    slowest, grown = max(calls.values()), max(excess, key=excess.__getitem__)
    is_to_blame = excess[grown] >= (slowest - statistics.median(calls.values())) / 2
    return [
        f"{count:,} of {len(calls):,} runs took over twice the median, up to {units.duration(slowest / PICOSECONDS)}, "
        f"which only the totals count.{f' {grown} grew the most.' * is_to_blame}"
    ]
