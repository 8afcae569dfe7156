"""This machine's processor."""

from __future__ import annotations

import os

from explorer.system.ffi import llvm_binding


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def processor_name() -> str:
    """As compilers know it, such as "znver4". Only LLVM can tell, so the first call loads it."""
    return str(llvm_binding().get_host_cpu_name())
