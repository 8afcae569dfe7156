"""Lines that stand for several instructions, as what extension/src/documents.ts calls a SourceLine."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from explorer.base.provenance import Lineage
from explorer.hlo.ir import Module
from explorer.record.stage import Line, Place, Stage
from explorer.record.user_lines import UserLines


def describe(stage: Stage, module: Module, number: Callable[[Lineage], int]) -> list[dict[str, Any] | None]:
    """One for each line of the stage. Python's headings have None, and so do other lines with no members."""
    if stage.kind != "python":
        return [
            {"place": f"line {n}", "number": n, "members": [*map(number, line.members)], "own": []}
            if line.members
            else None
            for n, line in enumerate(stage.lines, 1)
        ]
    found = UserLines(module)

    def described(line: Line, at: Place) -> dict[str, Any]:
        place = f"{at.title}:{at.number}"
        shared = found.shared(place, line.members)
        members = [member for member in line.members if member not in shared]
        return {
            "place": place,
            "number": at.number,
            "members": [*map(number, members)],
            "own": [number(member) for member in members if found.of(member).sources == (place,)],
            "shared": [number(member) for member in line.members if member in shared],
        }

    return [described(line, line.place) if line.place else None for line in stage.lines]
