"""Where does the time go? One measurement of a program and its kernels, and what follows from the counted costs."""

from __future__ import annotations

import copy
import statistics
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Literal, Self

from explorer.answers.attribution.times import PhaseTimes, TimedKernels, split_times, total_of
from explorer.answers.exploration import Exploration
from explorer.answers.running.arguments import made_up_notes
from explorer.answers.running.execution import check_gives_times, run_and_time, target_to_run
from explorer.answers.running.kinds import KindTimes, kinds_tell_more, times_by_kind
from explorer.answers.running.last_run import keep_profile
from explorer.answers.running.roofline import (
    COMMUNICATES,
    CONTROLS,
    Limit,
    communicates,
    limit_on_accelerator,
    why_no_limit,
)
from explorer.base import units
from explorer.base.errors import HloError
from explorer.base.results import Bytes, KeyedRows, Result, Rows, Seconds, Share, optional, table_of
from explorer.base.symbolic import Dim, evaluate, variables
from explorer.base.tables import MOST_ROWS, Section, Table
from explorer.base.targets import TPU, Target
from explorer.compiler.cpu.peak import cpu_peak
from explorer.compiler.llvm.native import host_machine
from explorer.hlo.ir import Instruction
from explorer.record.extent import Extent, device_count, extent_of
from explorer.record.measurements import Peak, RecordedOp, StoredTiming, floors, part_of, recorded_times
from explorer.record.record import Kernel, Record
from explorer.record.recorded_times import where_recorded
from explorer.runtime.compilation import Compilation
from explorer.runtime.runs import KernelTimes, Run
from explorer.system.processor import thread_count

_MOST_FOR_ALIKE = 1.15  # the ratio of two times
_MOST_INFLATION = 2
_MOST_KINDS, _KERNELS_AFTER_KINDS = 15, 5
_INFLATED = "the profiled calls were far slower than the others"
_DIVIDED = " Kernels that overlap on a device divide the time, and a collective has only what compute leaves."
_AS_TOLD = "With no HLO, work and traffic are XLA's own estimates or come from an op's text, and have no share of peak."
_ABOVE_THE_PEAK = {
    "memory": "faster than memory, so a cache may hold its data",
    "compute": "faster than the peak, so it does less work than is counted",
}


class KernelProfile(Result):
    """One kernel's part of a call on one device. Its time and its counts cover all its launches."""

    name: str
    """Its name in `trace.kernels`, or that of another step which took time, such as a copy or a wait."""
    seconds: Seconds | None
    """Its measured time. From a profile, the mean of the [typical runs](profiles.md#recorded-times) on the devices that
    ran it, or None if it ran in none of them."""
    total_seconds: Seconds
    """From a profile, its time in all runs and on all devices. For a run here, its time in one call on all devices."""
    launches: int | None
    """How often one call launches it. None if that depends on the data and was not observed."""
    flops: Annotated[int, units.flops] | None = None
    """Its arithmetic operations, counted from the shapes."""
    bytes: Bytes | None = None
    """The bytes that it reads and writes, counted from the shapes."""
    share_of_peak: Share | None = None
    """The least time that the machine's peak allows for that work and traffic, divided by the time taken. None
    for a collective or a wait, and where a recorded time would give more than 100%."""
    bound: Literal["compute", "memory", "communication"] | None = None
    """Whether work or traffic sets that least time. It is "communication" for a collective, or a wait for one."""
    note: str = ""
    """Why a figure is None, or else empty."""
    source: str | None = None
    """The line of your Python that has the largest share of it, such as "model.py:14"."""
    arithmetic: str | None = optional()
    """For a recorded product of matrices, the element type whose peak it is held against, such as "tf32"."""

    @classmethod
    def table(cls, rows: Sequence[Self]) -> Table:
        keys = ["seconds", "total_seconds", "launches", "flops", "bytes", "share_of_peak", "bound", "note", "source"]
        keys = ["name", *(key for key in keys if any(row[key] is not None for row in rows))]
        if all(row.seconds == row.total_seconds for row in rows):
            return table_of(rows, *(key for key in keys if key != "total_seconds"))
        # With the total there is less room, and a row seldom has both a bound and a note.
        remarks = ((row.bound, row.note.replace(COMMUNICATES, "") if row.bound else row.note) for row in rows)
        remarked = [replace(row, bound=None, note=", ".join(filter(None, own))) for row, own in zip(rows, remarks)]
        is_once = all(row.launches == 1 for row in rows)
        titles, cells = table_of(remarked, *(key for key in keys if key != "launches" or not is_once))
        if "share of peak" in titles:  # a collective's is not unknown: it has none
            at = titles.index("share of peak")
            cells = [[*own[:at], own[at] * (x.bound != "communication"), *own[at + 1 :]] for x, own in zip(rows, cells)]
        noted = "bound or note" if any(row.bound for row in rows) else "note"
        short = {"total seconds": "total", "share of peak": "of peak", "note": noted}
        return Table([short.get(title, title) for title in titles], cells)


