"""A progress bar in the output of the cell that is running. The viewer cannot start before the cell has ended."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape


@contextmanager
def in_the_cell() -> Iterator[Callable[[str, float], None]]:
    """Gives what reports a step and the fraction done. Outside a notebook it shows nothing."""
    ipython = sys.modules.get("IPython")
    if not (ipython and hasattr(ipython.get_ipython(), "kernel")):
        yield lambda doing, fraction: None
        return
    from IPython.display import display

    output = display({"text/html": ""}, raw=True, display_id=True)  # type: ignore[no-untyped-call]

    def show(doing: str, fraction: float) -> None:
        bar = f'<label><progress value="{fraction:.3f}"></progress> {escape(doing)}</label>'
        output.update({"text/html": bar}, raw=True)

    try:
        yield show
    finally:
        output.update({"text/html": ""}, raw=True)
