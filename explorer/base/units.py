"""Figures as a person reads them: three digits and a unit."""

from __future__ import annotations

import math

import numpy as np

from explorer.base.symbolic import Dim


def flops(count: Dim | str | None) -> str:
    return _scaled(count, ["FLOP", "kFLOP", "MFLOP", "GFLOP", "TFLOP", "PFLOP"])


def size(count: Dim | str | None) -> str:
    return _scaled(count, ["B", "kB", "MB", "GB", "TB", "PB"])


def show_bytes(count: Dim) -> str:
    """In binary units, for buffers and limits."""
    if not isinstance(count, int):
        return f"{count} bytes"
    unit = min(3, max(0, count.bit_length() - 1) // 10)
    amount = count / 1024**unit if count.bit_length() < 1000 else math.inf
    return f"{amount:.4g} {('bytes', 'KiB', 'MiB', 'GiB')[unit]}"


def counted(count: Dim, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def bandwidth(bytes_a_second: float) -> str:
    """Always in GB/s, so that a column of them compares at a glance."""
    giga = bytes_a_second / 1e9
    figure = f"{giga:,.0f}" if giga >= 99.95 else np.format_float_positional(giga, 3, fractional=False, trim="-")
    return f"{figure} GB/s"


def duration(seconds: float) -> str:
    return _scaled(seconds * 1e9, ["ns", "µs", "ms", "s"])


def _scaled(amount: Dim | float | str | None, units: list[str]) -> str:
    if amount is None:
        return "unknown"
    if not isinstance(amount, int | float):
        return f"{amount} {units[0]}"
    for unit in units[:-1]:
        if amount < 999.5:
            return f"{amount:.3g} {unit}"
        amount /= 1000
    return f"{float(f'{amount:.3g}'):g} {units[-1]}"
