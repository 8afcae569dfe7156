"""What a rule says of one waste. It gives no share and applies no threshold: `ranking` does both for all rules."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

from explorer.hlo.ir import Instruction
from explorer.record.memory import LiveBuffer
from explorer.record.record import Kernel

Work = Instruction | Kernel
"""A kernel, an op of the compiler's last HLO, be it inside a fusion, or an op of the input. A loop holds its body."""

NO_KERNELS = "the trace has no module from after fusion"


class CannotCheck(Exception):
    """The trace lacks what a rule needs. The message ends the sentence "It could not be checked, because"."""


@dataclass(frozen=True)
class Claim:
    """Claims of one kind and `cause` become one finding, with the words of the largest."""

    source: str | None
    summary: str  # one sentence, which names no element of an array and quotes no line of Python
    remedy: str  # in JAX's terms, with code between backticks
    evidence: Sequence[Work]  # the most telling first
    faster: Mapping[Work, float] = field(default_factory=dict)  # the part of each one's time that goes, from 0 to 1
    instead: float = 0.0  # the seconds that what takes their place costs in one run
    smaller: Mapping[LiveBuffer, int] = field(default_factory=dict)  # the bytes that go, from its first to last step
    compile_seconds: float = 0.0  # a part of `context.compile_seconds`, unless it is of other compilations
    of_compile_seconds: float | None = None  # what that is a part of, if not of `context.compile_seconds`
    is_measured: bool = False  # the saving itself was, and not only the time of the kernels that it is a part of
    only_on: str = ""  # such as "a GPU or TPU", if `faster` holds there and not on this trace's device
    recurs: bool = False  # it goes on for as long as the job does, so it is never too small in seconds
    least_share: float | None = None  # of the time, for it to be told, if not the usual one
    what_if: Mapping[str, object] | None = None  # plain JSON
    cause: Hashable = None  # by default its `source`
