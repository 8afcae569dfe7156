"""The question with which the first look at a large module asks for the rest of the view."""

from __future__ import annotations

from explorer.view.first_look import FirstLook
from explorer.view.questions import Question, Request


def _compile(request: Request) -> None:
    """Replaces the first look at a large module with the whole view."""
    if isinstance(request.exploration, FirstLook):
        request.view.progress("Compiling. The graph can be searched and unfolded meanwhile.")
        request.view.show(request.exploration.whole)


QUESTIONS: dict[str, Question] = {"compile": Question(_compile)}
