"""The few facts of a program that a later check needs, and their file. docs/reference/check.md has the format."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal, get_args

import msgspec

from explorer.base.errors import HloError
from explorer.base.files import decoded, replacing
from explorer.record.saved import BASELINE_FORMAT

VERSION = 1
Figure = Literal["kernels", "flops", "bytes", "peak", "communication", "time"]
FIGURES: tuple[Figure, ...] = get_args(Figure)
Amount = Annotated[int, msgspec.Meta(ge=0)] | Annotated[float, msgspec.Meta(ge=0)]

_MOST_LINES = 30  # besides those with findings
_LARGEST = 1 << 20
_MARK = re.compile(rb'"format"\s*:\s*"%b"' % BASELINE_FORMAT.encode())
_CONFLICT = re.compile(r"^(?:<{7}|={7}|>{7})", re.MULTILINE)
_HOW_TO_SAVE = "Save it again, with check --save or trace.save_baseline."


class CostedLine(msgspec.Struct, omit_defaults=True):
    """A line of Python, told without its number, so that an edit above it leaves a baseline as it is."""

    at: str  # its file and function. Or an op's name without its number, or a word such as "arguments"
    ops: str = ""  # the weightiest kinds that it makes
    code: str = ""  # a short checksum of its text, where that was at hand
    has: dict[Figure, Amount] = {}  # its part of each figure, unless that is 0
    findings: list[str] = []  # their kinds


class Baseline(msgspec.Struct, omit_defaults=True, kw_only=True):
    program: str
    setting: dict[str, str]  # what makes figures differ though the program does not, such as the target
    totals: dict[Figure, Amount]
    unknown: dict[str, str] = {}  # why a figure, or "findings", is missing
    searched: list[str] = []  # the kinds of finding that were looked for. A later release may know more
    in_part: dict[Figure, Amount] = {}  # of an unknown figure, what could be counted
    problems: int = 0
    seconds: list[Annotated[float, msgspec.Meta(gt=0)]] = []  # of some calls, in their order
    has_python: bool
    unlisted: dict[Figure, Amount] = {}  # the most that any line has which was left out
    lines: list[CostedLine]


def shortened(whole: Baseline) -> Baseline:
    """With only the lines that have findings or the largest share of some figure."""
    sums = {figure: sum(line.has.get(figure, 0) for line in whole.lines) for figure in FIGURES}

    def share(k: int) -> float:
        return max((amount / sums[figure] for figure, amount in whole.lines[k].has.items()), default=0)

    plain = sorted((k for k, line in enumerate(whole.lines) if not line.findings), key=share, reverse=True)
    left_out = set(plain[_MOST_LINES:])
    most = {figure: max((whole.lines[k].has.get(figure, 0) for k in left_out), default=0) for figure in FIGURES}
    lines = [line for k, line in enumerate(whole.lines) if k not in left_out]
    return msgspec.structs.replace(whole, lines=lines, unlisted={key: x for key, x in most.items() if x})


def write_baseline(baseline: Baseline, path: Path) -> None:
    members = {"format": BASELINE_FORMAT, "version": VERSION, **msgspec.to_builtins(shortened(baseline))}
    with replacing(path) as file:
        file.write(("{\n" + ",\n".join(_members(members)) + "\n}\n").encode())


def _members(members: dict[str, object]) -> Iterator[str]:
    """One fact a line, so that a diff shows what changed and nothing else."""
    for key, value in members.items():
        if isinstance(value, dict) and value:
            text = json.dumps(value, indent=2).replace("\n", "\n  ")
        elif key == "lines" and isinstance(value, list) and value:
            text = "[\n" + ",\n".join(f"    {json.dumps(line)}" for line in value) + "\n  ]"
        else:
            text = json.dumps(value)
        yield f'  "{key}": {text}'


def baseline_at(path: Path) -> Baseline | None:
    """None for anything else that a path may hold, such as a dump or a saved trace."""
    with suppress(OSError):  # the reader of sources says why
        if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST:
            return baseline_in(path.read_bytes(), str(path))
    return None


def baseline_in(content: bytes, name: str) -> Baseline | None:
    if not _MARK.search(content.replace(b"\0", b"")):  # so that one in UTF-16 is refused as that
        return None
    text = decoded(content, name)
    if conflict := _CONFLICT.search(text):
        line = text.count("\n", 0, conflict.start()) + 1
        raise HloError(f"{name} has the marks of a merge conflict, from line {line}", hint=_HOW_TO_SAVE)
    try:
        whole = msgspec.json.decode(text, type=dict)
        if (version := msgspec.convert(whole.get("version"), Annotated[int, msgspec.Meta(ge=1)])) > VERSION:
            cause = f"{name} has version {version} of the baseline format, and this release reads up to {VERSION}"
            raise HloError(cause, hint="Upgrade hlo-explorer to read it.")
        found = msgspec.convert(whole, Baseline)
    except (msgspec.DecodeError, RecursionError) as error:
        raise HloError(f"the baseline {name} is damaged: {error}", hint=_HOW_TO_SAVE) from None
    if missing := [key for key in FIGURES if key != "time" and key not in found.totals and key not in found.unknown]:
        raise HloError(f"the baseline {name} is damaged: its totals lack {missing[0]}", hint=_HOW_TO_SAVE)
    return found
