"""A nest of loops over independent elements. Each back end has its own way to run one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from explorer.base.dtypes import DType
from explorer.base.symbolic import Index
from explorer.compiler.loops.builder import LoopBuilder
from explorer.compiler.loops.machine import Machine

Visit = Callable[[Index], object]


@dataclass(frozen=True, slots=True)
class Nest(ABC):
    """Loops over `dims`, the last of them `lanes` at a time."""

    dims: Index
    lanes: int = 1

    @abstractmethod
    def each(self, b: LoopBuilder, visit: Visit) -> None:
        """The whole of a launch: visit every element, in parallel."""

    @abstractmethod
    def describe(self) -> str: ...


class NestMaker(Protocol):
    def __call__(self, machine: Machine, dims: Index, dtype: DType, registers: int, work: int) -> Nest:
        """A back end's plain nest for elements that take `work` in all, and would fill so many `registers` at once."""