class MachinePeak(Result):
    """How fast the machine can be at best."""

    bandwidth: Annotated[float, units.bandwidth]
    """The bytes per second of main memory."""
    flops: float | None
    """Operations per second in f32. None for a GPU that ran it here, for a TPU, and for a model that is not known."""
    copies: list[list[float]]
    """For copies of rising size, the bytes read and written, and the bytes per second."""
    measured: bool = True
    """False for a GPU, whose bandwidth is calculated from the memory's clock and width, and for a profile's device."""
    disturbed: bool = False
    """Whether other work took the cores for much of the measurement, so the figures may be too low."""
    products: dict[str, float] | None = optional()
    """For a profile's device, the operations per second of its matrix units by element type, without sparsity."""
    origin: str | None = optional()
    """For a profile's device, whose figures these are: the profile's or the maker's."""
    shared_by: int | None = optional()
    """How many CPU devices can run at once on the one processor. The figures are the part of one of them."""


class TimeProfile(Result):
    """The measured time of a program and of each of its kernels."""

    target: str
    """Where it ran."""
    machine: str
    """The processor and its number of threads, or the GPU or TPU."""
    median: Seconds | None
    """The median of `seconds`. None if a profile holds no whole run."""
    seconds: list[Seconds]
    """The time of each call after the first. On a GPU the transfers are left out. From a profile, the time of each
    whole run on its slowest device."""
    kernels: Rows[KernelProfile]
    """The kernels that ran, the slowest first. In a run here, they are timed in other calls than the whole program."""
    peak: MachinePeak | None
    """The machine's peak rates. None where they are unknown, as for the interpreter."""
    method: str
    """How the kernels were timed, or why they were not."""
    notes: list[str]
    """Sentences on what limits the figures, such as made-up data."""
    by_line: KeyedRows[PhaseTimes]
    """The kernels' time by line of Python, the slowest first, with "no line" for the rest. In a module with no Python,
    the keys are the names of its ops."""
    by_scope: KeyedRows[PhaseTimes]
    """The same by named scope, such as "Model/Dense_0". A scope does not include those inside it, and "no scope" has
    the rest."""
    by_phase: PhaseTimes
    """The total of either."""
    devices: int
    """How many devices ran the kernels. The kernels' times are those on each, and `median` is the whole program's."""
    recorded: str | None
    """For a profile's times, where they were recorded, such as "on TPU v6 Lite, over 100 runs on 4 devices". None for
    a run here."""
    by_kind: KeyedRows[KindTimes]
    """The kernels' time by their names without the numbers, such as "loop_add_fusion", the slowest first."""

    def leads_with_kinds(self) -> bool:
        return kinds_tell_more(self._times(), len(self.by_kind))

    def _times(self) -> list[float]:
        return [(row.total_seconds if self.median is None else row.seconds) or 0 for row in self.kernels]

    def sections(self) -> list[Section]:
        time, count = self.cell("median"), len(self.seconds)
        if self.recorded:
            head = f"{time}{' as the median' * (count > 1)}, recorded" if count else "Recorded"
            head += f" {self.recorded}."
        else:
            runs = f"the median of {count:,} measured runs" if count > 1 else "one measured run"
            whole = Extent(1 if self.devices > 1 else None).after(time)
            head = f"{whole} on {self.target} ({self.machine}), {runs}."
        words = [self.method, *self.notes]
        if self.peak and self.peak.disturbed:
            words.append("Other work disturbed the measurement of the peak.")
        if self.peak and self.peak.origin and any(kernel.bound for kernel in self.kernels):
            words.append(f"The peak is not measured: it follows {self.peak.origin}.")
        if self.devices > 1 and not self.recorded:
            words.append(f"A kernel's figures are those {Extent(self.devices).words}, and its total is their sum.")
        if not self.leads_with_kinds():
            return [head, *self._slowest_kernels(MOST_ROWS), " ".join(words)]
        kinds = list(self.by_kind.items())
        rest = _left_out([row.seconds for _, row in kinds[_MOST_KINDS:]], "kind", "by_kind")
        table = KeyedRows(kinds[:_MOST_KINDS]).titled("kind").sections()
        return [head, *table, rest, *self._slowest_kernels(_KERNELS_AFTER_KINDS), " ".join(words)]

    def _slowest_kernels(self, count: int) -> list[Section]:
        rest = _left_out(self._times()[count:], "kernel", "kernels")
        return [*self.kernels[:count].sections(), rest] if self.kernels else []


