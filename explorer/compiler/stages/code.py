"""The stages below HLO, for one target. LLVM and ptxas run only when a stage needs them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Protocol

from explorer.base.errors import HloError
from explorer.base.options import Options
from explorer.base.symbolic import evaluate
from explorer.compiler.llvm import libdevice
from explorer.compiler.llvm.compiler import Job, Output, compile_all
from explorer.compiler.llvm.emit import Emitted, emit, plain_symbol
from explorer.compiler.llvm.joining import join_ptx
from explorer.compiler.loops.ir import Function
from explorer.compiler.loops.machine import Machine
from explorer.compiler.lower.host import Lowered
from explorer.compiler.plan.buffers import BufferPlan
from explorer.compiler.stages import listings
from explorer.compiler.stages.callers import credit_callers
from explorer.compiler.stages.llvm_log import LogReader
from explorer.compiler.stages.sass import sass_lines
from explorer.record.llvm_passes import LlvmPasses
from explorer.record.record import Resources
from explorer.record.stage import Line, Stage, StageKind
from explorer.runtime.cuda import toolkit

_MOST_INSTRUCTIONS_WATCHED = 10_000  # LLVM prints the whole kernel after each of some hundred passes


class Code(Protocol):
    """The steps of a back end. The mappings lead from each function as it was lowered to its later form."""

    target: str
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


class CodeStages:
    def __init__(self, code: Code) -> None:
        self.code = code

    @cached_property
    def stages(self) -> dict[str, Stage]:
        code = self.code
        last: StageKind = "ptx" if code.machine.is_gpu else "asm"

        def stage(name: str, kind: StageKind, lines: Callable[[], Iterable[Line]]) -> Stage:
            return Stage(name, kind, code.target, lambda: list(lines()))

        is_linked = code.options.math == "libdevice"
        credited = credit_callers if is_linked else list

        def llvm(name: str, texts: Callable[[], list[str]]) -> Stage:
            return stage(name, "llvm", lambda: credited(listings.llvm_lines(texts(), self._emitted)))

        stages = [
            stage("buffers", "buffers", lambda: listings.buffer_lines(code.buffers)),
            stage("loops", "loops", lambda: self._loops({function: function for function in code.loops.kernels})),
            stage("vectorised", "loops", lambda: self._loops(code.vectorised)),
            llvm("llvm", lambda: [emitted.text for emitted, _ in self._emitted]),
            *([llvm("llvm-linked", self._linked)] if is_linked else []),
            llvm("llvm-optimised", lambda: [texts[0].decode() for texts in self._texts]),
            stage(last, last, lambda: credited(self._assembly())),
        ]
        if self.can_assemble and toolkit.find_program("nvdisasm"):
            stages.append(stage("sass", "sass", self._sass))
        return {stage.name: stage for stage in stages}

    @property
    def can_assemble(self) -> bool:
        return self.code.machine.is_gpu and toolkit.find_program("ptxas") is not None

    def resources(self) -> list[Resources]:
        found = []
        for function, kernel in self.code.loops.kernels.items():
            used, threads = (
                self._assembled.kernels[plain_symbol(function)],
                evaluate(function.extent("thread") or 1, {}),
            )
            room = toolkit.occupancy(self.code.machine.processor, used.registers, used.shared, threads)
            sizes = used.registers, used.shared, used.stack, used.spill_stores, used.spill_loads
            found.append(Resources(kernel, function.name, threads, *sizes, room.fraction, room.limited_by))
        return found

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

    def _loops(self, forms: Mapping[Function, Function]) -> Iterator[Line]:
        lowered = self.code.loops
        kernels: dict[Function, str | None] = {forms[function]: name for function, name in lowered.kernels.items()}
        return listings.loop_lines(kernels | {lowered.main: None})

    @cached_property
    def _emitted(self) -> list[tuple[Emitted, str | None]]:
        """A GPU's host program is not compiled: Python walks it."""
        code, lowered = self.code, self.code.loops
        functions = [(code.expanded[function], name) for function, name in lowered.kernels.items()]
        host = [] if code.machine.is_gpu else [(lowered.main, None)]
        return [(emit(function, code.machine), name) for function, name in [*functions, *host]]

    @cached_property
    def _texts(self) -> list[tuple[bytes, ...]]:
        return self._compile([emitted for emitted, _ in self._emitted], "text")

    def _compile(self, functions: Sequence[Emitted], output: Output) -> list[tuple[bytes, ...]]:
        machine, level = self.code.machine, self.code.options.llvm_level
        texts = [emitted.text for emitted in functions]
        library = toolkit.find_libdevice() if self.code.options.math == "libdevice" else None
        slices = libdevice.slices_for(texts, library, machine) if library else [()] * len(texts)
        return compile_all([Job.of(text, machine, level, output, own) for text, own in zip(texts, slices)])

    def _linked(self) -> list[str]:
        """A kernel that calls nothing stays as it was."""
        return [
            made[2].decode() if made[2:] else emitted.text for made, (emitted, _) in zip(self._texts, self._emitted)
        ]

    def _assembly(self) -> Iterator[Line]:
        texts = [made[1].decode() for made in self._texts]
        for text, (emitted, kernel) in zip(join_ptx(texts) if self.code.machine.is_gpu else texts, self._emitted):
            yield from listings.assembly_lines(text, emitted, kernel)

    @cached_property
    def _assembled(self) -> toolkit.Assembly:
        return toolkit.assemble(self.stages["ptx"].text, self.code.machine.processor)

    def _sass(self) -> Iterator[Line]:
        kernels = {plain_symbol(function): name for function, name in self.code.loops.kernels.items()}
        sections: dict[str, list[toolkit.SassLine]] = {symbol: [] for symbol in kernels}
        for line in toolkit.disassemble(self._assembled.cubin) if kernels else ():
            sections.setdefault(line.kernel, []).append(line)
        for symbol, section in sections.items():
            yield from sass_lines(section, self.stages["ptx"].lines, kernels.get(symbol))
