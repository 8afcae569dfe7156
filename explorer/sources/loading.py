"""`explorer.load`: from whatever the user has to a verified module."""

from __future__ import annotations

import inspect
import io
import os
import re
from collections.abc import Sequence

from explorer.base.errors import HloError, Source
from explorer.base.files import decoded, path_in, plain_text, read_file, read_stream
from explorer.base.packing import archive_kind, starts_as_tar
from explorer.hlo.devices import is_partitioned
from explorer.hlo.documents import Part, find_modules
from explorer.hlo.ir import Module
from explorer.hlo.logs import Transcript, transcripts_in
from explorer.hlo.parser import parse
from explorer.hlo.scanner import BLANK
from explorer.hlo.verifier import verify
from explorer.sources import stablehlo
from explorer.system.collector import collector_paused
from explorer.system.interrupts import public_call
from explorer.xla.protos.texts import is_proto

_ON_ONE_LINE = re.compile(r"""\s*+(?:b?["']|HloModule [^"\\\n]*+\\n)[^\n]*+\s*+""")
_STORED = "explore opens a dump or a saved trace. Its .module is what load and compile take."
_AS_TEXT = "Dump it with --xla_dump_hlo_as_text or --xla_dump_hlo_as_proto, or in JAX take lowered.as_text()."
_FROM_TORCH = (
    "To get HLO from PyTorch, pass str(torch_mlir.fx.export_and_import(model, *args, output_type='stablehlo')), or "
    "run the model under torch_xla with XLA_SAVE_TENSORS_FMT=hlo XLA_SAVE_TENSORS_FILE=graphs and pass that file."
)
_OTHER_KINDS = [
    (
        re.compile(r'\s*+(?:\[\s*+)?\{(?=[^\n]*+\n)[^\n]*?"(?:log|message|msg|textPayload)": ?"'),
        "a log in JSON",
        "Take out its messages first, as with: jq -j .log",
    ),
    (re.compile(r'\s*+\{\s*+"'), "JSON", _STORED),
    (re.compile(r'\s*+(?:name: "[^\n]*+\s++entry_computation_name:|hlo_module \{\s++name:)'), "a text proto", _AS_TEXT),
    (re.compile(r"\s*+<(?i:!doctype html|html)"), "HTML", "A report opens in a browser. For Python, save it as .json."),
    (re.compile(rf"{BLANK}\.version [0-9]"), "PTX", "explorer.simulate runs PTX."),
    (re.compile(r"\s*+\{ lambda "), "a jaxpr", "Give the function and its arguments to explore."),
]
_MODULE_LINE = re.compile(r"\n *+(?:HloModule |module @|func\.func )")
_TORCH_XLAS_OWN_IR = re.compile(r"## BEGIN_GRAPH\s++(?:IR|digraph G) \{")
_ESCAPED = "Is it a string as Python shows it? Print the string, and copy that."


@public_call
def load(source: object, module: int | None = None, *, name: str = "") -> Module:
    """Read HLO as text or a binary proto, StableHLO, a file of these, or a jax Lowered, Compiled or Exported.

    `module` picks one of several modules in the text, counting from 0. `name` is what messages call the text.
    Raises HloError for syntax and for shapes that cannot be inferred. Other faults go into the module's `problems`.
    """
    if isinstance(source, Module):
        if not source.computations:  # it stands for a profile's program
            raise source.problems[0]
        return source
    if path := path_in(source):
        if os.path.isdir(path) or archive_kind(path):
            raise HloError(f"cannot read {path} as one module: it is a folder or an archive", hint=_STORED)
        loaded = load_content(read_file(path), module, name or path.name)
        loaded.read_from = path.absolute()
        return loaded
    if isinstance(source, str):
        return load_text(source, module, name)
    if isinstance(source, bytes | bytearray):
        if is_proto(content := read_stream(io.BytesIO(source), name or "the data")):
            return _load_proto(content, module, name or "the data")
        if not stablehlo.bytecode_in(content):
            cause = "cannot load bytes that are neither StableHLO bytecode nor a binary proto of HLO"
            raise HloError(cause, hint="If they are text, decode them.")
        return load_content(content, module, name or "the bytecode")
    if is_of_torch(source):
        raise HloError(
            f"{type(getattr(source, '__self__', source)).__name__} is PyTorch's, and holds no HLO", hint=_FROM_TORCH
        )
    from explorer.xla.convert import to_hlo_text  # it needs jax, which is optional and slow to import
    from explorer.xla.jaxlib_api import callbacks_of, device_ids, meshes_of, parameter_shardings
    from explorer.xla.libraries import inner_stage

    source = inner_stage(source)
    if type(source).__module__.partition(".")[0] not in ("jax", "jaxlib"):
        hint = "Give HLO or StableHLO text, a path, or what jax.jit(f).lower(*args) returns."
        raise HloError(f"cannot load a value of type {type(source).__name__}", hint=hint)
    loaded = load_text(to_hlo_text(source), module, name)
    loaded.callbacks, loaded.meshes, loaded.device_ids = callbacks_of(source), meshes_of(source), device_ids(source)
    if is_partitioned(loaded) and len(shardings := parameter_shardings(source)) == len(loaded.entry.parameters):
        for parameter, sharding in zip(loaded.entry.parameters, shardings):
            parameter.attributes = {"sharding": sharding} | parameter.attributes
    if mlir_module := getattr(source, "mlir_module", None):  # an Exported
        loaded.lone_elements = stablehlo.lone_elements(mlir_module())
    return loaded


