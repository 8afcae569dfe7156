"""The viewer's generated types are current, and true of what it is sent, by this release and by earlier ones."""

import base64
import gzip
import inspect
import json
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict, Union, get_args, get_origin

import pytest

import explorer
from explorer.base.results import Result, Rows, Seconds, optional
from explorer.view import stored
from explorer.view.documents import DOCUMENTS, STAGE_DOCUMENTS, answer_rows
from explorer.view.questions import PREFIX, key_of, parse_key
from explorer.view.tabs import QUESTIONS
from tests.record.recordings import recording, run, trace_with
from tests.views import documents_of, view_of
from tools.viewer_types import FILE, Translator, evaluated, fields_of, source

Nested = Union[int, tuple[Literal["pair"], "Nested", "Nested"]]  # noqa: UP007


class Point(NamedTuple):
    at: "Nested"
    label: str | None = None


class Drawn(TypedDict):
    points: list[Point | None]
    widths: NotRequired[Mapping[int, tuple[float, ...]]]


class Timed(Result):
    pass_: str
    seconds: Seconds | None
    drawn: Drawn | None = optional()


def test_the_generated_file_is_current():
    assert FILE.read_text(encoding="utf-8") == source(), "run python tools/viewer_types.py"


def test_each_kind_of_python_type_has_its_typescript():
    translator = Translator()
    assert translator.hint(Rows[Timed], __name__) == "Timed[]"
    written = {name: " ".join(text.split("*/")[-1].split()) for name, text in translator.declarations.items()}
    assert written == {
        "Nested": 'export type Nested = number | ["pair", Nested, Nested];',
        "Point": "export type Point = [ at: Nested, label?: string | null, ];",
        "Drawn": "export interface Drawn { points: (Point | null)[]; widths?: Record<number, number[]>; }",
        "Timed": "export interface Timed { pass: string; seconds: number | null; drawn?: Drawn; }",
    }


def test_what_json_cannot_hold_is_refused():
    with pytest.raises(TypeError, match="no form in JSON"):
        Translator().hint(list[Path], __name__)
    with pytest.raises(TypeError, match="two types are called Point"):
        Translator().hint(tuple[Point, NamedTuple("Point", [])], __name__)


def misfits(value, hint, module, path):
    """The places where a value from JSON is not what its TypeScript type says. Keys beyond those do no harm."""
    hint = evaluated(hint, module)
    if inspect.isclass(hint) and issubclass(hint, Rows):
        hint = hint.__orig_bases__[0]
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Annotated, NotRequired):
        return misfits(value, arguments[0], module, path)
    if origin in (Union, types.UnionType):
        return min(
            (misfits(value, each, module, path) for each in arguments), key=lambda found: (path in found, len(found))
        )
    if origin is Literal:
        return [] if value in arguments else [path]
    if origin is None and not (hasattr(hint, "__annotations__") and inspect.get_annotations(hint)):
        plain = {"number": (int, float), "string": (str,), "boolean": (bool,), "null": (type(None),)}
        return [] if hint in (Any, object) or type(value) in plain[Translator().hint(hint, module)] else [path]
    is_list = issubclass(hint, tuple) if origin is None else not issubclass(origin, Mapping)
    if not isinstance(value, list if is_list else dict):
        return [path]
    parts = dict(enumerate(value)) if is_list else value
    if origin is None:
        fields = {n if is_list else field.key: field for n, field in enumerate(fields_of(hint))}
        wanted = {key: field.hint for key, field in fields.items() if key in parts or not field.is_optional}
        module = hint.__module__
    elif origin is tuple and ... not in arguments:
        wanted = dict(enumerate(arguments))
    else:
        wanted = dict.fromkeys(parts, arguments[0 if is_list else -1])
    return [
        place
        for key, each in wanted.items()
        for place in (misfits(parts[key], each, module, f"{path}.{key}") if key in parts else [f"{path}.{key}?"])
    ]


def misfits_of(key, document):
    if key.startswith(PREFIX):
        name, document = parse_key(key)[0], document["answer"]
        make = QUESTIONS[name].answer if name in QUESTIONS else answer_rows()[name]
    else:
        make = DOCUMENTS.get(key) or STAGE_DOCUMENTS[key.partition("/")[0]]
    return misfits(document, inspect.signature(make).return_annotation, make.__module__, key)[:5]


def test_the_check_finds_what_is_missing_or_of_another_type():
    value = {"pass": 1, "drawn": {"points": [[["pair", 1, "x"]]]}}
    assert misfits(value, Timed, __name__, "") == [".pass", ".seconds?", ".drawn.points.0.0.2"]


def test_what_the_first_release_stored_in_a_notebook_has_these_types():
    notebook = json.loads((Path(__file__).parents[1] / "browser/stored-format-1.json").read_text(encoding="utf-8"))
    (output,) = [output["data"] for cell in notebook["cells"] for output in cell["outputs"]]
    assert not misfits(output[stored.MIME], stored.Stored, stored.__name__, "output")
    lines = gzip.decompress(base64.b64decode(output[stored.MIME]["documents"])).splitlines()
    entries = [entry for entry in map(json.loads, lines) if "document" in entry]
    assert len(entries) > 20
    assert [place for entry in entries for place in misfits_of(entry["key"], entry["document"])] == []


def test_what_a_view_is_sent_has_these_types():
    text = """
        x = f32[8,16] parameter(0)
        y = f32[8,16] log(x)
        ROOT z = f32[8,8] dot(y, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}
    """
    trace = explorer.explore(text, target=["cpu", "sim"])
    trace.profile(), trace.first_nan(), trace.errors(), trace.first_departure(), view_of(trace).simulate()
    documents = documents_of(trace)
    keys = [key for key in documents.keys if not key.endswith(".js")]
    keys += [key for key in documents.stored_answers(with_values=True) if "llvm_diffs" not in key]
    assert [place for key in keys for place in misfits_of(key, json.loads(documents.read(key)))] == []


def test_the_viewer_can_ask_each_row_of_the_table_of_answers():
    trace = explorer.explore("x = f32[8] parameter(0)\nROOT y = log(x)", target="cpu")
    documents, profiled = documents_of(trace), documents_of(trace_with(recording([("compute", 0, 5)], [run(0, 5, 0)])))
    for key in (key_of("steps", {}), key_of("timeline", {})):
        assert misfits_of(key, json.loads(profiled.read(key))) == []
    for name, function in answer_rows().items():
        needs = [each.name for each in inspect.signature(function).parameters.values() if each.default is each.empty]
        key = key_of(name, {"name": "y", **({"index": 0} if name == "trace.reads" else {})} if "name" in needs else {})
        assert misfits_of(key, json.loads((profiled if name == "trace.steps" else documents).read(key))) == []
    assert json.loads(documents.read(key_of("trace.find", {"query": "log"})))["answer"][0]["name"] == "y"
    assert not [key for key in documents.stored_answers(with_values=True) if "trace." in key]
    with pytest.raises(explorer.HloError, match="no question"):
        documents.read(key_of("trace.what_if", {}))
