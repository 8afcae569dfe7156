"""What the GPU and the simulator share: recorded sequences, and the checks on arguments."""

from __future__ import annotations

import threading
from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import numpy as np

from explorer.base.dtypes import Array
from explorer.base.errors import HloError
from explorer.runtime.cuda.device import Argument

Command = Callable[[], None]
Held = TypeVar("Held")


class Recorder(threading.local, Generic[Held]):
    """Each thread records on its own."""

    commands: list[Held] | None = None

    def hold(self, command: Held) -> bool:
        """Keeps a launch for later if a sequence is being recorded."""
        if self.commands is not None:
            self.commands.append(command)
        return self.commands is not None

    def forbid(self, action: str) -> None:
        if self.commands is not None:
            raise HloError(f"a recorded sequence cannot {action}")

    def collect(self, work: Command) -> list[Held]:
        self.forbid("record another")
        commands = self.commands = []
        try:
            work()
        finally:
            self.commands = None
        return commands


def typed_arguments(arguments: Sequence[Argument]) -> list[np.generic]:
    for position, argument in enumerate(arguments):
        if not (isinstance(argument, np.generic) or (type(argument) is int and 0 <= argument < 2**64)):
            raise HloError(f"kernel argument {position} is {argument!r}, not an address or a NumPy scalar")
    return [argument if isinstance(argument, np.generic) else np.uint64(argument) for argument in arguments]


def bytes_to_send(array: Array) -> Array:
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder("=")
    return np.ascontiguousarray(array, dtype).reshape(-1).view(np.uint8)


def bytes_to_fill(array: Array) -> Array:
    if not (array.flags.c_contiguous and array.flags.writeable and array.dtype.isnative):
        raise HloError("only a writable, C-contiguous array in the machine's byte order can be filled from the device")
    return array.reshape(-1).view(np.uint8)
