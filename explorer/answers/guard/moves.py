"""Which line of the old program is which of the new? Numbers do not tell, since an edit moves all lines below it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence

from explorer.answers.guard.baseline import CostedLine

_Likeness = Callable[[CostedLine, int | None], Hashable | None]
"""Lines with equal keys are alike. It is also given the nearest line above that has a partner, by its old position."""


def _work(line: CostedLine) -> Hashable:
    return line.has.get("flops"), line.has.get("bytes")


_SUREST_FIRST: list[_Likeness] = [
    lambda line, _: (line.at, line.code, line.ops, _work(line)),
    lambda line, _: (line.at, line.code) if line.code else None,
    lambda line, _: (line.code, line.ops) if line.code else None,  # it went to another function or file
    lambda line, _: (line.at, line.ops, _work(line)),  # it was reworded
    lambda line, above: (line.at, line.ops, above),
    lambda line, _: (line.ops, _work(line)) if line.ops else None,
    lambda line, _: (line.at, line.ops),
    lambda line, above: (line.at, line.ops.partition(" ")[0], above),
    lambda line, above: (line.at, above),  # it was rewritten where it stood
]


def partners(old: Sequence[CostedLine], new: Sequence[CostedLine]) -> dict[int, int]:
    """For each new line that the old program had too, its position there."""
    found: dict[int, int] = {}
    for likeness in _SUREST_FIRST:
        before = _unpaired(old, {k: k for k in found.values()}, likeness)
        for key, now in _unpaired(new, found, likeness).items():
            count = min(len(now), len(before[key]))
            found.update(zip(_costliest(new, now, count), _costliest(old, before[key], count)))
    return found


def _unpaired(
    lines: Sequence[CostedLine], paired: Mapping[int, int], likeness: _Likeness
) -> defaultdict[Hashable, list[int]]:
    groups: defaultdict[Hashable, list[int]] = defaultdict(list)
    above = None
    for k, line in enumerate(lines):
        if k in paired:
            above = paired[k]
        elif (key := likeness(line, above)) is not None:
            groups[key].append(k)
    return groups


def _costliest(lines: Sequence[CostedLine], among: Collection[int], count: int) -> list[int]:
    """In their order. A saved baseline lacks the cheap lines, unless they have findings."""
    return sorted(sorted(among, key=lambda k: (not lines[k].findings, -sum(lines[k].has.values())))[:count])
