"""Puts every rule to a trace, and says what could not be checked."""

from __future__ import annotations

import copy
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from explorer.answers.exploration import Exploration
from explorer.answers.findings.claim import NO_KERNELS, CannotCheck, Claim
from explorer.answers.findings.context import RuleContext
from explorer.answers.findings.ranking import LinkedFinding, ranked
from explorer.answers.findings.results import Findings
from explorer.answers.findings.rules import RULES
from explorer.record.extent import extent_of
from explorer.record.measurements import StoredTiming
from explorer.record.record import Record
from explorer.system.collector import collector_paused

_MOST_NAMES = 3


class RuleFailed(RuntimeWarning):
    """A bug in a rule. The other rules' findings stand."""


class Review(NamedTuple):
    found: list[LinkedFinding]
    unchecked: Mapping[str, str]
    verdict: str  # for when nothing was found
    notes: list[str]


class _Latest:
    def __init__(self, _: Exploration) -> None:
        self.review: Review | None = None
        self.timing: StoredTiming | None = None


def findings(exploration: Exploration) -> Findings:
    """What to change, the largest share of the program's time, peak memory or compile time first.

    Nothing is run. A profile, or a call of `profile`, puts measured times in the place of the kernels' estimates.
    The list's `unchecked` has each kind that could not be looked for, with the reason.
    """
    found, unchecked, verdict, notes = review(exploration)
    rows = Findings(copy.deepcopy(each.finding) for each in found).or_else(verdict)
    rows.unchecked, rows.notes = dict(unchecked), list(notes)
    return rows


def review(exploration: Exploration) -> Review:
    """It is made again only when there are new times."""
    latest, timing = exploration.derived(_Latest), exploration.measurements.get("timing")
    if latest.review is None or latest.timing is not timing:
        latest.review, latest.timing = new_review(exploration), timing
    return latest.review


@collector_paused()
def new_review(exploration: Exploration, uses_compile_times: bool = True) -> Review:
    record = exploration.compilation.record
    if record.problems and not (record.kernels or record.lacks_hlo):
        unchecked = dict.fromkeys(RULES, "the module did not compile")
        verdict = f"Nothing was checked, because the module did not compile: {record.problems[0].cause}"
        return Review([], unchecked, verdict.removesuffix(".") + ".", [])
    context = RuleContext(exploration, uses_compile_times)
    claims: dict[str, list[Claim]] = {}
    unchecked = {}
    for kind, rule in RULES.items():
        try:
            claims[kind] = list(rule(context))
        except CannotCheck as why:
            unchecked[kind] = str(why)
        except Exception as error:
            unchecked[kind] = f"of a bug in HLO Explorer ({type(error).__name__})"
            warnings.warn(f"The rule {kind} failed: {error!r}", RuleFailed, stacklevel=1)
    if not (record.fused or record.kernels):  # a claim of time is a part of some kernels' time
        timed = (kind for kind, made in claims.items() if any(claim.faster for claim in made))
        unchecked |= dict.fromkeys(timed, NO_KERNELS)
    found = ranked(context, claims)
    unchecked = {kind: why for kind, why in unchecked.items() if all(x.finding.kind != kind for x in found)}
    verdict = "Nothing stands out in what could be checked." if unchecked else "Nothing stands out."
    return Review(found, unchecked, verdict, [*_basis(context, found), *_gaps(unchecked), *_others(record)])


def _basis(context: RuleContext, found: Sequence[LinkedFinding]) -> list[str]:
    """What the savings rest on."""
    notes = []
    if any(each.finding.saving.seconds for each in found):
        nominal = f"Times are estimated from the rates of {context.time.rates.name}. A profile makes them sharper."
        measured = "Savings of time are estimated from measured kernels, and their shares are of the whole run."
        notes.append(measured if context.time.is_measured else nominal)
    if any(each.finding.saving.seconds or each.finding.saving.bytes for each in found):
        extent = extent_of(context.record, context.exploration.measurements.get("timing"))
        notes.append(extent.sentence("Savings of time and memory"))
    return list(filter(None, notes))


def _gaps(unchecked: Mapping[str, str]) -> list[str]:
    kinds = defaultdict(list)
    for kind, why in unchecked.items():
        kinds[why].append(kind)
    return [f"Not checked, because {why}: {', '.join(names)}." for why, names in kinds.items()]


def _others(record: Record) -> list[str]:
    """Or what is said of one program of a job would be taken for all of it."""
    if not (record.programs and (own := record.programs.own())):
        return []
    others = sorted({row.name for row in record.programs.rows() if row.kind == "function"} - {own.name})
    names = ", ".join(f"`{name}`" for name in others[:_MOST_NAMES])
    more = f" and {len(others) - _MOST_NAMES:,} more" * (len(others) > _MOST_NAMES)
    return [f"Only `{own.name}` was searched. The job also compiled {names}{more}."] * bool(others)
