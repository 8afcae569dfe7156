"""Runs, times and profiles an executable of XLA's in the process that holds it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

import numpy as np

from explorer.base.dtypes import Array
from explorer.base.errors import HloError
from explorer.runtime.runs import KernelTimes
from explorer.runtime.timer import MEASUREMENT, Budget, Sample, Timer, seconds_of
from explorer.system.free_memory import check_memory
from explorer.xla import jaxlib_api, profiler

PROFILED = Budget(fewest_runs=1, most_runs=20)
_ALIGNMENT, _LEAST_WORTH_OWNING = 16, 4096  # bytes


@dataclass(frozen=True)
class XlaProgram:
    """Stands for a `Loaded` in a worker or on another thread. Arrays are those of the module, without its tokens."""

    ask: Callable[..., Any]  # takes the name of a method, then its arguments
    device: str

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        return cast(list[Array], self.ask("run", arrays))

    def time(self, arrays: Sequence[Array], budget: Budget) -> list[float]:
        """The seconds of as many runs as fit in the budget, with the arguments on the device already."""
        return cast(list[float], self.ask("time", arrays, budget))

    def profile(self, arrays: Sequence[Array], kernels: Collection[str], budget: Budget = PROFILED) -> KernelTimes:
        return cast(KernelTimes, self.ask("profile", arrays, kernels, budget))


@dataclass(frozen=True)
class Loaded:
    put: Callable[[int, Array], Any]  # an argument, by its number, to its device
    call: Callable[[list[Any]], list[Any]]  # returns once the results are ready
    host_bytes: int  # that a run allocates
    device: str = ""  # the GPUs or TPUs that it runs on, by their maker's name. Empty for the CPU
    _timer: Timer = field(default_factory=Timer, init=False)

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        results = self.call(self._placed(arrays))
        self._timer.has_run = True
        return [np.array(jaxlib_api.key_data(result)) for result in results]

    def time(self, arrays: Sequence[Array], budget: Budget = MEASUREMENT) -> list[float]:
        return self._timer.repeat(self._sample(arrays, self.call), budget)

    def profile(self, arrays: Sequence[Array], kernels: Collection[str], budget: Budget = PROFILED) -> KernelTimes:
        def annotated(buffers: list[Any]) -> list[Any]:
            with jaxlib_api.jax().profiler.TraceAnnotation(profiler.RUN):
                return self.call(buffers)

        sample = self._sample(arrays, annotated)
        sample()  # so that the profile need not hold a first run, which may be far longer
        with jaxlib_api.profiling() as profiles:
            if profiles is None:
                raise HloError("a profiler is running already", hint="Stop it first: jax.profiler.stop_trace()")
            counted = len(Timer(has_run=True).repeat(sample, budget))
        return profiler.kernel_times(profiles[0], frozenset(kernels), counted, on_cpu=not self.device)

    def _sample(self, arrays: Sequence[Array], call: Callable[[list[Any]], list[Any]]) -> Sample:
        buffers: list[Any] = []

        def sample() -> float:
            buffers[:] = self._placed(arrays, buffers)
            return seconds_of(partial(call, buffers))

        return sample

    def _placed(self, arrays: Sequence[Array], buffers: Sequence[Any] = ()) -> list[Any]:
        """A run uses up the arguments that the module donates. Each is a copy, since the CPU may work in place."""
        if not buffers:
            check_memory(self.host_bytes, "XLA's run")
        return [
            buffers[k] if buffers and not buffers[k].is_deleted() else self.put(k, _unaligned_copy(np.asarray(array)))
            for k, array in enumerate(arrays)
        ]


def _unaligned_copy(array: Array) -> Array:
    """XLA borrows an aligned array on the CPU. It cannot update that in place, and a run would include a copy of it."""
    if array.nbytes < _LEAST_WORTH_OWNING:
        return np.array(array)
    room = np.empty(array.nbytes + _ALIGNMENT, np.uint8)
    start = (_ALIGNMENT // 2 - room.ctypes.data) % _ALIGNMENT
    copy = room[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
