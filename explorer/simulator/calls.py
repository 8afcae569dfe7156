"""How the arguments and results of an inlined call get between the caller and the callee."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from explorer.base.errors import HloError
from explorer.simulator.access import MemoryAccess
from explorer.simulator.decoder import Decoder, Reader, Writer
from explorer.simulator.scope import PtxScope, Symbol
from explorer.simulator.syntax import Name, Operand, PtxVariable
from explorer.simulator.threads import Register, Threads

Place = Register | Symbol


@dataclass(slots=True)
class Copies:
    """One direction. `registers` are those of the callee's that take part."""

    pairs: list[tuple[Reader, Writer]] = field(default_factory=list)
    registers: list[Register] = field(default_factory=list)

    def __call__(self, threads: Threads) -> None:
        for read, write in self.pairs:
            write(threads, read(threads))


class Passing:
    """Either side may be a register or a `.param` variable. Where both are variables, they are one."""

    def __init__(self, d: Decoder, scope: PtxScope, allocate: Callable[[PtxVariable], Symbol]) -> None:
        self.d, self.scope, self.allocate = d, scope, allocate
        self.inwards, self.outwards = Copies(), Copies()

    def bind(self, formal: PtxVariable, actual: Operand, is_result: bool) -> None:
        d = self.d
        found = d.scope.find(actual) if isinstance(actual, Name) else None
        given = found if isinstance(found, Symbol) and found.space == "param" else None
        if given and formal.space == "param":
            self.scope.names[formal.name] = given
            return
        if formal.length != 1:
            raise HloError(f"{formal.name} must be passed in a `.param` variable", actual.span)
        own = Register(formal.name, formal.type) if formal.space == "reg" else self.allocate(formal)
        self.scope.names[formal.name] = own
        access = MemoryAccess("param", formal.bytes, d.source.line)
        if is_result:
            read, write = _reader(own, access), _writer(given or d.destination(formal.type, actual), access)
        else:
            read, write = _reader(given, access) if given else d.read(formal.type, actual), _writer(own, access)
        copies = self.outwards if is_result else self.inwards
        copies.pairs.append((read, write))
        if isinstance(own, Register):
            copies.registers.append(own)


def _reader(place: Place, access: MemoryAccess) -> Reader:
    if isinstance(place, Register):
        return lambda threads: threads[place]
    return lambda threads: access.load(threads, np.array([place.address]))


def _writer(place: Place, access: MemoryAccess) -> Writer:
    if isinstance(place, Register):
        return lambda threads, value: threads.__setitem__(place, value)
    return lambda threads, value: access.store(threads, np.array([place.address]), value)
