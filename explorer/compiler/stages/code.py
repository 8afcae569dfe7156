"""The stages below HLO, for one target. LLVM runs only when a stage needs it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Protocol

from explorer.base.errors import HloError
from explorer.base.options import Options
from explorer.base.targets import Target
from explorer.compiler.llvm.compiler import Job, Output, compile_all
from explorer.compiler.llvm.emit import Emitted, emit, plain_symbol
from explorer.compiler.loops.ir import Function
from explorer.compiler.loops.machine import Machine
from explorer.compiler.lower.host import Lowered, Taker
from explorer.compiler.plan.buffers import BufferPlan
from explorer.compiler.stages import listings
from explorer.compiler.stages.llvm_log import LogReader
from explorer.record.llvm_passes import LlvmPasses
from explorer.record.record import KernelResources
from explorer.record.stage import Line, Stage, StageKind
from explorer.runtime.cuda.program import DeviceProgram

_MOST_INSTRUCTIONS_WATCHED = 10_000  # LLVM prints the whole kernel after each of some hundred passes


class CodegenSteps(Protocol):
    """What `pipeline.Codegen` makes. The mappings lead from each function as it was lowered to its later form."""

    target: Target
    machine: Machine
    options: Options

    @property
    def buffers(self) -> BufferPlan: ...
    @property
    def loops(self) -> Lowered: ...
    @property
    def vectorised(self) -> Mapping[Function, Function]: ...
    @property
    def expanded(self) -> Mapping[Function, Function]: ...
    @property
    def device_program(self) -> DeviceProgram: ...
    def lower(self, take: Taker | None = None, apart: bool = False) -> Lowered: ...


class CodeStages:
    """As they are for a CPU. `gpu/stages.py` adds what a GPU has."""

    compiles_host = True

    def __init__(self, code: CodegenSteps) -> None:
        self.code = code

    @cached_property
    def stages(self) -> dict[str, Stage]:
        code = self.code
        stages = [
            self._stage("buffers", "buffers", lambda: listings.buffer_lines(code.buffers)),
            self._stage("loops", "loops", lambda: self._loops({function: function for function in code.loops.kernels})),
            self._stage("vectorised", "loops", lambda: self._loops(code.vectorised)),
            self._llvm("llvm", lambda: [emitted.text for emitted, _ in self._emitted]),
            *self._from_llvm(),
        ]
        return {stage.name: stage for stage in stages}

    @property
    def can_assemble(self) -> bool:
        """Whether a tool is at hand that tells the `resources` of each kernel."""
        return False

    def resources(self) -> list[KernelResources]:
        return []

    def llvm_passes(self, kernel: str) -> LlvmPasses:
        """Compiles the kernel again, and watches."""
        code, reader = self.code, LogReader(kernel)
        functions = [function for function, name in code.loops.kernels.items() if name == kernel]
        emitted = [emit(code.expanded[function], code.machine) for function in functions]
        if (lines := sum(each.text.count("\n  ") for each in emitted)) > _MOST_INSTRUCTIONS_WATCHED:
            raise HloError(
                f"{kernel} has {lines:,} LLVM instructions, and the limit is {_MOST_INSTRUCTIONS_WATCHED:,}",
                hint="The diff of the optimised IR shows what the passes did together.",
            )
        for function, each, log in zip(functions, emitted, self._compile(emitted, "passes")):
            reader.read(plain_symbol(function), log, each.locations)
        return reader.result(code.options.llvm_level)

    def _from_llvm(self) -> Iterator[Stage]:
        yield self._llvm("llvm-optimised", partial(self._outputs, 0))
        yield self._stage("asm", "asm", lambda: self._assembly(self._outputs(1)))

    def _stage(self, name: str, kind: StageKind, lines: Callable[[], Iterable[Line]]) -> Stage:
        return Stage(name, kind, str(self.code.target), lambda: list(lines()))

    def _llvm(self, name: str, texts: Callable[[], list[str]]) -> Stage:
        return self._stage(name, "llvm", lambda: self._credited(listings.llvm_lines(texts(), self._emitted)))

    def _credited(self, lines: Iterable[Line]) -> Iterable[Line]:
        """With the code of a library led back to the op that calls it."""
        return lines

    def _loops(self, forms: Mapping[Function, Function]) -> Iterator[Line]:
        lowered = self.code.loops
        kernels: dict[Function, str | None] = {forms[function]: name for function, name in lowered.kernels.items()}
        return listings.loop_lines(kernels | {lowered.main: None})

    @cached_property
    def _emitted(self) -> list[tuple[Emitted, str | None]]:
        code, lowered = self.code, self.code.loops
        functions = [(code.expanded[function], name) for function, name in lowered.kernels.items()]
        host = [(lowered.main, None)] if self.compiles_host else []
        return [(emit(function, code.machine), name) for function, name in [*functions, *host]]

    @cached_property
    def _texts(self) -> list[tuple[bytes, ...]]:
        return self._compile([emitted for emitted, _ in self._emitted], "text")

    def _compile(self, functions: Sequence[Emitted], output: Output) -> list[tuple[bytes, ...]]:
        machine, level = self.code.machine, self.code.options.llvm_level
        texts = [emitted.text for emitted in functions]
        jobs = [Job.of(text, machine, level, output, own) for text, own in zip(texts, self._libraries(texts))]
        return compile_all(jobs)

    def _libraries(self, texts: Sequence[str]) -> list[tuple[str, ...]]:
        """The modules that each is linked with."""
        return [()] * len(texts)

    def _outputs(self, number: int) -> list[str]:
        """Of each function: 0 is its optimised IR, and 1 its assembly."""
        return [made[number].decode() for made in self._texts]

    def _assembly(self, texts: Iterable[str]) -> Iterator[Line]:
        for text, (emitted, kernel) in zip(texts, self._emitted):
            yield from listings.assembly_lines(text, emitted, kernel)
