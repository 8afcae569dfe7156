"""The driver through PyCUDA, whose objects release what they stand for when they are dropped."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pycuda.driver as cuda

from explorer.base.dtypes import Array
from explorer.runtime.cuda.device import Command
from explorer.runtime.cuda.drivers.context import PreparedLaunch, T


class PyCudaDriver:
    error: type[Exception] = cuda.Error

    def __init__(self) -> None:
        cuda.init()
        self._device = cuda.Device(0)
        self._context = self._device.retain_primary_context()
        self._allocations: dict[int, Any] = {}
        self._is_closed = False
        self._stream = self.in_context(cuda.Stream)

    def close(self) -> None:
        """PyCUDA's destructors then leave the driver alone. One that met an error would abort the process."""
        if not self._is_closed:
            self._is_closed = True
            self._context.detach()

    def name(self) -> str:
        return str(self._device.name())

    def attribute(self, name: str) -> int:
        return int(self._device.get_attribute(getattr(cuda.device_attribute, name)))

    def in_context(self, work: Callable[[], T]) -> T:
        """PyCUDA has a stack of contexts of its own, and aborts the process if a thread ends with one on it."""
        try:
            self._context.push()
            return work()
        finally:
            try:
                cuda.Context.pop()
            except cuda.Error:  # any call may report a kernel's fault
                self.close()
                cuda.Context.get_current()  # drops closed contexts from that stack
                raise

    def allocate(self, size: int) -> int:
        try:
            allocation = cuda.mem_alloc(size)
        except cuda.MemoryError:
            return 0
        self._allocations[int(allocation)] = allocation
        return int(allocation)

    def free(self, address: int) -> None:
        self._allocations.pop(address).free()

    def copy_to_device(self, address: int, data: Array) -> None:
        try:
            cuda.memcpy_htod_async(address, data, self._stream)
        finally:  # also after an interrupt, since `data` may then be freed
            self._stream.synchronize()

    def copy_to_host(self, data: Array, address: int) -> None:
        try:
            cuda.memcpy_dtoh_async(data, address, self._stream)
        finally:
            self._stream.synchronize()

    def copy_on_device(self, destination: int, source: int, size: int) -> None:
        cuda.memcpy_dtod_async(destination, source, size, self._stream)

    def fill(self, address: int, byte: int, size: int) -> None:
        cuda.memset_d8_async(address, byte, size, self._stream)

    def load_module(self, image: bytes) -> Any:
        return [cuda.module_from_buffer(image)]

    def unload_module(self, module: Any) -> None:
        """Dropping it unloads it, and the list sees that this happens here, in the context."""
        module.clear()

    def function(self, module: Any, name: str) -> Any:
        return module[0].get_function(name)

    def allow_shared(self, function: Any, size: int) -> None:
        function.set_attribute(cuda.function_attribute.MAX_DYNAMIC_SHARED_SIZE_BYTES, size)

    def launch(self, launch: PreparedLaunch) -> None:
        arguments = [np.void(launch.parameters)] if launch.parameters else []
        launch.function(*arguments, grid=launch.grid, block=launch.block, shared=launch.shared, stream=self._stream)

    def is_idle(self) -> bool:
        return bool(self._stream.is_done())

    def create_event(self) -> Any:
        return cuda.Event()

    def record_event(self, event: Any) -> None:
        event.record(self._stream)

    def has_happened(self, event: Any) -> bool:
        return bool(event.query())

    def milliseconds_between(self, start: Any, end: Any) -> float:
        return float(end.time_since(start))

    def graph(self, launches: Sequence[PreparedLaunch]) -> tuple[Command, Command]:
        """PyCUDA has no graphs, so a replay issues the calls again."""

        def launch_all() -> None:
            for launch in launches:
                self.launch(launch)

        return launch_all, lambda: None
