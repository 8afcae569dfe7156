"""`explorer.load`: from whatever the user has to a verified module."""

from __future__ import annotations

import os
import re
from itertools import accumulate

from explorer.base.errors import HloError, Source, Span
from explorer.base.files import path_in, plain_text, read_text
from explorer.hlo.documents import Part, find_modules, without_log_lines
from explorer.hlo.ir import Module
from explorer.hlo.parser import parse
from explorer.hlo.scanner import BLANK
from explorer.hlo.verifier import verify
from explorer.system.collector import collector_paused
from explorer.system.interrupts import public_call

_ON_ONE_LINE = re.compile(r"""\s*+(?:b?["']|HloModule [^"\\\n]*+\\n)[^\n]*+\s*+""")
_LOCATION = re.compile(rf'//[^\n]*+|"(?>(?:[^"\\\n]++|\\.)*)(?:"(?P<line>{BLANK}:{BLANK}[0-9])?)?|(?P<blank>[\xa0\f])')
_BRACKET = re.compile(r"->|[][(){}<>]")
_STEPS = {"->": 0, **dict.fromkeys("([{<", 1), **dict.fromkeys(")]}>", -1)}
_DEEPEST_STABLEHLO = 512
_NOWHERE = "/dev/null/-/"
_STORED = "explore opens a dump or a saved trace. Its .module is what load and compile take."
_AS_TEXT = "Dump it with --xla_dump_hlo_as_text, or in JAX take lowered.as_text()."
_OTHER_KINDS = [
    (re.compile(r'\s*+\{\s*+"'), "JSON", _STORED),
    (re.compile(r'\s*+(?:name: "[^\n]*+\s++entry_computation_name:|hlo_module \{\s++name:)'), "a text proto", _AS_TEXT),
    (re.compile(r"\s*+<(?i:!doctype html|html)"), "HTML", "A report opens in a browser. For Python, save it as .json."),
    (re.compile(rf"{BLANK}\.version [0-9]"), "PTX", "explorer.simulate runs PTX."),
    (re.compile(r"\s*+\{ lambda "), "a jaxpr", "Give the function and its arguments to explore."),
]
_MODULE_LINE = re.compile(r"\n(?:HloModule |module @|func\.func )")
_MLIR_ERROR = re.compile(r"(?<!\S)-:([0-9]+):([0-9]+): error: ([^\n]*)")
_ONE_ELEMENT = re.compile(r"dense<\[*+(-?[0-9]++(?:\.[0-9]*+)?(?:[eE][-+]?[0-9]++)?)\]*+> : tensor<(?:1x)++[a-z]")
_ESCAPED = "Is it a string as Python shows it? Print the string, and copy that."


@public_call
def load(source: object, module: int | None = None, *, name: str = "") -> Module:
    """Read HLO or StableHLO text, a file of either, or a jax Lowered, Compiled or Exported.

    `module` picks one of several modules in the text, counting from 0. `name` is what messages call the text.
    Raises HloError for syntax and for shapes that cannot be inferred. Other faults go into the module's `problems`.
    """
    if isinstance(source, Module):
        return source
    if path := path_in(source):
        if os.path.isdir(path) or (path.suffix.lower() == ".zip" and os.path.exists(path)):
            raise HloError(f"cannot read {path} as one module: it is a folder or a zip", hint=_STORED)
        loaded = load_text(read_text(path), module, name or path.name)
        loaded.read_from = path.absolute()
        return loaded
    if isinstance(source, str):
        return load_text(source, module, name)
    if isinstance(source, bytes):
        raise HloError("cannot load bytes", hint=f"If they are text, decode them. Is it a binary proto? {_AS_TEXT}")
    from explorer.xla.libraries import inner_stage

    source = inner_stage(source)
    if type(source).__module__.partition(".")[0] not in ("jax", "jaxlib"):
        hint = "Give HLO or StableHLO text, a path, or what jax.jit(f).lower(*args) returns."
        raise HloError(f"cannot load a value of type {type(source).__name__}", hint=hint)
    loaded = load_text(_convert(source), module, name)
    if mlir_module := getattr(source, "mlir_module", None):  # an Exported
        loaded.lone_elements = _lone_elements(mlir_module())
    return loaded


