"""The fields and phrases that the results of these answers share."""

from typing import Annotated

from explorer.base.results import HIDDEN, Result


class LocatedOp(Result):
    name: str
    """The instruction's name in the input."""
    computation: Annotated[str, HIDDEN]
    """The computation that holds it."""
    source: str
    """The line of your Python that it comes from, such as "model.py:14", or ""."""


def place_in_words(source: str, where: str) -> str:
    """To follow an op's name, as in "log.1 at model.py:14, in iteration 3 of while.5"."""
    return ",".join(filter(None, [source and f" at {source}", where and f" in {where}"]))


def made_up_note(made_up: str) -> str:
    return made_up and f"Made-up data: {made_up}."
