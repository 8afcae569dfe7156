"""What the names in a kernel stand for."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from explorer.base.errors import HloError
from explorer.simulator.syntax import TYPES, Name, PtxVariable
from explorer.simulator.threads import WARP, Register, Wave, coordinates

_NUMBERED = re.compile(r"(.*?)(0|[1-9]\d{0,9})")


@dataclass(frozen=True, slots=True)
class Symbol:
    """A variable in memory, at its address in its own state space."""

    space: str
    address: int


def _special_registers() -> dict[str, Register]:
    def lane_bit(wave: Wave) -> Any:
        return np.uint32(1) << (wave.thread_index & 31)

    def along(axis: int) -> dict[str, Callable[[Wave], Any]]:
        def block_index(wave: Wave) -> Any:
            index = coordinates(wave.block_indices, wave.launch.grid)[axis]
            return index[0] if (index == index[0]).all() else np.repeat(index, wave.launch.block_lanes)

        return {
            f"%tid.{'xyz'[axis]}": lambda wave: coordinates(wave.thread_index, wave.launch.block)[axis],
            f"%ntid.{'xyz'[axis]}": lambda wave: wave.launch.block[axis],
            f"%ctaid.{'xyz'[axis]}": block_index,
            f"%nctaid.{'xyz'[axis]}": lambda wave: wave.launch.grid[axis],
        }

    values: dict[str, Callable[[Wave], Any]] = {
        **along(0),
        **along(1),
        **along(2),
        "WARP_SZ": lambda wave: WARP,
        "%laneid": lambda wave: wave.thread_index & 31,
        "%warpid": lambda wave: wave.thread_index >> 5,
        "%dynamic_smem_size": lambda wave: wave.launch.dynamic_shared,
        "%lanemask_eq": lane_bit,
        "%lanemask_lt": lambda wave: lane_bit(wave) - 1,
        "%lanemask_le": lambda wave: 2 * lane_bit(wave) - 1,
        "%lanemask_ge": lambda wave: ~(lane_bit(wave) - 1),
        "%lanemask_gt": lambda wave: ~(2 * lane_bit(wave) - 1),
    }
    return {name: Register(name, TYPES["u32"], value) for name, value in values.items()}


_SPECIAL = _special_registers()


class PtxScope:
    """The names of one pair of braces."""

    def __init__(self, parent: PtxScope | None = None) -> None:
        self.parent = parent
        self.names: dict[str, Register | Symbol] = {} if parent else dict(_SPECIAL)
        self.families: dict[str, PtxVariable] = {}

    def declare_register(self, variable: PtxVariable) -> None:
        if variable.numbered is None:
            self.names[variable.name] = Register(variable.name, variable.type)
        else:
            self.families[variable.name] = variable

    def find(self, name: Name) -> Register | Symbol:
        scope: PtxScope | None = self
        while scope:
            if found := scope.names.get(name.text) or scope.make(name.text):
                scope.names[name.text] = found
                return found
            scope = scope.parent
        if name.text.startswith(("%clock", "%globaltimer")):
            raise HloError(f"the simulator has no clock, so it cannot read {name.text}", name.span)
        raise HloError(f"{name.text} is not declared, nor a special register that the simulator knows", name.span)

    def make(self, text: str) -> Register | Symbol | None:
        """Registers declared as `%r<N>` are made when first named."""
        match = _NUMBERED.fullmatch(text) if self.families else None
        family = self.families.get(match[1]) if match else None
        if not (match and family and int(match[2]) < (family.numbered or 0)):
            return None
        return Register(text, family.type)
