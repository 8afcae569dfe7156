"""Keeps Python's garbage collector out of the way while modules are read."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_pauses: list[None] = []  # those that turned it off


@contextmanager
def collector_paused() -> Iterator[None]:
    """Reading makes many objects and no garbage. The collector's passes over them would take a third of the time."""
    if not gc.isenabled():  # whoever turned it off turns it on
        yield
        return
    _pauses.append(None)
    try:
        gc.disable()
        yield
    finally:
        gc.enable()
        del _pauses[-1:]


def _resume_in_child() -> None:
    """The thread that would end the pause is not there."""
    if _pauses:
        _pauses.clear()
        gc.enable()


os.register_at_fork(after_in_child=_resume_in_child)
