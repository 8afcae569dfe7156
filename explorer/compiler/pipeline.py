"""The compiler, from top to bottom. Each step runs when its result is first asked for."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property, partial

from explorer import reference
from explorer.base.errors import HloError
from explorer.base.options import Options
from explorer.compiler.llvm.compiler import Batch, start_worker
from explorer.compiler.loops.ir import Function
from explorer.compiler.loops.maths import expand as expand_maths
from explorer.compiler.loops.vectorise import vectorise
from explorer.compiler.lower.host import Lowered, lower
from explorer.compiler.passes.cse import cse
from explorer.compiler.passes.dead_code import dead_code
from explorer.compiler.passes.driver import Outcome, Pass
from explorer.compiler.passes.effects import RANDOM
from explorer.compiler.passes.expand import expand
from explorer.compiler.passes.fast_math import fast_math
from explorer.compiler.passes.fold import fold
from explorer.compiler.passes.hoist import hoist
from explorer.compiler.passes.inline import check_size, inline
from explorer.compiler.passes.layouts import layouts
from explorer.compiler.passes.left_out import fill_constants, left_out_constants
from explorer.compiler.passes.orient import orient
from explorer.compiler.passes.simplify import simplify
from explorer.compiler.passes.unroll import unroll
from explorer.compiler.plan.buffers import BufferPlan, assign_buffers
from explorer.compiler.plan.decisions import Decision, buffer_decisions, host_decisions
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.outlining import FusedModule, fuse
from explorer.compiler.plan.schedule import Schedule
from explorer.compiler.plan.scheduling import schedule
from explorer.compiler.plan.sequence import sequence
from explorer.compiler.plan.support import check_support
from explorer.compiler.stages.code import CodeStages
from explorer.hlo.builder import Names
from explorer.hlo.collector import collector_paused
from explorer.hlo.ir import Module
from explorer.hlo.sizes import size_variables
from explorer.record.kernels import list_copies, list_kernels, unfused_edges
from explorer.record.launches import Launch, list_launches
from explorer.record.listings import hlo_stage
from explorer.record.memory import memory_of
from explorer.record.record import PassRun, Record
from explorer.runtime.cpu.linking import Linker
from explorer.runtime.cpu.runner import NativeRunner
from explorer.runtime.executable import Executable, Interpreter, Runner
from explorer.runtime.machines import check_target, device_runner, machine_for, options_for, why_no_gpu

_MOST_ROUNDS = 4


def run_passes(module: Module, options: Options) -> Iterator[tuple[str, Outcome, float]]:
    """Each pass as it runs, with what it made and the seconds that it took."""

    def run(*passes: Pass) -> Iterator[tuple[str, Outcome, float]]:
        nonlocal module
        for each in passes:
            if each.name not in options.disable_passes:
                start = time.perf_counter()
                module, _ = outcome = each(module)
                yield each.name, outcome, time.perf_counter() - start

    yield from run(dead_code, layouts, inline, expand(options))
    for round_number in range(_MOST_ROUNDS):
        yield from run(simplify)
        simplified = module
        yield from run(fold, cse, hoist, *[unroll, orient] * (round_number == 0))
        if module is simplified:
            break
    else:
        yield from run(simplify)  # the planner needs tuples forwarded, and nothing dead
    if options.fast_math:
        yield from run(fast_math, fold, cse)


class Backend:
    """From the fused module to code, for one target."""

    def __init__(self, fused: FusedModule, target: str, options: Options) -> None:
        self.fused, self.target = fused, target
        self.machine = machine_for(target, options)
        self.options = options_for(self.machine, options)
        self.code = CodeStages(self)

    @cached_property
    def schedules(self) -> dict[Fusion, Schedule]:
        return {fusion: schedule(fusion, self.machine, self.options) for fusion in self.fused.fusions.values()}

    @cached_property
    def buffers(self) -> BufferPlan:
        return assign_buffers(sequence(self.fused.module.entry, self.schedules, self.fused.trips))

    @cached_property
    def loops(self) -> Lowered:
        return lower(self.buffers, size_variables(self.fused.module), self.machine, self.options)

    @cached_property
    def vectorised(self) -> dict[Function, Function]:
        return {function: vectorise(function) for function in self.loops.kernels}

    @cached_property
    def expanded(self) -> dict[Function, Function]:
        return {key: expand_maths(function, self.machine, self.options) for key, function in self.vectorised.items()}

    def decisions(self) -> Iterator[Decision]:
        for fusion, chosen in self.schedules.items():
            yield Decision("schedule", fusion.op.lineage, chosen.summary, chosen.reason, self.target)
        if self.machine.is_gpu:
            yield from host_decisions(self.buffers, self.target)
        yield from buffer_decisions(self.buffers, self.target)

    def launches(self) -> list[Launch]:
        return list_launches(self.loops, self.machine)

    def runner(self) -> Runner:
        if self.machine.is_gpu:
            ptx = self.code.stages["ptx"]
            return device_runner(self.target, self.loops, ptx.text, [line.lineage for line in ptx.lines], self.options)
        # The same steps as above, but once for all equal kernels: what runs need not lead back to each of them.
        with Batch() as batch:
            linker = Linker(batch, self.machine, self.options.llvm_level)

            def compile_kernel(function: Function) -> None:
                linker.add(function, expand_maths(vectorise(function), self.machine, self.options))

            loops = lower(self.buffers, size_variables(self.fused.module), self.machine, self.options, compile_kernel)
            return NativeRunner(loops, linker.link(loops.main))


class Compilation:
    def __init__(self, module: Module, targets: Sequence[str], options: Options) -> None:
        for target in targets:
            check_target(target)
        self.module, self.targets, self.options = module, list(dict.fromkeys(targets)), options
        self._backends: dict[str, Backend] = {}
        self._executables: dict[str, Executable] = {}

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

    def backend(self, target: str) -> Backend:
        if target not in self._backends:
            self._backends[target] = Backend(self.fused, target, self.options)
        return self._backends[target]

    @collector_paused()
    def executable(self, target: str) -> Executable:
        check_target(target)
        if target not in self._executables:
            if target == "cuda" and (missing := why_no_gpu(self.options)):
                raise missing
            if target == "interpreter":
                self._check()
                check_support(self.module, reference.supports)
            runner = Interpreter(self.module) if target == "interpreter" else self.backend(target).runner()
            made_up = partial(self._with_made_up_constants, target)
            self._executables[target] = Executable(self.module, runner, self.options, made_up)
        return self._executables[target]

    @cached_property
    @collector_paused()
    def record(self) -> Record:
        record = Record(self.module, self.targets, [hlo_stage("input", self.module)], problems=[*self.module.problems])
        record.options = _changed(self.options)
        compiled = [target for target in self.targets if target != "interpreter"]
        try:
            if compiled and not record.problems:
                self._record_compilation(record, compiled)
        except HloError as problem:
            record.problems.append(problem)
        if "cuda" in self.targets and (missing := why_no_gpu(self.options)):
            record.problems.append(missing)
        return record

    @property
    def needs_made_up_constants(self) -> bool:
        return bool(left_out_constants(self.module))

    @property
    def is_random(self) -> bool:
        return any(op.opcode in RANDOM for computation in self.module.computations for op in computation.instructions)

    def _record_compilation(self, record: Record, targets: Sequence[str]) -> None:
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
        backends = [self.backend(target) for target in targets]
        schedules = {each.target: each.schedules for each in backends}
        record.kernels += list_kernels(backends[0].buffers, schedules, fused.module)
        record.copies += list_copies(backends[0].buffers, fused.module)
        for backend in backends:
            record.stages += backend.code.stages.values()
            record.llvm_passes[backend.target] = cache(backend.code.llvm_passes)
            record.launches[backend.target] = cache(backend.launches)
            record.memory[backend.target] = cache(partial(memory_of, backend.buffers))
            record.plans[backend.target] = backend.buffers
            record.loops[backend.target] = partial(getattr, backend, "loops")
            record.decisions += backend.decisions()
            if backend.code.can_assemble:
                record.resources[backend.target] = backend.code.resources

    def _with_made_up_constants(self, target: str) -> Executable:
        return Compilation(fill_constants(self.module), [target], self.options).executable(target)

    def _check(self) -> None:
        if self.module.problems:
            raise self.module.problems[0]
        check_size(self.module)
        size_variables(self.module)


def _changed(options: Options) -> dict[str, str]:
    defaults = vars(Options())
    changed = {name: value for name, value in vars(options).items() if value != defaults[name]}
    return {
        name: ",".join(value) if isinstance(value, Mapping | tuple) else str(value) for name, value in changed.items()
    }
