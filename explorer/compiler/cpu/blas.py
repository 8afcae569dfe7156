"""SciPy's BLAS for generated code. SciPy is imported only for a program that calls it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

from explorer.base.dtypes import C64, C128, F32, F64
from explorer.compiler.loops import ir
from explorer.system.ffi import capsule_name, capsule_pointer
from explorer.system.forking import new_lock

ROUTINES = {F32: "sgemm", F64: "dgemm", C64: "cgemm", C128: "zgemm"}

_lock = new_lock()
_callers: list[object] = []
_limit = ExitStack()


def routines(functions: Iterable[ir.Function]) -> dict[str, int]:
    """The address of each routine that the functions call."""
    called = {node.callee for function in functions for node in ir.walk(function.body) if isinstance(node, ir.Call)}
    return {name: _address(name) for name in ROUTINES.values() if name in called}


@cache
def _address(name: str) -> int:
    from scipy.linalg import cython_blas

    capsule = cython_blas.__pyx_capi__[name]
    return int(capsule_pointer(capsule, capsule_name(capsule)))


@cache
def _libraries() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def single_threaded() -> Iterator[None]:
    """A BLAS that shares a product out among its own threads gives bits that depend on their number.

    The setting is the whole process's, so the last of the calls that overlap puts it back.
    """
    with _lock:
        if not _callers:
            _limit.enter_context(_libraries().limit(limits=1))
        _callers.append(None)
    try:
        yield
    finally:
        with _lock:
            _callers.pop()
            if not _callers:
                _limit.close()