def _lone_elements(stablehlo: str) -> tuple[float, ...]:
    return tuple(map(float, _ONE_ELEMENT.findall(stablehlo)))


def _convert(source: object) -> str:
    from explorer.xla.convert import to_hlo_text  # it needs jax, which is optional and slow to import

    return to_hlo_text(source)


def _from_stablehlo(source: Source, part: Part) -> str:
    """MLIR opens the file that a location names, to quote it in a message. So it gets names that no file can have."""

    def hide(found: re.Match[str]) -> str:
        return f'"{_NOWHERE}{found[0][1:]}' if found["line"] else " " if found["blank"] else found[0]

    text = source.text[part.start : part.end]
    steps = (_STEPS[bracket[0]] for bracket in _BRACKET.finditer(_LOCATION.sub("", text)))
    if any(depth > _DEEPEST_STABLEHLO for depth in accumulate(steps)):  # MLIR would crash
        raise HloError(f"the brackets of this StableHLO nest more than {_DEEPEST_STABLEHLO} deep")
    hidden = "\n" * (above := source.text.count("\n", 0, part.start)) + _LOCATION.sub(hide, text)
    try:
        return _convert(hidden).replace(_NOWHERE, "")
    except HloError as error:
        cause = error.cause.replace(_NOWHERE, "")
        if not (found := _MLIR_ERROR.search(cause)):
            raise HloError(cause, error.span, error.hint) from None
        line, column = int(found[1]) - 1, int(found[2]) - 1
        before = "".join(hidden.split("\n")[line : line + 1]).encode()[:column].decode(errors="ignore")
        start = part.start + sum(len(each) + 1 for each in text.split("\n")[: line - above])
        start = min(start + len(before.replace(_NOWHERE, "")), part.end)
        raise HloError(f"XLA cannot read this StableHLO: {found[3]}", Span(source, start, start + 1)) from None


@collector_paused()
def load_text(text: str, choice: int | None, name: str) -> Module:
    text = without_log_lines(plain_text(text, name or "the text"))
    for start, kind, hint in _OTHER_KINDS:
        if start.match(text) and not _MODULE_LINE.search(text):  # a log may be JSON too
            raise HloError(f"{name or 'the text'} is {kind}, not HLO text", hint=hint)
    if "\\n" in text and _ON_ONE_LINE.fullmatch(text):
        raise HloError(f"{name or 'the text'} has \\n in place of its line ends", hint=_ESCAPED)
    parts = find_modules(text)
    if not parts:
        raise HloError(f"{name or 'the text'} {'holds no HLO' if text else 'is empty'}")
    if choice is not None and (type(choice) is not int or not 0 <= choice < len(parts)):
        raise HloError(f"there is no module {choice!r} in {name or 'the text'}", hint=f"It holds: {_listed(parts)}")
    part = parts[choice or 0]
    if part.is_stablehlo:
        converted = _from_stablehlo(Source(text, name), part)
        module = parse(Source(converted, f"{name or 'the StableHLO'}, as HLO"))
        module.lone_elements = _lone_elements(text[part.start : part.end])
    else:
        module = parse(Source(text, name), part.start, part.end)
    module.problems += verify(module)
    if len(parts) > 1:
        module.choices, module.choice = [part.name for part in parts], choice or 0
        if choice is None:
            module.notes.append(f"This is the first of {len(parts)} modules. Pick one with module=k: {_listed(parts)}")
    return module


def _listed(parts: list[Part]) -> str:
    return ", ".join(f"{k} ({part.name})" for k, part in enumerate(parts[:20])) + (", ..." if len(parts) > 20 else "")
