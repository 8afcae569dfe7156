"""Shapes as text, read and written."""

from __future__ import annotations

import math
import re

from explorer.base.dtypes import BY_NAME
from explorer.base.errors import Source, did_you_mean
from explorer.base.symbolic import Dim, Expr, bounds, floor_div, maximum, minimum, modulo, variables
from explorer.base.symbolic.expr import show
from explorer.hlo.scanner import Scanner, one_line
from explorer.hlo.shapes import ArrayShape, Layout, Shape, Size, TupleShape
from explorer.hlo.size_limits import check_product

MAX_RANK = 64
_MAX_SIZE_TEXT = 400
_MAX_SIZE_TERMS = 64

STARTS_SHAPE = re.compile(r"\(|\w++\s*+\[|b\(\s*+\w++\[")
_LAYOUT = r"\{([0-9,\s]*+)(?::((?>(?:[^{}]|\{[^{}]*+\})*)))?\}"
_LAYOUT_AHEAD = re.compile(_LAYOUT)
_PLAIN_ARRAY = re.compile(rf"\w++\[[0-9,]*+\](?:{_LAYOUT}|(?!\s*+\{{))")
_ELEMENT_TYPE = re.compile(r"(\w++)\s*+(?=\[)")
_SIZE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*+")
_DIGITS = re.compile(r"[0-9]++(?![\w.])")
# // divides where the bracket around the size closes on the same line. Otherwise it starts a comment.
_PRODUCT_SIGN = re.compile(r" *+(?:\*|%|/(?![/*])|//(?=[^\n\[{]*[\]}]))")
_FUNCTIONS = {"min": minimum, "max": maximum, "floordiv": floor_div, "mod": modulo}
_OTHER_NAMES = {"float": "f", "int": "s", "i": "s", "uint": "u", "ui": "u", "bfloat": "bf", "complex": "c", "fp": "f"}


