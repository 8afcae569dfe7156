"""What the simulator raises when a kernel does something that a GPU would not forgive."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from explorer.base.errors import HloError, Span

Dim3 = tuple[int, int, int]
FaultKind = Literal["out of bounds", "misaligned", "unwritten", "race", "deadlock", "trap", "budget"]


class SimulationError(HloError):
    """A fault of one thread at one PTX line."""

    def __init__(self, kind: FaultKind, cause: str, span: Span, kernel: str, block: Dim3, thread: Dim3) -> None:
        super().__init__(f"thread {thread} of block {block} in {kernel} {cause}", span)
        self.kind = kind
        self.kernel = kernel
        self.block = block
        self.thread = thread


@dataclass(eq=False)
class ThreadFault(Exception):
    """Raised inside an instruction. The scheduler, which knows the line, makes a SimulationError of it."""

    kind: FaultKind
    cause: str
    lane: int
