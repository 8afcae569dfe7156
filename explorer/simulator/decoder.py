"""Turns one instruction into a Python function of the threads that run it.

The function registered for an opcode takes the modifiers and operands that it knows. Any left over are an error.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from explorer.base.dtypes import Array
from explorer.base.errors import HloError, Span
from explorer.simulator.memory import GLOBAL_SHIFT, WINDOWS
from explorer.simulator.scope import PtxScope, Symbol
from explorer.simulator.syntax import TYPES, Address, Name, Number, Operand, OperandGroup, PtxInstruction, PtxType
from explorer.simulator.threads import Reach, Register, Threads

Run = Callable[[Threads], None]
Reader = Callable[[Threads], Array]
Writer = Callable[[Threads, Array], None]
Semantics = Callable[["Decoder"], Run]

PRED, B32, U32, S32 = TYPES["pred"], TYPES["b32"], TYPES["u32"], TYPES["s32"]
_SEMANTICS: dict[str, list[tuple[frozenset[str] | None, Semantics]]] = {}


def instruction(*opcodes: str, on: Iterable[str] | None = None) -> Callable[[Semantics], Semantics]:
    """Registers the meaning of opcodes; with `on`, only for those types, which is how `add.s32` and `add.f32` part."""

    def register(semantics: Semantics) -> Semantics:
        for opcode in opcodes:
            _SEMANTICS.setdefault(opcode, []).append((frozenset(on) if on else None, semantics))
        return semantics

    return register


class Decoder:
    def __init__(self, source: PtxInstruction, scope: PtxScope, carry: Register) -> None:
        self.source = source
        self.scope = scope
        self.carry = carry
        self.opcode, *self.modifiers = source.mnemonic.split(".")
        self.operands = source.operands[::-1]
        self.reads: list[Register] = []
        self.writes: list[Register] = []
        self.members: Reader | None = None
        """The mask of the warp's threads that must arrive before the instruction can run."""
        self.fences = Reach.NONE

    def decode(self) -> Run:
        if self.opcode not in _SEMANTICS:
            raise HloError(f"the simulator does not know the instruction `{self.opcode}`", self._span_of(0))
        for types, semantics in _SEMANTICS[self.opcode]:
            if types is None or types.intersection(self.modifiers):
                run = semantics(self)
                self.finish()
                return run
        raise self.error(f"the simulator does not know `{self.opcode}` on this type")

    def finish(self) -> None:
        if self.modifiers:
            words = self.source.mnemonic.split(".")
            span = self._span_of(len(words) - 1 - words[::-1].index(self.modifiers[0]))
            raise HloError(f"the simulator does not know `.{self.modifiers[0]}` on this `{self.opcode}`", span)
        if self.operands:
            raise HloError(f"`{self.source.mnemonic}` has too many operands", self.operands[-1].span)

    def _span_of(self, position: int) -> Span:
        words, span = self.source.mnemonic.split("."), self.source.span
        start = span.start + sum(len(word) + 1 for word in words[:position])
        return Span(span.source, start - bool(position), start + len(words[position]))

    def error(self, cause: str) -> HloError:
        return HloError(cause, self.source.span)

    # Modifiers

    def option(self, *choices: str) -> str:
        """The first modifier that is one of these, or "" if there is none."""
        for modifier in self.modifiers:
            if modifier in choices:
                self.modifiers.remove(modifier)
                return modifier
        return ""

    def flag(self, name: str) -> bool:
        return bool(self.option(name))

    def choice(self, *choices: str) -> str:
        if found := self.option(*choices):
            return found
        raise self.error(f"the simulator knows `{self.source.mnemonic}` only with ." + " or .".join(choices))

    def type(self, *choices: str) -> PtxType:
        return TYPES[self.choice(*choices)]

    # Operands

    def next(self) -> Operand:
        if not self.operands:
            raise self.error(f"`{self.source.mnemonic}` has too few operands")
        return self.operands.pop()

    def next_is(self, bracket: str) -> bool:
        return bool(self.operands) and isinstance(group := self.operands[-1], OperandGroup) and group.bracket == bracket

    def group(self, count: int | None = None, bracket: str = "{") -> list[Operand]:
        operand = self.next()
        items = operand.items if isinstance(operand, OperandGroup) and operand.bracket == bracket else [operand]
        if count is not None and len(items) != count:
            raise HloError(f"expected {count} operands here, but found {len(items)}", operand.span)
        return items

    def integer(self) -> int:
        operand = self.next()
        if not isinstance(operand, Number) or not isinstance(operand.value, int):
            raise HloError("the simulator needs a literal integer here", operand.span)
        return operand.value

    def _register(self, operand: Operand, type: PtxType, wider: bool) -> Register:
        register = self.scope.find(operand) if isinstance(operand, Name) and not operand.offset else None
        if not isinstance(register, Register):
            raise HloError("expected a register", operand.span)
        fits = register.type.bytes == type.bytes or (wider and register.type.bytes > type.bytes)
        if not fits or (register.type is PRED) != (type is PRED):
            raise HloError(f"{register.name} is .{register.type.name}, but .{type.name} is needed", operand.span)
        return register

    def read(self, type: PtxType, operand: Operand | None = None, wider: bool = False) -> Reader:
        """With `wider`, a larger register gives its low bits, as `ld`, `st` and `cvt` allow."""
        operand, dtype = operand or self.next(), type.numpy
        if isinstance(operand, Number):
            return _always(literal(operand, type))
        if isinstance(operand, Name) and isinstance(symbol := self.scope.find(operand), Symbol):
            if symbol.address >> type.bits:
                raise HloError(f"the address of {operand.text} does not fit in .{type.name}", operand.span)
            return _always(literal(Number(operand.span, symbol.address + operand.offset), type))
        register = self._register(operand, type, wider)
        self.reads.append(register)
        if isinstance(operand, Name) and operand.negated:
            if type is not PRED:
                raise HloError("only a predicate can be negated", operand.span)
            return lambda threads: ~threads[register]
        if register.type.bytes > type.bytes:
            whole, part = register.type.raw, type.raw
            return lambda threads: threads[register].view(whole).astype(part).view(dtype)
        return lambda threads: value if (value := threads[register]).dtype is dtype else value.view(dtype)

    def destination(self, type: PtxType, operand: Operand | None = None, wider: bool = False) -> Register:
        operand = operand or self.next()
        is_sink = isinstance(operand, Name) and operand.text == "_"
        register = Register("_", type) if is_sink else self._register(operand, type, wider)
        if register.special:
            raise HloError(f"{register.name} cannot be written", operand.span)
        self.writes.append(register)
        return register

    def write(self, type: PtxType, operand: Operand | None = None) -> Writer:
        """The destination of `ld` or `cvt`. A register larger than the type is filled by sign or by zeros."""
        register = self.destination(type, operand, wider=True)
        part, whole = type.numpy if type.is_signed else type.raw, register.type.raw

        def write(threads: Threads, value: Array) -> None:
            threads[register] = value if value.itemsize == whole.itemsize else value.view(part).astype(whole)

        return write

    def address(self, space: str) -> Reader:
        """Reads `[base+offset]` as int64."""
        operand = self.next()
        if not isinstance(operand, Address):
            raise HloError("expected an address in square brackets", operand.span)
        base, signed = operand.base, TYPES["s64"]
        if isinstance(base, Number):
            return self.read(signed, base)
        found = self.scope.find(base)
        if isinstance(found, Symbol):
            if space not in ("generic", found.space):
                raise HloError(f"{base.text} is in .{found.space}, not in .{space}", base.span)
            window = WINDOWS.get(found.space, 0) << GLOBAL_SHIFT if space == "generic" else 0
            return self.read(signed, Number(base.span, window + found.address + base.offset))
        type = U32 if found.type.bytes == 4 else signed
        start, offset = self.read(type, Name(base.span, base.text)), literal(Number(base.span, base.offset), type)
        if type is U32:
            return lambda threads: (start(threads) + offset).astype(np.int64)
        return (lambda threads: start(threads) + offset) if base.offset else start

    def compute(self, function: Callable[..., Any], result: PtxType, *sources: PtxType) -> Run:
        """`destination = function(*sources)`. A packed type is worked on one element at a time."""
        target = self.destination(result)
        readers = [self.read(type) for type in sources]
        if result.count > 1 and all(type is result for type in sources):
            function = _each_element(function, result)

        def any_arity(threads: Threads) -> None:
            threads[target] = function(*[read(threads) for read in readers])

        def binary(threads: Threads) -> None:
            threads[target] = function(first(threads), second(threads))

        first, second = readers[0], readers[-1]
        return binary if len(readers) == 2 else any_arity


