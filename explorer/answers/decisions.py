"""Why did our compiler make these kernels and buffers?"""

from __future__ import annotations

from typing import Annotated

from explorer.answers.exploration import Exploration
from explorer.base.results import HIDDEN, Result, Rows


class CompilerChoice(Result):
    """One choice that our compiler made about an instruction."""

    topic: str
    """Which step chose: "fusion", "schedule" or "buffers"."""
    instruction: str
    """The name of the instruction or kernel that it is about."""
    origins: Annotated[list[str], HIDDEN]
    """The instructions of the input that this one was made from."""
    target: str | None
    """The target that it holds for, or None if it holds for all."""
    choice: str
    """What was chosen."""
    reason: str
    """Why."""


def decisions(exploration: Exploration) -> Rows[CompilerChoice]:
    """What our compiler chose in fusion, schedules and buffers, and why. XLA records no such choices."""
    return Rows(
        CompilerChoice(
            each.topic, each.subject.name, sorted(each.subject.origins), each.target, each.choice, each.reason
        )
        for each in exploration.compilation.record.decisions
    ).or_else(exploration.why_nothing("The compiler recorded no choices. Only our own does; for XLA, see unfused()."))
