"""Each kernel's time on a CPU, from a host program that reads the processor's counter around every launch."""

from __future__ import annotations

import statistics
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from explorer.compiler.cpu.peak import seconds_per_tick
from explorer.compiler.cpu.runner import NativeRunner
from explorer.runtime.executable import Executable
from explorer.runtime.runs import KernelTimes
from explorer.runtime.timer import MEASUREMENT, Timer


def time_kernels(counting: Executable, arguments: Sequence[Any], launches: Mapping[str, int | None]) -> KernelTimes:
    """`counting` was compiled with profile=True. The counter cannot tell `launches`, so those are the plan's."""
    assert isinstance(counting.runner, NativeRunner)
    calls, cycles = counting.runner.time_with_cycles(partial(counting, *arguments), Timer(), MEASUREMENT)
    ticks = {name: statistics.median(each[name] for each in cycles) for name in cycles[0]}
    seconds = {name: count * seconds_per_tick() for name, count in ticks.items() if count}
    method = "Kernels were timed by the processor's counter, in further calls."
    return KernelTimes(seconds, {name: launches.get(name) for name in seconds}, method, statistics.median(calls))
