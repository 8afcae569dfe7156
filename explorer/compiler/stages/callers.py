"""libdevice's functions have no debug lines, so they take the origin of the lines that call them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

from explorer.base.provenance import Lineage
from explorer.record.stage import Line

_SYMBOL = re.compile(r"(?<![\w$.])__(?:nv|internal)_[a-z0-9_]+")
_HEADS = ("define linkonce_odr ", ".weak .func")


def shared_by(name: str, callers: Iterable[Lineage]) -> Lineage | None:
    parents = tuple(dict.fromkeys(callers))
    return Lineage(name, parents, "called") if len(parents) > 1 else next(iter(parents), None)


def credit_callers(given: Iterable[Line]) -> list[Line]:
    """For a stage of LLVM IR or of PTX."""
    lines = list(given)
    bodies: defaultdict[str, list[int]] = defaultdict(list)
    callers: defaultdict[str, dict[Lineage | str, None]] = defaultdict(dict)  # instructions, and other functions
    inside = None
    for number, line in enumerate(lines):
        if not inside and "__" not in line.text:
            continue
        text = line.text.partition("//")[0].rstrip()
        symbol = _SYMBOL.search(text) if "__" in text else None
        if symbol and text.lstrip().startswith(_HEADS):
            inside = symbol[0]
        elif text in ("}", ";"):
            inside = None
        elif symbol and (caller := inside or line.lineage) and caller != symbol[0]:
            callers[symbol[0]][caller] = None
        if inside and text.startswith(" "):
            bodies[inside].append(number)
    for name, numbers in bodies.items():
        found = list(callers[name])
        for caller in found:
            found += [x for x in callers[caller] if x not in found] if isinstance(caller, str) else []
        lineage = shared_by(name, [caller for caller in found if isinstance(caller, Lineage)])
        for number in numbers:
            lines[number] = lines[number]._replace(lineage=None if lines[number].noise else lineage)
    return lines
