"""One compilation by the real XLA. `compile_from` makes them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import NamedTuple, TypeVar

from explorer.base.arrays import token
from explorer.base.dtypes import TOKEN, Array
from explorer.base.errors import HloError
from explorer.base.symbolic import Var
from explorer.base.targets import Target
from explorer.hlo.ir import Module
from explorer.hlo.shapes import ArrayShape, Shape, leaves
from explorer.record.record import Record
from explorer.reference.host_io import HostIO
from explorer.reference.made_up.constants import fill_constants
from explorer.runtime.compilation import Compilation, CompilerSettings, RecordedCompilation
from explorer.runtime.controls import Controls
from explorer.runtime.cuda.program import DeviceProgram
from explorer.runtime.executable import Executable, RunnerInputs
from explorer.runtime.runs import KernelTimer, KernelTimes, Run
from explorer.runtime.timer import Budget
from explorer.xla import options as xla_options
from explorer.xla.controls import controls_for
from explorer.xla.device_program import DumpedProgram
from explorer.xla.donating import DONATION, apart, parse_donation
from explorer.xla.dump import Dump
from explorer.xla.options import XlaOptions
from explorer.xla.running import PROFILED, XlaProgram

_T = TypeVar("_T")


class Recompiler(NamedTuple):
    compile: Callable[[Target, XlaOptions], XlaCompilation]
    targets: Callable[[], Sequence[Target]]  # those that it can compile for


class XlaCompilation(Compilation):
    """It has one target. Where `runs`, `recompiler` or `dumped` is an error, that says why there is none."""

    def __init__(
        self,
        record: Record,
        runs: XlaProgram | HloError,
        settings: XlaOptions,
        recompiler: Recompiler | HloError,
        dumped: DumpedProgram | HloError,
    ) -> None:
        self.record, self.module, self.targets = record, record.module, list(map(Target.recorded, record.targets))
        self.settings, self.why_no_run = settings, runs if isinstance(runs, HloError) else None
        self._runs, self._recompiler, self._dumped = runs, recompiler, dumped
        self.can_simulate = isinstance(dumped, DumpedProgram) and dumped.has_thunks
        self._first_passes = record.passes  # before any recompilation switched some off

    def executable(self, target: Target) -> Executable:
        """A call includes the transfers to the device, and to the worker if there is one."""
        if not target.covers(self.targets[0]):
            raise HloError(f"XLA compiled this for {self.targets[0]}, not for {target}")
        return Executable(self.module, self._complete.runner, self.options, lambda: self._complete)

    def device_program(self, target: Target) -> DeviceProgram:
        return _or_raise(self._dumped).program

    def last_with_constants(self) -> Module | None:
        again = None if isinstance(self._dumped, HloError) else self._dumped.with_constants
        return again() if again and not self.needs_made_up_constants else None

    def device_name(self) -> str:
        return _or_raise(self._runs).device

    def kernel_timer(self, run: Run) -> KernelTimer:
        return partial(self._profile, _without_tokens(self._complete.bind(run.arguments).arguments))

    def _profile(self, arrays: Sequence[Array], budget: Budget) -> KernelTimes:
        names = [kernel.name for kernel in self.record.kernels]
        times = _or_raise(self._runs).profile(
            arrays, names, self._complete.within(PROFILED._replace(seconds=budget.seconds))
        )
        if (devices := self.record.partitions) == 1:
            return times
        return times._replace(  # the profile has the launches of them all
            seconds={name: total / devices for name, total in times.seconds.items()},
            under_way={name: (whole / devices, bare / devices) for name, (whole, bare) in times.under_way.items()},
            launches={name: max(round((total or 0) / devices), 1) for name, total in times.launches.items()},
            sharing_cores=1 if self.device_name() else devices,
        )

    def controls(self) -> Controls:
        return controls_for(self.settings, [*self._first_passes, *self.record.passes], self._other_targets)

    def settings_with(self, changes: CompilerSettings) -> CompilerSettings:
        """None takes an option back to its default."""
        _or_raise(self._recompiler)
        if stray := next((name for name in changes if not name.startswith("xla_") and name not in DONATION), None):
            raise HloError(f"{stray} is not an option of XLA, which made this trace")
        donated, own = apart(self.settings)
        donated = donated if changes.keys().isdisjoint(DONATION) else parse_donation(changes)
        wanted = {name: value for name, value in {**own, **apart(changes)[1]}.items() if value is not None}
        return {name: value for name, value in xla_options.parse(wanted).items() if value != ""} | dict(donated)

    def recompile(self, targets: Sequence[Target], settings: CompilerSettings) -> Compilation:
        if len(targets) > 1 or not any(map(targets[0].covers, self._other_targets)):
            hint = f"Give one of {', '.join(map(str, self._other_targets))}."
            raise HloError(f"XLA cannot compile this for {' and '.join(map(str, targets))}", hint=hint)
        made = _or_raise(self._recompiler).compile(targets[0], settings)
        made._recompiler, made._first_passes = self._recompiler, self._first_passes
        return made

    @property
    def _other_targets(self) -> list[Target]:
        return list(dict.fromkeys(_or_raise(self._recompiler).targets()))

    @cached_property
    def _complete(self) -> Executable:
        runner = _Runner(_or_raise(self._runs), self.module.entry.root.shape)
        return Executable(fill_constants(self.module), runner, self.options)


class DumpCompilation(RecordedCompilation):
    """XLA cannot run a dump, but the simulator can run its PTX."""

    def __init__(self, dump: Dump, why_fixed: HloError) -> None:
        self._dumped = DumpedProgram(dump)
        self.can_simulate = self._dumped.has_thunks
        hint = "Switch to our compiler, or explore the function itself."
        hint += " trace.simulate() runs the dump's PTX on the simulator." * self.can_simulate
        super().__init__(dump.record, HloError("a dump holds no program that XLA could run", hint=hint), why_fixed)

    def device_program(self, target: Target) -> DeviceProgram:
        return self._dumped.program


def _or_raise(value: _T | HloError) -> _T:
    if isinstance(value, HloError):
        raise value
    return value


class _Runner:
    def __init__(self, runs: XlaProgram, result: Shape) -> None:
        self._runs, self._results = runs, leaves(result)

    def run(self, arguments: Sequence[Array], sizes: Mapping[Var, int], host_io: HostIO) -> list[Array]:
        arrays = self._runs.run(_without_tokens(arguments))
        if len(arrays) < sum(leaf.dtype is not TOKEN for leaf in self._results):
            hint = 'Return the new value, or give compiler="explorer".'
            raise HloError("XLA's run gives no result for a jax.Ref that the function changes", hint=hint)
        results = iter(arrays)
        return [token() if leaf.dtype is TOKEN else _unpadded(next(results), leaf) for leaf in self._results]

    def time(self, inputs: RunnerInputs, budget: Budget) -> list[float]:
        return self._runs.time(_without_tokens(inputs.arguments), budget)


def _unpadded(array: Array, shape: ArrayShape) -> Array:
    """After `set-dimension-size`, XLA gives as many elements as the bound."""
    return array[(*(slice(size if isinstance(size, int) else None) for size in shape.dims), ...)]


def _without_tokens(arrays: Sequence[Array]) -> list[Array]:
    return [array for array in arrays if array.dtype != TOKEN.numpy]
