"""The axes of the user's mesh along which a collective sends."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain

from explorer.hlo.collectives import Exchange
from explorer.record.partitioning import meshes_of
from explorer.record.record import Record


def axes_in(record: Record) -> Callable[[Exchange], list[str] | None]:
    """Equal groups are one object, and are looked up once."""
    known: dict[int, list[str] | None] = {}

    def axes(exchange: Exchange) -> list[str] | None:
        if (groups := exchange.groups) is None:
            return None
        if id(groups) not in known:
            meshes = meshes_of(record)  # one whose whole axes make the groups is preferred
            found = chain((mesh.axes_of(groups) for mesh in meshes), (mesh.axes_crossed(groups) for mesh in meshes))
            known[id(groups)] = next((each for each in found if each is not None), None)
        return known[id(groups)]

    return axes


def along(axes: Sequence[str] | None, group_size: int | None) -> str:
    """Several axes stand together, since a ring goes through them all."""
    if axes:
        return ", ".join(axes)
    return f"groups of {group_size:,}" if group_size else "unknown groups"
