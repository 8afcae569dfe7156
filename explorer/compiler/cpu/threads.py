"""The native runtime of `threads.ll`, once for the process. Its workers start on first use, and never enter Python."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from explorer.compiler.llvm.compiler import Job, compile_all
from explorer.compiler.llvm.emit import PARALLEL
from explorer.compiler.llvm.native import Library, host_machine
from explorer.compiler.llvm.polling import POLL, STOPPING
from explorer.system.forking import new_lock
from explorer.system.interrupts import STACK_BYTES
from explorer.system.processor import thread_count

_FOR_PROGRAMS = (PARALLEL, POLL, STOPPING)
_FOR_PYTHON = ("explorer_prepare", "explorer_forget", "explorer_run", "explorer_cancel")
_lock = new_lock()
_loaded: list[Library] = []


def runtime_symbols() -> dict[str, int]:
    """What generated code may refer to."""
    return {name: _runtime().addresses[name] for name in _FOR_PROGRAMS}


def run_and_cancel() -> tuple[Callable[[Any], None], Callable[[Any], None]]:
    """Both take a call's table."""
    function, addresses = ctypes.CFUNCTYPE(None, ctypes.c_void_p), _runtime().addresses
    return function(addresses["explorer_run"]), function(addresses["explorer_cancel"])


def _runtime() -> Library:
    with _lock:
        if not _loaded:
            _loaded.append(_load(thread_count() - 1))
    return _loaded[0]


def _load(workers: int) -> Library:
    machine = host_machine()
    hint = "@llvm.x86.sse2.pause()" if machine.triple.startswith("x86") else "@llvm.aarch64.hint(i32 1)"
    relax = f"define internal void @relax() alwaysinline {{\n  call void {hint}\n  ret void\n}}"
    pool = Path(__file__).with_name("threads.ll").read_text(encoding="utf-8")
    text = f'target triple = "{machine.triple}"\n{relax}\n{pool}'
    # CPython's locks are portable, and need no GIL.
    imports = {
        name: ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0
        for name in ("PyThread_allocate_lock", "PyThread_acquire_lock", "PyThread_release_lock")
    }
    library = Library(compile_all([Job.of(text, machine, "short", "object")])[0], imports, _FOR_PROGRAMS + _FOR_PYTHON)
    ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(library.addresses["explorer_prepare"])(workers, STACK_BYTES)
    os.register_at_fork(after_in_child=ctypes.PYFUNCTYPE(None)(library.addresses["explorer_forget"]))
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))  # the workers run its code for as long as the process lives
    return library
