"""The system promises more memory than it has, and ends the process when that is touched. So a run asks first."""

from __future__ import annotations

import os
import re
import resource
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from explorer.base.errors import HloError
from explorer.base.units import show_bytes

WORTH_ASKING = 1 << 24  # bytes; asking takes a twentieth of the time that first touching these does
_PROC, _CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")
# For each version of cgroups: the files of the limit and of the use, and the part of the use that is only a cache.
_VERSION_1 = "memory.limit_in_bytes", "memory.usage_in_bytes", ("total_inactive_file", "total_active_file")
_VERSION_2 = "memory.max", "memory.current", ("inactive_file", "active_file")
_NO_LIMIT = 1 << 62

keepers: WeakValueDictionary[int, deque[Any]] = WeakValueDictionary()
"""Memory that programs keep for their next call, by the id of each list. It is given up before a run is refused."""


def check_memory(needed: int, who: str = "this run") -> None:
    if needed > WORTH_ASKING and needed > min(_rooms())[0]:
        for keeper in keepers.valuerefs():
            if alive := keeper():
                alive.clear()
        free, where = min(_rooms())
        if needed > free:
            cause = f"{who} needs {show_bytes(needed)} of memory, but only {show_bytes(max(0, free))} is free{where}"
            raise HloError(cause)


def _rooms() -> Iterator[tuple[int, str]]:
    machine = _figure(_read(_PROC / "meminfo"), "MemAvailable:")
    yield 1024 * machine if machine else os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), ""
    for folder, (limit, usage, caches) in _cgroups():
        most = _read(folder / limit).strip()
        if most.isdecimal() and int(most) < _NO_LIMIT:
            figures = _read(folder / "memory.stat")
            used = int(_read(folder / usage) or 0) - sum(_figure(figures, name) for name in caches)
            yield int(most) - used, f" within this container's limit of {show_bytes(int(most))}"
    for kind, use in ((resource.RLIMIT_AS, "VmSize:"), (resource.RLIMIT_DATA, "VmData:")):
        if (allowed := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            used = 1024 * _figure(_read(_PROC / "self/status"), use)
            yield allowed - used, f" within this process's limit of {show_bytes(allowed)}"


def _cgroups() -> Iterator[tuple[Path, tuple[str, str, tuple[str, str]]]]:
    """This process's and those above it. A container may see its own as the root, and the others not at all."""
    for line in _read(_PROC / "self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            own = Path(path.lstrip("/"))
            for folder in (own, *own.parents):
                yield (_CGROUPS / "memory" / folder, _VERSION_1) if controllers else (_CGROUPS / folder, _VERSION_2)


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def _figure(text: str, name: str) -> int:
    found = re.search(rf"^{name}\s+([0-9]+)", text, re.MULTILINE)
    return int(found[1]) if found else 0
