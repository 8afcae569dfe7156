"""The view of a large module opens on its input, since passes and planning take far longer than drawing it."""

from __future__ import annotations

from dataclasses import dataclass

from explorer.answers.exploration import Exploration
from explorer.view.questions import Question, Request


@dataclass(eq=False, kw_only=True)
class FirstLook(Exploration):
    whole: Exploration


def first_look(exploration: Exploration) -> Exploration:
    """The exploration itself, unless it would keep the user waiting."""
    early = exploration.compilation.preview()
    if early is exploration.compilation:
        return exploration
    return FirstLook(
        early,
        exploration.arguments,
        exploration.other,
        exploration.choose,
        exploration.function,
        tab=exploration.tab,
        whole=exploration,
    )


def _compile(request: Request) -> None:
    """Replaces the first look at a large module with the whole view."""
    if isinstance(request.exploration, FirstLook):
        request.view.progress("Compiling. The graph can be searched and unfolded meanwhile.")
        request.view.show(request.exploration.whole)


QUESTIONS = {"compile": Question(_compile)}
