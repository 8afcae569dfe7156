"""Reads what LLVM prints about its passes. `_watch` in llvm/worker.py makes the log."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from explorer.base.provenance import Lineage
from explorer.record.llvm_passes import LlvmPasses, LlvmRun, Remark, Version
from explorer.record.stage import Line

_OF_OPTIMISER = re.compile(r"; \*\*\* IR Dump After (.*?) on (.*?)(?: in function \S+)?(?: \(invalidated\))? \*\*\*")
_OF_BACK_END = re.compile(
    r"\*\*\* IR Dump After (.*?)(?: \([\w-]*\))?(?: on (\S+)(?: omitted because no change)?)? \*\*\*(?: \((.*)\))?$"
)
_TOTAL = re.compile(r"\(([0-9.]+) wall clock\)")
_TIME = re.compile(r"([0-9.]+) \( *([0-9.]+)%\) +(?:[0-9]+  )*([^\s0-9].*?)(?: #([0-9]+))?$", re.MULTILINE)
_REMARK = re.compile(r"^\w+: (?:\S+?:([0-9]+):[0-9]+: )?(.*)", re.MULTILINE)
_COST = re.compile(r" [0-9.]+e[+-][0-9]+ total [a-z ]+? cost")
_LOCATION = re.compile(r"^!([0-9]+) = (?:distinct )?!DILocation\(line: ([0-9]+),", re.MULTILINE)
_DEFINITION = re.compile(r"^@[^\n]*|^define .*?^\}", re.MULTILINE | re.DOTALL)
_DEBUG = re.compile(r"!dbg !([0-9]+)")
_NOT_CODE = re.compile(r",? ![\w.]+ ![0-9]+| #[0-9]+| +; preds = .*")
_SLOT = re.compile(r"^(?:[0-9]+B)?\t", re.MULTILINE)
_MACHINE_DEBUG = re.compile(r"; \w+:([0-9]+)")
_NOT_MACHINE_CODE = re.compile(r",? debug-(?:location !|instr-number )[0-9]+|;.*|renamable |\(0x[0-9a-f]{8}\)")
_NO_INSTRUCTIONS = ("  successors:", "  liveins:", "   ", "  ]")


class LogReader:
    """Gathers the logs of one kernel's functions."""

    def __init__(self, kernel: str) -> None:
        self._kernel = kernel
        self._lines: dict[Line, int] = {}
        self._versions: list[Version] = []
        self._runs: list[LlvmRun] = []
        self._remarks: dict[Remark, None] = {}

    def result(self, level: str | int) -> LlvmPasses:
        parts = tuple(self._lines), tuple(self._versions), tuple(self._runs), tuple(self._remarks)
        return LlvmPasses(*parts, str(level))

    def read(self, function: str, log: Sequence[bytes], locations: Sequence[Lineage | None]) -> None:
        """`locations` has the origin of each debug line, from 1."""
        report, _, _, start, *rest = (part.decode(errors="replace") for part in log)
        origins, times = dict(enumerate(locations, 1)), _times(report)
        self._versions.append(self._version(start, origins))
        counts: Counter[tuple[str, str]] = Counter()
        places: dict[tuple[str, int], int] = {}
        for heading, remarks, text in zip(rest[::3], rest[1::3], rest[2::3]):
            name, unit, is_optimiser = _heading(heading)
            if text.startswith("# Machine code") and unit != function:
                continue
            before = len(self._versions) - 1
            if text.strip() and (version := self._version(text, origins)) != self._versions[before]:
                self._versions.append(version)
            after = len(self._versions) - 1
            # The optimiser times each run. The back end times a pass over all loops and functions together.
            counts[counted := (name, "" if is_optimiser else unit)] += 1
            timer = name, counts[counted]
            place = places.get(timer)
            if place is not None and (before == after or self._runs[place].after == before):
                self._runs[place] = replace(run := self._runs[place], after=run.after if before == after else after)
            else:
                seconds = times.get(timer) if place is None else None
                is_part = is_optimiser and unit not in (function, "[module]")
                self._runs.append(LlvmRun(name, function, unit if is_part else "", seconds, before, after))
                place = places[timer] = len(self._runs) - 1
            for location, message in _remarks(remarks):
                self._remarks[Remark(message, place, location, origins.get(location))] = None

    def _version(self, text: str, origins: dict[int, Lineage | None]) -> Version:
        code = list(_machine_code(text) if text.startswith("# Machine code") else _code(text))
        lines = (Line(line, origins.get(location), self._kernel) for line, location in code)
        numbers = tuple(self._lines.setdefault(line, len(self._lines)) for line in lines)
        instructions = sum(line.startswith("  ") and not line.startswith(_NO_INSTRUCTIONS) for line, _ in code)
        return Version(numbers, instructions)


def _heading(heading: str) -> tuple[str, str, bool]:
    """The pass, what it ran on, and whether it is the optimiser's or the back end's."""
    if found := _OF_OPTIMISER.match(heading):
        return found[1], found[2].strip("()"), True
    found = _OF_BACK_END.match(heading)
    return (found[1], found[2] or found[3] or "", False) if found else (heading.strip("* \n"), "", False)


def _times(report: str) -> dict[tuple[str, int], float]:
    """By name and run. LLVM rounds to 0.1 ms, so for a short compile its percentages say more."""
    times = {}
    for table in report.split("Pass execution timing report")[1:]:
        own = table.partition("Total\n")[0]
        total = float(found[1]) if (found := _TOTAL.search(own)) else 0
        for seconds, share, name, run in _TIME.findall(own):
            times[name, int(run or 1)] = float(share) / 100 * total if total < 0.1 else float(seconds)
    return times


def _remarks(text: str) -> Iterator[tuple[int, str]]:
    """The vectoriser gives its reason again for every instruction of a loop."""
    last = ""
    for location, message in _REMARK.findall(text):
        if message != last or not message.startswith("loop not vectorized"):
            yield int(location or 0), _COST.sub(",", message).replace(", generated", " generated")
        last = message


def _code(text: str) -> Iterator[tuple[str, int]]:
    locations = dict(_LOCATION.findall(text))
    for definition in _DEFINITION.findall(text):
        for line, bare in zip(definition.splitlines(), _NOT_CODE.sub("", definition).splitlines()):
            if bare:
                yield bare, int(locations.get(found[1], 1)) if (found := _DEBUG.search(line)) else 0


def _machine_code(text: str) -> Iterator[tuple[str, int]]:
    blocks = "".join(_SLOT.sub("", text).partition("\nbb.")[1:]).partition("# End machine code")[0]
    for line, bare in zip(blocks.splitlines(), _NOT_MACHINE_CODE.sub("", blocks).splitlines()):
        if bare.strip():
            yield bare.rstrip(), int(found[1]) if (found := _MACHINE_DEBUG.search(line)) else 0
