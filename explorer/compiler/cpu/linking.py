"""Turn a program's loop functions into one library of native code."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from itertools import islice

from explorer.base.errors import HloError
from explorer.compiler.cpu import blas
from explorer.compiler.cpu.threads import runtime_symbols
from explorer.compiler.llvm.compiler import Batch, Job
from explorer.compiler.llvm.emit import emit, plain_symbol
from explorer.compiler.llvm.native import Library, why_foreign
from explorer.compiler.loops import ir
from explorer.compiler.loops.machine import Machine

_MOST_INLINED = 100  # nodes of a kernel
_MOST_OPTIMISED = 500  # launches in `main`; LLVM's time grows faster than a function's length


class Linker:
    """LLVM starts on each kernel as it is added. A kernel is named by its content, so equal ones compile once, in
    this program or in any other.
    """

    def __init__(self, batch: Batch, machine: Machine, level: str | int) -> None:
        self._batch, self._machine, self._level = batch, machine, level
        self._symbols: dict[ir.Function, str] = {}
        self._objects: list[bytes] = []
        self._inlined: dict[ir.Function, ir.Function] = {}

    def add(self, launched: ir.Function, code: ir.Function) -> None:
        """`code` is the final form of a function that `main` launches."""
        if _is_scalar(code):
            self._inlined[launched] = code
            return
        text = emit(code, self._machine, lambda _: "$kernel", readable=False).text
        self._symbols[launched] = symbol = f"kernel_{hashlib.sha256(text.encode()).hexdigest()[:32]}"
        self._batch.add(Job.of(text.replace("$kernel", symbol), self._machine, self._level, "object"))

    def add_object(self, launched: Iterable[ir.Function], code: bytes) -> None:
        """Object code that defines these functions under their own names."""
        self._symbols.update({function: plain_symbol(function) for function in launched})
        self._objects.append(code)

    def link(self, main: ir.Function, imports: Mapping[str, int] = {}) -> Library | HloError:
        """Code that this machine cannot run is compiled all the same, and gives the error that a call will raise.

        `imports` add to the runtime's symbols, or replace them.
        """
        symbols = self._symbols | {main: "main"}
        text = emit(main, self._machine, symbols.__getitem__, readable=False, entry=True, inlined=self._inlined).text
        self._batch.add(Job.of(text, self._machine, self._level if _is_hot(main) else 0, "object"))
        routines = blas.routines(self._symbols)
        objects = [*self._objects, *(code for (code,) in self._batch.finish().values())]
        if refusal := why_foreign(self._machine):
            return refusal
        return Library(objects, {**runtime_symbols(), **routines, **imports}, ["main.packed"])


def _is_scalar(code: ir.Function) -> bool:
    """A few steps on scalars cost less than a call, and far less than a module of their own costs LLVM."""
    nodes = list(islice(ir.walk(code.body), _MOST_INLINED + 1))
    return len(nodes) <= _MOST_INLINED and not any(
        isinstance(node, ir.For | ir.While | ir.Call) or (isinstance(node, ir.Value) and node.type.lanes > 1)
        for node in nodes
    )


def _is_hot(main: ir.Function) -> bool:
    """Optimising takes five times as long, and pays only in a loop whose kernels are too small to be shared out."""

    def launched(*blocks: ir.Block) -> list[ir.Function]:
        return [node.function for block in blocks for node in ir.walk(block) if isinstance(node, ir.Launch)]

    loops = (node for node in ir.walk(main.body) if isinstance(node, ir.While))
    return len(launched(main.body)) <= _MOST_OPTIMISED and any(
        all(function.extent("task") is None for function in launched(*loop.blocks)) for loop in loops
    )
