"""Locks that a fork cannot leave held. The child has only the thread that forked, so nobody would release them."""

from __future__ import annotations

import os
import sys
import threading
from functools import cached_property


def new_lock() -> threading.RLock:
    """Reentrant, and free in a forked child. For a module's own state: it lives as long as the process.

    It is the interpreter's own. With an `__enter__` in Python, an interrupt could fall between that and the block, and
    leave it held for ever.
    """
    lock = threading.RLock()
    os.register_at_fork(after_in_child=lock._at_fork_reinit)  # type: ignore[attr-defined]
    return lock


def _renew_property_locks() -> None:
    """Before Python 3.12, a cached_property holds one lock for all instances while it computes."""
    modules = [module for name, module in list(sys.modules.items()) if name.startswith("explorer.") and module]
    classes = {value for module in modules for value in vars(module).values() if isinstance(value, type)}
    for member in (member for each in classes for member in vars(each).values()):
        if isinstance(member, cached_property):
            vars(member)["lock"] = threading.RLock()


if sys.version_info < (3, 12):
    os.register_at_fork(after_in_child=_renew_property_locks)
