"""The HLO passes of one of XLA's compiles, from its stages and from what its profiler saw."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from explorer.record.changes.alignment import align
from explorer.record.record import PassRun
from explorer.record.stage import Stage

LAST = "finish"
"""Stands for all that XLA did after the last pass of which there is a dump."""
_CHECK = "RunInvariantCheckers"
"""XLA verifies at the start of a pipeline, and after each pass that reports a change."""


class PassTime(NamedTuple):
    name: str
    seconds: float  # with the writing of its dump
    changed: bool


def pass_times(profile: Any) -> list[PassTime]:
    """Each run of a pass, in order. A pass is what a pipeline holds, unless it is a pipeline itself."""
    runs: dict[tuple[int, str], PassTime] = {}
    for line in (line for plane in profile.planes for line in plane.lines):
        around: list[Any] = []
        for event in line.events:
            while around and around[-1].end_ns <= event.start_ns:
                around.pop()
            if around and "::" not in event.name:
                key = (outer := around[-1]).start_ns, outer.name
                if _is_pipeline(event):
                    runs.pop(key, None)
                elif event.name == _CHECK:
                    if key in runs:
                        runs[key] = PassTime(outer.name, (event.start_ns - outer.start_ns) / 1e9, True)
                elif _is_pipeline(outer):
                    runs[event.start_ns, event.name] = PassTime(event.name, event.duration_ns / 1e9, False)
            around.append(event)
    return [runs[key] for key in sorted(runs)]


def _is_pipeline(event: Any) -> bool:
    """Its name is followed by the module's, in brackets."""
    return bool(event.name.endswith(")") and " (" in event.name)


def xla_passes(stages: Sequence[Stage], times: Sequence[tuple[str, float, bool]] = ()) -> list[PassRun]:
    """A pass may report a change that it did not make. Only real changes leave a stage."""
    made = [stage for stage in stages if stage.kind == "hlo"][1:]
    names = [LAST if stage.name == "fusion" else re.sub(r"\.[0-9]+$", "", stage.name) for stage in made]
    claims = [k for k, (_, _, changed) in enumerate(times) if changed]
    claimed = [times[k][0].replace(" ", "_") for k in claims]
    pairs = dict(align([(list(map(hash, names)), list(map(hash, claimed)))]))
    # Of two runs of a pass in a row that left one stage, either may have made it.
    idle = set(range(len(claims))) - set(pairs.values())
    runs: list[PassRun] = []
    done = 0
    for k, (name, stage) in enumerate(zip(names, made)):
        claim = pairs.get(k)
        until = len(times) if name == LAST else done if claim is None else claims[claim]
        runs += [PassRun(other, None, seconds) for other, seconds, _ in times[done:until]]
        done = until + (claim is not None)
        if claim is not None and not any(near in idle and claimed[near] == name for near in (claim - 1, claim + 1)):
            stage.seconds = times[until][1]
        runs.append(PassRun(name, stage.name, stage.seconds))
    return runs