class ShapeReader(Scanner):
    """Reads shapes. Equal texts give one object, and each `?` a size of its own."""

    def __init__(self, source: Source, start: int = 0, end: int | None = None) -> None:
        super().__init__(source, start, end)
        self.shapes: dict[str, Shape] = {}
        self.named_sizes: dict[str, Size] = {}
        self.has_sizes = False

    def shape(self, *, before_braces: bool = False) -> Shape:
        """With `before_braces`, braces after a blank are no layout."""
        plain = self.peek(_PLAIN_ARRAY)
        if plain and (known := self.shapes.get(plain[0])):
            self.position = plain.end()
            return known
        if self.sees("("):
            with self.nested():
                return TupleShape(tuple(self.listed("(", self.shape)))
        is_buffer = self.accept("b(")
        shape = self._array(before_braces, is_buffer)
        if is_buffer:
            self.expect(")")
        elif plain and plain.end() == self.position:
            self.shapes[plain[0]] = shape
        return shape

    def _array(self, before_braces: bool, is_buffer: bool) -> ArrayShape:
        found = self.require(_ELEMENT_TYPE, "a shape such as f32[4,8]")
        if found[1] not in BY_NAME:
            raise self.error(f"{found[1]} is no element type", found.start(), _suggest_type(found[1]))
        pairs = self.listed("[", self._dimension)
        if len(pairs) > MAX_RANK:
            raise self.error(f"a shape can have at most {MAX_RANK} dimensions", found.start())
        dims = tuple(dim for dim, _ in pairs)
        if self.has_sizes:
            check_product(dims, self.span_from(found.start()))
        written = ",".join(text for _, text in pairs)
        layout = None if before_braces and not self.text.startswith("{", self.position) else self._layout(len(dims))
        return ArrayShape(BY_NAME[found[1]], dims, layout, written * (written != _joined(dims)), is_buffer)

    def _layout(self, rank: int) -> Layout | None:
        found = self.match(_LAYOUT_AHEAD)
        if not found:
            return None
        order = tuple(self.to_int(digits, found.start()) for digits in found[1].replace(",", " ").split())
        if sorted(order) != list(range(rank)):
            usual = _joined(tuple(reversed(range(rank))))
            hint = f"Leave it out, or write {{{usual}}} for row-major order."
            raise self.error(f"a layout must name each of the shape's {rank} dimensions once", found.start(), hint)
        return Layout(order, one_line(found[2] or ""))

    def _dimension(self) -> tuple[Dim, str]:
        start = self.skip()
        if self.accept("?"):
            self.has_sizes = True
            return Size().expr, "?"
        if self.accept("<="):
            self.has_sizes = True
            bound = self.to_int(self.require(_DIGITS, "the greatest size")[0], start)
            return Size(high=bound).expr, f"<={bound}"
        size = self.size()
        if bounds(size)[1] < 0:
            raise self.error("a dimension cannot be negative", start, "Write ? for a size known only at run time.")
        return size, size_text(size)

    def size(self) -> Dim:
        """A number, or an expression over named sizes."""
        start = self.skip()
        total = -self._product() if self.accept("-") else self._product()
        while (plus := self.accept("+")) or self.accept("-"):
            total = self._modest(total + self._product() * (1 if plus else -1), start)
        return total

    def _product(self) -> Dim:
        start, total = self.skip(), self._factor()
        while sign := _PRODUCT_SIGN.match(self.text, self.position, self.end):
            self.position = sign.end()
            factor, symbol = self._factor(), sign[0].strip()
            if symbol != "*":
                total = self._apply("mod" if symbol == "%" else "floordiv", total, factor, start)
            else:
                total = self._modest(total * factor, start)
        return total

    def _factor(self) -> Dim:
        if digits := self.match(_DIGITS):
            return self.to_int(digits[0], digits.start())
        if self.accept("("):
            with self.nested():
                inner = self.size()
            self.expect(")")
            return inner
        name = self.require(_SIZE_NAME, "a size: a number, ?, <=N or a name")
        if name[0] in _FUNCTIONS and self.sees("("):
            with self.nested():
                arguments = self.listed("(", self.size)
            if len(arguments) != 2:
                raise self.error(f"{name[0]} takes two sizes", name.start())
            return self._apply(name[0], arguments[0], arguments[1], name.start())
        self.has_sizes = True
        if name[0] not in self.named_sizes:
            self.named_sizes[name[0]] = Size(name[0], is_named=True)
        return self.named_sizes[name[0]].expr

    def _apply(self, function: str, left: Dim, right: Dim, start: int) -> Dim:
        if function in ("floordiv", "mod") and (bounds(right)[0] < 0 or right == 0):
            raise self.error("a size can be divided only by a positive one", start)
        return self._modest(_FUNCTIONS[function](left, right), start)

    def _modest(self, size: Dim, start: int) -> Dim:
        if self.position - start > _MAX_SIZE_TEXT or (isinstance(size, Expr) and len(size.terms) > _MAX_SIZE_TERMS):
            raise self.error(f"a size can have at most {_MAX_SIZE_TEXT} characters and {_MAX_SIZE_TERMS} terms", start)
        return size


def _suggest_type(name: str) -> str:
    letters = name.lower().rstrip("0123456789")
    renamed = "pred" if letters == "bool" else _OTHER_NAMES.get(letters, letters) + name[len(letters) :]
    return did_you_mean(renamed, BY_NAME)


def _joined(dims: tuple[Dim, ...]) -> str:
    return ",".join([str(dim) if isinstance(dim, int) else "" for dim in dims])


def size_text(size: Dim) -> str:
    return str(size) if isinstance(size, int) else show(size).replace(" ", "")


def _dimension_text(dim: Dim) -> str:
    if all(isinstance(var, Size) and var.is_named for var in variables(dim)):
        return size_text(dim)
    greatest = bounds(dim)[1]
    return "?" if math.isinf(greatest) else f"<={int(greatest)}"


def shape_text(shape: Shape) -> str:
    """The shape as a module spells it, with its layout."""
    if isinstance(shape, TupleShape):
        return f"({', '.join(map(shape_text, shape.elements))})"
    text = f"{shape.dtype.name}[{shape.written or ','.join(map(_dimension_text, shape.dims))}]"
    if layout := shape.layout:
        text += f"{{{_joined(layout.minor_to_major)}{':' if layout.extras else ''}{layout.extras}}}"
    return f"b({text})" if shape.is_buffer else text
