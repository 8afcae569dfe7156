"""What the classes that give `Trace` its methods have in common."""

from __future__ import annotations

from types import FunctionType
from typing import TYPE_CHECKING, Self

from explorer.record.record import Record
from explorer.system.interrupts import public_call

if TYPE_CHECKING:
    from explorer.answers.exploration import Exploration


class Calls:
    def __init_subclass__(cls) -> None:
        for name, member in list(vars(cls).items()):
            if isinstance(member, FunctionType) and not name.startswith("_"):
                setattr(cls, name, public_call(member))

    def __init__(self, exploration: Exploration) -> None:
        self._exploration = exploration

    @property
    def _record(self) -> Record:
        return self._exploration.compilation.record

    def _of(self, exploration: Exploration) -> Self:
        return type(self)(exploration)
