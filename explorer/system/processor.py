"""This machine's processor."""

from __future__ import annotations

import os

from explorer.base.errors import HloError
from explorer.system.ffi import llvm_binding

_MOST_THREADS = 256


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_count() -> int:
    """How many threads a run on the CPU takes."""
    given = os.environ.get("HLO_EXPLORER_THREADS", "")
    if given and not (given.isdecimal() and 1 <= int(given) <= _MOST_THREADS):
        raise HloError(f"HLO_EXPLORER_THREADS must be a count from 1 to {_MOST_THREADS}, not {given!r}")
    return int(given) if given else min(usable_cores(), _MOST_THREADS)


def processor_name() -> str:
    """As compilers know it, such as "znver4". Only LLVM can tell, so the first call loads it."""
    return str(llvm_binding().get_host_cpu_name())
