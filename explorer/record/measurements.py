"""What has been measured of a compilation, as a trace keeps it and a saved trace stores it."""

# Annotations are not postponed here: a TypedDict would then take its NotRequired keys to be required.
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np

from explorer.base.results import Result, Seconds, optional
from explorer.record.recording import ActivityKind

Kind = Literal["agrees", "noise", "departs", "unchecked"]


class Peak(TypedDict):
    """How fast a machine can multiply and copy at best."""

    flops: float | None  # a second, in f32
    copies: list[list[float]]  # by rising traffic: the bytes that a copy reads and writes, and its bytes a second
    measured: NotRequired[bool]  # or else calculated from the maker's figures
    disturbed: NotRequired[bool]  # other work took the cores for much of the measurement
    products: NotRequired[dict[str, float]]  # the operations a second of the matrix units, by element type
    origin: NotRequired[str]  # whose figures they are, for the device of a profile
    shared_by: NotRequired[int]  # the figures are the part of one of so many CPU devices that can run at once


class RecordedOp(TypedDict):
    """What a profile says of one op, which need not be a kernel of the record."""

    total: float  # the seconds in all runs and on all devices, without those of the ops inside it
    launches: float  # the mean of the typical runs, or 0 if it ran in none
    devices: int  # that ran it
    kind: ActivityKind
    scope: str  # its op_name, or empty
    source: str  # such as "model.py:14", or empty
    is_shared: NotRequired[bool]  # its figures include the equal fusions that a CUDA graph ran with its kernel


class RecordedTimes(TypedDict):
    devices: int  # that ran the program
    ops: dict[str, RecordedOp]  # under the keys of the timing's `kernels`


class StoredTiming(TypedDict):
    """A profile may hold no whole call. Then `seconds` is empty, and `kernels` has the totals."""

    target: str
    machine: str
    seconds: list[float]  # of each whole call
    kernels: dict[str, float]  # the seconds of all of a kernel's launches in one call, on one device
    launches: dict[str, int | None]
    sizes: dict[str, int]  # the run-time sizes that the kernels ran at
    peak: Peak | None
    method: str
    notes: list[str]
    is_inflated: NotRequired[bool]  # the profiled calls were far slower than the others
    is_unchecked: NotRequired[bool]  # the profile may be of the same program on other shapes
    under_way: NotRequired[dict[str, list[float]]]
    """Where `kernels` has a collective's share of overlapping time: its whole duration, and what no compute hid."""
    recorded: NotRequired[RecordedTimes]  # the times come from a profile, and not from a run of ours


class StoredGpuKernel(TypedDict):
    name: str
    launches: int
    seconds: float  # of one launch
    bandwidth: float | None  # None for a copy that the planner put in
    on_cpu: NotRequired[float]  # the seconds of one launch there


class StoredGpuRun(TypedDict):
    upload: float
    download: float
    peak_bandwidth: float | None
    kernels: list[StoredGpuKernel]
    on_cpu: NotRequired[float]  # the seconds of the whole program there
    why_no_cpu: NotRequired[str]


class StoredRun(TypedDict):
    """Its times are those of `timing_of_run`, which are written with it, unless it was on the simulator."""

    target: str
    method: str
    verdict: Kind
    words: str  # the verdict, with no element's value
    made_up: str
    on_other_arguments: bool  # than the trace's own
    result: str  # its shape
    gpu: StoredGpuRun | None


class RunFailure(TypedDict):
    target: str
    message: str  # as it may leave the machine
    was_interrupted: bool
    needs_gpu: bool  # there is none, and the simulator could stand in


class SweepPoint(Result):
    """The measured time at one value. It has either `error` or all the other keys."""

    value: int | float
    """The value of the variable."""
    median: Seconds | None = optional()
    """The median time of a call."""
    low: Seconds | None = optional()
    """The lower quartile."""
    high: Seconds | None = optional()
    """The upper quartile."""
    runs: int | None = optional()
    """How many calls were timed."""
    error: str | None = optional()
    """Why the program did not compile or run at this value."""


class StoredSweep(TypedDict):
    variable: str
    target: str
    machine: str
    made_up: bool
    points: list[SweepPoint]
    shown: NotRequired[int | float | None]  # the value at which the rest of the view was made


class Measurements(TypedDict, total=False):
    """A saved trace keeps other keys as they are."""

    timing: StoredTiming  # a profile's if there is one, or else the last run's
    timing_here: StoredTiming  # the last run's, where `timing` is a profile's
    run: StoredRun  # the last that finished
    failure: RunFailure  # of a later one
    sweep: StoredSweep
    llvm_passes: list[list[str]]  # the target and the kernel of each that the user has opened
    values: dict[str, Any]  # what the Values tab found, by topic


def recorded_times(measurements: Measurements) -> StoredTiming | None:
    timing = measurements.get("timing")
    return timing if timing and "recorded" in timing else None


def timing_of_run(measurements: Measurements) -> StoredTiming | None:
    return measurements.get("timing_here") if recorded_times(measurements) else measurements.get("timing")


def bandwidth(peak: Peak, traffic: float) -> float:
    """That of a copy which moves as many bytes, and so may stay in the same cache."""
    sizes, rates = zip(*peak["copies"])
    return float(np.interp(np.log(max(traffic, 1)), np.log(sizes), rates))


def part_of(peak: Peak, count: int) -> Peak:
    """For each of so many devices that share the cores, the caches and the memory."""
    copies = [[size / count, rate / count] for size, rate in peak["copies"]]
    return {**peak, "flops": peak["flops"] and peak["flops"] / count, "copies": copies, "shared_by": count}


def floors(peak: Peak, flops: float, traffic: float) -> tuple[float, float]:
    """The seconds that the arithmetic alone would take, and the traffic alone."""
    return flops / peak["flops"] if peak["flops"] else 0.0, traffic / bandwidth(peak, traffic)
