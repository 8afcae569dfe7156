"""C interfaces: capsules that hold pointers, exceptions that are raised behind a pointer, and the way into LLVM."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from explorer.base.errors import HloError

capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_here = threading.local()


class _Hook:
    """It stays in place, since threads may overlap. What is no custom call's goes to the hook before it."""

    def __init__(self, before: Callable[[Any], object]) -> None:
        self._before = before

    def __call__(self, unraisable: Any) -> None:
        said, take = unraisable.err_msg or "", getattr(_here, "take", None)
        if take and ("ctypes callback" in said or "cffi callback" in said):
            take(unraisable.exc_value)
        else:
            self._before(unraisable)


@contextmanager
def raising_callback_errors(cancel: Callable[[], object] = lambda: None) -> Iterator[None]:
    """A Python function behind a C pointer cannot pass an exception on, so ctypes and cffi only print it, and the run
    would go on with results that were never written. Here `cancel` is called at once, and the error raised at the end.
    """
    errors: list[BaseException] = []

    def take(error: BaseException) -> None:
        errors.append(error)
        cancel()

    if not isinstance(sys.unraisablehook, _Hook):
        sys.unraisablehook = _Hook(sys.unraisablehook)
    outer, _here.take = getattr(_here, "take", None), take
    try:
        yield
    finally:
        _here.take = outer
    if errors and isinstance(errors[0], KeyboardInterrupt):
        raise KeyboardInterrupt
    if errors:
        raise HloError(
            f"a custom call raised {type(errors[0]).__name__} behind its C pointer: {errors[0]}"
        ) from errors[0]


@cache
def llvm_binding() -> Any:
    """Each call holds llvmlite's one lock, which numba shares. A fork waits for it, or the child would never get it."""
    import llvmlite.binding as llvm

    lock = llvm.ffi.lib._lock._lock
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return llvm


def c_address(function: Any) -> int | None:
    """Where a C function lies, or None for anything else."""
    if isinstance(function, int) and not isinstance(function, bool):
        return function
    if isinstance(function, ctypes._CFuncPtr | ctypes.c_void_p):  # type: ignore[attr-defined]
        return ctypes.cast(function, ctypes.c_void_p).value or 0
    if type(function).__name__ == "PyCapsule":
        return int(capsule_pointer(function, capsule_name(function)))
    return None
