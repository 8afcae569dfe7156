"""The results that users get: typed for our code, dicts and lists for theirs, and tables when they are shown."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Annotated, Any, NamedTuple, Self, TypeVar, dataclass_transform, get_args, get_origin, get_type_hints

import numpy as np

from explorer.base import units
from explorer.base.arrays import describe
from explorer.base.symbolic import Dim
from explorer.base.tables import Displayed, Section, Table

HIDDEN = "hidden"
"""`Annotated[T, HIDDEN]` keeps a field out of the tables. A function in its place formats the field."""

Seconds = Annotated[float, units.duration]
Bytes = Annotated[int, units.size]
Share = Annotated[float, "{:.0%}".format]
SymbolicBytes = Annotated[Dim, units.size]
SymbolicFlops = Annotated[Dim, units.flops]

MOST_ELEMENTS = 64  # of an array, in JSON and in a terminal
_MOST_ITEMS = 6  # of a list in a cell


def optional() -> Any:
    """The default of a field whose key is missing, not null, while its value is None."""
    return dataclasses.field(default=None, metadata={"optional": True})


@dataclass_transform()
class Result(Displayed, dict[str, Any]):
    """A subclass declares its fields as a dataclass does, each with a description in a string under it.

    Each field is an attribute and a key. The field `pass_` has the key "pass".
    """

    def __init_subclass__(cls) -> None:
        for field in dataclasses.fields(dataclasses.dataclass(cls, repr=False, eq=False)):  # type: ignore[arg-type]
            if hasattr(Result, field.name):
                raise TypeError(f"{cls.__name__}.{field.name} would hide a method: call it {field.name}_")
            setattr(cls, field.name, _stored_as_key(field.name.removesuffix("_"), "optional" in field.metadata))

    def sections(self) -> list[Section]:
        """A table of the plain fields, then each nested result under its name."""
        rows: list[Sequence[str]] = []
        below: list[Section] = []
        for column in _columns(type(self)):
            value = self.get(column.key)
            if isinstance(value, list) and value and isinstance(value[0], Result):
                below += [f"{column.title}:", value[0].table(value)]
            elif isinstance(value, Result):
                below += [f"{column.title}:", *value.sections()]
            elif text := column.cell(value):
                rows.append((column.title, text))
        return [Table((), rows), *below]

    def cell(self, key: str) -> str:
        """A field as a table shows it."""
        return next(column for column in _columns(type(self)) if column.key == key).cell(self.get(key))

    @classmethod
    def table(cls, rows: Sequence[Self]) -> Table:
        """How a list of these is shown."""
        return table_of(rows)

    @classmethod
    def caption(cls, rows: Sequence[Self]) -> str:
        """What stands under that table."""
        return ""


def _stored_as_key(key: str, is_optional: bool) -> property:
    def store(result: Result, value: Any) -> None:
        if is_optional and value is None:
            result.pop(key, None)
        else:
            result[key] = value

    return property(lambda result: result.get(key), store)


R = TypeVar("R", bound=Result)


class Rows(Displayed, list[R]):
    """A list of results of one class."""

    _why_empty = "(no rows)"

    def or_else(self, why_empty: str) -> Self:
        """With the sentence that is shown if it is empty."""
        self._why_empty = why_empty
        return self

    def sections(self) -> list[Section]:
        if not self:
            return [self._why_empty]
        return [self[0].table(self), caption] if (caption := self[0].caption(self)) else [self[0].table(self)]

    def __getitem__(self, index: Any) -> Any:
        found = super().__getitem__(index)
        return Rows(found) if isinstance(index, slice) else found


class KeyedRows(Displayed, dict[str, R]):
    """A dict of results of one class."""

    _title = ""

    def titled(self, title: str) -> Self:
        """With the heading of its keys."""
        self._title = title
        return self

    def sections(self) -> list[Section]:
        if not (rows := list(self.values())):
            return ["(no rows)"]
        titles, cells = rows[0].table(rows)
        return [Table([self._title, *titles], [[key, *row] for key, row in zip(self, cells)])]


def table_of(rows: Sequence[Result], *keys: str) -> Table:
    """With the columns of these keys or, by default, all that are neither hidden nor empty."""
    known = {column.key: column for column in _columns(type(rows[0]))} if rows else {}
    columns = [known[key] for key in keys if rows] or known.values()
    cells = {column.title: [column.cell(row.get(column.key)) for row in rows] for column in columns}
    filled = {title: texts for title, texts in cells.items() if any(texts)}
    return Table(list(filled), list(zip(*filled.values())))


def as_json(value: Any) -> Any:
    """JSON has no NaN, infinity or complex number, so those are strings. An array gives its first elements."""
    if isinstance(value, np.ndarray):
        return {"shape": describe(value), "first_elements": as_json(value.flat[:MOST_ELEMENTS].tolist())}
    if isinstance(value, dict):
        return {key: as_json(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(as_json, value))
    is_plain = math.isfinite(value) if isinstance(value, float) else isinstance(value, str | int | None)
    return value if is_plain else str(value)


class _Column(NamedTuple):
    key: str
    format: Callable[[Any], str] | None

    @property
    def title(self) -> str:
        return "time" if self.key == "seconds" else self.key.replace("_", " ")

    def cell(self, value: Any) -> str:
        if value is None:
            return "unknown" if self.format else ""
        if isinstance(value, list | tuple | dict):
            items = list(value.items() if isinstance(value, dict) else ((None, item) for item in value))
            shown = [f"{key}: " * (key is not None) + self.cell(item) for key, item in items[:_MOST_ITEMS]]
            return ", ".join(shown) + f" and {len(items) - len(shown):,} more" * (len(items) > len(shown))
        if self.format:
            return self.format(value)
        if isinstance(value, np.ndarray):
            return f"{value.dtype}{list(value.shape)}"
        if isinstance(value, bool):
            return "yes" if value else "no"
        return f"{value:,}" if isinstance(value, int) else f"{value:.4g}" if isinstance(value, float) else str(value)


@cache
def _columns(kind: type[Result]) -> list[_Column]:
    marks = {name: next(_marks(hint), None) for name, hint in get_type_hints(kind, include_extras=True).items()}
    return [_Column(name.removesuffix("_"), mark) for name, mark in marks.items() if mark != HIDDEN]


def _marks(hint: Any) -> Iterator[Any]:
    if get_origin(hint) is Annotated:
        yield hint.__metadata__[-1]
    for inner in get_args(hint):
        yield from _marks(inner)
