"""The notebook's variables in a magic: `$N` in its text, and the Python expressions on its line."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from explorer.base.errors import HloError, Source, Span
from explorer.xla.functions import FunctionCall

# Strings, comments and MLIR's symbols match so that a `$` inside them is passed over.
_VARIABLE = re.compile(
    r'"(?>(?:[^"\\\n]++|\\.)*)"?|//.*|/\*[\s\S]*?(?:\*/|\Z)|(?<=call )@[\w.$]++'
    r"|\$(?P<bare>[^\W\d]\w*)|\$\{(?P<braced>[^\W\d]\w*)\}"
)


@dataclass
class Variables:
    namespace: dict[str, Any]

    def with_value(self, name: str, value: Any) -> Variables:
        return Variables({**self.namespace, name: value})

    def substitute(self, source: Source) -> Source:
        """Puts the value of the notebook's variable for each `$N` and `${N}`."""

        def replace(match: re.Match[str]) -> str:
            name = match["bare"] or match["braced"]
            if not name:
                return match[0]
            if name not in self.namespace:
                hint = f"Give it a value in an earlier cell, such as: {name} = 1024"
                raise HloError(f"the notebook has no variable {name}", Span(source, *match.span()), hint)
            return _spell(self.namespace[name])

        return Source(_VARIABLE.sub(replace, source.text), source.name)

    def evaluate(self, span: Span) -> Any:
        """The value of a Python expression that the user typed."""
        with blaming(span):
            return eval(text_of(span), self.namespace)

    def evaluate_call(self, span: Span) -> FunctionCall | None:
        """If the expression is a call, its function and arguments. The call itself is not made."""
        with blaming(span):
            tree = ast.parse(text_of(span), mode="eval")
            if not isinstance(call := tree.body, ast.Call):
                return None
            collect = ast.parse("lambda function, /, *args, **kwargs: (function, args, kwargs)", mode="eval").body
            tree.body = ast.Call(collect, [call.func, *call.args], call.keywords)
            return FunctionCall(*eval(compile(ast.fix_missing_locations(tree), "<string>", "eval"), self.namespace))


def text_of(span: Span) -> str:
    return span.source.text[span.start : span.end]


def uses(body: str, variable: str) -> bool:
    return any(variable in (match["bare"], match["braced"]) for match in _VARIABLE.finditer(body))


def without_dollars(text: str) -> str:
    return _VARIABLE.sub(lambda name: name["bare"] or name["braced"] or name[0], text)


def _spell(value: Any) -> str:
    if isinstance(value, tuple | list):
        return ",".join(map(_spell, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


@contextmanager
def blaming(span: Span) -> Iterator[None]:
    try:
        yield
    except NameError as error:
        raise HloError(f"the notebook has no variable {error.name}", span) from None
    except HloError:
        raise
    except Exception as error:
        raise HloError(f"{type(error).__name__}: {error}", span) from error


@contextmanager
def pointing_at(span: Span) -> Iterator[None]:
    """Gives a place to the errors that have none."""
    try:
        yield
    except HloError as error:
        error.span = error.span or span
        raise
