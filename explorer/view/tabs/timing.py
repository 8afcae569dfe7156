"""The Timing tab: the last profile and the last sweep."""

from __future__ import annotations

from typing import TypedDict

from explorer.answers.running.profile import TimeProfile, profile_of
from explorer.record.measurements import StoredSweep
from explorer.view.questions import Question, Request


class ShownTiming(TypedDict):
    profile: TimeProfile | None
    sweep: StoredSweep | None


def _timing(request: Request) -> ShownTiming:
    measured = request.exploration.measurements
    profile = profile_of(measured["timing"], request.record) if "timing" in measured else None
    return {"profile": profile, "sweep": measured.get("sweep")}


QUESTIONS = {"timing": Question(_timing, lambda _: [{}])}
