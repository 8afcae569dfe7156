"""What a layout says of the room that an array takes in XLA: tiles, packed elements and memory spaces."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from explorer.base.symbolic import Dim, ceil_div, product
from explorer.hlo.ir import Module
from explorer.hlo.shapes import ArrayShape, Shape, leaves

HOST_SPACE = 5
_TILES = re.compile(r"T((?:\([0-9*, ]+\))+)")
_NUMBERED = re.compile(r"([ELS])\(([0-9]{1,9})\)")
_PACKED_BITS = (1, 2, 4)


class _Extras(NamedTuple):
    tiles: tuple[tuple[int | None, ...], ...]  # None is XLA's `*`, which joins a dimension to the next
    element_bits: int
    multiple: int  # the number of elements is rounded up to one of this
    space: int


@lru_cache(maxsize=1024)
def _read_extras(text: str) -> _Extras:
    numbers = {letter: int(number) for letter, number in _NUMBERED.findall(text)}
    written = found[1].split(")")[:-1] if (found := _TILES.search(text)) else []
    tiles = tuple(
        tuple(None if size == "*" else max(1, int(size)) for size in re.findall(r"\*|[0-9]{1,9}", tile))
        for tile in written
    )
    return _Extras(tiles, numbers.get("E", 0), numbers.get("L") or 1, numbers.get("S", 0))


def _extras(shape: ArrayShape) -> _Extras:
    return _read_extras(shape.layout.extras if shape.layout else "")


def is_scheduled(module: Module) -> bool:
    """Whether XLA has finished with it, so that its order and its layouts are final."""
    return str(module.attributes.get("is_scheduled")).lower() == "true"


def has_tiles(module: Module) -> bool:
    """Only a TPU's layouts do."""
    return any(_extras(leaf).tiles for op in module.entry.instructions for leaf in leaves(op.shape))


def is_in_main_memory(space: int, on_tpu: bool) -> bool:
    """A TPU's other spaces are small memories on the chip. A GPU's are pools of its main memory."""
    return space == 0 or (space != HOST_SPACE and not on_tpu)


def memory_space(shape: ArrayShape) -> int:
    return _extras(shape).space


def element_bits(shape: ArrayShape, is_final: bool) -> int:
    """XLA packs types of under a byte when it assigns layouts. After that, only the layout says so."""
    will_pack = shape.dtype.bits in _PACKED_BITS and not (is_final and shape.layout)
    return _extras(shape).element_bits or (shape.dtype.bits if will_pack else 8 * shape.dtype.bytes)


def bytes_of_elements(count: Dim, shape: ArrayShape, is_final: bool) -> Dim:
    bits = element_bits(shape, is_final)
    return ceil_div(count * bits, 8) if bits % 8 else count * (bits // 8)


def stored_bytes(shape: Shape, is_final: bool = True) -> Dim:
    """With the padding of tiles. `is_final` is whether XLA has assigned the layouts."""
    return sum(bytes_of_elements(_padded_size(leaf), leaf, is_final) for leaf in leaves(shape))


def _padded_size(shape: ArrayShape) -> Dim:
    if not (shape.layout and shape.layout.extras):
        return shape.size
    extras = _extras(shape)
    dims = [shape.dims[d] for d in reversed(shape.layout.minor_to_major)]
    for tile in extras.tiles:  # each cuts the most minor dimensions of what the one before it left
        dims = [1] * (len(tile) - len(dims)) + dims
        start = len(dims) - len(tile)
        counts: list[Dim] = []
        joined: Dim = 1
        for dim, size in zip(dims[start:], tile):
            joined *= dim
            if size:
                counts.append(ceil_div(joined, size))
                joined = 1
        dims = [*dims[:start], *counts, *filter(None, tile)]
    return ceil_div(product(dims), extras.multiple) * extras.multiple
