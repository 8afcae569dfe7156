"""One measurement of a program and its kernels as plain data, and what follows from it and the counted costs."""

from __future__ import annotations

import copy
import statistics
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

from explorer.answers.timing import Run, check_same_kernels, time_on_cpu
from explorer.base.arrays import arrays_of
from explorer.base.errors import HloError
from explorer.base.symbolic import Dim, evaluate, variables
from explorer.compiler.cpu.peak import Peak, cpu_peak
from explorer.compiler.cpu.threads import thread_count
from explorer.compiler.llvm.native import host_machine
from explorer.compiler.machines import is_cpu
from explorer.hlo.sizes import bind_sizes, size_variables
from explorer.record.record import Kernel, Record
from explorer.runtime.compilation import Compilation
from explorer.runtime.values import conform
from explorer.xla.compilation import XlaCompilation

Timing = Mapping[str, Any]

_MOST_INFLATION = 2
_INFLATED = "its time includes the profiler's own cost for each launch"


class _KernelTimes(NamedTuple):
    seconds: Mapping[str, float]
    launches: Mapping[str, int | None]
    method: str
    profiled_run: float = 0  # the seconds of a whole run under XLA's profiler


def take_profile(compilation: Compilation, run: Run) -> dict[str, Any]:
    """What `Exploration.measurements["timing"]` holds. A kernel's seconds are those of all its launches in one call."""
    notes = [f"Made-up data: {run.made_up}."] if run.made_up else []
    try:
        kernels, launches, method, profiled_run = _time_kernels(compilation, run)
    except HloError as error:
        kernels, launches, method, profiled_run = _KernelTimes({}, {}, f"The kernels were not timed: {error.cause}.")
    # Kernels that run side by side also add up to more than the run, but do not make the profiled run longer.
    total, median = sum(kernels.values()), statistics.median(run.seconds)
    if is_inflated := min(total, profiled_run) > _MOST_INFLATION * median:
        notes.append(
            f"The kernels' times add up to {total / median:.0f} times the run, since XLA's profiler adds a cost of its "
            "own to each launch. They are too long, so no share of the peak is given."
        )
    peak = _peak_of(run)
    return {
        "target": run.target,
        "machine": machine_of(run),
        "seconds": run.seconds,
        "kernels": dict(kernels),
        "launches": dict(launches),
        "sizes": _sizes_of(compilation, run),
        "peak": peak and {**asdict(peak), "copies": list(map(list, peak.copies))},
        "method": method,
        "notes": notes,
        "is_inflated": is_inflated,
    }


def machine_of(run: Run) -> str:
    if run.target.startswith("cuda"):
        return run.gpu.device if run.gpu else "the GPU"
    if run.target == "interpreter":
        return "NumPy"
    return f"{host_machine().processor}, {thread_count()} thread{'s' * (thread_count() > 1)}"


def _peak_of(run: Run) -> Peak | None:
    if run.gpu and run.gpu.peak_bandwidth:
        return Peak(None, [(1, run.gpu.peak_bandwidth)], measured=False)
    return cpu_peak() if is_cpu(run.target) else None


def _sizes_of(compilation: Compilation, run: Run) -> dict[str, int]:
    if isinstance(compilation, XlaCompilation) or not size_variables(compilation.module):
        return {}
    if compilation.options.replicas == 1:
        sizes = compilation.executable(run.target).bind(run.arguments).sizes
    else:
        arrays = arrays_of(tuple(conform(compilation.module, run.arguments)))
        sizes = bind_sizes(compilation.module, [array.shape[1:] for array in arrays])
    return {var.name: int(size) for var, size in sizes.items()}


def _time_kernels(compilation: Compilation, run: Run) -> _KernelTimes:
    if isinstance(compilation, XlaCompilation):
        times = compilation.profile(run.arguments)
        devices = compilation.record.partitions  # the profile has the launches of them all
        seconds = {name: total / devices for name, total in times.seconds.items()}
        launches = {name: max(round(total / devices), 1) for name, total in times.launches.items()}
        each = f", and are for one device: the mean of {devices}" * (devices > 1)
        return _KernelTimes(seconds, launches, f"Kernels were timed by XLA's profiler{each}.", times.total)
    if run.target == "interpreter":
        raise HloError("the interpreter has none")
    check_same_kernels(compilation)
    if gpu := run.gpu:
        cache = "cold" if gpu.cold else "warm"
        method = f"Kernels were timed with events, a launch at a time, with a {cache} L2 cache."
        seconds = {k.name: k.median * k.launches for k in gpu.kernels}
        return _KernelTimes(seconds, {k.name: k.launches for k in gpu.kernels}, method)
    timing = time_on_cpu(compilation, run.arguments, run.target)
    method = "Kernels were timed by the processor's counter, in further calls."
    return _KernelTimes(timing.kernels, timing.launches, method)


def kernel_figures(timing: Timing, record: Record) -> list[dict[str, Any]]:
    """For each kernel that ran, the slowest first. What is not known is None."""
    known = {kernel.name: kernel for kernel in record.launched}
    peak = Peak(**timing["peak"]) if timing["peak"] else None
    slowest_first = sorted(timing["kernels"].items(), key=lambda item: -item[1])
    found = [
        _figures(name, seconds, timing["launches"].get(name), known.get(name), timing["sizes"], peak)
        for name, seconds in slowest_first
    ]
    if timing.get("is_inflated"):
        return [each | {"share_of_peak": None, "bound": None, "note": each["note"] or _INFLATED} for each in found]
    return found


def _figures(
    name: str, seconds: float, launches: int | None, kernel: Kernel | None, sizes: Mapping[str, int], peak: Peak | None
) -> dict[str, Any]:
    """`launches` are those that the measurement saw, where it could tell."""
    launches = launches or (kernel.frequency.if_it_ran if kernel else None)
    figures = {"name": name, "seconds": seconds, "launches": launches}
    figures |= dict.fromkeys(("flops", "bytes", "share_of_peak", "bound"))
    if not kernel:
        return figures | {"note": "it is no kernel of the module, but a step that the compiler put in"}
    if not launches:
        return figures | {"note": kernel.frequency.reason}
    flops, traffic, footprint = (_count(amount, sizes) for amount in (kernel.flops, kernel.bytes, kernel.footprint))
    figures |= {"flops": flops and launches * flops, "bytes": traffic and launches * traffic, "note": kernel.note}
    if peak and seconds and flops is not None and traffic is not None and not kernel.note:
        rounds = max(1, traffic / footprint) if footprint else 1  # a loop comes back to what is in the cache
        computing, moving = (rounds * floor for floor in peak.floors(flops / rounds, traffic / rounds))
        figures["share_of_peak"] = launches * max(computing, moving) / seconds
        figures["bound"] = "compute" if computing > moving else "memory"
    return figures


def _count(amount: Dim | None, sizes: Mapping[str, int]) -> int | None:
    """None too for a size that XLA only bounds."""
    if amount is None or any(var.name not in sizes for var in variables(amount)):
        return None
    return evaluate(amount, {var: sizes[var.name] for var in variables(amount)})


def summary(timing: Timing, record: Record) -> dict[str, Any]:
    peak = timing["peak"]
    return {
        "target": timing["target"],
        "machine": timing["machine"],
        "median": statistics.median(timing["seconds"]),
        "seconds": list(timing["seconds"]),
        "kernels": kernel_figures(timing, record),
        "peak": peak and {"bandwidth": peak["copies"][-1][1], **copy.deepcopy(peak)},
        "method": timing["method"],
        "notes": list(timing["notes"]),
    }
