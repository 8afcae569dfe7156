"""Which piece of an array each device holds, at the border of a `shard_map` and in an argument."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from explorer.base.errors import HloError
from explorer.base.symbolic import Dim
from explorer.hlo.devices import ENTERS_SHARD_MAP
from explorer.hlo.ir import Instruction, Module
from explorer.hlo.shapes import ArrayShape, leaves
from explorer.hlo.sharding import Axis, Sharding
from explorer.hlo.sharding.annotations import as_written
from explorer.hlo.sharding.syntax import read_attribute, read_manual_axes


class Piece(NamedTuple):
    """What one device holds of an array."""

    place: tuple[int, ...]  # which piece it is along each dimension, from 0
    whole: Hashable = ()  # inside an outer shard_map, each part of that has an array of its own
    addend: int = 0  # an unreduced array is the sum of what several devices hold


def pieces_at_border(op: Instruction, module: Module, devices: int) -> list[list[Piece]]:
    """For each operand of a custom call that enters or leaves a `shard_map`, each device's piece of the whole."""
    enters = op["custom_call_target"] in ENTERS_SHARD_MAP
    given, made = [leaf for x in op.operands for leaf in leaves(x.shape)], leaves(op.shape)
    try:
        counts = [_counts(*(pair if enters else pair[::-1])) for pair in zip(given, made, strict=True)]
        if (manual := read_manual_axes(op.attributes.get("frontend_attributes", ""))) is not None:
            found = [_along(each, each.mesh.axes_named(manual), devices) for each in _known(as_written(op, module))]
        else:
            outer = _known([each for x in op.operands for each in as_written(x, module)])
            wholes, parts = (outer, _known(as_written(op, module)))[:: 1 if enters else -1]
            found = [_crossing(whole, parts, each, devices) for whole, each in zip(wholes, counts)]
        found = [[_placed(x, shape) for x in each] for each, shape in zip(found, given)]
        places = [{piece.place for piece in each} for each in found]
        if len(found) == len(op.operands) and places == [set(np.ndindex(each)) for each in counts]:
            return found
    except (LookupError, ValueError, ZeroDivisionError):
        pass
    raise HloError(f"cannot tell from the shardings of {op.name} which piece each device has", op.span)


def _placed(piece: Piece, shape: ArrayShape) -> Piece:
    """Along an empty dimension, all pieces are the first."""
    places = zip(piece.place or (0,) * shape.rank, shape.dims, strict=True)
    return piece._replace(place=tuple(0 if size == 0 else k for k, size in places))


def pieces_of_parameter(op: Instruction, devices: int) -> tuple[tuple[int, ...], list[Piece]] | None:
    """In a partitioned module: into how many pieces each dimension of the argument is cut, and who has which."""
    sharding, *others = read_attribute(op.attributes.get("sharding", "{replicated}")) or [None]
    if not (isinstance(op.shape, ArrayShape) and op.dtype.bits and sharding) or others:
        return None
    if sharding.is_manual or sharding.is_unreduced or len(tiles := sharding.tiles_for(op.shape.rank)) != op.shape.rank:
        return None
    try:
        return tiles, [Piece(tuple(place)) for place in sharding.places(op.shape.rank, devices).tolist()]
    except ValueError:
        return None


def _counts(whole: ArrayShape, piece: ArrayShape) -> tuple[int, ...]:
    def count(size: Dim, part: Dim) -> int:
        if size == part:
            return 1
        if not (isinstance(found := size // part, int) and 0 < found <= 1 << 12 and found * part == size):
            raise ValueError
        return found

    return tuple(count(*sizes) for sizes in zip(whole.dims, piece.dims, strict=True))


def _known(shardings: Sequence[Sharding | None]) -> list[Sharding]:
    return [each for each in shardings if each]


def _crossing(whole: Sharding, parts: Sequence[Sharding], counts: Sequence[int], devices: int) -> list[Piece]:
    """`parts` are the shardings inside the border, which name its axes if the whole's are named."""
    if whole.mesh.names or whole.mesh.made_up_names:
        inner = next((each.manual for each in parts if each.manual), whole.mesh.axes)
        return _along(whole, [axis for axis in inner if axis not in whole.manual], devices)
    # The axes that a shard_map leaves to XLA may cut its pieces further.
    places = whole.places(len(counts), devices) * counts // whole.tiles_for(len(counts))
    others = whole.manual_places(devices).tolist(), whole.addends(devices).tolist()
    return list(map(Piece, map(tuple, places.tolist()), *others))


def _along(whole: Sharding, manual: Sequence[Axis], devices: int) -> list[Piece]:
    """As the axes of one `shard_map` cut it."""
    if not (mesh := whole.mesh).sizes:
        return [Piece(())] * devices
    numbers = {axis.number for axis in manual}
    is_partly_manual = any(x.number in numbers and not mesh.is_whole(x) for axes in whole.dims for x in axes)
    if mesh.count != devices or is_partly_manual:
        raise ValueError
    *places, addends = (mesh.index_along(x for x in axes if x in manual) for axes in (*whole.dims, whole.unreduced))
    others = mesh.index_along(axis for axis in mesh.axes if axis not in manual)
    return [Piece(tuple(int(each[d]) for each in places), int(others[d]), int(addends[d])) for d in range(devices)]
