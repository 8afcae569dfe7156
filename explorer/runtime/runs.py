"""One run of a program and what was measured of it, as plain data. Whichever compiler made the program fills these."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from explorer.base.targets import Target
from explorer.runtime.timer import Budget


class KernelTimes(NamedTuple):
    seconds: Mapping[str, float]  # for each kernel that ran, of all its launches in one run
    launches: Mapping[str, int | None]  # in one run, where the measurement could tell
    method: str  # how they were timed, as a sentence
    whole_run: float = 0  # the seconds of a run while its kernels were timed
    has_overhead: bool = False  # the method adds a cost of its own to each launch
    sizes: Mapping[str, int] = {}  # the run-time sizes that they ran at, by name
    under_way: Mapping[str, tuple[float, float]] = {}  # as in StoredTiming
    sharing_cores: int = 1  # how many devices ran side by side on the one processor


KernelTimer = Callable[[Budget], KernelTimes]
"""Times the kernels of one program on one set of arguments, as often as it is called."""


@dataclass(frozen=True, eq=False)
class GpuKernelTime:
    name: str
    launches: int  # in one run
    seconds: list[float]  # samples of one launch, or of one of each function where the kernel has several
    bytes: int | None  # that one launch must move, counted and not measured; None for a copy that the planner put in
    peak_bandwidth: float | None

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def bandwidth(self) -> float | None:
        """Bytes a second. It can pass the peak where the data stays in the L2 cache."""
        return self.bytes / self.median if self.bytes is not None and self.median else None

    @property
    def fraction_of_peak(self) -> float | None:
        return self.bandwidth / self.peak_bandwidth if self.bandwidth is not None and self.peak_bandwidth else None


@dataclass(frozen=True, eq=False)
class GpuTiming:
    """Measured with a GPU's events. A transfer's time is a median."""

    device: str
    peak_bandwidth: float | None  # bytes a second, from the memory's clock and width
    cold: bool  # the L2 cache was flushed before each timed sequence and kernel
    upload: float
    download: float
    kernels: list[GpuKernelTime]  # those that ran, in order

    @property
    def cache(self) -> str:
        return _cache(self.cold)

    @property
    def kernel_times(self) -> KernelTimes:
        return times_from_events(self.kernels, self.cold)


def _cache(cold: bool) -> str:
    return f"a {'cold' if cold else 'warm'} L2 cache"


def times_from_events(kernels: Sequence[GpuKernelTime], cold: bool) -> KernelTimes:
    return KernelTimes(
        {kernel.name: kernel.median * kernel.launches for kernel in kernels},
        {kernel.name: kernel.launches for kernel in kernels},
        f"Kernels were timed with events, a launch at a time, with {_cache(cold)}.",
    )


@dataclass(frozen=True, eq=False)
class Run:
    target: Target
    arguments: list[Any] = field(repr=False)  # one for each parameter
    made_up: str  # what the user did not give, in words; empty if nothing
    result: Any = field(repr=False)  # of the first call, which is never timed
    seconds: list[float] = field(default_factory=list, repr=False)  # of each further call, without transfers to a GPU
    gpu: GpuTiming | None = None
    device: str = ""  # the GPU or TPU that was timed, by its maker's name
    callbacks: str = ""  # the kinds that each of these calls called, in words

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)
