"""Applies a finding's remedy, and sets what that gave beside what was claimed."""

from __future__ import annotations

from typing import NamedTuple

from explorer.answers.compare.pair import Pair, compare_tab
from explorer.answers.exploration import Exploration
from explorer.answers.findings.results import Finding
from explorer.base import units
from explorer.base.errors import HloError
from explorer.system.progress import Progress

_ENOUGH_RUNS = 10


class Gain(NamedTuple):
    """In words. What is not known is empty."""

    cost: str
    before: str
    after: str
    saved: str
    basis: str
    claimed: str


class TriedRemedy(NamedTuple):
    finding: Finding
    gains: list[Gain]
    note: str


def _tried(_: Exploration) -> list[TriedRemedy]:
    return []


def last_tried(variant: Exploration) -> TriedRemedy | None:
    """If a remedy led to it."""
    return next(reversed(variant.derived(_tried)), None)


def try_remedy(exploration: Exploration, finding: Finding, progress: Progress) -> Exploration:
    """The variant. Both are timed in alternation, on copies of the arguments."""
    if not finding.what_if:
        raise HloError("this remedy needs a change of your code")
    progress("Compiling with the remedy", None)
    variant = exploration.variant([], finding.what_if)
    if (record := variant.compilation.record).problems and not record.kernels:
        raise record.problems[0]
    pair, claim = Pair(exploration, variant), finding.saving
    before, after = pair.memory().values()
    claimed = units.size(claim.bytes) if claim.bytes else ""
    basis = "estimated" if before.is_estimated or after.is_estimated else "as planned"
    saved = _change(units.size(abs(before.peak - after.peak)), before.peak, after.peak)
    gains = [Gain("Peak memory", units.size(before.peak), units.size(after.peak), saved, basis, claimed)]
    progress("Running both in alternation", None)
    times = pair.times
    if times.a and times.a.runs < _ENOUGH_RUNS and times.within_noise is False:
        again = Pair(exploration, variant).times  # so few runs often fall apart by chance, but seldom twice
        if again.within_noise:
            times = pair.times = again
    claimed = units.duration(claim.seconds) if claim.seconds else ""
    if times.a and times.b and times.ratio:
        old, new = times.a.median, times.b.median
        saved = "within noise" if times.within_noise else _change(units.duration(abs(old - new)), old, new)
        gains.append(Gain("Time", units.duration(old), units.duration(new), saved, "measured", claimed))
    if exploration is variant.original:
        compare_tab(variant).pair = pair
    why = None if times.ratio else exploration.compilation.why_no_run
    note = "" if times.ratio else f"It was not timed: {why.cause if why else times.summary}."
    variant.derived(_tried)[:] = [TriedRemedy(finding, gains, note)]
    return variant


def _change(amount: str, before: float, after: float) -> str:
    if before == after:
        return "nothing"
    return f"{amount} ({1 - after / before:.0%})" if after < before else f"nothing: {amount} more"
