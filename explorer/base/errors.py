"""The one exception for faults in a user's input, and the place that it points at."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass

_EXCERPT_WIDTH = 110
# What steers a terminal or turns the direction of writing, and the halves of characters, which no encoding can hold.
_UNSHOWABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def showable(text: str) -> str:
    """With control characters as octal escapes, which mean the same inside a string of HLO."""

    def escape(found: re.Match[str]) -> str:
        errors = "surrogateescape" if "\udc80" <= found[0] <= "\udcff" else "surrogatepass"
        return "".join(f"\\{byte:03o}" for byte in found[0].encode(errors=errors))

    return _UNSHOWABLE.sub(escape, text)


@dataclass(frozen=True, slots=True)
class Source:
    """A text that the user gave, under the name that messages call it: a file name, "cell 3", or none."""

    text: str
    name: str = ""


@dataclass(frozen=True, slots=True)
class Span:
    """The characters `start` up to `end` of a source."""

    source: Source
    start: int
    end: int

    @property
    def line(self) -> int:
        return self.source.text.count("\n", 0, self.start) + 1

    @property
    def column(self) -> int:
        return self.start - self.source.text.rfind("\n", 0, self.start)

    def excerpt(self) -> str:
        """The line with carets under the span. A long line is cut to the part around it."""
        text, offset = self.source.text, self.column - 1
        line_end = text.find("\n", self.start)
        line = text[self.start - offset : line_end if line_end >= 0 else len(text)].replace("\t", " ").rstrip()
        indent = min(len(line) - len(line.lstrip()), offset)
        first = indent if offset - indent < _EXCERPT_WIDTH - 20 else offset - _EXCERPT_WIDTH // 2
        head = "  " if first == indent else "  …"
        shown = _UNSHOWABLE.sub("\ufffd", line[first : first + _EXCERPT_WIDTH])
        tail = "…" if len(line) > first + _EXCERPT_WIDTH else ""
        carets = "^" * max(1, min(self.end - self.start, len(shown) - (offset - first)))
        return f"{head}{shown}{tail}\n{' ' * (len(head) + offset - first)}{carets}"


class HloError(Exception):
    """The exception for every fault in the input. Its message gives the place, the cause and any known remedy."""

    def __init__(self, cause: str, span: Span | None = None, hint: str = "") -> None:
        self.cause = showable(cause)
        super().__init__(self.cause)
        self.span = span
        self.hint = hint

    @property
    def line(self) -> int | None:
        """The line of the fault, counted from 1, if it has a place in a text."""
        return self.span.line if self.span else None

    @property
    def column(self) -> int | None:
        """Its column, counted from 1."""
        return self.span.column if self.span else None

    def __str__(self) -> str:
        parts = [self.cause]
        if self.span:
            name = self.span.source.name
            parts = [f"{name}{', ' if name else ''}line {self.span.line}: {self.cause}", self.span.excerpt()]
        return showable("\n".join([*parts, self.hint] if self.hint else parts))

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of a traceback: the fault lies in the input, not in our frames."""
        return str(self).splitlines()


def did_you_mean(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A hint, or "" if nothing comes close."""
    close = difflib.get_close_matches(word[:100], list(known), 1, cutoff)
    return f"Did you mean {close[0]}?" if close else ""
