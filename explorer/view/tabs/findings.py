"""The findings, for the Summary tab, the toolbar and the Python pane, and Try it."""

from __future__ import annotations

from typing import TypedDict

from explorer.answers.findings.review import review
from explorer.answers.findings.trial import Gain, last_tried, try_remedy
from explorer.base.errors import HloError
from explorer.view.line_ops import LineOps, line_ops
from explorer.view.questions import Question, Request

_MOST_EVIDENCE = 4


class ShownFinding(TypedDict):
    kind: str
    source: str | None
    summary: str
    remedy: str
    saving: str
    count: int
    evidence: list[tuple[str, int]]  # the name and the lineage of each op
    canTry: bool


class ShownReview(TypedDict):
    findings: list[ShownFinding]
    verdict: str  # for when there is none
    notes: list[str]
    ops: LineOps


class ShownRemedy(TypedDict):
    kind: str
    remedy: str
    gains: list[Gain]
    note: str


def _review(request: Request) -> ShownReview:
    found, _, verdict, notes = review(request.exploration)
    shown: list[ShownFinding] = [
        {
            "kind": finding.kind,
            "source": finding.source,
            "summary": finding.summary,
            "remedy": finding.remedy,
            "saving": finding.saving.in_words,
            "count": finding.count,
            "evidence": list(zip(finding.evidence, map(request.number, lineages[:_MOST_EVIDENCE]))),
            "canTry": finding.what_if is not None,
        }
        for finding, lineages in found
    ]
    ops = line_ops(request, (each["source"] for each in shown if each["source"]))
    return {"findings": shown, "verdict": verdict, "notes": notes, "ops": ops}


def _try(request: Request, kind: str, summary: str) -> None:
    """By its words, since a measurement may have changed the order."""
    alike = (each for each, _ in review(request.exploration).found if (each.kind, each.summary) == (kind, summary))
    if not (finding := next(alike, None)):
        raise HloError("the latest times no longer give this finding")
    request.view.show(try_remedy(request.exploration, finding, request.view.progress))


def _tried(request: Request) -> ShownRemedy | None:
    if not (tried := last_tried(request.exploration)):
        return None
    return {"kind": tried.finding.kind, "remedy": tried.finding.remedy, "gains": tried.gains, "note": tried.note}


QUESTIONS = {
    "review": Question(_review, lambda _: [{}]),
    "remedy-try": Question(_try),
    "remedy-tried": Question(_tried),
}