def _left_out(seconds: Sequence[float], noun: str, field: str) -> str:
    rest = f"{len(seconds):,} more {noun}{'s' * (len(seconds) > 1)}, with {units.duration(sum(seconds))}"
    return f"Not shown: {rest}. All are in .{field}, and in --json." * bool(seconds)


def profile(exploration: Exploration, target: str | None = None) -> TimeProfile:
    """Times the program and its kernels, on the arguments that Run uses, and gives what the Time tab then shows.

    `target` is one of the trace's targets; by default it is the first that Run offers. The result is not checked.
    A saved trace gives the measurement that it holds. A trace of a profile, or one that was given `times`, gives the
    recorded times; with a `target` it is timed here, and keeps them too.
    """
    compilation, measured = exploration.compilation, exploration.measurements
    if target is None and "timing" in measured and (compilation.why_no_run or recorded_times(measured)):
        return profile_of(measured["timing"], compilation.record)
    place = target_to_run(compilation, target)
    check_gives_times(place, 'To time a program on the GPU, use target="cuda".')
    run = run_and_time(compilation, place, exploration.arguments)
    keep_profile(exploration, run, timing := take_profile(compilation, run))
    exploration.measurements_changed()
    return profile_of(timing, compilation.record)


def take_profile(compilation: Compilation, run: Run) -> StoredTiming:
    notes = made_up_notes(run.made_up)
    try:
        times = compilation.kernel_times(run)
    except HloError as error:
        times = KernelTimes({}, {}, f"The kernels were not timed: {error.cause}.")
    # Kernels that run side by side also add up to more than the run, but do not make the profiled run longer.
    total = sum(times.seconds.values())
    if is_inflated := times.has_overhead and min(total, times.whole_run) > _MOST_INFLATION * run.median:
        notes.append(
            f"The kernels' times add up to {total / run.median:.0f} times the run. XLA's profiler adds a cost to each "
            "launch, and other work on the machine may have slowed it. So no share of the peak is given."
        )
    elif times.sharing_cores > 1 and total > _MOST_FOR_ALIKE * run.median:  # they do not overlap
        notes.append(f"The profiled calls were slower than the others, and took {units.duration(times.whole_run)}.")
    peak = _peak_of(run)
    if peak and (at_once := min(times.sharing_cores, thread_count())) > 1:
        peak = part_of(peak, at_once)
        notes.append(f"The devices share one processor, so each is held against 1/{at_once} of its peak.")
    timing = StoredTiming(
        target=str(run.target),
        machine=machine_of(run),
        seconds=run.seconds,
        kernels=dict(times.seconds),
        launches=dict(times.launches),
        sizes=dict(times.sizes),
        peak=peak,
        method=times.method + _DIVIDED * bool(times.under_way),
        notes=notes,
        is_inflated=is_inflated,
    )
    if times.under_way:
        timing["under_way"] = {name: list(seconds) for name, seconds in times.under_way.items()}
    return timing


