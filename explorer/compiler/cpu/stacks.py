"""Kernels keep rows and tiles on the stack, and a thread that is not ours may have very little of it."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Mapping

from explorer.base.errors import HloError
from explorer.base.units import show_bytes
from explorer.compiler.loops import ir
from explorer.system.interrupts import STACK_BYTES

ANY_THREAD_HAS = 8 << 10  # bytes
_SPARE = 64 << 10  # bytes, for Python's own frames and for what LLVM spills
_USUAL = 512 << 10  # bytes; macOS gives no thread less, unless it is told to
_own = threading.local()


def needed_by(kernels: Mapping[ir.Function, str]) -> int:
    """The bytes of the kernel that takes the most."""
    most, name = max(((_bytes(function.body, 1), name) for function, name in kernels.items()), default=(0, ""))
    if 2 * most > STACK_BYTES:
        cause = f"{name} would keep {show_bytes(most)} on the stack, and the limit is {show_bytes(STACK_BYTES // 2)}"
        raise HloError(cause, hint="Give it fewer operands, or compile with fusion=False.")
    return most


def _bytes(block: ir.Block, lanes: int) -> int:
    total = 0
    for node in block.nodes:
        if isinstance(node, ir.Alloc) and node.space == "stack":
            total += node.count * node.element.bytes * lanes
        elif isinstance(node, ir.Control):
            own = node.extent if isinstance(node, ir.For) and node.kind in ("vector", "unrolled") else 1
            total += sum(_bytes(inner, lanes * (own if isinstance(own, int) else 1)) for inner in node.blocks)
    return total


def has_room(needed: int) -> bool:
    """Whether the calling thread has."""
    if needed <= ANY_THREAD_HAS:
        return True
    if not hasattr(_own, "bytes"):
        _own.bytes = _own_stack_bytes()
    return bool(2 * needed + _SPARE <= _own.bytes)


def _own_stack_bytes() -> int:
    c, settings, size = ctypes.CDLL(None), (ctypes.c_uint64 * 32)(), ctypes.c_size_t()
    if not hasattr(c, "pthread_getattr_np") or c.pthread_getattr_np(ctypes.c_ulong(threading.get_ident()), settings):
        return _USUAL
    c.pthread_attr_getstacksize(settings, ctypes.byref(size))
    c.pthread_attr_destroy(settings)
    return size.value
