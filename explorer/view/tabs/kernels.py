"""The question of the Kernels tab."""

from __future__ import annotations

from explorer.answers.launches import launches_by_target
from explorer.record.record import LaunchSize
from explorer.view.questions import Question, Request


def _launches(request: Request) -> dict[str, list[LaunchSize]]:
    return launches_by_target(request.record)


QUESTIONS = {"launches": Question(_launches, lambda _: [{}])}