def is_of_torch(source: object) -> bool:
    """A model, its forward method, a tensor or an export. This does not import torch."""
    if inspect.ismethod(source) and source.__name__ in ("forward", "__call__", "_wrapped_call_impl"):
        source = source.__self__
    kinds = type(source).__mro__
    return any(str(kind.__module__).partition(".")[0] == "torch" for kind in kinds)


def load_content(content: bytes, choice: int | None, name: str) -> Module:
    """Of a file, or of standard input."""
    if starts_as_tar(content):
        raise HloError(f"{name} is a tar archive", hint="Save it as a file, and give that to explore.")
    if bytecode := stablehlo.bytecode_in(content):
        return load_text(stablehlo.text_of_bytecode(bytecode, name), choice, f"{name}, as text")
    if is_proto(content, name):
        return _load_proto(content, choice, name)
    return load_text(decoded(content, name), choice, name)


def _load_proto(content: bytes, choice: int | None, name: str) -> Module:
    from explorer.xla.protos.remote import parse_proto  # text needs no worker

    if choice not in (None, 0):
        raise HloError(f"there is no module {choice!r}: {name} holds only one")
    return parse_proto(content, name, with_constants=True)


@collector_paused()
def load_text(text: str, choice: int | None, name: str) -> Module:
    called = name or "the text"
    transcripts, (first, *_), found = _find_parts(text, called)
    names = [part.name or f"module {k}" for k, (_, _, part) in enumerate(found)]
    if choice is not None and (type(choice) is not int or not 0 <= choice < len(found)):
        raise HloError(f"there is no module {choice!r} in {called}", hint=f"It holds: {_listed(names)}")
    writer, k, part = found[choice or 0]
    source = Source(transcripts[writer].text() if writer else first, name)
    part = find_modules(source.text)[k] if writer else part
    module = stablehlo.read(source, part) if part.is_stablehlo else parse(source, part.start, part.end)
    module.problems += verify(module)
    if len(found) > 1:
        module.choices, module.choice = names, choice or 0
        if choice is None:
            module.notes.insert(
                0, f"This is the first of {len(names)} modules. Pick one with module=k: {_listed(names)}"
            )
    return module


def modules_in_text(text: str, name: str) -> list[tuple[str, str]]:
    """The name, if it has one, and the text of each, in the order in which `load_text` counts them."""
    _, texts, found = _find_parts(text, name or "the text")
    return [(part.name, texts[writer][part.start : part.end]) for writer, _, part in found]


def _find_parts(text: str, called: str) -> tuple[Sequence[Transcript], list[str], list[tuple[int, int, Part]]]:
    """Each writer's transcript and text, and each module with its writer and its number among that one's."""
    transcripts = transcripts_in(text := plain_text(text, called))
    _refuse_other_kinds(first := transcripts[0].text(), called)
    # A log may have a thousand writers, so only the one that is opened gets all its empty lines.
    texts = [first, *(each.without_gaps() for each in transcripts[1:])]
    found = [(writer, k, part) for writer, own in enumerate(texts) for k, part in enumerate(find_modules(own))]
    if not found:
        raise HloError(f"{called} {'holds no HLO' if text else 'is empty'}")
    return transcripts, texts, found


def _refuse_other_kinds(text: str, name: str) -> None:
    for start, kind, hint in _OTHER_KINDS:
        if start.match(text) and not _MODULE_LINE.search(text):  # a log may be JSON too
            raise HloError(f"{name} is {kind}, not HLO text", hint=hint)
    if "## BEGIN_GRAPH" in text and _TORCH_XLAS_OWN_IR.search(text) and not _MODULE_LINE.search(text):
        hint = "Run the program again with XLA_SAVE_TENSORS_FMT=hlo."
        raise HloError(f"{name} has torch_xla's graphs in its own IR, not in HLO", hint=hint)
    if "\\n" in text and _ON_ONE_LINE.fullmatch(text):
        raise HloError(f"{name} has \\n in place of its line ends", hint=_ESCAPED)


def _listed(names: list[str]) -> str:
    return ", ".join(f"{k} ({name})" for k, name in enumerate(names[:20])) + (", ..." if len(names) > 20 else "")
