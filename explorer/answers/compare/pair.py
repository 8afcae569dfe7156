"""Two compilations side by side."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any

from explorer.answers.agreement import Verdict
from explorer.answers.communication.sending import Sending
from explorer.answers.compare import pairing
from explorer.answers.compare.counters import ComparedCounters, compare_counters
from explorer.answers.compare.kernel_times import ComparedKernelTimes, compare_kernel_times, race_kernels
from explorer.answers.compare.matching import match_kernels
from explorer.answers.compare.recorded.profiles import ProfilePair
from explorer.answers.compare.recorded.side import RecordedSide
from explorer.answers.compare.results import ComparedMemory, KernelGroup, KernelTotals, PeakMemory, extents_in_words
from explorer.answers.compare.sameness import Sameness
from explorer.answers.compare.times import ComparedTimes, Contestant, compare_times
from explorer.answers.exploration import Exploration
from explorer.answers.memory import find_memory
from explorer.answers.running.arguments import Arguments, complete, what_is_made_up
from explorer.answers.running.checking import compare_runs
from explorer.answers.running.execution import first_run, or_simulator
from explorer.answers.running.simulation import check_can_simulate, simulate_and_check
from explorer.base import units
from explorer.base.errors import HloError
from explorer.base.results import Rows
from explorer.base.targets import Target
from explorer.base.units import counted
from explorer.hlo.queries import left_out_constants
from explorer.record.changes.diff import hidden_constants
from explorer.record.changes.diff_text import Row, diff_rows
from explorer.record.extent import Extent, extent_of
from explorer.record.measurements import recorded_times
from explorer.record.partitioning import mesh_of
from explorer.record.record import Kernel
from explorer.record.stage import Line, Stage
from explorer.reference.made_up import SEED, MadeUpData, Partner
from explorer.reference.made_up.constants import made_up_constants
from explorer.runtime.runs import Run
from explorer.sources.arguments import same_values
from explorer.system.progress import Progress

NAMES = ("a", "b")


class Pair:
    def __init__(self, a: Exploration, b: Exploration) -> None:
        self.sides = a, b
        self.records = a.compilation.record, b.compilation.record
        self.counters: ComparedCounters | None = None  # once both have been simulated
        self.kernel_times: ComparedKernelTimes | None = None  # once `time_kernels` has been called

    @cached_property
    def profiles(self) -> ProfilePair | None:
        """If both have recorded times, those are compared, and nothing is timed here."""
        timings = [recorded_times(side.measurements) for side in self.sides]
        sides = [RecordedSide(r, t, x.recorded) for x, r, t in zip(self.sides, self.records, timings) if t]
        return ProfilePair(*sides) if len(sides) == 2 else None

    @property
    def why_no_hlo(self) -> HloError | None:
        lacking = ((name, record.why_no_hlo) for name, record in zip(NAMES, self.records))
        return next((HloError(f"for {name}, {why.cause}", hint=why.hint) for name, why in lacking if why), None)

    @cached_property
    def labels(self) -> list[str]:
        """Each side's name, and whatever sets it apart from the other."""
        first, second = map(_traits, self.sides)
        differing = [key for key in first | second if key == "name" or first.get(key) != second.get(key)]
        return [" · ".join(traits[key] for key in differing if key in traits) for traits in (first, second)]

    @cached_property
    def extents(self) -> list[Extent]:
        return [extent_of(record, recorded_times(x.measurements)) for record, x in zip(self.records, self.sides)]

    @property
    def extent_note(self) -> str:
        words = extents_in_words(self.extents[0], self.extents[1], "The kernels, their figures and the peak")
        return words + " A call's time is for the whole program." * any((x.devices or 1) > 1 for x in self.extents)

    @cached_property
    def kernels(self) -> list[tuple[list[Kernel], list[Kernel]]]:
        return self.profiles.kernels if self.profiles else match_kernels(*self.records)

    @cached_property
    def targets(self) -> list[tuple[str, str]]:
        """Those that both have or, with none, the first of each."""
        first, second = (record.targets for record in self.records)
        return [(target, target) for target in first if target in second] or [(first[0], second[0])]

    @cached_property
    def stages(self) -> dict[str, tuple[Stage, Stage]]:
        """By name. Those of a second target are named like "loops for cuda:sm_90"."""
        first, second = self.records
        partner: dict[str | None, str | None] = dict([(None, None), *self.targets])
        theirs = {(stage.name, stage.target): stage for stage in second.stages}
        found: dict[str, tuple[Stage, Stage]] = {}
        for stage in first.stages:
            if stage.target in partner and (other := theirs.get((stage.name, partner[stage.target]))):
                found[f"{stage.name} for {stage.target}" if stage.name in found else stage.name] = stage, other
        return found

    def diff(self, stage: str, context: int, group: int | None = None) -> list[Row]:
        """A line is a's if it was removed, and else b's. `group` narrows it to one of `kernels`."""
        before, after = self._listings(stage, group)
        return diff_rows(before, after, self.stages[stage][0].kind, context)

    def not_compared(self, stage: str, group: int | None = None) -> str:
        """What `diff` cannot see, in sentences. Empty if it sees all."""
        return " ".join(filter(None, [self._hidden_constants(stage, group), self._weak_types()]))

    def _weak_types(self) -> str:
        """JAX compiles again for a weak type, though the HLO may be the same."""
        modules = [record.module for record in self.records]
        first, second = (module.weak_arguments for module in modules)
        if first is None or second is None or len({tuple(op.shape for op in m.entry.parameters) for m in modules}) > 1:
            return ""
        found = [
            f"{names[0]}{f' and {len(names) - 1} more are' if names[1:] else ' is'} weakly typed only in {side}"
            for side, own, other in zip(NAMES, (first, second), (second, first))
            if (
                names := [
                    f"`{name}`" if name else f"argument {k + 1}"  # those of an eager op have no names
                    for k, name in own.items()
                    if k not in other and not (name and name in other.values())
                ]
            )
        ]
        return f"{', and '.join(found)}. HLO does not show that, but JAX compiles again for it." if found else ""

    def _hidden_constants(self, stage: str, group: int | None) -> str:
        listings, kind = self._listings(stage, group), self.stages[stage][0].kind
        counts = [len(hidden_constants(lines, kind)) for lines in listings]
        if kind not in ("hlo", "python") and not any(counts):  # code has no one form for a constant
            counts = [len(left_out_constants(record.module)) for record in self.records]
        if not any(counts):
            return ""
        sides = " and ".join(name for name, count in zip(NAMES, counts) if count)
        return f"Not compared: the data of {counted(max(counts), 'constant')}, left out of {sides}."

    def _listings(self, stage: str, group: int | None) -> list[Sequence[Line]]:
        if why := self.why_no_hlo:
            raise why
        if stage not in self.stages:
            raise HloError(f"a and b have no stage {stage!r} in common", hint=f"Both have {', '.join(self.stages)}.")
        listings = [each.lines for each in self.stages[stage]]
        if group is not None and any(line.kernel for lines in listings for line in lines):
            wanted = [{kernel.name for kernel in kernels} for kernels in self.kernels[group]]
            listings = [[line for line in lines if line.kernel in names] for lines, names in zip(listings, wanted)]
        return listings

    def kernel_groups(self) -> Rows[KernelGroup]:
        """With the times that were taken of both together or, until then, with each side's own profile."""
        times = [side.measurements.get("timing", {}).get("kernels", {}) for side in self.sides]
        groups = Rows(KernelGroup(*map(KernelTotals.of, group, times, self.extents)) for group in self.kernels)
        for row in self.kernel_times.groups if self.kernel_times else ():
            for name, totals in groups[row.group].items() if row.group is not None else ():
                totals.seconds = row[name] if totals.names else None
        return groups

    def memory(self) -> ComparedMemory:
        if why := self.why_no_hlo:
            raise why
        found = map(find_memory, self.records, self.targets[0])
        return ComparedMemory(*(PeakMemory(x.peak, x.is_estimated, own.devices) for x, own in zip(found, self.extents)))

    @cached_property
    def communication(self) -> list[str]:
        """What a device of each side sends in one run. Empty unless one of them is known to send something."""
        totals = [None if side.compilation.why_no_hlo else side.derived(Sending).total()[0] for side in self.sides]
        return [units.size(total) for total in totals] if any(totals) else []

    def summary(self, stage: str, with_elements: bool) -> str:
        peaks = ["", ""] if self.why_no_hlo else [f", {units.size(x.peak)} at the peak" for x in self.memory().values()]
        sends = [f", {each} sent" for each in self.communication] or ["", ""]
        lines = [
            f"{name}: {label}: {counted(len(record.kernels), 'kernel')}{peak}{sent}"
            for name, label, record, peak, sent in zip(NAMES, self.labels, self.records, peaks, sends)
        ]
        if self.extent_note:
            lines.append(self.extent_note)
        if stage in self.stages and (note := self.not_compared(stage)):
            lines.append(note)
        if self.has_run:
            verdict = self.verdict.summary if with_elements else self.verdict.without_elements
            lines.append(f"Results: {verdict}.")
        if self.has_run or self.profiles:
            lines.append(f"Times: {self.times.summary}.")
        if found := self.time_kernels() if self.profiles else self.kernel_times:
            lines.append(f"Kernels: {found.summary}.")
            lines += [f"{'Lines' if found.by_line else 'Scopes'}: {found.by_place}."] * bool(found.by_place)
        if self.counters:
            lines.append(f"Simulated: {self.counters.summary}.")
        return "\n".join(lines)

    @property
    def can_simulate(self) -> bool:
        return all(side.compilation.can_simulate for side in self.sides)

    def simulate(self, progress: Progress, full: bool = False) -> ComparedCounters:
        for name, side in zip(NAMES, self.sides):
            try:
                check_can_simulate(side.compilation)
            except HloError as error:
                raise HloError(f"{name} cannot be simulated: {error.cause}", error.span, error.hint) from None
        first = self._first_arguments()
        arguments = first, self._second_arguments(first)
        done = [simulate_and_check(side.compilation, own, progress, full) for side, own in zip(self.sides, arguments)]
        self.counters = compare_counters(done, self.kernels)
        return self.counters

    @property
    def can_run(self) -> bool:
        return any(self._why_no_run(k) is None for k in range(2))

    @property
    def has_run(self) -> bool:
        return "_runs" in vars(self)

    @cached_property
    def times(self) -> ComparedTimes:
        return self.profiles.times() if self.profiles else compare_times(self._contestants)

    def time_kernels(self) -> ComparedKernelTimes:
        """It times the whole calls anew, so that `times` is of the same occasion."""
        if self.profiles and not self.kernel_times:
            self.kernel_times = self.profiles.kernel_times()
        if self.kernel_times:
            return self.kernel_times
        try:
            race = race_kernels(self._contestants)
        except HloError as error:
            self.kernel_times = ComparedKernelTimes.not_timed(error.cause)
        else:
            same = Sameness(self.records, list(self.stages.values()), [side.target for side in self._contestants])
            self.times = race.calls
            self.kernel_times = compare_kernel_times(self._contestants, race, self.kernels, same.holds)
            self.kernel_times.notes += filter(None, [extents_in_words(self.extents[0], self.extents[1], "The kernels")])
        return self.kernel_times

    @property
    def _contestants(self) -> list[Contestant]:
        """A side that cannot run stands on the times that were saved with it."""
        timings = [side.measurements.get("timing") for side in self.sides]
        saved = [timing if timing and timing["seconds"] else None for timing in timings]
        return list(map(Contestant, NAMES, (side.compilation for side in self.sides), self._runs, saved))

    @cached_property
    def verdict(self) -> Verdict:
        a, b = self._runs
        for name, run in zip(NAMES, self._runs):
            if isinstance(run, HloError):
                return _not_compared(f"{name} did not run: {run.cause}")
        assert isinstance(a, Run) and isinstance(b, Run)
        shared, (first, second) = self._shared, map(pairing.result_types, self._programs)
        is_same = shared is not None and all(same_values(a.arguments[j], b.arguments[k]) for k, j in shared.items())
        is_unrelated = shared is None and (a.made_up or b.made_up)
        if is_unrelated or (not is_same and Counter(first) != Counter(second)):
            return _not_compared("a and b take different arguments")
        pairs, doubt, gap = pairing.paired_results(*self._programs)
        if pairs is None:
            why = f"it returns {counted(len(second), 'array')}, not {len(first)}"
            return Verdict.of("departs", f"b differs from a: {why}")
        verdict = compare_runs([side.compilation for side in self.sides], [a, b], pairs)
        if why := (doubt or self._why_other_constants() if verdict.agrees is False else gap if verdict.agrees else ""):
            return _not_compared(why)
        return verdict if is_same else verdict.framed(after=". Each ran on its own arguments, which are not the same")

    def _why_other_constants(self) -> str:
        """Data that a text or a saved trace leaves out are made up for each program by itself."""
        first, second = (tuple(made_up_constants(side.compilation.module).values()) for side in self.sides)
        if len(first) == len(second) and same_values(first, second):
            return ""
        return "made-up constants stand for different data in a and b. A trace keeps its own if saved with values=True"

    @cached_property
    def _programs(self) -> list[pairing.ComparedProgram]:
        return [pairing.ComparedProgram(x.compilation.module, x.function) for x in self.sides]

    @cached_property
    def _shared(self) -> dict[int, int] | None:
        is_alike = len({side.compilation.options.replicas for side in self.sides}) == 1
        return pairing.shared_parameters(*self._programs) if is_alike else None

    def _why_no_run(self, k: int) -> HloError | None:
        """What XLA has compiled can run, whatever our verifier says."""
        compilation = self.sides[k].compilation
        problems = [] if self.records[k].traits.is_read_from_dumps else compilation.module.problems
        return compilation.why_no_run or next(iter(problems), None)

    @cached_property
    def _runs(self) -> list[Run | HloError]:
        first = self._run(0, self._first_arguments)
        given = Arguments(list(first.arguments), first.made_up) if isinstance(first, Run) else None
        return [first, self._run(1, partial(self._second_arguments, given))]

    def _first_arguments(self) -> Arguments:
        """Each side keeps its own. What one lacks it takes from the other, and what is made up suits both."""
        (a, b), shared = self.sides, self._shared or {}
        partner = Partner(b.compilation.module, shared) if shared else None
        return complete(a.compilation, _filled(a, {j: k for k, j in shared.items()}, b.arguments), partner)

    def _second_arguments(self, first: Arguments | None) -> Arguments:
        (a, b), shared = self.sides, self._shared or {}
        known = _filled(b, shared, a.arguments)
        if self._shared is None or first is None:
            return complete(b.compilation, known)
        arguments, module = _filled(b, shared, first.values), b.compilation.module
        # With a's seed, an argument that only b reads could equal one that only a reads.
        only_its_own = [op for op, argument in zip(module.entry.parameters, arguments) if argument is None]
        for op, value in zip(only_its_own, MadeUpData(module).arguments(only_its_own, SEED + 1)):
            arguments[op["number"]] = value
        return complete(b.compilation, arguments)._replace(made_up=what_is_made_up(b.compilation, known))

    def _run(self, k: int, arguments: Callable[[], Arguments]) -> Run | HloError:
        compilation, target = self.sides[k].compilation, self.targets[0][k]
        if why := self._why_no_run(k):
            return why
        try:
            return first_run(compilation, or_simulator(compilation, Target.recorded(target)), arguments())
        except HloError as error:
            return error


