"""The device memory of one call at a time, and the launches recorded on it."""

from __future__ import annotations

import weakref
from collections.abc import Mapping

import numpy as np

from explorer.base.symbolic import Var, evaluate
from explorer.compiler.loops import ir
from explorer.compiler.lower.host import Lowered
from explorer.compiler.plan.buffers import Allocation
from explorer.reference.made_up import make_up
from explorer.runtime.cuda.device import Device
from explorer.runtime.cuda.work import Replay, Work
from explorer.system.free_memory import check_memory

_MOST_BYTES_APART = 1 << 30
_STAMP_BYTES = 8


class Workspace:
    """Planned once for a set of run-time sizes, and freed with this object or by `free`.

    The simulator checks the bounds of allocations, so there each temporary has its own, unless that is too much.
    """

    def __init__(self, device: Device, lowered: Lowered, sizes: Mapping[Var, int]) -> None:
        self.device, self.sizes = device, sizes
        self.graphs: dict[tuple[Work, ...], Replay] = {}
        self.whole: tuple[tuple[int, ...], list[Replay]] | None = None  # a whole run, for these argument addresses
        self._places: dict[Allocation | ir.Alloc | tuple[str, int], int] = {}
        self._owned: list[int] = []
        self.free = weakref.finalize(self, _free, device, self._owned)
        self.free.atexit = False
        has_arena = all(place.home != "temporary" for place in lowered.passed)
        arena_bytes = evaluate(lowered.plan.arena_bytes, sizes) if has_arena else 0
        self._apart = _temporaries(lowered, sizes) if device.is_simulated and has_arena else {}
        if sum(self._apart.values()) > _MOST_BYTES_APART:
            self._apart = {}
        arena_bytes = 0 if self._apart else arena_bytes
        check_memory(_host_bytes(device, lowered, sizes, arena_bytes + sum(self._apart.values())))
        self._arena = self._allocate(arena_bytes, "the arena")

    def address(self, place: Allocation) -> int:
        """A constant is sent on first use. One whose data is left out is made up: only analyses get so far."""
        if place.home == "temporary":
            return self.temporary(place.first.name, evaluate(place.offset, self.sizes))
        if place not in self._places:
            self._places[place] = self._allocate(evaluate(place.bytes, self.sizes), place.first.name)
            if place.home == "constant":
                data = make_up(place.first.shape) if place.first.data is None else place.first.data
                self.device.copy_to_device(self._places[place], np.asarray(data))
        return self._places[place]

    def temporary(self, name: str, offset: int) -> int:
        if not self._apart:
            return self._arena + offset
        if (name, offset) not in self._places:
            self._places[name, offset] = self._allocate(self._apart[name, offset], name)
        return self._places[name, offset]

    def table(self, node: ir.Alloc) -> int:
        assert node.data is not None
        if node not in self._places:
            self._places[node] = self._allocate(node.data.nbytes, node.name)
            self.device.copy_to_device(self._places[node], node.data)
        return self._places[node]

    def _allocate(self, size: int, name: str) -> int:
        self._owned.append(self.device.allocate(max(1, size), name))
        return self._owned[-1]


def _host_bytes(device: Device, lowered: Lowered, sizes: Mapping[Var, int], temporaries: int) -> int:
    """The results' copies. The simulator also holds every buffer, and a stamp for each element that a kernel writes."""
    results = sum(evaluate(place.bytes, sizes) for place in lowered.passed if place.home == "result")
    if not device.is_simulated:
        return results
    written = [place.first.shape for place in lowered.plan.allocations if place.home in ("result", "temporary")]
    stamps = _STAMP_BYTES * max((evaluate(shape.size, sizes) for shape in written), default=0)
    return max(results, stamps) + temporaries + sum(evaluate(place.bytes, sizes) for place in lowered.passed)


def _temporaries(lowered: Lowered, sizes: Mapping[Var, int]) -> dict[tuple[str, int], int]:
    """The bytes of each, by the name and offset that the host program knows it by."""
    found: dict[tuple[str, int], int] = {}
    for place in lowered.plan.allocations:
        if place.home == "temporary":
            key = place.first.name, evaluate(place.offset, sizes)
            found[key] = max(found.get(key, 0), evaluate(place.bytes, sizes))
    return found


def _free(device: Device, addresses: list[int]) -> None:
    for address in addresses:
        device.free(address)
