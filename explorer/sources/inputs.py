"""What a user can hand to either compiler: text, a dump, or something of JAX's."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from explorer.base.errors import HloError
from explorer.base.options import Options
from explorer.compiler.compilation import Compilation
from explorer.hlo import devices
from explorer.hlo.ir import Module
from explorer.record.python_source import python_stage
from explorer.record.record import Record
from explorer.record.stage import Stage
from explorer.sources import arguments as binding
from explorer.sources.arguments import lasting
from explorer.sources.text import load
from explorer.xla import functions, gpu_targets, jaxlib_api, placement
from explorer.xla.compilation import XlaCompilation, with_constants
from explorer.xla.compiling import Built
from explorer.xla.remote import build_in_worker
from explorer.xla.second_compile import complete, with_cheap_reasons
from explorer.xla.signatures import Staged
from explorer.xla.stablehlo_stage import stablehlo_stage

XLA_TARGETS = ("cpu", "cuda", *gpu_targets.TARGETS)
_MOST_DEVICES = 4096  # XLA starts a thread for each
_ONE_PART = HloError(
    "a Compiled for several devices holds one device's part of the program, which cannot run alone",
    hint="Explore the function or its Lowered.",
)


class _WithSource(Compilation):
    def __init__(self, module: Module, targets: Sequence[str], options: Options, above: Sequence[Stage]) -> None:
        super().__init__(module, targets, options)
        self._above, self._lock = above, threading.Lock()

    @cached_property
    def record(self) -> Record:
        with self._lock:  # the view's thread and a cell may both ask
            is_new, record = "record" not in vars(self), super().record
            if is_new:
                record.stages[:0] = self._above
                record.uses_jax = bool(self._above)
                record.notes += _notes_on_sharding(self.module)
            return record


def _notes_on_sharding(module: Module) -> list[str]:
    if (count := devices.partition_count(module)) == 1:
        return []
    if devices.is_partitioned(module):
        return [f"This is one device's part of a program for {count} devices."]
    return [
        f"This is sharded over {count} devices, but our compiler does not partition. "
        "Kernels, work and memory are those of the whole program on one device."
    ]


class TextInput:
    staged: Staged | None = None

    def __init__(self, module: Module, arguments: Sequence[Any]) -> None:
        self.module, self.arguments = module, lasting(binding.for_text(module, arguments))
        self.above: list[Stage] = []

    def bound(self, arguments: Sequence[Any]) -> Sequence[Any]:
        return binding.for_text(self.module, arguments)

    def by_explorer(self, targets: Sequence[str], options: Options) -> Compilation:
        return _WithSource(self.module, targets, options, self.above)

    def by_xla(self, target: str | None, options: Mapping[str, Any]) -> XlaCompilation:
        jaxlib_api.check_installed()
        target = target or "cpu"
        notes = _notes_on(target)
        if (module := with_constants(self.module)) is not self.module:
            notes.append("The text leaves out the data of some constants, so XLA compiled with made-up data.")

        if (count := devices.partition_count(module)) > 1:
            module = replace(module, attributes=module.attributes | {"num_partitions": str(count)})
        text = str(module)

        def build(folder: str) -> Built:
            if module.problems:  # XLA checks less, and would crash on them
                raise module.problems[0]
            _check_devices(module)
            return build_in_worker(text, True, target, with_cheap_reasons(module, options), folder)

        compilation = XlaCompilation.compile(self.module, target, build, self.above, notes)
        complete(compilation.record, text, True, target, options)
        return _noting(options, compilation)


class DumpInput(TextInput):
    def __init__(self, record: Record, arguments: Sequence[Any]) -> None:
        super().__init__(record.module, arguments)
        self._record = record

    def by_xla(self, target: str | None, options: Mapping[str, Any]) -> XlaCompilation:
        _check_finished("a dump", self._record.targets[0], target, options)
        _note_devices(self._record)
        return XlaCompilation(self._record)


class FunctionInput(TextInput):
    """A module that JAX made, which takes its arguments as its function does."""

    staged: Staged

    def __init__(self, staged: Staged, arguments: Sequence[Any] = ()) -> None:
        """`arguments` are for a function that was traced elsewhere."""
        module = load(staged.stage)
        if staged.traced:
            arguments = binding.as_traced(module, staged)
        elif arguments:
            arguments = () if devices.is_partitioned(module) else binding.for_function(module, staged, arguments)
        super().__init__(module, arguments)
        self.staged = staged.without_data()

    def bound(self, arguments: Sequence[Any]) -> Sequence[Any]:
        if devices.is_partitioned(self.module):
            raise _ONE_PART
        return binding.for_function(self.module, self.staged, arguments, self.arguments)


class JaxInput(FunctionInput):
    """A Lowered or a Compiled. Only here are the files that metadata names opened: the user's own process wrote it."""

    def __init__(self, staged: Staged, arguments: Sequence[Any] = ()) -> None:
        super().__init__(staged, arguments)
        module, stage = self.module, staged.stage
        self._stage = stage
        self.above += filter(None, [python_stage(module)])
        self._stablehlo = stage.as_text(debug_info=True) if functions.is_stage(stage, "Lowered") else None
        if self._stablehlo:
            self.above.append(stablehlo_stage(self._stablehlo, module))

    def by_xla(self, target: str | None, options: Mapping[str, Any]) -> XlaCompilation:
        platform, first = jaxlib_api.platform_of(self._stage), with_cheap_reasons(self.module, options)
        if not self._stablehlo:
            _check_finished("a Compiled", platform, target, options)
            note = "A Compiled holds only XLA's last HLO. For the passes and the code, explore its function."
            build, notes = partial(placement.build_compiled, self._stage), [note]
        elif target in gpu_targets.TARGETS:
            build, notes = partial(build_in_worker, self._stablehlo, False, target, first), _notes_on(target)
        elif target in (None, platform):
            build, notes = partial(placement.build_lowered, self._stage, self._stablehlo, self.module, first), []
        else:
            hint = "Leave the target out, or give the function itself, with arguments that are on no other device."
            raise HloError(f"JAX lowered this for {platform}, not for {target}", hint=hint)
        compilation = XlaCompilation.compile(self.module, target or platform, build, self.above, notes)
        if self._stablehlo:
            options = jaxlib_api.options_of(self._stage) | dict(options)
            complete(compilation.record, self._stablehlo, False, target or platform, options)
        else:  # no flag would add what is missing
            compilation.record.notes[:] = notes
            if devices.is_partitioned(self.module):
                compilation = XlaCompilation(compilation.record, _ONE_PART)
        return _noting(options, compilation)