class CompareTab:
    """Holds the pair that an exploration's view compares, once there is one."""

    def __init__(self, exploration: Exploration) -> None:
        self.pair: Pair | None = None


def compare_tab(exploration: Exploration) -> CompareTab:
    return exploration.derived(CompareTab)


def _filled(side: Exploration, sources: Mapping[int, int], others: Sequence[Any]) -> list[Any]:
    """Its own arguments, then those of `others` that `sources` names for its parameters, and None for the rest."""
    own, available = dict(enumerate(side.arguments)), dict(enumerate(others))
    return [
        available.get(sources.get(number, -1)) if own.get(number) is None else own[number]
        for number in range(len(side.compilation.module.entry.parameters))
    ]


def _not_compared(why: str) -> Verdict:
    return Verdict.of("unchecked", f"not compared, since {why}")


def _traits(side: Exploration) -> dict[str, str]:
    record, timing = side.compilation.record, recorded_times(side.measurements)
    made = record.circumstances
    devices = extent_of(record, timing).devices or 1
    return {
        "name": record.module.name,
        "compiler": f"{record.compiler} {made.versions.get(record.traits.package, '')}".strip(),
        "target": ", ".join(record.targets),
        **({"model": timing["machine"], "runs": counted(len(timing["seconds"]), "recorded run")} if timing else {}),
        **({"mesh": str(mesh)} if devices > 1 and (mesh := mesh_of(record)) else {}),
        **({"devices": f"one of {devices} devices"} if devices > 1 else {}),
        **{f"option {name}": f"{name}={value}" for name, value in made.options.items()},
        "machine": made.machine,
        **({"date": f"saved {made.date}"} if record.saved_in else {}),
    }
