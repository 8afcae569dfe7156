"""What follows `%%hlo` and `%hlo` on their line, and the notebook's variables in a cell."""

from __future__ import annotations

import ast
import difflib
import numbers
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from explorer.answers.sweep import check_values
from explorer.base.errors import HloError, Source, Span
from explorer.base.options import Options
from explorer.xla.functions import FunctionCall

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
# Strings, comments and MLIR's symbols match so that a `$` inside them is passed over.
_VARIABLE = re.compile(
    r'"(?>(?:[^"\\\n]++|\\.)*)"?|//.*|/\*[\s\S]*?(?:\*/|\Z)|(?<=call )@[\w.$]++'
    r"|\$(?P<bare>[^\W\d]\w*)|\$\{(?P<braced>[^\W\d]\w*)\}"
)


@dataclass
class Flags:
    operands: list[Span]  # the words before the first flag
    targets: list[str] = field(default_factory=list)
    arguments: list[Any] = field(default_factory=list)
    keywords: dict[str, Any] = field(default_factory=dict)  # for `explore`, less the target
    run: bool = False


@dataclass
class Sweep:
    variable: str
    values: list[int | float]
    span: Span
    is_on_the_line: bool  # the rest of the line uses the variable


def text_of(span: Span) -> str:
    return span.source.text[span.start : span.end]


def substitute(source: Source, namespace: dict[str, Any]) -> Source:
    """Puts the value of the notebook's variable for each `$N` and `${N}`."""

    def replace(match: re.Match[str]) -> str:
        name = match["bare"] or match["braced"]
        if not name:
            return match[0]
        if name not in namespace:
            hint = f"Give it a value in an earlier cell, such as: {name} = 1024"
            raise HloError(f"the notebook has no variable {name}", Span(source, *match.span()), hint)
        return _spell(namespace[name])

    return Source(_VARIABLE.sub(replace, source.text), source.name)


def uses(body: str, variable: str) -> bool:
    return any(variable in (match["bare"], match["braced"]) for match in _VARIABLE.finditer(body))


def _spell(value: Any) -> str:
    if isinstance(value, tuple | list):
        return ",".join(map(_spell, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def evaluate(span: Span, namespace: dict[str, Any]) -> Any:
    """The value of a Python expression that the user typed."""
    with _blaming(span):
        return eval(text_of(span), namespace)


def evaluate_call(span: Span, namespace: dict[str, Any]) -> FunctionCall | None:
    """If the expression is a call, its function and arguments. The call itself is not made."""
    with _blaming(span):
        tree = ast.parse(text_of(span), mode="eval")
        if not isinstance(call := tree.body, ast.Call):
            return None
        collect = ast.parse("lambda function, /, *args, **kwargs: (function, args, kwargs)", mode="eval").body
        tree.body = ast.Call(collect, [call.func, *call.args], call.keywords)
        return FunctionCall(*eval(compile(ast.fix_missing_locations(tree), "<string>", "eval"), namespace))


def make_call(call: FunctionCall, span: Span) -> Any:
    with _blaming(span):
        return call.function(*call.args, **call.kwargs)


@contextmanager
def _blaming(span: Span) -> Iterator[None]:
    try:
        yield
    except NameError as error:
        raise HloError(f"the notebook has no variable {error.name}", span) from None
    except HloError:
        raise
    except Exception as error:
        raise HloError(f"{type(error).__name__}: {error}", span) from error


def parse(line: Span, namespace: dict[str, Any]) -> Flags:
    operands, *groups = _groups(line)
    flags = Flags(operands)
    for flag, *values in groups:
        _apply(flags, flag, values, namespace)
    return flags


def find_sweep(line: Span, namespace: dict[str, Any]) -> Sweep | None:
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
    with pointing_at(span), _blaming(span):
        try:
            given = eval(_VARIABLE.sub(lambda name: name["bare"] or name["braced"] or name[0], assigned[2]), namespace)
        except SyntaxError:
            raise HloError(f"--sweep takes {_FLAGS['--sweep']}") from None
        values = check_values(assigned[1], [given] if isinstance(given, numbers.Real) else given)
    rest = " ".join(text_of(word) for group in groups if group is not sweeps[0] for word in group)
    return Sweep(assigned[1], values, span, assigned[1] in re.findall(r"\w+", rest))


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


def _apply(flags: Flags, flag: Span, values: list[Span], namespace: dict[str, Any]) -> None:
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
        flags.arguments += [evaluate(value, namespace) for value in values]
    elif name == "--target":
        flags.targets += [target for value in values for target in text_of(value).strip("'\"").split(",") if target]
    elif name == "--set":
        flags.keywords.update(_setting(value, namespace) for value in values)


def _setting(word: Span, namespace: dict[str, Any]) -> tuple[str, Any]:
    option, _, text = text_of(word).partition("=")
    if not (option and text):
        raise HloError(f"--set takes {_FLAGS['--set']}", word)
    value: Any = {"true": True, "false": False}.get(text, text)
    option = option.replace("-", "_")
    is_free = option == "module" or option.startswith("xla_")
    is_names = is_free or option == "disable_passes"
    is_word = text.isidentifier() or (is_names and _NAMES.fullmatch(text) and text.partition(".")[0] not in namespace)
    if value is text and (text in namespace or text in ("True", "False") or not is_word):
        value = evaluate(Span(word.source, word.end - len(text), word.end), namespace)
    if not is_free:
        with pointing_at(word):
            Options.parse(**{option: value})
    return option, value


@contextmanager
def pointing_at(span: Span) -> Iterator[None]:
    """Gives a place to the errors that have none."""
    try:
        yield
    except HloError as error:
        error.span = error.span or span
        raise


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
