"""The view of a large module opens on its input, since passes and planning take far longer than drawing it."""

from __future__ import annotations

from dataclasses import dataclass

from explorer.answers.exploration import Exploration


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
