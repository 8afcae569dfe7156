"""What XLA's profiler says about the kernels of a run."""

from __future__ import annotations

import bisect
import re
import statistics
import warnings
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from typing import Any

from explorer.runtime.runs import KernelTimes

RUN = "hlo-explorer run"
"""The annotation around each profiled run."""

_END = "end: "


def kernel_times(profile: Any, kernels: Collection[str], counted: int = 0) -> KernelTimes:
    """Averaged over the middle half of the runs. Only the last `counted` count, if those before them warmed up."""
    events = [event for plane in profile.planes for line in plane.lines for event in line.events]
    runs = sorted((event.start_ns, event.duration_ns) for event in events if event.name == RUN)
    devices = [plane for plane in profile.planes if plane.name.startswith("/device:")]
    launches = list(_on_devices(devices, kernels)) or list(_on_host(events, kernels))
    by_length = sorted(range(len(runs))[-counted:], key=lambda k: runs[k][1])
    typical = set(by_length[len(by_length) // 4 : len(by_length) - len(by_length) // 4])
    starts = [start for start, _ in runs]
    seconds: dict[str, float] = defaultdict(float)
    counts: Counter[str] = Counter()
    for name, start, duration in launches:
        if bisect.bisect_right(starts, start) - 1 in typical:
            seconds[name] += duration / 1e9 / len(typical)
            counts[name] += 1
    each = {name: max(1, round(count / len(typical))) for name, count in counts.items()}
    whole_run = statistics.fmean(runs[k][1] for k in typical) / 1e9
    return KernelTimes(dict(seconds), each, "Kernels were timed by XLA's profiler.", whole_run, has_overhead=True)


def _on_host(events: list[Any], kernels: Collection[str]) -> Iterator[tuple[str, float, float]]:
    """A kernel that hands its work to other threads returns early, and a second event marks its real end."""
    begun: dict[str, Any] = {}
    for event in sorted((e for e in events if e.name.removeprefix(_END) in kernels), key=lambda e: e.start_ns):
        name = event.name.removeprefix(_END)
        if first := begun.pop(name, None):
            waited = event.start_ns - first.start_ns if event.name != name else 0
            yield name, first.start_ns, max(first.duration_ns, waited)
        if event.name == name:
            begun[name] = event
    yield from ((name, event.start_ns, event.duration_ns) for name, event in begun.items())


def _on_devices(planes: list[Any], kernels: Collection[str]) -> Iterator[tuple[str, float, float]]:
    """A library's kernel names its instruction in `hlo_op`. One of XLA's own is named after it, as PTX spells it."""
    by_symbol = {re.sub(r"\W", "_", name): name for name in kernels}
    for line in (line for plane in planes for line in plane.lines if line.name.startswith("Stream")):
        for event in line.events:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # from jaxlib's bindings
                op = dict(event.stats).get("hlo_op")
            if name := op if op in kernels else by_symbol.get(event.name):
                yield name, event.start_ns, event.duration_ns
