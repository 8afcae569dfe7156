"""The HLO passes of one of XLA's compiles, from its stages and from what its profiler saw."""

from __future__ import annotations

import re
from collections.abc import Sequence

from explorer.record.changes.alignment import align
from explorer.record.record import PassRun
from explorer.record.stage import Stage

LAST = "finish"
"""Stands for all that XLA did after the last pass of which there is a dump."""


def xla_passes(stages: Sequence[Stage], times: Sequence[tuple[str, float, bool]] = ()) -> list[PassRun]:
    """`times` has each run's name, seconds, and whether it reported a change. Only real changes leave a stage."""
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
