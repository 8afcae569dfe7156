"""A progress bar in the output of the cell that is running. The viewer cannot start before the cell has ended."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape

Progress = Callable[[str, float | None], None]
"""Reports a step, and the fraction done if that is known."""


@contextmanager
def in_the_cell() -> Iterator[Progress]:
    """Outside a notebook it shows nothing."""
    ipython = sys.modules.get("IPython")
    if not (ipython and hasattr(ipython.get_ipython(), "kernel")):
        yield lambda doing, fraction: None
        return
    from IPython.display import display

    output = display({"text/html": ""}, raw=True, display_id=True)  # type: ignore[no-untyped-call]

    def show(doing: str, fraction: float | None) -> None:
        value = "" if fraction is None else f' value="{fraction:.3f}"'
        output.update({"text/html": doing and f"<label><progress{value}></progress> {escape(doing)}</label>"}, raw=True)

    try:
        yield show
    finally:
        show("", None)
