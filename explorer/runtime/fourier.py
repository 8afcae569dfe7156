"""The fft op, by SciPy."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache
from importlib import import_module
from types import ModuleType

import numpy as np

from explorer.base.dtypes import Array
from explorer.hlo.ir import Instruction
from explorer.system.processor import thread_count

_UNSCALED, _DIVIDED_BY_LENGTH = 0, 2
_LEAST_PIECE, _LARGEST_PIECE = 1 << 18, 1 << 20  # bytes of the result
_PIECES = 16
_VECTOR = 16  # rows or columns that SciPy may transform side by side


@cache
def _engine() -> ModuleType | None:
    """What stands behind `scipy.fft`, from version 1.18 and before it. It is private, but it alone can write into a
    given array, and a new one with its copy takes a third of the time.
    """
    for name in ("scipy.fft._duccfft.pyduccfft", "scipy.fft._pocketfft.pypocketfft"):
        with suppress(ImportError):
            return import_module(name)
    return None


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, thread_count() - 1), "explorer-fft")


os.register_at_fork(after_in_child=_pool.cache_clear)


def transform(op: Instruction, x: Array, result: Array) -> None:
    """A transform too large for one piece goes axis by axis, so that each step has a batch to share out."""
    if not x.size or not result.size:
        result.fill(0)
        return
    kind, rank = op["fft_type"], len(op["fft_length"])
    axes, last = range(x.ndim - rank, x.ndim), [x.ndim - 1]
    if rank == 1 or math.prod(result.shape[-rank:]) * result.itemsize <= _LARGEST_PIECE:
        _in_pieces(kind, x, result, axes)
    elif kind == "IRFFT":
        spectrum = np.empty_like(x, order="C")
        for axis in axes[:-1]:
            _in_pieces("IFFT", x if axis == axes[0] else spectrum, spectrum, [axis])
        _in_pieces(kind, spectrum, result, last)
    else:
        _in_pieces(kind, x, result, last)
        for axis in axes[:-1]:
            _in_pieces("IFFT" if kind == "IFFT" else "FFT", result, result, [axis])


def _in_pieces(kind: str, x: Array, result: Array, axes: Sequence[int]) -> None:
    """Each goes to whichever thread is free, and the shape alone cuts them.

    SciPy's own threads cut by their number, and a row's bits depend on whether it fills a vector with its neighbours.
    """
    outer, inner = math.prod(x.shape[: axes[0]]), math.prod(x.shape[axes[-1] + 1 :])
    x, result = (array.reshape(outer, *array.shape[axes[0] : axes[-1] + 1], inner) for array in (x, result))
    size = min(_LARGEST_PIECE, max(_LEAST_PIECE, result.nbytes // _PIECES))
    rows = max(1, size // result[0].nbytes)
    columns = max(_VECTOR, size * inner // result[0].nbytes // _VECTOR * _VECTOR)
    rows = rows // _VECTOR * _VECTOR or rows
    pieces = [
        np.s_[i : i + rows, ..., j : j + columns] for i in range(0, outer, rows) for j in range(0, inner, columns)
    ]
    waiting = iter(pieces)

    def work() -> None:
        for piece in waiting:
            _transform_piece(kind, x[piece], result[piece])

    helping = [_pool().submit(work) for _ in range(min(thread_count(), len(pieces)) - 1)]
    try:
        work()
    finally:
        wait(helping)
    for helper in helping:
        helper.result()


def _transform_piece(kind: str, x: Array, result: Array) -> None:
    """Along all axes but the first and the last."""
    from scipy import fft

    axes, engine = list(range(1, x.ndim - 1)), _engine()
    lengths = (result if kind == "IRFFT" else x).shape[1:-1]
    if engine is None:
        result[...] = getattr(fft, f"{kind.lower()}n")(x, lengths, axes, workers=1)
    elif kind == "IRFFT":
        engine.c2r(x, axes, lengths[-1], False, _DIVIDED_BY_LENGTH, result, 1)
    elif kind == "IFFT":
        engine.c2c(x, axes, False, _DIVIDED_BY_LENGTH, result, 1)
    else:
        (engine.r2c if kind == "RFFT" else engine.c2c)(x, axes, True, _UNSCALED, result, 1)
