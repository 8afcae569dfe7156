"""What follows `%%hlo` and `%hlo` on their line."""

from __future__ import annotations

import difflib
import numbers
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from explorer.answers.running.sweep import check_values
from explorer.base.errors import HloError, Span
from explorer.base.options import Options
from explorer.jupyter.variables import Variables, blaming, pointing_at, text_of, without_dollars

_FLAGS = {
    "--target": "one or more targets, as in --target cpu cuda:sm_90",
    "--compiler": "xla or explorer",
    "--args": "one or more variables, as in --args x y",
    "--set": "option=value, as in --set fast_math=True",
    "--run": "nothing",
    "--sweep": "one variable and its values, as in --sweep N=256,1024,4096",
}
_STRING = r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'"""
_NAMES = re.compile(r"[A-Za-z][\w.,-]*")  # of XLA's passes, or of a dump's module
_ASSIGNMENT = re.compile(r"\$?([^\W\d]\w*)\s*=\s*(.+)")
_LINE_PIECE = re.compile(rf"{_STRING}|.")


@dataclass
class Flags:
    operands: list[Span]  # the words before the first flag
    targets: list[str] = field(default_factory=list)
    arguments: list[Any] = field(default_factory=list)
    keywords: dict[str, Any] = field(default_factory=dict)  # for `explore`, less the target
    run: bool = False


@dataclass
class SweepFlag:
    variable: str
    values: list[int | float]
    span: Span
    is_on_the_line: bool  # the rest of the line uses the variable


def parse(line: Span, variables: Variables) -> Flags:
    operands, *groups = _groups(line)
    flags = Flags(operands)
    for flag, *values in groups:
        _apply(flags, flag, values, variables)
    return flags


def find_sweep(line: Span, variables: Variables) -> SweepFlag | None:
    """It is read before the rest, which may use its variable."""
    groups = _groups(line)
    sweeps = [group for group in groups[1:] if text_of(group[0]) == "--sweep"]
    if not sweeps:
        return None
    flag, *words = sweeps[-1]
    span = Span(line.source, words[0].start, words[-1].end) if words else flag
    assigned = _ASSIGNMENT.fullmatch(text_of(span))
    if len(sweeps) > 1 or not assigned:
        raise HloError(f"--sweep takes {_FLAGS['--sweep']}", span)
    with pointing_at(span), blaming(span):
        try:
            listed = eval(without_dollars(assigned[2]), variables.namespace)
        except SyntaxError:
            raise HloError(f"--sweep takes {_FLAGS['--sweep']}") from None
        values = check_values(assigned[1], [listed] if isinstance(listed, numbers.Real) else listed)
    rest = " ".join(text_of(word) for group in groups if group is not sweeps[0] for word in group)
    return SweepFlag(assigned[1], values, span, assigned[1] in re.findall(r"\w+", rest))


def _groups(line: Span) -> list[list[Span]]:
    """The words before the first flag, and then each flag with its words."""
    groups: list[list[Span]] = [[]]
    for word in _words(line):
        text = text_of(word)
        if not re.match(r"--?[A-Za-z]", text):
            groups[-1].append(word)
        elif "=" in text:
            equals = word.start + text.index("=")
            groups.append([Span(word.source, word.start, equals), Span(word.source, equals + 1, word.end)])
        else:
            groups.append([word])
    return groups


def _apply(flags: Flags, flag: Span, values: list[Span], variables: Variables) -> None:
    name = text_of(flag)
    if name not in _FLAGS:
        close = difflib.get_close_matches(name, _FLAGS, 1, cutoff=0.7)
        hint = f"Did you mean {close[0]}?" if close else f"The flags are {', '.join(_FLAGS)}."
        raise HloError(f"there is no flag {name}", flag, hint)
    if bool(values) == (name == "--run") or (name == "--compiler" and len(values) > 1):
        raise HloError(f"{name} takes {_FLAGS[name]}", values[0] if values else flag)
    if name == "--run":
        flags.run = True
    elif name == "--compiler":
        flags.keywords["compiler"] = text_of(values[0]).strip("'\"")
    elif name == "--args":
        flags.arguments += [variables.evaluate(value) for value in values]
    elif name == "--target":
        flags.targets += [target for value in values for target in text_of(value).strip("'\"").split(",") if target]
    elif name == "--set":
        flags.keywords.update(_setting(value, variables) for value in values)


def _setting(word: Span, variables: Variables) -> tuple[str, Any]:
    option, _, text = text_of(word).partition("=")
    if not (option and text):
        raise HloError(f"--set takes {_FLAGS['--set']}", word)
    value: Any = {"true": True, "false": False}.get(text, text)
    option = option.replace("-", "_")
    is_free = option == "module" or option.startswith("xla_")
    takes_names = is_free or option == "disable_passes"
    is_names = takes_names and _NAMES.fullmatch(text) and text.partition(".")[0] not in variables.namespace
    is_word = text.isidentifier() or is_names
    if value is text and (text in variables.namespace or text in ("True", "False") or not is_word):
        value = variables.evaluate(Span(word.source, word.end - len(text), word.end))
    if not is_free:
        with pointing_at(word):
            Options.parse(**{option: value})
    return option, value


def _words(line: Span) -> Iterator[Span]:
    """Split at the spaces outside quotes and brackets, up to a comment."""
    start, end, depth = line.start, line.end, 0
    for piece in _LINE_PIECE.finditer(line.source.text, line.start, line.end):
        if piece[0] == "#" and piece.start() == start:
            end = start
            break
        depth += (piece[0] in "([{") - (piece[0] in ")]}")
        if piece[0].isspace() and depth <= 0:
            if piece.start() > start:
                yield Span(line.source, start, piece.start())
            start = piece.end()
    if end > start:
        yield Span(line.source, start, end)
