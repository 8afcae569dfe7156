"""A module as our compiler compiles it, for any number of targets, and the record of that."""

from __future__ import annotations

import copy
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial

from explorer import reference
from explorer.base.errors import HloError
from explorer.base.options import MOST_REPLICAS, Options
from explorer.base.symbolic import Dim
from explorer.base.targets import CUDA, INTERPRETER, Target
from explorer.compiler.controls import controls_for
from explorer.compiler.cpu.runner import time_kernels
from explorer.compiler.llvm.compiler import start_worker
from explorer.compiler.passes.driver import Outcome
from explorer.compiler.passes.inline import check_size
from explorer.compiler.pipeline import Codegen, run_passes
from explorer.compiler.plan.outlining import FusedModule, fuse
from explorer.compiler.plan.support import check_support
from explorer.compiler.stages.kernels import list_copies, list_kernels, unfused_edges
from explorer.compiler.stages.memory import memory_of
from explorer.compiler.stages.stores import store_sites
from explorer.hlo import devices
from explorer.hlo.builder import Names
from explorer.hlo.ir import Module
from explorer.hlo.python_callbacks import notes_on_callbacks
from explorer.hlo.sizes import size_variables
from explorer.record.record import PassRun, Record
from explorer.record.stage import Stage, hlo_stage
from explorer.reference.made_up.constants import fill_constants
from explorer.runtime.compilation import Compilation, CompilerSettings
from explorer.runtime.controls import Controls
from explorer.runtime.cuda.discovery import why_no_gpu
from explorer.runtime.cuda.program import DeviceProgram
from explorer.runtime.cuda.timing import time_kernels_with_events
from explorer.runtime.executable import Executable, Interpreter
from explorer.runtime.runs import KernelTimer, Run
from explorer.system.collector import collector_paused

_PREVIEW = "This is the input alone. Passes, kernels and code follow once the module is compiled."


