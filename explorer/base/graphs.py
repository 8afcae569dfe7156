"""Searches in any graph."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def reachable(roots: Iterable[T], neighbours: Callable[[T], Iterable[T]]) -> list[T]:
    """The roots and all that they lead to, each once, breadth first."""
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for node in found:
        for neighbour in neighbours(node):
            if neighbour not in seen:
                seen.add(neighbour)
                found.append(neighbour)
    return found
