"""The simulated address spaces.

Every allocation and every variable is a region of its own, far from all others, so an access that leaves one
never lands in the next. The high bits of an address are the region's number.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from explorer.base.dtypes import Array
from explorer.base.errors import HloError
from explorer.system.free_memory import check_memory

GLOBAL_SHIFT = 36
WINDOW_SHIFT = 20
WINDOWS = {"shared": 1, "local": 2, "param": 3}
"""Where the other state spaces appear among generic addresses, in the place of the first global regions."""
WINDOW_SPACES = {number: space for space, number in WINDOWS.items()}

CAPACITY = 16 << 30
WIDEST_ACCESS = 32


def padded(size: int) -> int:
    return -(-size // WIDEST_ACCESS) * WIDEST_ACCESS


@dataclass(slots=True, eq=False)
class Region:
    """`size` bytes. With a `stride`, `data` holds one copy for each block (shared) or each thread (the rest)."""

    name: str
    space: str
    size: int
    data: Array
    stride: int = 0

    def is_in(self, space: str) -> bool:
        """The address that `mov` gives of a function's parameter, unlike a kernel's, is a local one."""
        return space == self.space or (space == "local" and self.space == "param" and self.stride > 0)


class GlobalMemory:
    """The device's memory. Addresses are never used twice, so a use after `free` is always caught."""

    def __init__(self) -> None:
        self.regions: dict[int, Region] = {}
        self.used = 0
        self._last_number = max(WINDOWS.values())

    def allocate(self, size: int, name: str = "", space: str = "global") -> int:
        """New memory is all ones, which reads as NaN or -1, so that relying on zeros shows."""
        if not 0 <= size <= CAPACITY - self.used:
            raise HloError(f"cannot allocate {size:,} bytes: the simulator has {CAPACITY - self.used:,} left")
        check_memory(size, name or "this allocation")
        self._last_number += 1
        address = self._last_number << GLOBAL_SHIFT
        data = np.full(padded(size), 0xFF, np.uint8)
        self.regions[self._last_number] = Region(name or f"the allocation at {address:#x}", space, size, data)
        self.used += size
        return address

    def free(self, address: int) -> None:
        if address % (1 << GLOBAL_SHIFT) or address >> GLOBAL_SHIFT not in self.regions:
            raise HloError(f"cannot free {address:#x}: no allocation starts there")
        self.used -= self.regions.pop(address >> GLOBAL_SHIFT).size

    def space_at(self, number: int) -> str:
        """Of the generic addresses with these high bits. Whatever is in no other window is global."""
        return self.regions[number].space if number in self.regions else WINDOW_SPACES.get(number, "global")

    def view(self, address: int, size: int) -> Array:
        """The bytes themselves, for the host to read or write."""
        number, offset = divmod(address, 1 << GLOBAL_SHIFT)
        region = self.regions.get(number)
        if region is None or offset + size > region.size:
            raise HloError(f"the {size:,} bytes at {address:#x} are not inside an allocation")
        return region.data[offset : offset + size]
