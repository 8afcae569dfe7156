"""Which device holds which part of an array, as a grid that stays small for any rank and any number of devices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from explorer.base.tables import Table

_MOST_ROWS, _MOST_COLUMNS, _BEFORE_A_GAP = 8, 4, 3
_MOST_LISTED = 4  # devices in a cell


class _HeldPart(Protocol):
    start: list[int]
    stop: list[int]
    devices: list[int]


def picture(parts: Sequence[_HeldPart], tiles: Sequence[int]) -> Table:
    """The cells are devices, and the headings the slices that they hold. `parts` are in row-major order.

    The first half of the dimensions that are cut go down, and the others across. An array's last always goes across.
    """
    cut = [dimension for dimension, count in enumerate(tiles) if count > 1]
    if not cut:
        return Table(["", "devices"], [["whole array", devices_in_words(parts[0].devices)]])
    half = 0 if cut == [len(tiles) - 1] else (len(cut) + 1) // 2
    down, across = cut[:half], cut[half:]
    height, width = (math.prod(tiles[dimension] for dimension in each) for each in (down, across))
    rows, columns = _shown(height, _MOST_ROWS), _shown(width, _MOST_COLUMNS)

    def slices(part: _HeldPart, dimensions: list[int]) -> str:
        ranges = ((part.start[dimension], part.stop[dimension]) for dimension in dimensions)
        return ", ".join(f"{start}:{stop}" if stop > start else "padding" for start, stop in ranges) or "devices"

    def line(row: int | None) -> list[str]:
        if row is None:
            return ["⋮", *("⋱" if column is None else "⋮" for column in columns)]
        cells = ("…" if column is None else devices_in_words(parts[row * width + column].devices) for column in columns)
        return [slices(parts[row * width], down), *cells]

    corner = " ".join(_named(dimensions) + arrow for dimensions, arrow in ((down, " ↓"), (across, " →")) if dimensions)
    titles = ["…" if column is None else slices(parts[column], across) for column in columns]
    return Table([corner, *titles], [line(row) for row in rows])


def devices_in_words(devices: Sequence[int]) -> str:
    """A list, a range, or a sequence such as "0, 8, …, 504"."""
    ordered = sorted(devices)
    steps = set(np.diff(ordered).tolist())
    if steps == {1} and len(ordered) > 2:
        return f"{ordered[0]}–{ordered[-1]}"
    if len(ordered) <= _MOST_LISTED:
        return ", ".join(map(str, ordered))
    first_two = f"{ordered[0]}, {ordered[1]}"
    return f"{first_two}, …, {ordered[-1]}" if len(steps) == 1 else f"{first_two} and {len(ordered) - 2:,} more"


def _shown(count: int, most: int) -> list[int | None]:
    """With None for the gap."""
    return [*range(count)] if count <= most else [*range(_BEFORE_A_GAP), None, count - 1]


def _named(dimensions: Sequence[int]) -> str:
    return f"dim{'s' * (len(dimensions) > 1)} {', '.join(map(str, dimensions))}"
