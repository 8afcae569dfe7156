"""Results go to standard output, and all else to standard error. Only a terminal gets colour and progress."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

from explorer.base.errors import showable
from explorer.base.results import as_json

_KEYWORD = re.compile(r'(?<!\S)(module|times|target|compiler)=(?:"([^"\n]*)"|(k\b|PROFILE)|(?![^\s.,:]))')
_CALLS = {
    "Compile with replicas=": "Compile with --set replicas=",
    "explorer.programs": "hlo-explorer programs",
    "explore(dump_or_function, times=PROFILE)": "Opening a dump with --times PROFILE",
}


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would end with status 1, which says that a difference was found


def _console(stderr: bool = False) -> Console:
    return _Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(text: str, style: str | None = None) -> None:
    _console().print(showable(text), style=style)


def say_json(data: Any) -> None:
    print(json.dumps(as_json(data), indent=2, allow_nan=False))


def with_flags(advice: str) -> str:
    """A note or a hint that is written for Python, in the command line's syntax."""

    def flag(found: re.Match[str]) -> str:
        return f"--{found[1]}" + (f" {shlex.quote(value)}" if (value := found[2] or found[3]) else "")

    for call, command in _CALLS.items():
        advice = advice.replace(call, command)
    return _KEYWORD.sub(flag, advice)


def complain(message: str, style: str = "red") -> None:
    _console(stderr=True).print(f"hlo-explorer: {showable(message)}", style=style)


@contextmanager
def working(doing: str) -> Iterator[Callable[[int, int], None]]:
    """Shows that work goes on. What it gives takes the steps done and the steps to do, where they are known."""
    console = _console(stderr=True)
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(showable(doing), total=None)
        yield lambda done, total: progress.update(task, completed=done, total=total)
