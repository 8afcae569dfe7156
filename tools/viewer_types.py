"""Writes the viewer's TypeScript types from the annotations of the Python that it talks to.

    python tools/viewer_types.py

Run it after changing a document, a question or a message. `npm run check` in extension/ then shows what must follow.
"""

import dataclasses
import inspect
import json
import operator
import os
import sys
import types
import typing
from collections.abc import Mapping, Sequence
from functools import cache, reduce
from pathlib import Path
from typing import Annotated, Any, ForwardRef, Literal, NamedTuple, NotRequired, Required, get_args, get_origin

import explorer.api.trace  # noqa: F401 - it fills the table of answers
from explorer.base.arrays import Value
from explorer.base.dtypes import Array
from explorer.base.results import Result, Rows
from explorer.base.symbolic import Expr
from explorer.jupyter import editor, messages
from explorer.view import documents, report, stored
from explorer.view.tabs import QUESTIONS

FILE = Path(__file__).parent.parent / "extension/src/data/generated.ts"

ADDED_LATER = {
    "KernelInfo": ["launches", "note"],
    "OpKind": ["note", "trips"],
    "GraphComputation": ["runs"],
    "StageGraph": ["sources", "opcodes"],
    "ShownKernels": ["note"],
    "ShownSide": ["work", "note"],
    "MachinePeak": ["disturbed"],
    "KernelProfile": ["note", "source", "total_seconds"],
    "TimeProfile": ["by_line", "by_scope", "by_phase", "by_kind", "devices", "recorded"],
    "ShownTiming": ["links"],
    "FirstNan": ["notes"],
    "FirstDeparture": ["agrees"],
    "NonFiniteOp": ["cause"],
}
"""Fields that Python always writes, but that a notebook saved by an earlier release lacks. They become optional."""
WITHHELD = {
    "NonFiniteOp": ["value", "operands"],
    "ArrayDifference": ["got", "reference", "f64"],
    "Reproducer": ["arrays"],
    "DepartingOp": ["got", "reference", "f64", "arrays", "code"],
}
"""Fields of results that the Values tab is not always sent, most of them elements of the user's arrays."""
LINKED = ("findings", "findings_in_full")
"""The questions whose answers are results with a lineage added to each op."""

_HEAD = """\
// Written by tools/viewer_types.py. Each type is described where Python defines it.

/** Each part that names an op also has its lineage. */
export type Linked<T> = T extends object
  ? { [K in keyof T]: Linked<T[K]> } & (T extends { name: string; computation: string } ? { lineage: number } : unknown)
  : T;
"""
_PLAIN = {
    type(None): "null",
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    Expr: "string",
    object: "unknown",
    Any: "unknown",
}
_UNIONS = (typing.Union, types.UnionType)


class Field(NamedTuple):
    key: str
    hint: Any
    is_optional: bool


class Alias(NamedTuple):
    """Marks a hint that was written as the name of an alias. Evaluating an annotation would lose that."""

    name: str


@cache
def _namespace(module):
    def marked(name, value):
        is_alias = get_origin(value) in (*_UNIONS, Literal, tuple) and not name.startswith("_")
        return Annotated[value, Alias(name)] if is_alias else value

    return {name: marked(name, value) for name, value in vars(sys.modules[module]).items()}


def evaluated(hint, module):
    """An annotation that is still text is evaluated in the module that it was written in."""
    if isinstance(hint, ForwardRef):
        hint, module = hint.__forward_arg__, hint.__forward_module__ or module
    if isinstance(hint, str):
        hint = eval(hint, dict(_namespace(module)))
    return type(None) if hint is None else object if hint in (Array, Value) else hint


def fields_of(cls):
    """Of a TypedDict, a NamedTuple, a Result or a dataclass, as they stand in JSON."""
    if dataclasses.is_dataclass(cls):
        found = list(_dataclass_fields(cls))
    else:
        hints = {key: evaluated(hint, cls.__module__) for key, hint in cls.__annotations__.items()}
        found = [Field(key, hint, _may_be_missing(cls, key, hint)) for key, hint in hints.items()]
    missing = ADDED_LATER.get(cls.__name__, []) + WITHHELD.get(cls.__name__, [])
    return [field._replace(is_optional=field.is_optional or field.key in missing) for field in found]


def _dataclass_fields(cls):
    for field in dataclasses.fields(cls):
        owner = next(base for base in cls.__mro__ if field.name in inspect.get_annotations(base))
        key = field.name.removesuffix("_") if issubclass(cls, Result) else field.name
        hint, is_optional = evaluated(field.type, owner.__module__), "optional" in field.metadata
        if is_optional and get_origin(hint) in _UNIONS:  # its key is missing, never null
            hint = reduce(operator.or_, (each for each in get_args(hint) if each is not type(None)))
        yield Field(key, hint, is_optional)


def _may_be_missing(cls, key, hint):
    if issubclass(cls, tuple):
        return cls._field_defaults.get(key, ...) is None  # see view.questions.trimmed
    return get_origin(hint) is NotRequired or (key in cls.__optional_keys__ and get_origin(hint) is not Required)