def why_totals_differ(timing: StoredTiming) -> str:
    """What can make the kernels' total so unlike the call's time. Empty if it is alike, or if a note says why."""
    if not timing["seconds"]:
        return ""
    total, call = sum(timing["kernels"].values()), statistics.median(timing["seconds"])
    if not total or timing.get("is_inflated") or max(total, call) <= _MOST_FOR_ALIKE * min(total, call):
        return ""
    way, cause = ("more", "may run side by side") if total > call else ("less", "a call also spends time outside them")
    if "recorded" in timing:
        return f"The kernels add up to {way} than the median run's {units.duration(call)}: {_why_unlike(timing)}."
    gap = f"The kernels add up to {way} than the call's {units.duration(call)}"
    return f"{gap}: they are timed in other calls, and {cause}."


def _why_unlike(timing: StoredTiming) -> str:
    total, runs, recorded = sum(timing["kernels"].values()), timing["seconds"], timing["recorded"]
    if total < statistics.median(runs):
        return "a device is also idle between them" + ", and some devices finish early" * (recorded["devices"] > 1)
    if total <= _MOST_FOR_ALIKE * statistics.fmean(runs):
        return "their times are means, and the runs differ"
    if any(op["devices"] < recorded["devices"] for op in recorded["ops"].values()):
        return "not all devices ran the same kernels"
    return "some ran side by side"


def machine_of(run: Run) -> str:
    if not run.target.is_compiled:
        return "NumPy"
    if not run.target.on_cpu:
        return run.device or str(run.target)
    return f"{host_machine().processor}, {units.counted(thread_count(), 'thread')}"


def _peak_of(run: Run) -> Peak | None:
    if run.gpu and run.gpu.peak_bandwidth:
        return Peak(flops=None, copies=[[1, run.gpu.peak_bandwidth]], measured=False, disturbed=False)
    return cpu_peak() if run.target.on_cpu else None


def profile_of(timing: StoredTiming, record: Record) -> TimeProfile:
    peak, seconds = timing["peak"], list(timing["seconds"])
    by_line, by_scope = split_times(timing, record)
    notes = [*timing["notes"], *[_AS_TOLD] * any(k.bytes is not None for k in record.kernels if record.lacks_hlo)]
    if (extent := extent_of(record, timing)).devices == 1:
        notes.append(f"{extent.sentence('The figures')} It ran on one device.")
    return TimeProfile(
        timing["target"],
        timing["machine"],
        statistics.median(seconds) if seconds else None,
        seconds,
        kernel_figures(timing, record),
        MachinePeak(peak["copies"][-1][1], **copy.deepcopy(peak)) if peak else None,
        timing["method"],
        notes,
        by_line,
        by_scope,
        total_of(by_line.values()),
        timing["recorded"]["devices"] if "recorded" in timing else device_count(record),
        where_recorded(timing) if "recorded" in timing else None,
        times_by_kind(timing["kernels"]),
    )


def kernel_figures(timing: StoredTiming, record: Record) -> Rows[KernelProfile]:
    known, devices = {kernel.name: kernel for kernel in record.launched}, device_count(record)
    ops = {op.name: op for op in record.fused.instructions} if record.fused else {}
    rows, timed = Rows[KernelProfile](), TimedKernels(timing, record)
    for name in sorted(timing["kernels"], key=lambda name: -timing["kernels"][name]):
        kernel, op = known.get(name), ops.get(name)
        if "recorded" in timing:
            row = _recorded_figures(name, kernel, op, timing["recorded"]["ops"][name], timing)
        else:
            row = _figures(name, kernel, op, timing, devices)
        if COMMUNICATES in row.note or (op and communicates(op)):
            row.bound = "communication"
        row.source = timed.source(name)
        rows.append(row)
    return rows


