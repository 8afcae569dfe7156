"""Device memory in which a stray write leaves a trace, and so does an element that was never written."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from explorer.base.dtypes import Array, DType
from explorer.base.symbolic import Var, evaluate
from explorer.compiler.lower.host import Lowered
from explorer.compiler.plan.buffers import Allocation
from explorer.runtime.cuda.device import Device
from explorer.runtime.cuda.workspace import Workspace

_ZONE = 1 << 16  # bytes


class GuardedWorkspace(Workspace):
    """For a program that was lowered with its arrays apart. Each starts out filled with the byte for its type.

    A GPU has no guard pages, so there a zone of the same bytes lies on each side. The simulator checks bounds itself.
    """

    def __init__(
        self, device: Device, lowered: Lowered, sizes: Mapping[Var, int], fill: Callable[[DType], int]
    ) -> None:
        super().__init__(device, lowered, sizes)
        self._zone = 0 if device.is_simulated else _ZONE
        self._starts: dict[Allocation, int] = {}
        for place in lowered.passed:
            whole = self._bytes(place) + 2 * self._zone
            device.fill(start := self._allocate(whole, place.first.name), fill(place.first.shape.dtype), whole)
            self._starts[place] = start + self._zone
            if place.home == "constant" and place.first.data is not None:
                device.copy_to_device(self._starts[place], np.asarray(place.first.data))

    def address(self, place: Allocation) -> int:
        return self._starts[place]

    def content(self, place: Allocation) -> Array:
        return self._read(self._starts[place], self._bytes(place))

    def zones(self, place: Allocation) -> tuple[Array, Array]:
        start = self._starts[place]
        return self._read(start - self._zone, self._zone), self._read(start + self._bytes(place), self._zone)

    def _bytes(self, place: Allocation) -> int:
        return evaluate(place.bytes, self.sizes)

    def _read(self, address: int, size: int) -> Array:
        array = np.empty(size, np.uint8)
        if size:
            self.device.copy_to_host(array, address)
        return array
