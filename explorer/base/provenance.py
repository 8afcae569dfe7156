"""Where an instruction, and so every line made from it, came from."""

from __future__ import annotations

from dataclasses import dataclass, field
from operator import attrgetter

from explorer.base.graphs import reachable


@dataclass(slots=True, eq=False, repr=False)
class Lineage:
    """The identity of an instruction across passes. A copy keeps it; a rewrite makes a child.

    One with no parents stands for an instruction of the input module.
    """

    name: str
    parents: tuple[Lineage, ...] = ()
    rule: str = ""
    _origins: frozenset[str] | None = field(default=None, init=False)

    @property
    def origins(self) -> frozenset[str]:
        """The names of the input instructions that this one descends from."""
        if self._origins is None:
            self._origins = frozenset(node.name for node in self.ancestors() if not node.parents)
        return self._origins

    def ancestors(self) -> list[Lineage]:
        """This lineage and all that it descends from."""
        return reachable([self], attrgetter("parents"))

    def __repr__(self) -> str:
        return f"Lineage({self.name})"


@dataclass(frozen=True, slots=True)
class Rewrite:
    """One entry of a pass's log. `new` is None where the rule deleted `old`."""

    rule: str
    old: Lineage
    new: Lineage | None
