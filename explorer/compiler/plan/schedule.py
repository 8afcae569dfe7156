"""What every schedule has."""

from __future__ import annotations

from dataclasses import dataclass, field

from explorer.hlo.shapes import ArrayShape


@dataclass(kw_only=True)
class Schedule:
    """How one kernel runs on one machine. Lowering picks its code by the subclass."""

    summary: str
    reason: str
    scratch: list[ArrayShape] = field(default_factory=list)  # buffers that live only while the kernel runs
