"""Memory for results and for the arena."""

from __future__ import annotations

import ctypes
import weakref
from collections import deque
from typing import Any

import numpy as np

from explorer.base.dtypes import Array
from explorer.system.free_memory import WORTH_ASKING, keepers

ALIGNMENT = 64  # of the arena and of constants, which generated code relies on
_WORTH_REUSING = 1 << 17  # bytes; from about here on, the system hands out fresh pages, which must be zeroed
_DATA_OFFSET, _word_at = object.__basicsize__, ctypes.c_size_t.from_address


def address_of(array: Array) -> int:
    """As NumPy's own macro PyArray_DATA reads it. `__array_interface__` takes ten times as long."""
    return _word_at(id(array) + _DATA_OFFSET).value


def aligned(size: int) -> Array:
    raw = np.empty(size + ALIGNMENT, np.uint8)
    start = -address_of(raw) % ALIGNMENT
    return raw[start : start + size]


class Recycler:
    """The memory of one result. It is used again once the user has dropped the array and every view of it."""

    def __init__(self) -> None:
        self._spare: deque[Array] = deque(maxlen=1)

    def take(self, dims: tuple[int, ...], dtype: np.dtype[Any], size: int) -> Array:
        if size < _WORTH_REUSING:
            return np.empty(dims, dtype)
        memory = self.borrow(size)
        # Views keep this array alive, not the one behind the memoryview.
        lease = np.frombuffer(memory.data, np.uint8, size)
        weakref.finalize(lease, self.give_back, memory).atexit = False
        return lease.view(dtype).reshape(dims)

    def has(self, size: int) -> bool:
        return any(size <= memory.size <= 2 * size for memory in list(self._spare))

    def borrow(self, size: int) -> Array:
        try:
            memory = self._spare.pop()
            if size <= memory.size <= 2 * size:
                return memory
        except IndexError:
            pass
        if size > WORTH_ASKING:
            keepers[id(self._spare)] = self._spare
        return aligned(size)

    def give_back(self, memory: Array) -> None:
        self._spare.append(memory)