class Translator:
    """Gives the TypeScript for a hint, and gathers a declaration for each class and alias that it meets."""

    def __init__(self):
        self.declarations = {}
        self._declared = {}

    def hint(self, hint, module):
        hint = evaluated(hint, module)
        origin, arguments = get_origin(hint), get_args(hint)
        if origin is Annotated and isinstance(alias := arguments[1], Alias):
            return self._declare(alias.name, arguments[0], lambda: self._alias(alias.name, arguments[0], module))
        if origin in (Annotated, NotRequired, Required):
            return self.hint(arguments[0], module)
        if origin is Literal:
            return " | ".join(map(json.dumps, arguments))
        if origin is not None:
            return self._generic(origin, [each if each is ... else self.hint(each, module) for each in arguments])
        if hint in _PLAIN:
            return _PLAIN[hint]
        if inspect.isclass(hint) and issubclass(hint, Rows):
            return self.hint(hint.__orig_bases__[0], module)
        if typing.is_typeddict(hint) or dataclasses.is_dataclass(hint) or hasattr(hint, "_fields"):
            return self._declare(hint.__name__, hint, lambda: self._class(hint))
        raise TypeError(f"{hint} in {module} has no form in JSON")

    def returned(self, function):
        return self.hint(inspect.signature(function).return_annotation, function.__module__)

    def question(self, name, function):
        """Its keywords are the parameters after the first, and its answer is what the function returns."""
        _, *parameters = inspect.signature(function).parameters.values()
        named = [each for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
        fields = [Field(each.name, each.annotation, each.default is not each.empty) for each in named]
        members = "; ".join(self._members(fields, function.__module__))
        keywords = f"{{ {members} }}" if members else "Record<string, never>"
        answer = f"Linked<{self.returned(function)}>" if name in LINKED else self.returned(function)
        return f"{_key(name)}: {{\n    keywords: {keywords};\n    answer: {answer};\n  }}"

    def _generic(self, origin, parts):
        if origin in _UNIONS:
            return " | ".join(dict.fromkeys(parts))
        if origin is tuple and ... not in parts:
            return f"[{', '.join(parts)}]"
        if origin is os.PathLike:
            return "string"
        if issubclass(origin, Mapping):  # KeyedRows names only its values
            return f"Record<{parts[0] if len(parts) > 1 else 'string'}, {parts[-1]}>"
        if issubclass(origin, Sequence):
            return f"({parts[0]})[]" if " | " in parts[0] and not parts[0].startswith("[") else f"{parts[0]}[]"
        raise TypeError(f"{origin} has no form in JSON")

    def _declare(self, name, what, write):
        if name not in self._declared:
            self._declared[name] = what  # before it is written, since it may refer to itself
            self.declarations[name] = write()
        if self._declared[name] != what:
            raise TypeError(f"two types are called {name}: {what} and {self._declared[name]}")
        return name

    def _alias(self, name, value, module):
        return f"export type {name} = {self.hint(value, module)};\n"

    def _class(self, cls):
        members = self._members(fields_of(cls), cls.__module__)
        place = f"/** {cls.__module__.replace('.', '/')}.py */\n"
        if issubclass(cls, tuple):
            return f"{place}export type {cls.__name__} = [\n" + "".join(f"  {each},\n" for each in members) + "];\n"
        return place + interface(cls.__name__, members)

    def _members(self, fields, module):
        return [f"{_key(key)}{'?' * is_optional}: {self.hint(hint, module)}" for key, hint, is_optional in fields]


def _key(name):
    return name if name.isidentifier() else json.dumps(name)


def interface(name, members):
    return f"export interface {name} {{\n" + "".join(f"  {member};\n" for member in members) + "}\n"


def source():
    translator = Translator()
    returned = translator.returned
    by_key = [f"{key}: {returned(make)}" for key, make in documents.DOCUMENTS.items()]
    by_key += [f"[key: `{form}/${{number}}`]: {returned(make)}" for form, make in documents.STAGE_DOCUMENTS.items()]
    questions = {name: question.answer for name, question in QUESTIONS.items()} | documents.answer_rows()
    advice = {"faults": editor.faults, "help": editor.describe, "completions": editor.completions}
    tables = [
        interface("Documents", by_key),
        interface("Questions", [translator.question(name, function) for name, function in questions.items()]),
        interface("EditorAdvice", [f"{name}: {returned(answer)}" for name, answer in advice.items()]),
    ]
    others = {
        documents: ["Answered"],
        report: ["ReportEntry"],
        stored: ["Bundle"],
        messages: ["Message", "Envelope", "KernelReply", "Started", "SentAhead", "StateChange", "StoredChange"],
    }
    for module, names in others.items():
        for name in names:
            translator.hint(name, module.__name__)
    return "\n".join([_HEAD, *tables, *(text for _, text in sorted(translator.declarations.items()))])


if __name__ == "__main__":
    FILE.write_text(source(), encoding="utf-8")
