"""Finds the part of an instruction's text that a fault is about. Parsing keeps only the span of the whole."""

from __future__ import annotations

import re

from explorer.base.errors import HloError, Span
from explorer.hlo.ir import Instruction
from explorer.hlo.rules.check import Fault
from explorer.hlo.scanner import Scanner

_HEAD = re.compile(r"(?:[^\s=(\[]++\s*+=\s*+)?(.*?)\s*+(?<![\w-])((?!b\()[A-Za-z][\w-]*+)\s*+(?=\()", re.DOTALL)
_UP_TO_BRACKET = re.compile(r"(?:/\*.*?\*/|[^,()\[\]{}])++")
_LAST_NAME = re.compile(r"%?[\w.\-]++\s*+\Z")


def located(fault: Fault, instruction: Instruction | None, fallback: Span | None = None) -> HloError:
    return HloError(fault.cause, place(instruction, fault.at) if instruction else fallback, fault.hint)


def place(instruction: Instruction, at: int | str | None = None) -> Span | None:
    """The span of an operand by number, of an attribute by name, of the "shape", or else of the opcode."""
    span = instruction.span
    head = span and _HEAD.match(span.source.text, span.start, span.end)
    if not span or not head:
        return span
    scanner = Scanner(span.source, head.end(), span.end)
    found: tuple[int, int] | None = None
    try:
        if isinstance(at, int):
            found = _operand(scanner, at)
        elif at == "shape":
            found = head.span(1) if head[1] else None
        elif at:
            found = _attribute(scanner, at)
    except HloError:
        return span  # a pass made this instruction, and the text is another's
    return Span(span.source, *(found or head.span(2)))


def _operand(scanner: Scanner, k: int) -> tuple[int, int] | None:
    def one() -> tuple[int, int]:
        start = scanner.skip()
        while not (scanner.sees(",") or scanner.sees(")")):
            if not scanner.match(_UP_TO_BRACKET):
                scanner.bracketed()
        name = _LAST_NAME.search(scanner.text, start, scanner.position)
        return (name.start(), name.start() + len(name[0].rstrip())) if name else (start, scanner.position)

    operands = scanner.listed("(", one)
    return operands[k] if k < len(operands) else None


def _attribute(scanner: Scanner, wanted: str) -> tuple[int, int] | None:
    scanner.bracketed()
    while scanner.accept(","):
        name, span = scanner.name("an attribute")
        scanner.expect("=")
        scanner.raw_value()
        if name == wanted:
            return span.start, scanner.position
    return None
