"""A module as our compiler compiles it, for any number of targets, and the record of that."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from functools import cache, cached_property, partial

from explorer import reference
from explorer.base.errors import HloError
from explorer.base.options import Options
from explorer.compiler.llvm.compiler import start_worker
from explorer.compiler.passes.driver import Outcome
from explorer.compiler.passes.effects import RANDOM
from explorer.compiler.passes.inline import check_size
from explorer.compiler.pipeline import Codegen, run_passes
from explorer.compiler.plan.outlining import FusedModule, fuse
from explorer.compiler.plan.support import check_support
from explorer.compiler.stages.kernels import list_copies, list_kernels, unfused_edges
from explorer.compiler.stages.memory import memory_of
from explorer.hlo.builder import Names
from explorer.hlo.collector import collector_paused
from explorer.hlo.ir import Module
from explorer.hlo.left_out import left_out_constants
from explorer.hlo.sizes import size_variables
from explorer.record.record import PassRun, Record
from explorer.record.stage import hlo_stage
from explorer.reference.made_up.constants import fill_constants
from explorer.runtime.executable import Executable, Interpreter
from explorer.runtime.machines import check_target, why_no_gpu


class Compilation:
    def __init__(self, module: Module, targets: Sequence[str], options: Options) -> None:
        for target in targets:
            check_target(target)
        self.module, self.targets, self.options = module, list(dict.fromkeys(targets)), options
        self._codegens: dict[str, Codegen] = {}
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

    def codegen(self, target: str) -> Codegen:
        if target not in self._codegens:
            self._codegens[target] = Codegen(self.fused, target, self.options)
        return self._codegens[target]

    @collector_paused()
    def executable(self, target: str) -> Executable:
        check_target(target)
        if target not in self._executables:
            if target == "cuda" and (missing := why_no_gpu(self.options)):
                raise missing
            if target == "interpreter":
                self._check()
                check_support(self.module, reference.supports)
            runner = Interpreter(self.module) if target == "interpreter" else self.codegen(target).runner()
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
        codegens = [self.codegen(target) for target in targets]
        schedules = {each.target: each.schedules for each in codegens}
        record.kernels += list_kernels(codegens[0].buffers, schedules, fused.module)
        record.copies += list_copies(codegens[0].buffers, fused.module)
        for codegen in codegens:
            record.stages += codegen.code.stages.values()
            record.llvm_passes[codegen.target] = cache(codegen.code.llvm_passes)
            record.launches[codegen.target] = cache(codegen.launches)
            record.memory[codegen.target] = cache(partial(memory_of, codegen.buffers))
            record.memory_at[codegen.target] = partial(memory_of, codegen.buffers)
            record.decisions += codegen.decisions()
            if codegen.code.can_assemble:
                record.resources[codegen.target] = codegen.code.resources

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
