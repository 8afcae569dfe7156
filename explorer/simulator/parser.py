"""PTX text to a syntax tree. What an instruction means is left to `instructions/`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from explorer.base.errors import HloError, Source, Span
from explorer.simulator import syntax

MAX_NESTING = 64

_TOKEN = re.compile(
    r"""(?:\s+|//[^\n]*|/\*.*?\*/|\.(?:loc|file)\s[^\n]*|[\u00a0\0])*
    (  "[^"\n]*"
     | (?:\d+\.\d*|\d+(?=[eE]))(?:[eE][-+]?\d+)?
     | \.\w+
     | [\w%$]+(?:(?:\.|::)\w+)*
     | /\* | . | \Z)""",
    re.VERBOSE | re.DOTALL | re.ASCII,
)
_IDENTIFIER = re.compile(r"[A-Za-z_%$][\w%$]*", re.ASCII)
_INTEGER = re.compile(
    r"(?:0[xX](?P<x>[\da-fA-F]{1,16})|0[bB](?P<b>[01]{1,64})|(?P<o>0[0-7]{0,22})|(?P<d>[1-9]\d{0,19}))U?"
)
_FLOAT_BITS = re.compile(r"0[fF][\da-fA-F]{8}|0[dD][\da-fA-F]{16}")
_DECIMAL = re.compile(r"\d+(?:\.\d*(?:[eE][-+]?\d+)?|[eE][-+]?\d+)")
_RADIX = {"x": 16, "b": 2, "o": 8, "d": 10}
_SPACES = (".reg", ".param", ".local", ".shared", ".global", ".const")
_LINKAGES = (".visible", ".extern", ".weak", ".common")
_TUNING = (".maxntid", ".reqntid", ".minnctapersm", ".maxnctapersm", ".maxnreg", ".noreturn")

T = TypeVar("T")


def parse(text: str, name: str = "PTX") -> syntax.PtxModule:
    return _Parser(Source(text, name)).module()


class _Parser:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.matches: Iterator[re.Match[str]] = _TOKEN.finditer(source.text)
        self.token, self.start, self.previous_end = "", 0, 0
        self.line, self.line_counted_to = 1, 0
        self.advance()

    def advance(self) -> str:
        token = self.token
        self.previous_end = self.start + len(token)
        if match := next(self.matches, None):
            self.token, self.start = match[1], match.start(1)
        if self.token == "/*":
            raise HloError("this comment is never closed", self.here())
        return token

    def accept(self, token: str) -> bool:
        return self.token == token and bool(self.advance())

    def expect(self, token: str) -> None:
        if not self.accept(token):
            raise self.unexpected(f"`{token}`")

    def here(self) -> Span:
        return Span(self.source, self.start, self.start + len(self.token))

    def since(self, start: int) -> Span:
        return Span(self.source, start, self.previous_end)

    def unexpected(self, wanted: str) -> HloError:
        found = f"`{self.token[:40]}`" if self.token else "the end of the text"
        return HloError(f"expected {wanted}, but found {found}", self.here())

    def separated(self, item: Callable[[], T], close: str) -> list[T]:
        items = [] if self.token == close else [item()]
        while self.accept(","):
            items.append(item())
        self.expect(close)
        return items

    def identifier(self) -> str:
        if not _IDENTIFIER.fullmatch(self.token):
            raise self.unexpected("a name")
        return self.advance()

    def integer(self) -> int:
        match = _INTEGER.fullmatch(self.token)
        if not match or not match.lastgroup:
            raise self.unexpected("an integer")
        self.advance()
        return int(match[match.lastgroup], _RADIX[match.lastgroup])

    def module(self) -> syntax.PtxModule:
        module = syntax.PtxModule()
        while self.token:
            if self.accept(".version"):
                module.version = float(self.number().value)
            elif self.accept(".target"):
                module.target = self.identifier()
                while self.accept(","):
                    self.identifier()
            elif self.accept(".address_size"):
                span = self.here()
                if self.integer() != 64:
                    raise HloError("the simulator runs only PTX with 64-bit addresses", span)
            elif self.accept(".section"):
                self.skip_past("}")
            elif self.accept(".pragma"):
                self.skip_past(";")
            elif self.token in _LINKAGES:
                self.advance()
            elif self.token in (".entry", ".func"):
                self.add_function(module, self.function())
            elif self.token in (".global", ".const", ".shared"):
                module.variables += self.declaration()
            else:
                raise self.unexpected("a PTX directive such as `.version` or `.entry`")
        return module

    def add_function(self, module: syntax.PtxModule, function: syntax.PtxFunction) -> None:
        earlier = module.functions.get(function.name)
        if not (earlier and earlier.body):
            module.functions[function.name] = function
        elif function.body:
            raise HloError(f"{function.name} is defined twice", function.span)

    def skip_past(self, token: str) -> None:
        while self.token and self.token != token:
            self.advance()
        self.expect(token)

    def function(self) -> syntax.PtxFunction:
        is_kernel = self.advance() == ".entry"
        results = self.separated(self.parameter, ")") if self.accept("(") else []
        span, name = self.here(), self.identifier()
        parameters = self.separated(self.parameter, ")") if self.accept("(") else []
        directives: dict[str, list[int]] = {}
        while self.token in (*_TUNING, ".pragma"):
            directive = self.advance()[1:]
            if directive == "pragma":
                self.skip_past(";")
            elif directive != "noreturn":
                directives[directive] = [self.integer()]
                while self.accept(","):
                    directives[directive].append(self.integer())
        body = None if self.accept(";") else self.body(0)
        return syntax.PtxFunction(span, name, is_kernel, results, parameters, directives, body)

    def parameter(self) -> syntax.PtxVariable:
        if self.token not in (".param", ".reg"):
            raise self.unexpected("`.param`")
        return self.declarator(*self.qualifiers())

    def declaration(self) -> list[syntax.PtxVariable]:
        qualifiers = self.qualifiers()
        return self.separated(lambda: self.declarator(*qualifiers), ";")

    def qualifiers(self) -> tuple[str, str, int]:
        space, type_name, alignment, is_pointer = self.advance()[1:], "", 1, False
        while self.token.startswith("."):
            if self.accept(".align"):
                stated = self.integer()
                alignment = alignment if is_pointer else stated  # After .ptr it describes what is pointed at.
            elif self.token[1:] in syntax.TYPES and not type_name:
                type_name = self.advance()[1:]
            elif self.token == ".ptr" or (is_pointer and self.token in _SPACES):
                is_pointer = bool(self.advance())
            else:
                raise HloError(f"the simulator does not know `{self.token}` in a declaration", self.here())
        if not type_name:
            raise self.unexpected("a type")
        return space, type_name, max(alignment, syntax.TYPES[type_name].bytes)

    def declarator(self, space: str, type_name: str, alignment: int) -> syntax.PtxVariable:
        variable = syntax.PtxVariable(self.here(), space, syntax.TYPES[type_name], self.identifier(), alignment)
        if self.accept("<"):
            variable.numbered = self.integer()
            self.expect(">")
        while self.accept("["):
            variable.length = None if self.token == "]" else self.integer() * (variable.length or 1)
            self.expect("]")
        if self.accept("="):
            variable.initial = self.separated(self.initial, "}") if self.accept("{") else [self.initial()]
            variable.length = variable.length or len(variable.initial)
            if len(variable.initial) > variable.length or space not in ("global", "const"):
                raise HloError(f"{variable.name} cannot hold these initial values", variable.span)
        return variable

    def initial(self) -> syntax.Operand:
        if not self.accept("generic"):
            return self.atom()
        self.expect("(")
        name = syntax.Name(self.here(), self.identifier())
        self.expect(")")
        name.offset = self.offset()
        return name

    def body(self, depth: int) -> syntax.Body:
        if depth > MAX_NESTING:
            raise HloError(f"braces are nested more than {MAX_NESTING} deep", self.here())
        self.expect("{")
        body = syntax.Body()
        while not self.accept("}"):
            if self.token == "{":
                body.statements.append(self.body(depth + 1))
            elif self.token in _SPACES:
                body.statements += self.declaration()
            elif self.accept(".pragma"):
                self.skip_past(";")
            else:
                body.statements.append(self.statement())
        return body

    def statement(self) -> syntax.PtxInstruction | syntax.Label:
        guard = self.name() if self.accept("@") else None
        if not _IDENTIFIER.match(self.token):
            raise self.unexpected("an instruction")
        span, mnemonic = self.here(), self.advance()
        if not guard and self.accept(":"):
            if self.token in (".branchtargets", ".callprototype", ".calltargets"):
                return self.jump_table(span, mnemonic)
            return syntax.Label(span, mnemonic)
        self.line += self.source.text.count("\n", self.line_counted_to, span.start)
        self.line_counted_to = span.start
        return syntax.PtxInstruction(span, self.line, mnemonic, self.separated(self.operand, ";"), guard)

    def jump_table(self, span: Span, name: str) -> syntax.Label:
        if not self.accept(".branchtargets"):
            raise HloError("the simulator does not follow calls through a pointer", self.here())
        return syntax.Label(span, name, self.separated(self.name, ";"))

    def operand(self) -> syntax.Operand:
        start = self.start
        if self.accept("["):
            base = self.atom()
            self.expect("]")
            return syntax.Address(self.since(start), base)
        if self.token in ("{", "("):
            bracket = self.advance()
            items: list[syntax.Operand] = self.separated(self.atom, "}" if bracket == "{" else ")")
            return syntax.OperandGroup(self.since(start), bracket, items)
        first = self.atom()
        if self.accept("|"):
            second = self.atom()
            return syntax.OperandGroup(self.since(start), "|", [first, second])
        return first

    def atom(self) -> syntax.Name | syntax.Number:
        return self.number() if self.token == "-" or self.token[:1].isdigit() else self.name()

    def name(self) -> syntax.Name:
        negated = self.accept("!")
        if not _IDENTIFIER.match(self.token):
            raise self.unexpected("an operand")
        return syntax.Name(self.here(), self.advance(), negated, self.offset())

    def offset(self) -> int:
        if not self.accept("+") and self.token != "-":
            return 0
        return -self.integer() if self.accept("-") else self.integer()

    def number(self) -> syntax.Number:
        start, negative = self.start, self.accept("-")
        value: int | np.floating
        if _FLOAT_BITS.fullmatch(self.token):
            digits = self.advance()[2:]
            value = np.frombuffer(bytes.fromhex(digits), f">f{len(digits) // 2}")[0]
        elif _DECIMAL.fullmatch(self.token):
            value = np.float64(self.advance())
        else:
            value = self.integer()
        return syntax.Number(self.since(start), -value if negative else value)