def _figures(
    name: str, kernel: Kernel | None, op: Instruction | None, timing: StoredTiming, devices: int
) -> KernelProfile:
    seconds, peak = timing["kernels"][name], timing["peak"]
    launches = timing["launches"].get(name) or (kernel.frequency.if_it_ran if kernel else None)
    row = KernelProfile(name, seconds, seconds * devices, launches)
    inflated = _INFLATED if timing.get("is_inflated") else ""
    if not kernel:
        row.note = "it is no kernel of the module, but a step that the compiler put in"
        return row
    if not launches:
        row.note = kernel.frequency.reason or inflated
        return row
    flops, traffic, footprint = (_count(x, timing["sizes"]) for x in (kernel.flops, kernel.bytes, kernel.footprint))
    row.flops, row.bytes = flops and launches * flops, traffic and launches * traffic
    row.note = kernel.note or inflated or (why_no_limit(op) if op else "")
    if peak and seconds and flops is not None and traffic is not None and not row.note:
        rounds = max(1, traffic / footprint) if footprint else 1  # a loop comes back to what is in the cache
        computing, moving = (rounds * floor for floor in floors(peak, flops / rounds, traffic / rounds))
        row.share_of_peak = launches * max(computing, moving) / seconds
        row.bound = "compute" if computing > moving else "memory"
    return row


def _recorded_figures(
    name: str, kernel: Kernel | None, op: Instruction | None, recorded: RecordedOp, timing: StoredTiming
) -> KernelProfile:
    if not (launches := recorded["launches"]):
        note = "it ran only in slow or cut runs" if timing["seconds"] else "it ran in no whole run"
        return KernelProfile(name, None, recorded["total"], None, note=note)
    seconds, peak = timing["kernels"][name], None if timing.get("is_unchecked") else timing["peak"]
    row = KernelProfile(name, seconds, recorded["total"], timing["launches"].get(name))
    by_kind = {"communication": COMMUNICATES, "control": CONTROLS}.get(recorded["kind"], "")
    if not kernel and op and op.opcode in ("while", "conditional", "call"):
        row.note = CONTROLS if recorded["kind"] == "control" else "work inside it that names no op"
    else:
        row.note = (why_no_limit(op) if op else "") or by_kind
    if not kernel:
        return row
    flops, traffic = (_count(amount, {}) for amount in (kernel.flops, kernel.bytes))
    row.flops, row.bytes = (amount and round(launches * amount) for amount in (flops, traffic))
    row.note = row.note or (kernel.note if op else "")
    if op and peak and seconds and flops is not None and traffic is not None and not row.note:
        limit = limit_on_accelerator(op, flops, traffic, peak, Target.recorded(timing["target"]).kind == TPU.kind)
        if not isinstance(limit, Limit):
            row.note = limit
        elif (share := launches * limit.seconds / seconds) > 1:
            row.note, row.arithmetic = _ABOVE_THE_PEAK[limit.bound], limit.arithmetic
        else:
            row.share_of_peak, row.bound, row.arithmetic = share, limit.bound, limit.arithmetic
    if recorded.get("is_shared"):
        row.note = ", ".join(filter(None, ["with the equal fusions that share its kernel", row.note]))
    if not (row.note or float(launches).is_integer()):
        row.note = f"{launches:.3g} launches on average"
    return row


def _count(amount: Dim | None, sizes: Mapping[str, int]) -> int | None:
    """None too for a size that XLA only bounds."""
    if amount is None or any(var.name not in sizes for var in variables(amount)):
        return None
    return evaluate(amount, {var: sizes[var.name] for var in variables(amount)})