def _noting(options: Mapping[str, Any], compilation: XlaCompilation) -> XlaCompilation:
    compilation.record.options = {name: str(value) for name, value in options.items()}
    compilation.record.uses_jax = True
    _note_devices(compilation.record)
    return compilation


def partitions_made(record: Record) -> int:
    """How many devices the compiler split the program over. XLA's last HLO tells, whatever its input asked."""
    is_compiled = record.compiler == "xla" and record.kernels
    last = next((stage.module for stage in record.stages if stage.name == "fusion"), None) if is_compiled else None
    return devices.partition_count(last) if last else 1


def _note_devices(record: Record) -> None:
    count = partitions_made(record)
    note = f"XLA partitioned this for {count} devices. Kernels, work and memory are those of one device."
    if count > 1 and note not in record.notes:
        record.notes.insert(0, note)


def _check_devices(module: Module) -> None:
    if (count := devices.partition_count(module)) > _MOST_DEVICES:
        raise HloError(f"this is sharded over {count:,} devices, and the limit is {_MOST_DEVICES:,}")
    if devices.is_partitioned(module):
        hint = "Give the module from before XLA's partitioner. With no keywords, explore opens this one as it is."
        raise HloError("XLA has partitioned this module already, and cannot compile it again", hint=hint)
    if (replicas := devices.replica_count(module)) > 1:
        hint = f'Our compiler runs it: compiler="explorer", replicas={replicas}.'
        raise HloError(f"this is written for {replicas} replicas, but XLA would compile it for one", hint=hint)


def _notes_on(target: str) -> list[str]:
    if target not in gpu_targets.TARGETS:
        return []
    gpu_targets.check_installed(target)
    return [
        f"Compiled for an {gpu_targets.name(target)} without one. "
        "With the GPU at hand, XLA times several kernels for each dot and convolution, and may choose others."
    ]


def _check_finished(what: str, own_target: str, target: str | None, options: Mapping[str, Any]) -> None:
    hint = "To compile it again, explore the function or its Lowered."
    if options:
        raise HloError(f"XLA has finished with {what}, so {next(iter(options))} can change nothing", hint=hint)
    if target not in (None, own_target, own_target.partition(":")[0]):
        raise HloError(f"this is {what} for {own_target}, not for {target}", hint=hint)
