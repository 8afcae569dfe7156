"""The stages that only a GPU has: the link with libdevice, PTX, and SASS where NVIDIA's tools are installed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial

from explorer.base.symbolic import estimate
from explorer.compiler.llvm import libdevice
from explorer.compiler.llvm.emit import plain_symbol
from explorer.compiler.llvm.joining import join_ptx
from explorer.compiler.stages.callers import credit_callers
from explorer.compiler.stages.code import CodeStages
from explorer.compiler.stages.sass import sass_lines
from explorer.record.record import KernelResources
from explorer.record.stage import Line, Stage
from explorer.runtime.cuda import toolkit


class GpuStages(CodeStages):
    compiles_host = False  # Python takes its steps

    @property
    def can_assemble(self) -> bool:
        return toolkit.find_program("ptxas") is not None

    def resources(self) -> list[KernelResources]:
        found = []
        for function, kernel in self.code.loops.kernels.items():
            used, threads = self._assembled.kernels[plain_symbol(function)], estimate(function.extent("thread") or 1)
            room = toolkit.occupancy(self.code.machine.processor, used.registers, used.shared, threads)
            sizes = used.registers, used.shared, used.stack, used.spill_stores, used.spill_loads
            found.append(KernelResources(kernel, function.name, threads, *sizes, room.fraction, room.limited_by))
        return found

    def _from_llvm(self) -> Iterator[Stage]:
        if self._is_linked:
            yield self._llvm("llvm-linked", self._linked)
        yield self._llvm("llvm-optimised", partial(self._outputs, 0))
        yield self._stage("ptx", "ptx", lambda: self._credited(self._assembly(join_ptx(self._outputs(1)))))
        if self.can_assemble and toolkit.find_program("nvdisasm"):
            yield self._stage("sass", "sass", self._sass)

    @property
    def _is_linked(self) -> bool:
        return self.code.options.math == "libdevice"

    def _credited(self, lines: Iterable[Line]) -> Iterable[Line]:
        return credit_callers(lines) if self._is_linked else lines

    def _libraries(self, texts: Sequence[str]) -> list[tuple[str, ...]]:
        library = toolkit.find_libdevice() if self._is_linked else None
        return libdevice.slices_for(texts, library, self.code.machine) if library else super()._libraries(texts)

    def _linked(self) -> list[str]:
        """A kernel that calls nothing stays as it was."""
        return [
            made[2].decode() if made[2:] else emitted.text for made, (emitted, _) in zip(self._texts, self._emitted)
        ]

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