class ExplorerCompilation(Compilation):
    """Nothing is compiled until it is asked for. `source_stages` are those before HLO, such as the Python."""

    has_device_program = can_simulate = True

    def __init__(
        self, module: Module, targets: Sequence[Target], options: Options, source_stages: Sequence[Stage] = ()
    ) -> None:
        self.module, self.targets, self.options = module, list(dict.fromkeys(targets)), options
        self.settings = options.changed
        if options.replicas == 1 < (count := devices.own_grid(module).devices) <= MOST_REPLICAS:
            self.options = replace(options, replicas=count)
        self._source_stages, self._recording = source_stages, threading.Lock()
        self._codegens: dict[Target, Codegen] = {}
        self._executables: dict[Target, Executable] = {}

    @cached_property
    def passes(self) -> list[tuple[str, Outcome, float]]:
        self._check()
        check_support(self.module)
        start_worker()
        return list(run_passes(self.module, self.options))

    @property
    def fused(self) -> FusedModule:
        return self._fusion[0]

    @cached_property
    def _fusion(self) -> tuple[FusedModule, float]:
        module, start = self.passes[-1][1].module, time.perf_counter()
        return fuse(module, self.options.fusion), time.perf_counter() - start

    def codegen(self, target: Target) -> Codegen:
        if target not in self._codegens:
            self._codegens[target] = Codegen(self.fused, target, self.options)
        return self._codegens[target]

    @collector_paused()
    def executable(self, target: Target) -> Executable:
        if target not in self._executables:
            if target == CUDA and (missing := why_no_gpu(self.options)):
                raise missing
            if target == INTERPRETER:
                self._check()
                check_support(self.module, reference.supports)
            runner = Interpreter(self.module) if target == INTERPRETER else self.codegen(target).runner()
            self._executables[target] = Executable(
                self.module, runner, self.options, lambda: self._with_data.executable(target)
            )
        return self._executables[target]

    def device_program(self, target: Target) -> DeviceProgram:
        return self.codegen(target).device_program

    def kernel_timer(self, run: Run) -> KernelTimer:
        if not run.target.is_compiled:
            raise HloError("the interpreter has none")
        whole = self._with_data if self.needs_made_up_constants else self
        if whole._flops_by_kernel() != self._flops_by_kernel():  # made-up constants may have been folded
            raise HloError("with data in the constants that the text leaves out, the program has other kernels")
        if run.target.on_cuda:
            executable = whole.executable(run.target)
            measure = partial(time_kernels_with_events, executable, run.arguments)
        else:
            options = replace(self.options, profile=True)
            executable = Executable(whole.module, Codegen(whole.fused, run.target, options).runner(), options)
            launches = {kernel.name: kernel.frequency.if_it_ran for kernel in self.record.kernels}
            measure = partial(time_kernels, executable, run.arguments, launches)
        sizes = {var.name: int(size) for var, size in executable.sizes_of(run.arguments).items()}
        return lambda budget: (run.gpu.kernel_times if run.gpu else measure(budget))._replace(sizes=sizes)

    @cached_property
    def record(self) -> Record:  # type: ignore[override]  # a cached_property can be set
        with self._recording:  # the view's thread and a cell may both ask
            if "record" not in vars(self):
                self.record = self._record()
            return self.record

    def preview(self) -> Compilation:
        if "record" in vars(self):
            return self
        early = copy.copy(self)
        early.record = self._input_record()
        early.record.notes.append(_PREVIEW)
        return early

    def controls(self) -> Controls:
        return controls_for(self.options)

    def settings_with(self, changes: CompilerSettings) -> CompilerSettings:
        if stray := next((name for name in changes if name.startswith("xla_")), None):
            raise HloError(f"{stray} is not an option of our compiler, which made this trace")
        if any(name.startswith("donate_") for name in changes):
            raise HloError("our compiler does not use donations", hint='Explore it with compiler="xla".')
        return Options.parse(**{**self.settings, **changes}).changed

    def recompile(self, targets: Sequence[Target], settings: CompilerSettings) -> Compilation:
        return ExplorerCompilation(self.module, targets, Options(**settings), self._source_stages)

    def _input_record(self) -> Record:
        stages = [*self._source_stages, hlo_stage("input", self.module)]
        return Record(self.module, list(map(str, self.targets)), stages, problems=[*self.module.problems])

    @collector_paused()
    def _record(self) -> Record:
        record = self._input_record()
        record.options = {name: _as_text(value) for name, value in self.settings.items()}
        record.uses_jax = bool(self._source_stages)
        record.notes += _notes_on_sharding(self.module)
        record.notes += notes_on_callbacks(self.module, self.options.custom_calls)
        compiled = [target for target in self.targets if target.is_compiled]
        try:
            if compiled and not record.problems:
                self._record_compilation(record, compiled)
        except HloError as problem:
            record.problems.append(problem)
        if CUDA in self.targets and (missing := why_no_gpu(self.options)):
            record.problems.append(missing)
        return record

    def _record_compilation(self, record: Record, targets: Sequence[Target]) -> None:
        names = Names()
        for name, (module, rewrites), seconds in self.passes:
            if rewrites:
                record.stages.append(hlo_stage(names.claim(name), module, rewrites))
                record.stages[-1].seconds = seconds
            record.passes.append(PassRun(name, record.stages[-1].name if rewrites else None, seconds))
        fused, seconds = self._fusion
        record.stages.append(hlo_stage("fusion", fused.module, kernels=list(fused.fusions)))
        record.passes.append(PassRun("fusion", "fusion", seconds))
        record.decisions += fused.decisions
        record.unfused = cache(partial(unfused_edges, fused))
        codegens = [self.codegen(target) for target in targets]
        schedules = {str(each.target): each.schedules for each in codegens}
        record.kernels += list_kernels(codegens[0].buffers, schedules, fused.module)
        record.copies += list_copies(codegens[0].buffers, fused.module)
        for name, codegen in zip(schedules, codegens):
            record.stages += codegen.code.stages.values()
            record.llvm_passes[name] = cache(codegen.code.llvm_passes)
            record.launches[name] = cache(codegen.launches)
            record.memory[name] = cache(partial(memory_of, codegen.buffers))
            record.memory_at[name] = partial(memory_of, codegen.buffers)
            record.stores[name] = partial(store_sites, partial(getattr, codegen, "loops"))
            record.decisions += codegen.decisions()
            if codegen.code.can_assemble:
                record.resources[name] = codegen.code.resources

    @cached_property
    def _with_data(self) -> ExplorerCompilation:
        """With made-up data in the constants that the text leaves out."""
        return ExplorerCompilation(fill_constants(self.module), self.targets, self.options)

    def _flops_by_kernel(self) -> dict[str, Dim]:
        return {fusion.name: fusion.flops for fusion in self.fused.fusions.values()}

    def _check(self) -> None:
        if self.module.problems:
            raise self.module.problems[0]
        if self.options.replicas > 1 and devices.has_shard_map(self.module):
            raise HloError("a module with a shard_map has the work of all its devices", hint="Leave out replicas=.")
        check_size(self.module)
        size_variables(self.module)


def _as_text(value: object) -> str:
    return ",".join(value) if isinstance(value, Mapping | tuple) else str(value)


def _notes_on_sharding(module: Module) -> list[str]:
    if (count := devices.partition_count(module)) == 1:
        return []
    if devices.own_grid(module).partitions > 1:
        return [f"This is one device's part of a program for {count} devices. A run has a thread for each."]
    return [
        f"This is sharded over {count} devices, but our compiler does not partition. "
        "Kernels, work and memory are those of the whole program on one device."
        + " The body of a shard_map is written out for each device."
        * devices.has_shard_map(module)
    ]
