"""One element of an array as loop values. The loop language has no complex type, so such an element is a pair."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from explorer.base.dtypes import DType
from explorer.base.symbolic import Dim
from explorer.compiler.loops.builder import LoopBuilder
from explorer.compiler.loops.ir import Buffer, Value


class Complex(NamedTuple):
    real: Value
    imag: Value


Element: TypeAlias = Value | Complex


def real(element: Element) -> Value:
    assert isinstance(element, Value)
    return element


def flatten(elements: Iterable[Element]) -> list[Value]:
    """The values that a loop or a branch must carry for these elements."""
    return [part for element in elements for part in (element if isinstance(element, Complex) else (element,))]


def regroup(values: Sequence[Value], dtypes: Iterable[DType]) -> list[Element]:
    parts = iter(values)
    return [Complex(next(parts), next(parts)) if dtype.is_complex else next(parts) for dtype in dtypes]


def constant(b: LoopBuilder, value: Any, dtype: DType) -> Element:
    if dtype.is_complex:
        return Complex(b.const(np.real(value), dtype.part), b.const(np.imag(value), dtype.part))
    return b.const(value, dtype)


def pick(b: LoopBuilder, condition: Value, these: Sequence[Value], those: Sequence[Value]) -> list[Value]:
    return [b.select(condition, x, y) for x, y in zip(these, those, strict=True)]


def select(b: LoopBuilder, condition: Value, if_true: Element, if_false: Element) -> Element:
    parts = pick(b, condition, flatten([if_true]), flatten([if_false]))
    return Complex(*parts) if isinstance(if_true, Complex) else parts[0]


def load(b: LoopBuilder, buffer: Buffer, position: Dim, dtype: DType) -> Element:
    """The buffer's own elements are of `dtype.part`."""
    if dtype.is_complex:
        return Complex(b.load(buffer, position * 2), b.load(buffer, position * 2 + 1))
    return b.load(buffer, position)


def store(b: LoopBuilder, buffer: Buffer, position: Dim, element: Element) -> None:
    parts = flatten([element])
    for k, part in enumerate(parts):
        b.store(buffer, position * len(parts) + k, part)
