"""The times of two programs, taken in the same way so that they can be compared."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from explorer.answers import racing
from explorer.answers.timing import Run
from explorer.base.errors import HloError
from explorer.runtime.compilation import Compilation
from explorer.runtime.cuda.timing import time_with_events
from explorer.xla.compilation import XlaCompilation


class Contestant(NamedTuple):
    name: str
    compilation: Compilation
    run: Run | HloError  # its first run, or why it has none
    saved: Mapping[str, Any] | None  # an earlier measurement, which stands in if it cannot run now

    @property
    def can_be_timed(self) -> bool:
        return isinstance(self.run, Run) and self.run.target != "sim"

    @property
    def has_events(self) -> bool:
        """Only our own launches can be put between a GPU's events."""
        target = self.run.target if isinstance(self.run, Run) and self.can_be_timed else ""
        target = target or (self.saved or {}).get("target", "")
        return self.compilation.record.compiler != "xla" and target.startswith("cuda")


def compare_times(sides: Sequence[Contestant]) -> dict[str, Any]:
    """What `Comparison.times()` gives."""
    by_events = all(side.has_events for side in sides)
    turns = {side.name: _turn(side, by_events) for side in sides if side.can_be_timed}
    fresh = dict(zip(turns, racing.take_turns(list(turns.values())))) if turns else {}
    seconds = [fresh.get(side.name) or (side.saved or {}).get("seconds") or [] for side in sides]
    found = {side.name: racing.spread(each)._asdict() if each else None for side, each in zip(sides, seconds)}
    if why := _why_no_ratio(sides, seconds, by_events):
        return {**found, "ratio": None, "within_noise": None, "summary": why}
    ratio, is_noise, words = racing.verdict(*seconds)
    summary = (
        f"the difference is {words}" if is_noise else f"{sides[1].name} {'was' if is_noise is None else 'is'} {words}"
    )
    how = "Measured turn about" if len(fresh) == 2 else "Measured on separate occasions, which may differ in load"
    if by_events:
        how += ", both with the GPU's events"
    elif any(side.has_events for side in sides):
        how += ", both by the wall clock and without transfers"
    return {**found, "ratio": ratio, "within_noise": is_noise, "summary": f"{summary}. {how}"}


def _why_no_ratio(sides: Sequence[Contestant], seconds: Sequence[Sequence[float]], by_events: bool) -> str | None:
    for side, own in zip(sides, seconds):
        if not own:
            why = side.run.cause if isinstance(side.run, HloError) else "the simulator gives no time"
            return f"{side.name} has no times: {why}"
    for side in sides:
        if side.has_events and not (by_events or side.can_be_timed):
            return f"not compared, since {side.name} was timed with the GPU's events and the other by the wall clock"
    return None


def _turn(side: Contestant, by_events: bool) -> racing.Turn:
    compilation, run = side.compilation, side.run
    assert isinstance(run, Run)
    if isinstance(compilation, XlaCompilation):
        return partial(compilation.time, run.arguments)
    executable = compilation.executable(run.target)
    return partial(partial(time_with_events, executable) if by_events else executable.time, run.arguments)
