"""The driver's own library, for what PyCUDA does not wrap and for what each package reports in its own way."""

from __future__ import annotations

import ctypes
import sys

from explorer.base.errors import HloError

OFFER = 'target="sim" runs the same PTX on the simulator, and target="cuda:sm_90" compiles it without running.'
AFTER_A_FORK = "CUDA does not work in a process that was forked after CUDA had started"
SPAWN = 'Start the process with multiprocessing\'s "spawn" or "forkserver" method.'
_NAME = "nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"
_INVALID_VALUE, _NOT_INITIALIZED, _NO_DEVICE = 1, 3, 100
_DEVICE_POINTER = 3
_OLDEST = (12, 1)  # the first that reads PTX 8.1


class DriverError(Exception):
    pass


class Libcuda:
    """Raises an HloError if there is no GPU to use. The methods need a current context, and raise DriverError."""

    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL(_NAME)
        except OSError:
            raise HloError(f"there is no NVIDIA driver here: {_NAME} cannot be loaded", hint=OFFER) from None
        status, version = self._library.cuInit(0), ctypes.c_int()
        if status == _NO_DEVICE:
            raise HloError("the NVIDIA driver is installed, but finds no GPU", hint=OFFER)
        if status:
            hint = f"{AFTER_A_FORK}. {SPAWN}" if status == _NOT_INITIALIZED else OFFER
            raise HloError(f"the NVIDIA driver does not start: {self._name_of(status)}", hint=hint)
        self._library.cuDriverGetVersion(ctypes.byref(version))
        self.version = version.value // 1000, version.value % 1000 // 10
        if self.version < _OLDEST:
            cause = "the NVIDIA driver is for CUDA {}.{}, but the PTX needs {}.{}".format(*self.version, *_OLDEST)
            raise HloError(cause, hint=f"Update the driver. Until then, {OFFER}")

    def memory(self) -> tuple[int, int]:
        """The GPU's free bytes, and all of them."""
        free, total = ctypes.c_size_t(), ctypes.c_size_t()
        self._check(self._library.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)))
        return free.value, total.value

    def address_here(self, address: int) -> int | None:
        """Where this context's kernels find that memory, if they can."""
        here = ctypes.c_uint64()
        status = self._library.cuPointerGetAttribute(ctypes.byref(here), _DEVICE_POINTER, ctypes.c_uint64(address))
        if status == _INVALID_VALUE:
            return None
        self._check(status)
        return here.value

    def wait_for_stream(self, stream: int) -> None:
        self._check(self._library.cuStreamSynchronize(ctypes.c_void_p(stream)))

    def milliseconds_between(self, start: int, end: int) -> float:
        """cuda-bindings 13 knows only the form that CUDA 12.8 added. Its other calls here are all in 12.0."""
        call = self._library.cuEventElapsedTime_v2 if self.version >= (12, 8) else self._library.cuEventElapsedTime
        milliseconds = ctypes.c_float()
        self._check(call(ctypes.byref(milliseconds), ctypes.c_void_p(start), ctypes.c_void_p(end)))
        return milliseconds.value

    def _check(self, status: int) -> None:
        if status:
            raise DriverError(self._name_of(status))

    def _name_of(self, status: int) -> str:
        name = ctypes.c_char_p()
        self._library.cuGetErrorName(status, ctypes.byref(name))
        return f"{(name.value or b'error').decode()} ({status})"
