"""A PTX module as it was written, and PTX's types."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from explorer.base.errors import Span


@dataclass(frozen=True, slots=True, eq=False)
class PtxType:
    """A PTX type. A packed one, such as f16x2, holds `count` elements in one register."""

    name: str
    element: np.dtype[Any]
    count: int = 1

    @property
    def bytes(self) -> int:
        return self.element.itemsize * self.count

    @property
    def bits(self) -> int:
        return 8 * self.bytes

    @property
    def is_signed(self) -> bool:
        return self.name[0] == "s"

    @property
    def is_float(self) -> bool:
        return self.element.kind not in "iub"

    @property
    def raw(self) -> np.dtype[Any]:
        """The type of its bit pattern."""
        return self.element if self.name == "pred" else np.dtype(f"u{self.bytes}")

    @property
    def numpy(self) -> np.dtype[Any]:
        """What one thread's value is read as."""
        return self.element if self.count == 1 else self.raw


_ELEMENTS: dict[str, DTypeLike] = {
    "pred": np.bool_,
    **{f"{kind}{8 * size}": f"{code}{size}" for kind, code in zip("bus", "uui") for size in (1, 2, 4, 8)},
    **{f"f{8 * size}": f"f{size}" for size in (2, 4, 8)},
    "bf16": ml_dtypes.bfloat16,
    "tf32": np.float32,
}
_PAIRS = {name: _ELEMENTS[name] for name in ("s16", "u16", "f16", "bf16", "f32")}
_PAIRS |= {"e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}
TYPES = {name: PtxType(name, np.dtype(element)) for name, element in _ELEMENTS.items()}
TYPES |= {f"{name}x2": PtxType(f"{name}x2", np.dtype(element), 2) for name, element in _PAIRS.items()}


@dataclass(slots=True)
class Name:
    """A register, variable, label or function, as in `%r1`, `!%p2` or `table+8`."""

    span: Span
    text: str
    negated: bool = False
    offset: int = 0


@dataclass(slots=True)
class Number:
    span: Span
    value: int | np.floating[Any]


@dataclass(slots=True)
class Address:
    span: Span
    base: Name | Number


@dataclass(slots=True)
class OperandGroup:
    """Operands that stand together: `{a, b}`, `(a, b)` or `a|b`."""

    span: Span
    bracket: str
    items: list[Operand]


Operand = Name | Number | Address | OperandGroup


@dataclass(slots=True)
class PtxInstruction:
    span: Span
    line: int
    mnemonic: str
    operands: list[Operand]
    guard: Name | None


@dataclass(slots=True)
class Label:
    """A place in the code or, with `targets`, a table of places for `brx.idx`."""

    span: Span
    name: str
    targets: list[Name] | None = None


@dataclass(slots=True, eq=False)
class PtxVariable:
    """A declaration in any state space. `numbered` is the N of `%r<N>`; `length` is None for `name[]`."""

    span: Span
    space: str
    type: PtxType
    name: str
    alignment: int
    length: int | None = 1
    numbered: int | None = None
    initial: list[Operand] = field(default_factory=list)

    @property
    def bytes(self) -> int:
        return self.type.bytes * (self.length or 0)


@dataclass(slots=True)
class Body:
    """The statements between two braces."""

    statements: list[PtxInstruction | Label | PtxVariable | Body] = field(default_factory=list)


@dataclass(slots=True, eq=False)
class PtxFunction:
    span: Span
    name: str
    is_kernel: bool
    results: list[PtxVariable]
    parameters: list[PtxVariable]
    directives: dict[str, list[int]]
    body: Body | None


@dataclass(slots=True)
class PtxModule:
    version: float = math.inf
    target: str = ""
    variables: list[PtxVariable] = field(default_factory=list)
    functions: dict[str, PtxFunction] = field(default_factory=dict)
