"""Puts every rule to a trace, and says what could not be checked."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from explorer.answers.exploration import Exploration
from explorer.answers.findings.claim import CannotCheck, Claim
from explorer.answers.findings.context import RuleContext
from explorer.answers.findings.ranking import LinkedFinding, ranked
from explorer.answers.findings.results import Findings
from explorer.answers.findings.rules import RULES


class RuleFailed(RuntimeWarning):
    """A bug in a rule. The other rules' findings stand."""


class Review(NamedTuple):
    found: list[LinkedFinding]
    unchecked: Mapping[str, str]
    verdict: str  # for when nothing was found
    notes: list[str]


def findings(exploration: Exploration) -> Findings:
    """What to change, the largest share of the program's time, peak memory or compile time first.

    Nothing is run. A profile, or a call of `profile`, puts measured times in the place of the kernels' estimates.
    The list's `unchecked` has each kind that could not be looked for, with the reason.
    """
    found, unchecked, verdict, notes = review(exploration)
    rows = Findings(each.finding for each in found).or_else(verdict)
    rows.unchecked, rows.notes = unchecked, notes
    return rows


def review(exploration: Exploration) -> Review:
    record = exploration.compilation.record
    if record.problems and not record.kernels:
        cause = record.problems[0].cause
        unchecked = dict.fromkeys(RULES, "the module did not compile")
        return Review([], unchecked, f"Nothing was checked, because the module did not compile: {cause}", [])
    context = RuleContext(exploration)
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
    verdict = "Nothing stands out in what could be checked." if unchecked else "Nothing stands out."
    return Review(ranked(context, claims), unchecked, verdict if claims else "Nothing was checked.", _gaps(unchecked))


def _gaps(unchecked: Mapping[str, str]) -> list[str]:
    kinds = defaultdict(list)
    for kind, why in unchecked.items():
        kinds[why].append(kind)
    return [f"Not checked, because {why}: {', '.join(names)}." for why, names in kinds.items()]
