"""Two compilations side by side. docs/answers/compare.md describes the data."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, Protocol

from explorer.analysis import racing
from explorer.analysis.checking import compare_runs
from explorer.analysis.matching import match_kernels
from explorer.analysis.memory import find_memory
from explorer.analysis.passes import Row, diff_rows
from explorer.analysis.timing import AnyCompilation, Run, simulated_run, timed_run
from explorer.analysis.xla_compilation import XlaCompilation
from explorer.errors import HloError
from explorer.hlo.shapes import leaves
from explorer.pipeline import Compilation
from explorer.targets.machines import why_no_gpu
from explorer.trace.record import Kernel, Record
from explorer.trace.stage import Stage

NAMES = ("a", "b")


class Side(Protocol):
    compilation: AnyCompilation
    arguments: Sequence[Any]
    taken: dict[str, Any]


class Pair:
    def __init__(self, a: Side, b: Side) -> None:
        self.sides = a, b
        self.records = a.compilation.record, b.compilation.record

    @cached_property
    def labels(self) -> list[str]:
        """Each side's name, and whatever sets it apart from the other."""
        first, second = map(_traits, self.records)
        differing = [key for key in first | second if key == "name" or first.get(key) != second.get(key)]
        return [" · ".join(traits[key] for key in differing if key in traits) for traits in (first, second)]

    @cached_property
    def kernels(self) -> list[tuple[list[Kernel], list[Kernel]]]:
        return match_kernels(*self.records)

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
        if stage not in self.stages:
            raise HloError(f"a and b have no stage {stage!r} in common", hint=f"Both have {', '.join(self.stages)}.")
        listings = [each.lines for each in self.stages[stage]]
        if group is not None and any(line.kernel for lines in listings for line in lines):
            wanted = [{kernel.name for kernel in kernels} for kernels in self.kernels[group]]
            listings = [[line for line in lines if line.kernel in names] for lines, names in zip(listings, wanted)]
        before, after = listings
        return diff_rows(before, after, self.stages[stage][0].kind, False, context)

    def memory(self) -> dict[str, Any]:
        found = [find_memory(record, target) for record, target in zip(self.records, self.targets[0])]
        return {name: {"peak": each.peak, "is_estimated": each.is_estimated} for name, each in zip(NAMES, found)}

    @property
    def can_run(self) -> bool:
        return any(self._why_no_run(k) is None for k in range(2))

    @property
    def has_run(self) -> bool:
        return "_runs" in vars(self)

    @cached_property
    def results(self) -> dict[str, Any]:
        a, b = self._runs
        for name, run in zip(NAMES, self._runs):
            if isinstance(run, HloError):
                return {"agrees": None, "summary": f"not compared, since {name} did not run: {run.cause}"}
        assert isinstance(a, Run) and isinstance(b, Run)
        if not self._take_the_same_arguments:
            return {"agrees": None, "summary": "not compared, since a and b take different arguments"}
        return compare_runs([side.compilation for side in self.sides], [a, b])._asdict()

    @cached_property
    def times(self) -> dict[str, Any]:
        """A side that cannot run stands on the times that were saved with it."""
        turns = {k: self._turn(k, run) for k, run in enumerate(self._runs) if isinstance(run, Run) and run.seconds}
        fresh = dict(zip(turns, racing.take_turns(list(turns.values())))) if turns else {}
        seconds = [fresh.get(k) or side.taken.get("timing", {}).get("seconds") for k, side in enumerate(self.sides)]
        found = {name: racing.spread(each)._asdict() if each else None for name, each in zip(NAMES, seconds)}
        if not all(seconds):
            k = 1 if seconds[0] else 0
            run = self._runs[k]
            why = run.cause if isinstance(run, HloError) else "the simulator gives no time"
            return {**found, "ratio": None, "within_noise": None, "summary": f"{NAMES[k]} has no times: {why}"}
        ratio, is_noise, words = racing.verdict(*seconds)
        summary = f"the difference is {words}" if words == racing.NOISE else f"b {'was' if is_noise else 'is'} {words}"
        how = "Measured turn about" if len(fresh) == 2 else "Measured on separate occasions, which may differ in load"
        return {**found, "ratio": ratio, "within_noise": is_noise, "summary": f"{summary}. {how}"}

    @property
    def _take_the_same_arguments(self) -> bool:
        first, second = (
            [(leaf.dtype, str(leaf.dims)) for op in record.module.entry.parameters for leaf in leaves(op.shape)]
            for record in self.records
        )
        return first == second

    def _why_no_run(self, k: int) -> HloError | None:
        compilation = self.sides[k].compilation
        if isinstance(compilation, XlaCompilation):
            return compilation.why_no_run
        return next(iter(compilation.module.problems), None)

    @cached_property
    def _runs(self) -> list[Run | HloError]:
        shared = max((side.arguments for side in self.sides), key=len) if self._take_the_same_arguments else None
        first = self._run(0, shared)
        # Where the sizes or seeds are open, both must still get the very same arrays.
        return [first, self._run(1, first.arguments if shared is not None and isinstance(first, Run) else shared)]

    def _run(self, k: int, arguments: Sequence[Any] | None) -> Run | HloError:
        compilation, target = self.sides[k].compilation, self.targets[0][k]
        arguments = self.sides[k].arguments if arguments is None else arguments
        if why := self._why_no_run(k):
            return why
        try:
            if isinstance(compilation, Compilation) and _needs_simulator(compilation, target):
                return simulated_run(compilation, arguments, lambda *_: None)
            return timed_run(compilation, target, arguments)
        except HloError as error:
            return error

    def _turn(self, k: int, run: Run) -> racing.Turn:
        compilation = self.sides[k].compilation
        if isinstance(compilation, XlaCompilation):
            return partial(compilation.time, run.arguments)
        if run.gpu:
            return lambda _: timed_run(compilation, run.target, run.arguments).seconds
        call: Callable[[], Any] = partial(compilation.executable(run.target), *run.arguments, made_up_constants=True)
        return partial(racing.repeat, call)


def _needs_simulator(compilation: Compilation, target: str) -> bool:
    return target == "sim" or (target.startswith("cuda") and why_no_gpu(compilation.options) is not None)


def _traits(record: Record) -> dict[str, str]:
    made = record.circumstances
    maker = "jaxlib" if record.compiler == "xla" else "hlo-explorer"
    return {
        "name": record.module.name,
        "compiler": f"{record.compiler} {made.versions.get(maker, '')}".strip(),
        "target": ", ".join(record.targets),
        **{f"option {name}": f"{name}={value}" for name, value in made.options.items()},
        "machine": made.machine,
        **({"date": f"saved {made.date}"} if record.saved_in else {}),
    }
