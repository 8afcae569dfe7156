"""Which part of an array each device holds."""

from __future__ import annotations

import json
import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from explorer.base.symbolic import Dim
from explorer.hlo.shapes import ArrayShape
from explorer.hlo.sharding.mesh import Axis, Mesh, Numbers

Axes = tuple[Axis, ...]
NO_MESH = Mesh((), ())


def _size(axes: Iterable[Axis]) -> int:
    return math.prod(axis.size for axis in axes)


@dataclass(frozen=True, eq=False)
class Sharding:
    """Of one array. It is replicated along the axes that are named nowhere.

    Two are equal if they put the same parts on the same devices, however they were spelt.
    """

    mesh: Mesh = NO_MESH  # `{replicated}`, `{manual}` and `{unreduced}` have none, and suit any number of devices
    dims: tuple[Axes, ...] = ()  # the axes that cut each dimension, major first. It may be empty if none is cut
    manual: Axes = ()  # those of a shard_map around it. Along them, each device has an array of its own
    unreduced: Axes = ()  # the array is the sum of what the devices along these hold
    open_dims: frozenset[int] = frozenset()  # those that propagation may cut further
    device: int | None = None  # the one device that holds it, if it is maximal
    all_manual: bool = False
    all_unreduced: bool = False

    @cached_property
    def count(self) -> int:
        """The devices that it needs at least."""
        return self.mesh.count if self.device is None else self.device + 1

    @cached_property
    def tiles(self) -> tuple[int, ...]:
        """Into how many parts each dimension is cut. Like `dims`, it may be empty."""
        return tuple(map(_size, self.dims))

    @property
    def is_cut(self) -> bool:
        return any(count > 1 for count in self.tiles)

    @property
    def is_manual(self) -> bool:
        return self.all_manual or bool(self.manual)

    @property
    def is_unreduced(self) -> bool:
        return self.all_unreduced or bool(self.unreduced)

    @property
    def is_replicated(self) -> bool:
        return not (self.is_cut or self.is_manual or self.is_unreduced) and self.device is None

    def copies(self, devices: int) -> int:
        """How many of so many devices hold each part."""
        if self.all_manual or self.all_unreduced or self.device is not None:
            return 1
        return devices // (math.prod(self.tiles) * _size(self.manual) * _size(self.unreduced))

    def tiles_for(self, rank: int) -> tuple[int, ...]:
        return self.tiles or (1,) * rank

    def local_shape(self, shape: ArrayShape) -> ArrayShape:
        """On one device. XLA pads a dimension that the parts do not divide."""
        counts = zip(shape.dims, self.tiles_for(shape.rank), strict=True)
        return _with_dims(shape, ((size + count - 1) // count if count > 1 else size for size, count in counts))

    def global_shape(self, local: ArrayShape) -> ArrayShape:
        """Of which `local` is one part, with any padding. Inside a shard_map it is the shape that the body sees."""
        counts = zip(local.dims, self.tiles_for(local.rank), strict=True)
        return _with_dims(local, (size * count for size, count in counts))

    def places(self, rank: int, devices: int) -> Numbers:
        """A row for each device: which part it holds along each dimension."""
        columns = [self._index(axes, devices) for axes in self.dims or ((),) * rank]
        return np.array(columns, np.int64).reshape(len(columns), devices).T

    def manual_places(self, devices: int) -> Numbers:
        return np.arange(devices) if self.all_manual else self._index(self.manual, devices)

    def addends(self, devices: int) -> Numbers:
        return np.arange(devices) if self.all_unreduced else self._index(self.unreduced, devices)

    def _index(self, axes: Axes, devices: int) -> Numbers:
        if self.mesh.sizes and self.mesh.count != devices:
            raise ValueError(f"the sharding is for {self.mesh.count} devices, not {devices}")
        return self.mesh.index_along(axes) if axes else np.zeros(devices, np.int64)

    def on(self, mesh: Mesh | None) -> Sharding | None:
        """The same in terms of named axes: its own, or else those of `mesh`, if they can express it."""
        if self.mesh.names:
            return self
        return _on(self, mesh, self.open_dims, len(self.dims)) if mesh and mesh.names and self.device is None else None

    def axis_names(self, axes: Axes) -> list[str]:
        """Of a sharding whose mesh has names. A part of an axis is written as Shardy does, as in `data:(1)2`."""
        return [self.mesh.names[axis.number] + self._part(axis) for axis in axes]

    def partition_spec(self, mesh: Mesh | None) -> str | None:
        """As the user would write it. None if no mesh is known, or if a `PartitionSpec` cannot say it."""
        if self.is_replicated and not self.open_dims:
            return "P()"
        if self.is_manual and self.copies(self.count) == 1 and not self.is_cut:  # no axis is left for it to name
            return None
        if (named := self.on(mesh)) is None:
            return None
        if not all(named.mesh.is_whole(axis) for axes in (*named.dims, named.unreduced) for axis in axes):
            return None

        def entry(dimension: int, axes: Axes) -> str:
            if len(axes) > 1:
                return f"({named._quoted(axes)})"
            return named._quoted(axes) or ("P.UNCONSTRAINED" if dimension in self.open_dims else "None")

        entries = [entry(*each) for each in enumerate(named.dims)] if any(named.dims) or self.open_dims else []
        entries += [f"unreduced={{{named._quoted(named.unreduced)}}}"] if named.unreduced else []
        return f"P({', '.join(entries)})"

    def spec(self, mesh: Mesh | None) -> str:
        """Such as `P("data", None)`. Failing that, the parts of axes in Shardy's notation, or else the tiling."""
        if written := self.partition_spec(mesh):
            return written
        if (self.is_cut or self.unreduced) and (named := self.on(mesh)):
            sums = f", unreduced={{{named._quoted(named.unreduced)}}}" if named.unreduced else ""
            return "[" + ", ".join(f"{{{named._quoted(axes)}}}" for axes in named.dims) + f"]{sums}"
        return str(self)

    def _quoted(self, axes: Axes) -> str:
        return ", ".join(json.dumps(self.mesh.names[x.number], ensure_ascii=False) + self._part(x) for x in axes)

    def _part(self, axis: Axis) -> str:
        return "" if self.mesh.is_whole(axis) else f":({axis.before}){axis.size}"

    def __str__(self) -> str:
        if self.device is not None:
            return f"on device {self.device}"
        words = [f"{'×'.join(map(str, self.tiles))} tiles"] if self.is_cut else []
        words += [f"each on {copies} devices"] if words and (copies := self.copies(self.count)) > 1 else []
        return ", ".join(words + ["manual"] * self.is_manual + ["unreduced"] * self.is_unreduced) or "replicated"

    @cached_property
    def _key(self) -> Hashable:
        def groups(axes: Axes, is_all: bool) -> Hashable:
            if is_all or _size(axes) in (1, self.count):
                return is_all or _size(axes) > 1
            return self.mesh.index_along(axes).tobytes()

        cuts = tuple(self.mesh.index_along(axes).tobytes() for axes in self.dims) if self.is_cut else ()
        return self.device, cuts, groups(self.manual, self.all_manual), groups(self.unreduced, self.all_unreduced)

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Sharding) and self._key == other._key)

    def __hash__(self) -> int:
        return hash(self._key)


REPLICATED = Sharding()


def _with_dims(shape: ArrayShape, dims: Iterable[Dim]) -> ArrayShape:
    return ArrayShape(shape.dtype, tuple(dims))


@lru_cache(maxsize=1024)
def _on(sharding: Sharding, mesh: Mesh, *what_equality_ignores: Hashable) -> Sharding | None:
    if sharding.mesh.sizes and sharding.count != mesh.count:
        return None
    found = []
    for axes in (*sharding.dims, sharding.manual, sharding.unreduced):
        if (named := mesh.axes_giving(sharding.mesh.index_along(axes)) if axes else ()) is None:
            return None
        found.append(named)
    manual = mesh.axes if sharding.all_manual else tuple(sorted(found[-2]))
    unreduced = mesh.axes if sharding.all_unreduced else tuple(sorted(found[-1]))
    return replace(sharding, mesh=mesh, dims=tuple(found[:-2]), manual=manual, unreduced=unreduced)
