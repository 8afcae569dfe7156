"""A grid of devices."""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from explorer.hlo.attributes import device_order

Numbers = NDArray[np.int64]


class Axis(NamedTuple):
    """An axis of a mesh, or a part of one: a factor of its size that follows factors of `before` in all."""

    number: int
    size: int
    before: int = 1


@dataclass(frozen=True)
class Mesh:
    """The grid in one of GSPMD's shardings is a mesh too, but one without names, as are those that XLA makes up."""

    names: tuple[str, ...]
    sizes: tuple[int, ...]
    order: str = ""  # the devices in row-major order, as HLO writes them, if they do not count up
    made_up_names: tuple[str, ...] = ()  # by XLA or by `pmap`, which the text refers to but the user never wrote

    @property
    def count(self) -> int:
        return math.prod(self.sizes)

    @property
    def shape(self) -> dict[str, int]:
        return dict(zip(self.names, self.sizes))

    @property
    def axes(self) -> tuple[Axis, ...]:
        return tuple(Axis(*each) for each in enumerate(self.sizes))

    @cached_property
    def devices(self) -> Numbers:
        """In row-major order."""
        return device_order(self.order, self.count)

    @cached_property
    def _positions(self) -> Numbers:
        return np.argsort(self.devices)

    def index_along(self, axes: Iterable[Axis]) -> Numbers:
        """For each device, its place along these axes taken as one, of which the first is the major."""
        index = np.zeros(self.count, np.int64)
        for axis in axes:
            index = index * axis.size + self._positions // self._stride(axis) % axis.size
        return index

    def axes_giving(self, index: Numbers) -> tuple[Axis, ...] | None:
        """The other way: the axes along which the devices have these places, if there are such."""
        in_order, by_step = index[self.devices], {}
        for number, whole in enumerate(self.sizes):
            line, minor = in_order[:: math.prod(self.sizes[number + 1 :])][:whole], 1
            while minor < whole:
                places = line[::minor]
                is_even = places == np.arange(len(places)) * places[1]
                size = len(places) if is_even.all() else int(is_even.argmin())
                if size < 2 or len(places) % size:
                    return None
                minor *= size
                by_step[int(places[1])] = Axis(number, size, whole // minor)
        axes = tuple(by_step[step] for step in sorted(by_step, reverse=True) if step)
        return axes if np.array_equal(self.index_along(axes), index) else None

    def axes_crossed(self, groups: Sequence[Sequence[int]]) -> list[str] | None:
        """The axes along which some devices of one group differ. The groups may be any, such as a permute's pairs."""
        members = np.array([device for group in groups for device in group], np.int64)
        if not self.names or ((members < 0) | (members >= self.count)).any():
            return None
        firsts = np.array([group[0] for group in groups for _ in group], np.int64)
        places = (self.index_along([axis]) for axis in self.axes)
        return [name for name, place in zip(self.names, places) if (place[members] != place[firsts]).any()]

    def axes_of(self, groups: Sequence[Sequence[int]]) -> list[str] | None:
        """The axes along which the devices of each group differ, or None if the groups are not made of whole axes."""
        if (crossed := self.axes_crossed(groups)) is None:
            return None
        size = math.prod(self.shape[name] for name in crossed)
        return crossed if groups and all(len(set(group)) == size for group in groups) else None

    def axes_named(self, names: Container[str]) -> tuple[Axis, ...]:
        """By the names that the text has for them."""
        return tuple(axis for axis, name in zip(self.axes, self.names or self.made_up_names) if name in names)

    def is_whole(self, axis: Axis) -> bool:
        return axis.size == self.sizes[axis.number]

    def _stride(self, axis: Axis) -> int:
        return math.prod(self.sizes[axis.number :]) // (axis.before * axis.size)

    def __str__(self) -> str:
        return ", ".join(f"{name}={size}" for name, size in self.shape.items()) or " × ".join(map(str, self.sizes))
