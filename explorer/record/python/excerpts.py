"""The parts of a file that were traced, and nothing that merely stands near them."""

from __future__ import annotations

import ast
import re
import sys
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from explorer.hlo.metadata import Frame

_Point = tuple[int, int]  # a line, and a column in bytes of UTF-8
_END_OF_LINE = sys.maxsize
_MAGIC = re.compile(r"^(\s*)[%!].*")
_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Excerpt(NamedTuple):
    first: int  # the number of its first line
    lines: list[str]


class _Span(NamedTuple):
    start: _Point
    end: _Point


def excerpts(source: Sequence[str], frames: Collection[Frame]) -> Iterator[Excerpt]:
    """The function that each frame runs in. Of a line that a lambda shares with other code, only the lambda."""
    functions = [(node, _span(node)) for node in _nodes(source) if isinstance(node, _Function)]
    columns: defaultdict[int, list[tuple[int, int]]] = defaultdict(list)
    for (first, start), (last, end) in {_around(frame, functions) for frame in frames}:
        for number in range(max(first, 1), min(last, len(source)) + 1):
            columns[number].append((start if number == first else 0, end if number == last else _END_OF_LINE))
    for first in sorted(number for number in columns if number - 1 not in columns):
        texts: list[str] = []
        while (number := first + len(texts)) in columns:
            texts.append(_parts(source[number - 1], columns[number]))
        yield Excerpt(first, textwrap.dedent("\n".join(texts)).split("\n"))


def _nodes(source: Sequence[str]) -> Iterator[ast.AST]:
    """A cell may have magics, which are no Python."""
    for lines in (source, [_MAGIC.sub(r"\1pass", line) for line in source]):
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.walk(ast.parse("\n".join(lines)))
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
    return iter(())


def _span(node: ast.stmt | ast.expr) -> _Span:
    last = node.end_lineno or node.lineno
    if isinstance(node, ast.expr):
        return _Span((node.lineno, node.col_offset), (last, node.end_col_offset or 0))
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return _Span((first, 0), (last, _END_OF_LINE))


def _around(frame: Frame, functions: Sequence[tuple[_Function, _Span]]) -> _Span:
    """Where no function of the frame's name is there, as for a comprehension, only the frame's own expression."""
    if frame.end_column:
        own = _Span((frame.line, frame.column), (frame.end_line or frame.line, frame.end_column))
        around = [(node, span) for node, span in functions if span.start <= own.start and own.end <= span.end]
    else:
        own = _Span((frame.line, 0), (frame.line, _END_OF_LINE))
        around = [(node, span) for node, span in functions if span.start[0] <= frame.line <= span.end[0]]
    name = frame.function.rpartition(".")[2]
    named = (span for node, span in around if name in ("", getattr(node, "name", "<lambda>")))
    return max(named, key=lambda span: span.start, default=own)


def _parts(line: str, columns: list[tuple[int, int]]) -> str:
    """What is left out between two parts shows as an ellipsis. The line keeps its indentation."""
    merged: list[tuple[int, int]] = []
    for start, end in sorted(columns):
        if merged and start <= merged[-1][1]:
            start, end = merged[-1][0], max(end, merged.pop()[1])
        merged.append((start, end))
    encoded = line.encode(errors="replace")
    indentation = line[: len(line) - len(line.lstrip())] if merged[0][0] else ""
    return indentation + "  …  ".join(encoded[start:end].decode(errors="ignore") for start, end in merged)
