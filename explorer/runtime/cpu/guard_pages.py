"""Memory between pages that may not be touched, so that a stray access ends the process."""

from __future__ import annotations

import ctypes
import mmap
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from explorer.base.dtypes import Array
from explorer.runtime.cpu.memory import address_of

_LEAST_GUARD = 1 << 20  # bytes. Guards take addresses but no memory
_NO_ACCESS = 0
_C = ctypes.CDLL(None, use_errno=True)
_C.mprotect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int

# Where `struct sigaction` has its flags and `siginfo_t` its address, in words, and SA_SIGINFO in that word.
_FLAGS_AT, _ADDRESS_AT, _WITH_ADDRESS = (1, 3, 0x40 << 32) if sys.platform == "darwin" else (17, 2, 4)
_Action = ctypes.c_uint64 * 32
_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.POINTER(ctypes.c_uint64), ctypes.c_void_p)


def protect(pages: Array, access: int = _NO_ACCESS) -> None:
    if pages.size and _C.mprotect(address_of(pages), pages.size, access):
        raise OSError(ctypes.get_errno(), "cannot protect pages of memory")


class Fenced:
    """`bytes` touch the guard after them, as nearly as their alignment allows, or else the one before them.

    They and the rest of their pages start out as `fill`. With `content` they are read-only.
    """

    def __init__(self, size: int, at_end: bool, alignment: int, fill: int, content: Array | None = None) -> None:
        inside = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        guard = max(inside, _LEAST_GUARD)  # one more row or plane lands in it, wherever in that the access lies
        self._pages = np.frombuffer(mmap.mmap(-1, inside + 2 * guard, mmap.MAP_PRIVATE), np.uint8)
        self._guard, self._fill = guard, fill
        self._start = guard + (inside - size) // alignment * alignment * at_end
        self.bytes = self._pages[self._start :][:size]
        self._pages[guard:-guard] = fill
        if content is not None:
            self.bytes[:] = np.ravel(content).view(np.uint8) if size else 0
            protect(self._pages, mmap.PROT_READ)
        protect(self._pages[:guard])
        protect(self._pages[-guard:])

    def offset_of(self, address: int) -> int | None:
        """From the first of `bytes`, for an address in them or in their guards."""
        at = address - address_of(self._pages)
        return at - self._start if 0 <= at < self._pages.size else None

    def stray_write(self) -> int | None:
        """The offset of a byte that was changed between `bytes` and a guard."""
        before = self._pages[self._guard : self._start]
        return changed_beside(
            before, self._pages[self._start + self.bytes.size : -self._guard], self.bytes.size, self._fill
        )


def changed_beside(before: Array, after: Array, size: int, fill: int) -> int | None:
    """Of the bytes around an array of `size`, the offset of the nearest that is no longer `fill`."""
    if (changed := np.flatnonzero(after != fill)).size:
        return size + int(changed[0])
    changed = np.flatnonzero(before != fill)
    return int(changed[-1]) - before.size if changed.size else None


@contextmanager
def reporting_faults(report: Callable[[int], None]) -> Iterator[None]:
    """`report` gets the address of a forbidden access, on whichever thread made it. Then the process ends."""

    def handle(number: int, details: Sequence[int], _: int) -> None:
        report(details[_ADDRESS_AT])
        _C.sigaction(number, _Action(), None)  # the access is tried again, now with the default action

    handler, action = _Handler(handle), _Action()
    action[0], action[_FLAGS_AT] = ctypes.cast(handler, ctypes.c_void_p).value or 0, _WITH_ADDRESS
    earlier = {number: _Action() for number in (signal.SIGSEGV, signal.SIGBUS)}
    for number, old in earlier.items():
        _C.sigaction(number, action, old)
    try:
        yield
    finally:
        for number, old in earlier.items():
            _C.sigaction(number, old, None)
