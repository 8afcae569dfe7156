"""Device memory in which a stray write leaves a trace, and so does an element that was never written."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from explorer.base.dtypes import Array, DType
from explorer.base.symbolic import Var
from explorer.runtime.cuda.device import Device
from explorer.runtime.cuda.program import DeviceBuffer, DeviceProgram
from explorer.runtime.cuda.workspace import Workspace

_ZONE = 1 << 16  # bytes


class GuardedWorkspace(Workspace):
    """For a program with no arena. Each buffer starts out filled with the byte for its type.

    A GPU has no guard pages, so there a zone of the same bytes lies on each side. The simulator checks bounds itself.
    """

    def __init__(
        self, device: Device, program: DeviceProgram, sizes: Mapping[Var, int], fill: Callable[[DType], int]
    ) -> None:
        super().__init__(device, program, sizes)
        self._zone = 0 if device.is_simulated else _ZONE
        for buffer in program.buffers:
            whole = self.bytes_of(buffer) + 2 * self._zone
            device.fill(start := self._allocate(whole, buffer.name), fill(buffer.shape.dtype), whole)
            self._addresses[buffer] = start + self._zone
            if buffer.data is not None:
                device.copy_to_device(self.address(buffer), np.asarray(buffer.data))

    def content(self, buffer: DeviceBuffer) -> Array:
        return self._read(self.address(buffer), self.bytes_of(buffer))

    def zones(self, buffer: DeviceBuffer) -> tuple[Array, Array]:
        start = self.address(buffer)
        return self._read(start - self._zone, self._zone), self._read(start + self.bytes_of(buffer), self._zone)

    def _read(self, address: int, size: int) -> Array:
        array = np.empty(size, np.uint8)
        if size:
            self.device.copy_to_host(array, address)
        return array