def literal(number: Number, type: PtxType) -> Array:
    value = number.value
    if type is PRED:
        return np.array([bool(value)])
    if isinstance(value, int):
        if type.name in ("f32", "f64"):
            raise HloError(f"an integer cannot stand for a .{type.name}", number.span, f"Write: {value}.0")
        return np.array([value % (1 << type.bits)], type.raw).view(type.numpy)
    if type.is_float and type.count == 1:
        with np.errstate(all="ignore"):
            return np.array([value]).astype(type.element)
    if value.itemsize != type.bytes:
        raise HloError(f"this number does not have the {type.bits} bits of .{type.name}", number.span)
    return np.array([value]).view(type.numpy)


def _always(value: Array) -> Reader:
    return lambda threads: value


def unpack(packed: Array, element: np.dtype[Any]) -> list[Array]:
    """The elements of each value, the least significant first."""
    return list(packed.view(element).reshape(len(packed), -1).T.copy())


def pack(elements: list[Array]) -> Array:
    size = elements[0].itemsize
    rows = np.empty((max(map(len, elements)), len(elements)), f"u{size}")
    for column, element in enumerate(elements):
        rows[:, column] = element.view(rows.dtype)
    total = size * len(elements)
    return rows.reshape(-1).view(f"u{total}" if total <= 8 else f"V{total}")


def _each_element(function: Callable[..., Array], type: PtxType) -> Callable[..., Array]:
    return lambda *values: pack([function(*parts) for parts in zip(*(unpack(v, type.element) for v in values))])
