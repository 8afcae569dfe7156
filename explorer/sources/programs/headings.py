"""A module's signature and a few of its Python stacks, picked out of its text or its proto without parsing it."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from explorer.base.errors import HloError
from explorer.hlo import metadata
from explorer.hlo.ir import TABLES
from explorer.record.python.traced_stacks import Stack

MOST_STACKS = 16
_ENTRY = re.compile(rb"^[ \t]*+ENTRY\b", re.MULTILINE)
_FRAME_ID = re.compile(rb"stack_frame_id=([0-9]{1,18})")
_PARAMETER = re.compile(r"^\s*+(?:ROOT )?\S++ = ([^=\n]*?) parameter\(([0-9]{1,9})\)(.*)", re.MULTILINE)
_SHARDING = re.compile(r", sharding=(\{(?:[^{}]|\{[^{}]*+\})*+\})")
_LAYOUT = re.compile(r"\{[^{}]*+\}|/\*[^*]*+\*/")


class ListedParameter(NamedTuple):
    name: str  # its op_name, which JAX sets to the argument's path
    type: str  # without its layout
    sharding: str = ""


class Heading(NamedTuple):
    stacks: Sequence[Stack] = ()  # of the last ops of its entry or, if those have none, of its fusions
    parameters: Callable[[], Sequence[ListedParameter] | None] = lambda: None
    size: int | None = None
    name: str = ""  # of a proto, whose file need not tell it


def heading_of_text(read: Callable[[], bytes]) -> Heading:
    """`read` is called again for the parameters, which few modules are asked for. A damaged text tells nothing."""
    try:
        text = read()
    except HloError:
        return Heading()
    frames = _FRAME_ID.findall(_entry(text)) or _FRAME_ID.findall(text)
    numbers = [int(number) for number in dict.fromkeys(reversed(frames))][:MOST_STACKS]
    tables = metadata.FrameTables({name: _table(text, name) for name in TABLES if numbers})
    return Heading([tuple(stack) for n in numbers if (stack := tables.stack(n))], lambda: _parameters(read), len(text))


def _entry(text: bytes) -> bytes:
    start = text.rfind(b"\nENTRY ")
    return text[start:] if start >= 0 else text[found.start() :] if (found := _ENTRY.search(text)) else b""


def _table(text: bytes, name: str) -> dict[int, str]:
    if (start := text.find(f"\n{name}\n".encode())) < 0:
        return {}
    rows = text[start : text.find(b"\n\n", start)].decode(errors="replace").split("\n")[2:]
    return {number: row.partition(" ")[2] for number, row in enumerate(rows, 1)}


def _parameters(read: Callable[[], bytes]) -> list[ListedParameter] | None:
    try:
        entry = _entry(read()).decode(errors="replace")
    except HloError:
        return None
    entry, end, _ = entry.partition("\n}")
    if not (end or entry.rstrip().endswith("}")):
        return None
    found = {}
    for shape, number, rest in _PARAMETER.findall(entry):
        name, sharding = metadata.fields(rest.partition("metadata={")[2]).get("op_name", ""), _SHARDING.search(rest)
        found[int(number)] = ListedParameter(str(name), _LAYOUT.sub("", shape), sharding[1] if sharding else "")
    return [found[number] for number in sorted(found)]
