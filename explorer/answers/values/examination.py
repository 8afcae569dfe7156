"""The runs that look at an exploration's values, and what is kept of them."""

from __future__ import annotations

import copy
import importlib.util
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from explorer.answers.values import judging, non_finite, precision, verdict
from explorer.answers.values.arithmetic import Arithmetic
from explorer.answers.values.case import Case, case_of, check_runnable
from explorer.answers.values.probe import Probed, probe, up_to
from explorer.answers.values.walk import Progress, silent
from explorer.base.arrays import Value
from explorer.base.errors import HloError
from explorer.base.provenance import Lineage
from explorer.compiler.compilation import ExplorerCompilation
from explorer.compiler.machines import why_no_gpu
from explorer.compiler.passes.effects import is_random
from explorer.hlo.ir import Computation, Instruction, Module
from explorer.hlo.scanner import did_you_mean
from explorer.record.python_source import code_at
from explorer.record.record import Kernel
from explorer.record.stage import Stage

if TYPE_CHECKING:
    from explorer.answers.exploration import Exploration

Found = tuple[Stage, Computation, Instruction]

_TARGETS = ("cpu", "sim", "cuda", "xla")
_ONLY_XLA = "XLA's result holds {:,} {} that the reference's does not. The search for a departure finds the op."
_ANEW = "The code of this trace cannot run here. Its input was compiled anew, for this machine and with no options."


class _Kept(dict[str, Any]):
    """Findings less any array's elements, which is all that JSON sees. Those with them go along, in `held`."""

    def __init__(self, saved: Mapping[str, Any]) -> None:
        super().__init__(saved)
        self.held: dict[str, Any] = {}


