"""One compilation by the real XLA, with the face of our own `Compilation`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from explorer.base.dtypes import TOKEN, Array
from explorer.base.errors import HloError
from explorer.base.options import Options
from explorer.base.symbolic import Var
from explorer.compiler.compilation import Compilation
from explorer.hlo.ir import Module
from explorer.hlo.shapes import ArrayShape, Shape
from explorer.record.record import Record
from explorer.record.stage import Stage, hlo_stage
from explorer.record.timeline import xla_passes
from explorer.reference.host_io import Outside, token
from explorer.reference.made_up import complete_arguments
from explorer.reference.made_up.constants import fill_constants
from explorer.runtime.executable import Executable
from explorer.runtime.timer import MEASUREMENT, Budget
from explorer.system.scratch import Scratch
from explorer.xla.compiling import Built
from explorer.xla.dump import read_dump
from explorer.xla.options import OptionError
from explorer.xla.profiler import KernelTimes as KernelTimes
from explorer.xla.running import Runs

_DUMP = HloError(
    "a dump holds no program that XLA could run", hint="Switch to our compiler, or explore the function itself."
)


class XlaCompilation:
    """`record.targets` has the one target that XLA compiled for. `why_no_run` is None if it can run here."""

    def __init__(self, record: Record, runs: Runs | HloError = _DUMP) -> None:
        self.record, self._runs = record, runs
        if record.compiler == "xla" and not record.passes:
            record.passes = xla_passes(record.stages)
        self.module, self.targets, self.options = record.module, record.targets, Options()
        self.why_no_run = runs if isinstance(runs, HloError) else None

    @classmethod
    def compile(
        cls, module: Module, target: str, build: Callable[[str], Built], above: Sequence[Stage], notes: Sequence[str]
    ) -> XlaCompilation:
        """`build` fills a folder with the dump of `module`. `above` are the stages before HLO."""
        scratch = Scratch()
        try:
            try:
                runs, times = build(scratch.path)
            finally:
                scratch.check_room()
            record = read_dump(scratch.path, input_module=module)
        except BaseException as error:
            scratch.remove()
            if isinstance(error, OptionError) or not isinstance(error, HloError):
                raise
            problems = module.problems if error in module.problems else [*module.problems, error]
            stages = [*above, hlo_stage("input", module)]
            return cls(Record(module, [target], stages, problems=list(problems), compiler="xla"), error)
        record.passes = xla_passes(record.stages, times)
        for stage in record.stages:
            stage.make_lines = _keeping(scratch, stage.make_lines)
        record = replace(record, stages=[*above, *record.stages], notes=[*notes, *record.notes], choices=[])
        hint = 'On a machine with a GPU, target="cuda" runs it. Our compiler\'s PTX also runs on the simulator.'
        return cls(
            record, runs or HloError(f"XLA compiled this for {target} without a GPU, so it cannot run", hint=hint)
        )

    @property
    def is_random(self) -> bool:
        return self._ours.is_random

    @property
    def needs_made_up_constants(self) -> bool:
        return self._ours.needs_made_up_constants

    def executable(self, target: str) -> Executable:
        """A call includes the transfers to the device, and to the worker if there is one. For times, use `time`."""
        if target == "interpreter":
            return self._ours.executable(target)
        if target not in self.targets and not (target == "cuda" and self.targets[0].startswith("cuda")):
            raise HloError(f"XLA compiled this for {self.targets[0]}, not for {target}")
        return Executable(self.module, self._complete.runner, self.options, lambda: self._complete)

    def time(self, arguments: Sequence[Any] = (), budget: Budget = MEASUREMENT) -> list[float]:
        """The seconds of each of several runs, without transfers. Arguments that are left out are made up."""
        return self._ready.time(self._arrays(arguments), budget)

    def profile(self, arguments: Sequence[Any] = ()) -> KernelTimes:
        """From XLA's profiler. Arguments that are left out are made up."""
        return self._ready.profile(self._arrays(arguments), [kernel.name for kernel in self.record.kernels])

    @property
    def _ready(self) -> Runs:
        if isinstance(self._runs, HloError):
            raise self._runs
        return self._runs

    @cached_property
    def _ours(self) -> Compilation:
        return Compilation(self.module, ["interpreter"], self.options)

    @cached_property
    def _complete(self) -> Executable:
        runner = _Runner(self._ready, self.module.entry.root.shape)
        return Executable(with_constants(self.module), runner, self.options, lambda: self._complete)

    def _arrays(self, given: Sequence[Any]) -> list[Array]:
        return _without_tokens(self._complete.prepare(complete_arguments(self.module, given))[0])


def with_constants(module: Module) -> Module:
    """With the data that our own compiler makes up for constants that the text leaves out."""
    is_complete = not Compilation(module, [], Options()).needs_made_up_constants
    return module if is_complete else fill_constants(module)


def _keeping(scratch: Scratch, read: Callable[[], Any]) -> Callable[[], Any]:
    """Stages read the folder when they are first shown, so it stays for as long as any of them does."""
    return lambda _scratch=scratch: read()  # type: ignore[misc]


class _Runner:
    def __init__(self, runs: Runs, result: Shape) -> None:
        self._runs, self._result = runs, result

    def run(self, arguments: Sequence[Array], sizes: Mapping[Var, int], outside: Outside) -> list[Array]:
        arrays = self._runs.run(_without_tokens(arguments))
        if len(arrays) < sum(leaf.dtype is not TOKEN for leaf in _leaves(self._result)):
            hint = 'Return the new value, or give compiler="explorer".'
            raise HloError("XLA's run gives no result for a jax.Ref that the function changes", hint=hint)
        results = iter(arrays)
        return [token() if leaf.dtype is TOKEN else _unpadded(next(results), leaf) for leaf in _leaves(self._result)]


def _unpadded(array: Array, shape: ArrayShape) -> Array:
    """After `set-dimension-size`, XLA gives as many elements as the bound."""
    return array[(*(slice(size if isinstance(size, int) else None) for size in shape.dims), ...)]


def _leaves(shape: Shape) -> list[ArrayShape]:
    return [shape] if isinstance(shape, ArrayShape) else [leaf for part in shape.elements for leaf in _leaves(part)]


def _without_tokens(arrays: Sequence[Array]) -> list[Array]:
    return [array for array in arrays if array.dtype != TOKEN.numpy]
