"""The driver through NVIDIA's cuda-bindings."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

from cuda.bindings import driver as cuda

from explorer.base.dtypes import Array
from explorer.runtime.cuda.device import Command
from explorer.runtime.cuda.drivers.context import PreparedLaunch, T
from explorer.runtime.cuda.drivers.libcuda import DriverError, Libcuda

_LOG_BYTES = 1 << 14
_PARAMETER_POINTER, _PARAMETER_SIZE, _PARAMETERS_END = 1, 2, 0


def _check(returned: tuple[Any, ...], detail: str = "") -> Any:
    status, *values = returned
    if status != cuda.CUresult.CUDA_SUCCESS:
        raise DriverError(f"{status.name}\n{detail}".strip())
    return values[0] if values else None


def _is_ready(returned: tuple[Any, ...]) -> bool:
    return returned[0] != cuda.CUresult.CUDA_ERROR_NOT_READY and _check(returned) is None


class _Extra:
    """The parameters go as one buffer, whose size the driver can check; with a list of pointers it cannot."""

    def __init__(self, parameters: bytes) -> None:
        self._buffer, self._size = ctypes.create_string_buffer(parameters), ctypes.c_size_t(len(parameters))
        buffer, size = ctypes.addressof(self._buffer), ctypes.addressof(self._size)
        self._entries = (ctypes.c_void_p * 5)(_PARAMETER_POINTER, buffer, _PARAMETER_SIZE, size, _PARAMETERS_END)
        self.address = ctypes.addressof(self._entries) if parameters else 0


class BindingsDriver:
    error: type[Exception] = DriverError

    def __init__(self, libcuda: Libcuda) -> None:
        self._libcuda = libcuda
        self._device = _check(cuda.cuDeviceGet(0))
        self._context = _check(cuda.cuDevicePrimaryCtxRetain(self._device))
        self._stream = self.in_context(lambda: _check(cuda.cuStreamCreate(0)))

    def close(self) -> None:
        cuda.cuDevicePrimaryCtxRelease(self._device)

    def name(self) -> str:
        name: bytes = _check(cuda.cuDeviceGetName(256, self._device))
        return name.partition(b"\0")[0].decode()

    def attribute(self, name: str) -> int:
        attribute = getattr(cuda.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(_check(cuda.cuDeviceGetAttribute(attribute, self._device)))

    def in_context(self, work: Callable[[], T]) -> T:
        try:
            _check(cuda.cuCtxPushCurrent(self._context))
            return work()
        finally:
            cuda.cuCtxPopCurrent()

    def allocate(self, size: int) -> int:
        returned = cuda.cuMemAlloc(size)
        return 0 if returned[0] == cuda.CUresult.CUDA_ERROR_OUT_OF_MEMORY else int(_check(returned))

    def free(self, address: int) -> None:
        _check(cuda.cuMemFree(address))

    def copy_to_device(self, address: int, data: Array) -> None:
        try:
            _check(cuda.cuMemcpyHtoDAsync(address, data.ctypes.data, data.nbytes, self._stream))
        finally:  # also after an interrupt, since `data` may then be freed
            _check(cuda.cuStreamSynchronize(self._stream))

    def copy_to_host(self, data: Array, address: int) -> None:
        try:
            _check(cuda.cuMemcpyDtoHAsync(data.ctypes.data, address, data.nbytes, self._stream))
        finally:
            _check(cuda.cuStreamSynchronize(self._stream))

    def copy_on_device(self, destination: int, source: int, size: int) -> None:
        _check(cuda.cuMemcpyDtoDAsync(destination, source, size, self._stream))

    def fill(self, address: int, byte: int, size: int) -> None:
        _check(cuda.cuMemsetD8Async(address, byte, size, self._stream))

    def load_module(self, image: bytes) -> Any:
        log, option = bytearray(_LOG_BYTES), cuda.CUjit_option
        options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        returned = cuda.cuModuleLoadDataEx(image, len(options), options, [log, _LOG_BYTES])
        return _check(returned, log.partition(b"\0")[0].decode(errors="replace"))

    def unload_module(self, module: Any) -> None:
        _check(cuda.cuModuleUnload(module))

    def function(self, module: Any, name: str) -> Any:
        return _check(cuda.cuModuleGetFunction(module, name.encode()))

    def allow_shared(self, function: Any, size: int) -> None:
        attribute = cuda.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        _check(cuda.cuFuncSetAttribute(function, attribute, size))

    def launch(self, launch: PreparedLaunch) -> None:
        extra, sizes = _Extra(launch.parameters), (*launch.grid, *launch.block, launch.shared)
        _check(cuda.cuLaunchKernel(launch.function, *sizes, self._stream, 0, extra.address))

    def is_idle(self) -> bool:
        return _is_ready(cuda.cuStreamQuery(self._stream))

    def create_event(self) -> Any:
        return _check(cuda.cuEventCreate(0))

    def record_event(self, event: Any) -> None:
        _check(cuda.cuEventRecord(event, self._stream))

    def has_happened(self, event: Any) -> bool:
        return _is_ready(cuda.cuEventQuery(event))

    def milliseconds_between(self, start: Any, end: Any) -> float:
        return self._libcuda.milliseconds_between(int(start), int(end))

    def graph(self, launches: Sequence[PreparedLaunch]) -> tuple[Command, Command]:
        graph = _check(cuda.cuGraphCreate(0))
        try:
            before: list[Any] = []
            for launch in launches:
                node, extra = cuda.CUDA_KERNEL_NODE_PARAMS(), _Extra(launch.parameters)
                node.func, node.sharedMemBytes, node.extra = launch.function, launch.shared, extra.address
                node.gridDimX, node.gridDimY, node.gridDimZ = launch.grid
                node.blockDimX, node.blockDimY, node.blockDimZ = launch.block
                before = [_check(cuda.cuGraphAddKernelNode(graph, before, len(before), node))]
            executable = _check(cuda.cuGraphInstantiate(graph, 0))
        finally:
            cuda.cuGraphDestroy(graph)
        return (
            lambda: _check(cuda.cuGraphLaunch(executable, self._stream)),
            lambda: _check(cuda.cuGraphExecDestroy(executable)),
        )