class Examination:
    """Findings on the exploration's own arguments are kept."""

    def __init__(self, exploration: Exploration, arguments: Sequence[Any] = (), progress: Progress = silent) -> None:
        self._exploration, self._arguments, self._progress = exploration, arguments, progress
        self._compilation, self._record = exploration.compilation, exploration.compilation.record
        self._by_xla = self._record.compiler == "xla"
        self.stages = [stage for stage in self._record.stages if stage.kind == "hlo"]
        if not isinstance(kept := exploration.measurements.get("values", {}), _Kept):
            kept = exploration.measurements["values"] = _Kept(kept)
        self.measurements, self.held = kept, kept.held

    def _case(self, to_run: Module | None = None) -> Case:
        check_runnable(to_run or self._record.module, self._compilation.options)
        return case_of(self._compilation, self._exploration.bound(self._arguments))

    def named(self, name: str, stage: str | None) -> Found:
        """A name that several computations have can be given as computation/name."""
        within, _, name = str(name).replace("%", "").rpartition("/")
        names = []
        for each in self._searched(stage):
            everything = list(_instructions(each))
            found = [x for x in everything if x[2].name == name and within in ("", x[1].name)]
            if len(found) > 1:
                options = " or ".join(f"{computation.name}/{name}" for _, computation, _ in found[:4])
                raise HloError(f"several computations have an instruction named {name}", hint=f"Write {options}.")
            if found:
                return found[0]
            names += [op.name for _, _, op in everything]
        raise HloError(f"{stage or 'this trace'} has no instruction named {name}", hint=did_you_mean(name, names))

    def bearing(self, lineage: Lineage, stage: str | None) -> Found:
        """The instruction itself or, in a stage that lacks it, the last that was made from it."""
        for each in self._searched(stage):
            everything = list(_instructions(each))
            found = [x for x in everything if x[2].lineage is lineage]
            if stage and not found:
                found = [x for x in everything if lineage in x[2].lineage.ancestors()]
                found = [x for x in found if x[2].opcode not in ("fusion", "parameter")] or found
            if found:
                return next((x for x in found if x[2].name == lineage.name), found[-1])
        raise HloError(f"nothing of {lineage.name} is in {f'the stage {stage}' if stage else 'any HLO stage'}")

    def value(self, stage: Stage, computation: Computation, op: Instruction, iteration: int) -> tuple[Probed, str]:
        """With what was made up for it."""
        assert stage.module
        case = self._case(up_to(stage.module, computation, op)).at(stage.module, self._record.module)
        return probe(case, op.name, computation.name, iteration, self._progress), case.made_up

    def first_nan(self) -> dict[str, Any]:
        found = non_finite.first_nan(case := self._case(), self._progress)
        found["notes"] = self._made_by_xla_alone(case, found)
        for finding in [found["nan"], found["inf"], *(each["origin"] for each in found["result"].values())]:
            self._add_code(finding)
        self._keep("nan", found, non_finite.without_elements(found))
        return found

    def _made_by_xla_alone(self, case: Case, found: dict[str, Any]) -> list[str]:
        """XLA also rewrites arithmetic, as when it fuses a multiplication into a subtraction under a root."""
        compilation = self._compilation
        lacking = [kind for kind, held in found["result"].items() if not held["count"]]
        if not lacking or not self._record.traits.has_own_arithmetic or compilation.why_no_run:
            return []
        counts = non_finite.counts(self._run_whole(compilation.targets[0], case.arguments))
        return [_ONLY_XLA.format(counts[kind], non_finite.NAMES[kind]) for kind in lacking if counts[kind]]

    def errors(self) -> dict[str, Any]:
        found = precision.errors(self._case(), self._progress)
        self._keep("errors", None, found)
        return found

    @property
    def targets(self) -> list[str]:
        """Those that can run here, with the trace's own first."""
        can_run = {"cuda": not why_no_gpu(self._compilation.options), "xla": importlib.util.find_spec("jax")}
        own = ["xla"] if self._by_xla else self._record.targets
        ordered = dict.fromkeys([*("sim" if name.startswith("cuda:") else name for name in own), *_TARGETS])
        return [name for name in ordered if name in _TARGETS and can_run.get(name, True)]

    def first_departure(self, target: str | None, exact: bool) -> dict[str, Any]:
        target = self.targets[0] if target is None else target
        if target not in _TARGETS:
            raise HloError(f"{target!r} is no target that runs", hint=f"Give one of {', '.join(_TARGETS)}.")
        case, compilation = self._case(), self._compilation
        if is_random(compilation.module):
            raise HloError("the module draws random numbers, so no two runs of it agree")
        with_xla = target == "xla"  # which names a compiler here; the other targets are those of ours
        is_own = with_xla == self._by_xla
        runs_here = is_own and not compilation.why_no_run
        if with_xla:
            device = compilation.targets[0].partition(":")[0] if runs_here else "cpu"
            case = case if runs_here else replace(case, arithmetic=Arithmetic.of_xla(device))
            compiler = judging.xla(device, compilation.settings if is_own else {})
            kernels: Callable[[], Sequence[Kernel]] = self._kernels_of_xla
        else:
            device, case = target, replace(case, arithmetic=Arithmetic())
            compiler = judging.ours(target, compilation.options)
            kernels = partial(self._kernels_of_ours, target, runs_here)
        found = verdict.first_departure(
            case,
            self._record,
            "XLA" if with_xla else target,
            compiler=compiler,
            whole=partial(self._run_whole, device) if runs_here else None,
            kernels=kernels,
            exact=exact,
            progress=self._progress,
        )
        is_anew = is_own and not runs_here
        found["notes"] = [_ANEW] if is_anew else []
        if is_anew and with_xla and (own := self._record.targets[0]) != "cpu":
            found["summary"] = f"The code for {own} was not run, but XLA's for this CPU. {found['summary']}"
        if found["departure"] and "name" in found["departure"]:
            self._add_code(found["departure"])
        self._keep("departure", found, verdict.without_elements(found))
        return found

    def _run_whole(self, target: str, arguments: Sequence[Value]) -> Value:
        return self._compilation.executable(target)(*arguments, outfeed=lambda _: None, made_up_constants=True)

    def _kernels_of_ours(self, target: str, runs_here: bool) -> Sequence[Kernel]:
        if runs_here and self._record.kernels:
            return self._record.kernels
        return ExplorerCompilation(self._record.module, [target], self._compilation.options).record.kernels

    def _kernels_of_xla(self) -> Sequence[Kernel]:
        if self._by_xla:
            return () if self._exploration.why_no_run else self._record.kernels
        other = self._exploration.switched() if self._exploration.other else None
        return other.compilation.record.kernels if other and not other.why_no_run else ()

    def _keep(self, name: str, whole: Any, without_elements: Any) -> None:
        if not self._arguments:
            self.measurements[name] = copy.deepcopy(without_elements)
            self.held[name] = copy.deepcopy(whole)

    def _searched(self, name: str | None) -> list[Stage]:
        if name is None:
            return sorted(self.stages, key=lambda stage: stage.is_lazy)
        if found := [stage for stage in self.stages if stage.name == name]:
            return found
        names = [stage.name for stage in self.stages]
        raise HloError(f"there is no HLO stage {name!r}", hint=did_you_mean(str(name), names) or ", ".join(names[:20]))

    @cached_property
    def lineages(self) -> dict[tuple[str, str], Lineage]:
        """Those of the input, by the names of computation and instruction."""
        return {
            (each.name, op.name): op.lineage for each in self._record.module.computations for op in each.instructions
        }

    def _add_code(self, finding: dict[str, Any] | None) -> None:
        """The text of its line of Python, where the trace has that."""
        if finding:
            finding["code"] = code_at(self._record, finding["source"])


def _instructions(stage: Stage) -> Iterator[Found]:
    assert stage.module
    return ((stage, each, op) for each in stage.module.computations for op in each.instructions)
