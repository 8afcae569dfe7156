"""Unique, readable names for the values of one function."""

from __future__ import annotations

import re

_UNSAFE = re.compile(r"[^A-Za-z0-9_.]")
_LONGEST = 80


def identifier(text: str) -> str:
    """The text with nothing left in it that LLVM would read as syntax."""
    safe = _UNSAFE.sub("_", text[:_LONGEST])
    return safe if safe[:1].isalpha() else f"v{safe}"


class ValueNames:
    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def fresh(self, wanted: str) -> str:
        name = base = identifier(wanted)
        while name in self._counts:
            self._counts[base] += 1
            name = f"{base}_{self._counts[base]}"
        self._counts[name] = 0
        return name
