"""Shapes. A dimension is an int or an expression over run-time sizes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

from explorer.base.dtypes import DType
from explorer.base.errors import Span
from explorer.base.symbolic import Dim, Var, product, variables


@dataclass(frozen=True, slots=True)
class Condition:
    """What an instruction assumes of run-time sizes: left == right, or left <= right."""

    left: Dim
    right: Dim
    is_equality: bool
    subject: str
    span: Span | None

    def attach(self) -> None:
        """Hand it to its sizes, so that every run checks it."""
        for size in variables(self.left) | variables(self.right):
            if isinstance(size, Size):
                size.conditions.setdefault((self.left, self.right, self.is_equality), self)


class Size(Var):
    """A run-time size. It carries the conditions that it takes part in, so that they outlive every pass."""

    __slots__ = ("conditions", "is_named")

    def __init__(self, name: str = "", high: float = math.inf, *, is_named: bool = False) -> None:
        super().__init__(name or "?", 0, high)
        self.is_named = is_named
        self.conditions: dict[tuple[Dim, Dim, bool], Condition] = {}


@dataclass(frozen=True, slots=True)
class Layout:
    minor_to_major: tuple[int, ...]
    extras: str = ""  # what follows the colon, as written: tiles, element size, memory space


@dataclass(frozen=True, slots=True)
class ArrayShape:
    """An array, or a token. Layouts do not take part in equality."""

    dtype: DType
    dims: tuple[Dim, ...] = ()
    layout: Layout | None = field(default=None, compare=False)
    written: str = field(default="", compare=False)  # run-time dimensions as the text had them: "?,<=64"
    is_buffer: bool = field(default=False, compare=False)  # XLA's b(f32[4])

    @property
    def rank(self) -> int:
        return len(self.dims)

    @property
    def size(self) -> Dim:
        return product(self.dims)

    @property
    def bytes(self) -> Dim:
        return self.size * self.dtype.bytes

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.dims))}]"


@dataclass(frozen=True, slots=True)
class TupleShape:
    elements: tuple[Shape, ...]

    def __str__(self) -> str:
        return f"({', '.join(map(str, self.elements))})"


Shape: TypeAlias = ArrayShape | TupleShape
T = TypeVar("T")
Nested: TypeAlias = "T | tuple[Nested[T], ...]"


def leaves(shape: Shape) -> list[ArrayShape]:
    """The arrays and tokens of a shape, depth first."""
    if isinstance(shape, ArrayShape):
        return [shape]
    return [leaf for element in shape.elements for leaf in leaves(element)]


def nest(shape: Shape, items: Iterator[T]) -> Nested[T]:
    """The other way: an item for each leaf, in tuples like the shape's."""
    return next(items) if isinstance(shape, ArrayShape) else tuple(nest(part, items) for part in shape.elements)


def is_static(shape: Shape) -> bool:
    return all(isinstance(dim, int) for leaf in leaves(shape) for dim in leaf.dims)


def map_leaves(shape: Shape, change: Callable[[ArrayShape], ArrayShape]) -> Shape:
    if isinstance(shape, ArrayShape):
        return change(shape)
    return TupleShape(tuple(map_leaves(element, change) for element in shape.elements))
