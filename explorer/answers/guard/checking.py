"""Holds a program against an older one, figure by figure and finding by finding."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from numbers import Real

from explorer.answers.compare.pair import Pair
from explorer.answers.exploration import Exploration
from explorer.answers.findings.results import Finding
from explorer.answers.findings.rules import RULES
from explorer.answers.guard.baseline import FIGURES, Baseline, CostedLine, Figure
from explorer.answers.guard.moves import partners
from explorer.answers.guard.results import FAILURES, CheckedFigure, CheckOutcome, GrownLine
from explorer.answers.guard.taking import ProgramFacts, facts_to_check
from explorer.answers.running import racing
from explorer.base.errors import HloError, did_you_mean
from explorer.base.results import Rows

Margins = Mapping[Figure, float | None]
MARGINS: Margins = {"kernels": 0.1, "flops": 0.02, "bytes": 0.05, "peak": 0.05, "communication": 0.02, "time": None}
ALL_KINDS = "all"

_MOST_LINES = 3
_LEAST_OF_LARGEST = 0.1  # a line that grew by less than this share of what the first did is no cause
_PLURAL = ("options", "arguments", "run-time sizes")
_NOT_RECORDED = (
    "jax version",
    "arguments",
    "machine",
    "basis of the peak",
)  # by some sources, so silence tells nothing


def check_limits(margins: Margins, allow: Collection[str]) -> None:
    """Before any work is done."""
    for figure, margin in margins.items():
        is_number = isinstance(margin, Real) and not isinstance(margin, bool)
        if margin is not None and not (is_number and margin >= 0):
            hint = "0.05 lets it grow by 5%, and None leaves it unchecked."
            raise HloError(f"the margin for {figure} must be a share of 0 or more, not {margin!r}", hint=hint)
    for kind in allow:
        if kind not in (kinds := [*RULES, ALL_KINDS]):
            hint = did_you_mean(str(kind), kinds) or f"There are {', '.join(kinds)}."
            raise HloError(f"there is no kind of finding {kind!r}", hint=hint)


def check(new: Exploration, old: Exploration | Baseline, margins: Margins, allow: Collection[str]) -> CheckOutcome:
    with_time = margins["time"] is not None
    now = facts_to_check(new, with_time)
    before = old if isinstance(old, Baseline) else _old_baseline(old, with_time)
    is_noise = _settle_times(now.baseline, before, new, old) if with_time else None
    # Lines of Python and the ops of a module that has none cannot be paired.
    pairs = partners(before.lines, now.baseline.lines) if before.has_python == now.baseline.has_python else None
    figures = [_figure(key, before, now.baseline, margins[key]) for key in FIGURES if with_time or key != "time"]
    for row in figures:
        if row.outcome == "grew" and row.figure == "time" and is_noise:
            row.outcome = "within noise"
        if row.outcome == "grew" and pairs is not None:
            row.lines = _grown_lines(row.figure, before, now, pairs)
    found = (each for each in _new_findings(before, now, pairs) if {each.kind, ALL_KINDS}.isdisjoint(allow))
    new_findings = Rows(sorted(found, key=lambda each: -each.saving.share))
    faults = [*_faults(figures), *_in_words(new_findings)]
    if now.baseline.problems > before.problems:
        faults.append(f"it has a new problem: {new.compilation.record.problems[-1].cause}")
    name, caveats = now.baseline.program, [*_other_setting(before, now.baseline), *_gaps(figures, before, now.baseline)]
    if with_time and is_noise is None:
        caveats.append("There are too few runs to tell a difference in time from noise.")
    if not faults and {row.outcome for row in figures} - {"not checked"} == {"not compared"}:
        raise HloError(f"no figure of {name} could be compared", hint=" ".join(caveats))
    outcome = f"{name} is worse than before: {'; '.join(faults)}." if faults else f"{name} is no worse than before."
    return CheckOutcome(not faults, outcome, figures, new_findings, caveats)


def _old_baseline(old: Exploration, with_time: bool) -> Baseline:
    try:
        return facts_to_check(old, with_time).baseline
    except HloError as error:
        raise HloError(f"for the old program, {error.cause}", error.span, error.hint) from None


def _settle_times(now: Baseline, before: Baseline, new: Exploration, old: Exploration | Baseline) -> bool | None:
    """Whether they differ by noise alone. Two programs that can both run are timed again, in alternation."""
    if not before.seconds:
        raise HloError("the baseline has no times", hint="Save it with check --save --time, or with time=True.")
    if isinstance(old, Baseline) or old.compilation.why_no_run or new.compilation.why_no_run:
        return racing.verdict(before.seconds, now.seconds).is_noise
    times = Pair(old, new).times
    if not (times.a and times.b and times.ratio):
        raise HloError(f"the times cannot be checked: {times.summary}")
    before.totals["time"], now.totals["time"] = times.a.median, times.b.median
    return times.within_noise


def _figure(figure: Figure, before: Baseline, now: Baseline, margin: float | None) -> CheckedFigure:
    is_partial = figure in before.in_part and figure in now.in_part
    old, new = ((side.in_part if is_partial else side.totals).get(figure) for side in (before, now))
    if margin is None or math.isinf(margin):
        return CheckedFigure(figure, old, new, None, "not checked", is_partial, [])
    row = CheckedFigure(figure, old, new, float(margin), "passes", is_partial, [])
    if old is None:
        row.outcome = "not compared"
    elif new is None:
        row.outcome = "became unknown"
    elif new > old and (not old or (new - old) / old > margin):
        row.outcome = "grew"
    return row


def _grown_lines(figure: Figure, before: Baseline, now: ProgramFacts, pairs: Mapping[int, int]) -> list[GrownLine]:
    grown, bound = [], before.unlisted.get(figure, 0)
    for k, line in enumerate(now.baseline.lines):
        old = before.lines[pairs[k]].has.get(figure, 0) if k in pairs else bound
        if (new := line.has.get(figure, 0)) > old:
            grown.append(GrownLine(now.sources[k], old, new, k not in pairs and bound > 0, line.ops))
    grown.sort(key=lambda line: line.old - line.new)
    least = _LEAST_OF_LARGEST * (grown[0].new - grown[0].old) if grown else 0
    return [line for line in grown[:_MOST_LINES] if line.new - line.old >= least]


def _new_findings(before: Baseline, now: ProgramFacts, pairs: Mapping[int, int] | None) -> Iterator[Finding]:
    known = Counter(
        (None if pairs is None else k, kind) for k, line in enumerate(before.lines) for kind in line.findings
    )
    for k, own in enumerate(now.findings):
        if pairs and k in pairs and _is_only_uncovered(before, before.lines[pairs[k]], now.baseline, k):
            continue
        for finding in own:
            known[key := (None if pairs is None else pairs.get(k), finding.kind)] -= 1
            if known[key] < 0 and finding.kind in before.searched:
                yield finding


def _is_only_uncovered(before: Baseline, was: CostedLine, now: Baseline, k: int) -> bool:
    """Whether line k is as it was in a program that only got cheaper, which raises the share of a waste on it."""
    changes = [now.totals[key] - old for key, old in before.totals.items() if key != "time" and key in now.totals]
    line = now.lines[k]
    # A line's part of the peak changes whenever another step becomes the highest.
    grew = any(amount > was.has.get(key, 0) for key, amount in line.has.items() if key not in ("peak", "time"))
    return any(changes) and max(changes) <= 0 and (line.code, line.ops) == (was.code, was.ops) and not grew


def _faults(figures: Collection[CheckedFigure]) -> Iterator[str]:
    """Figures that grew most on one line are told together."""
    by_line: dict[str, list[str]] = {}
    for row in (row for row in figures if row.outcome in FAILURES):
        if row.outcome == "grew":
            by_line.setdefault(row.lines[0].source if row.lines else "", []).append(f"{row.figure} {row.change}")
        else:
            yield f"{row.figure} became unknown"
    for source, changes in by_line.items():
        yield ", ".join(changes) + f" ({source})" * bool(source)


def _in_words(found: Rows[Finding]) -> Iterator[str]:
    if found:
        first = found[0].kind + f" ({found[0].source})" * bool(found[0].source)
        yield f"the new finding {first}" + f", and {len(found) - 1} more" * (len(found) > 1)


def _other_setting(before: Baseline, now: Baseline) -> Iterator[str]:
    for key in before.setting | now.setting:
        old, new = before.setting.get(key), now.setting.get(key)
        if old != new and ((old and new) or key not in _NOT_RECORDED):
            was, verb = ("were", "are") if key in _PLURAL else ("was", "is")
            yield f"The {key} {was} {old or 'none'}, and {verb} now {new or 'none'}."
    if before.program != now.program:
        yield f"The old program is called {before.program}."
    if before.has_python != now.has_python:
        yield "Only one of the two has lines of Python, so no line is named, and findings are told apart by kind alone."


def _gaps(figures: Collection[CheckedFigure], before: Baseline, now: Baseline) -> Iterator[str]:
    """One sentence for each reason."""
    gaps: dict[tuple[str, str], list[str]] = {}
    for row in figures:
        if row.outcome == "not compared":
            gaps.setdefault(("Not compared", before.unknown.get(row.figure, "")), []).append(row.figure)
        elif row.outcome != "not checked" and row.figure in now.unknown:
            gap = "Compared in part" if row.is_partial else "Unknown"
            gaps.setdefault((gap, now.unknown[row.figure]), []).append(row.figure)
    if why := before.unknown.get("findings") or now.unknown.get("findings"):
        gaps.setdefault(("Not compared", why), []).append("findings")
    elif kinds := sorted(set(before.searched) ^ set(now.searched)):
        gaps["Not compared", "only one of the two was searched for such findings"] = kinds
    for (gap, why), names in gaps.items():
        yield f"{gap} ({', '.join(names)}): {why.removesuffix('.')}."
