"""What XLA dumps only at a price. It compiles the program again for it, when it is first asked for.

XLA:CPU's threads can corrupt the heap while they dump MLIR. The reasons for not fusing come with a drawing of the
graph for every decision, which takes time quadratic in its size, and again for each later pass that is dumped.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache

from explorer.base.errors import HloError
from explorer.base.provenance import Lineage
from explorer.hlo.ir import Module, count_instructions
from explorer.record.record import Record, Unfused
from explorer.record.stage import Line, Stage
from explorer.system.scratch import Scratch
from explorer.xla.compiling import CompileJob
from explorer.xla.dump import read_dump
from explorer.xla.options import XlaOptions
from explorer.xla.placement import dump_job

_MOST_FOR_TWO_COMPILES = 200  # instructions
_MOST_FOR_ONE_COMPILE = 50  # instructions. At 180, the first compile takes 10 s with the reasons, and two take 4 s
_REASONS = "xla_dump_fusion_visualization"
_MOST_KERNELS = 160
_ALL_MLIR: XlaOptions = {"xla_dump_emitter_re": "mlir-fusion|triton-fusion", _REASONS: False}


def has_cheap_reasons(record: Record) -> bool:
    """Or else they wait until the user asks. The first view of a sharded program has its collectives to wait for."""
    most = _MOST_FOR_ONE_COMPILE if record.partitions > 1 else _MOST_FOR_TWO_COMPILES
    return count_instructions(record.module) <= most


def with_cheap_reasons(module: Module, options: XlaOptions) -> XlaOptions:
    """The options of the first compile, which gives the reasons too if the module is small."""
    return {**options, _REASONS: count_instructions(module) <= _MOST_FOR_ONE_COMPILE and options.get(_REASONS, True)}


def complete(record: Record, job: CompileJob) -> None:
    """Adds what the record lacks. XLA made it from this job, whose options are the user's."""
    names, options = [stage.name for stage in record.stages], job.options
    again = _Again.of(record, job)
    record.notes[:] = [note for note in record.notes if "xla_dump_emitter_re" not in note and _REASONS not in note]
    if "llvm" in names and (job.site.target.on_cpu or job.site.target.on_gpu):
        at = names.index("llvm")  # the first compile has only Triton's MLIR, and the second all of it
        record.stages[at - ("mlir" in names) : at] = [Stage("mlir", "mlir", record.stages[at].target, again.mlir)]
    if not record.kernels or count_instructions(record.module) <= _MOST_FOR_ONE_COMPILE:
        return
    if options.get(_REASONS, len(record.kernels) <= _MOST_KERNELS):
        record.unfused = cache(again.unfused)
    elif _REASONS not in options:
        record.notes.append(
            f"For {len(record.kernels):,} kernels, XLA can take minutes to give its reasons for not fusing. "
            f"Explore a part of the function, or ask for them with {_REASONS}=True."
        )


def with_constants(record: Record, job: CompileJob) -> Module:
    """XLA's last module with the data of its large constants, which would make every file of the first dump huge."""
    return _Again.of(record, job).last_module()


@dataclass(frozen=True, eq=False)
class _Again:
    job: CompileJob
    kernels: Mapping[str, Lineage]
    fused: Module | None

    @staticmethod
    def of(record: Record, job: CompileJob) -> _Again:
        return _Again(job, {kernel.name: kernel.lineage for kernel in record.kernels}, record.fused)

    def last_module(self) -> Module:
        with self._record({"xla_dump_large_constants": True, _REASONS: False}, on_one_core=False) as record:
            return record.fused or record.module

    def mlir(self) -> list[Line]:
        with self._record(_ALL_MLIR, on_one_core=self.job.site.target.on_cpu) as record:
            lines = next((stage.lines for stage in record.stages if stage.name == "mlir"), [])
            first = {(op.name, op.opcode): op.lineage for op in self.fused.instructions} if self.fused else {}
            second = record.fused.instructions if record.fused else ()
            ours = {op.lineage: first[op.name, op.opcode] for op in second if (op.name, op.opcode) in first}

        def linked(line: Line) -> Line:
            if line.lineage in ours and all(member in ours for member in line.members):
                return line._replace(lineage=ours[line.lineage], members=tuple(ours[x] for x in line.members))
            return Line(line.text, self.kernels[line.kernel] if line.kernel else None, line.kernel, line.noise)

        return list(map(linked, lines)) or [Line("// XLA made none of these kernels through MLIR.")]

    def unfused(self) -> list[Unfused]:
        with self._record({_REASONS: True}, on_one_core=False) as record:
            ours = {kernel.lineage: self.kernels[kernel.name] for kernel in record.kernels}
            return [replace(x, producer=ours[x.producer], consumer=ours[x.consumer]) for x in record.unfused()]

    @contextlib.contextmanager
    def _record(self, wanted: XlaOptions, on_one_core: bool) -> Iterator[Record]:
        with Scratch() as folder:
            options = {**self.job.options, **wanted, "xla_dump_hlo_as_text": True}
            dump_job(self.job._replace(options=options), folder, on_one_core)
            record = read_dump(folder)
            if {kernel.name for kernel in record.kernels} != self.kernels.keys():
                raise HloError("this needs a second compile, in which XLA made other kernels than in the first")
            yield record
