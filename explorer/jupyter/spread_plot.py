"""The spread of a program's times, as a small SVG histogram."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from explorer.base import units

_WIDTH, _BASELINE, _TOP, _BINS = 300, 52, 14, 40


def spread_plot(seconds: Sequence[float]) -> str:
    """The axis is logarithmic, so that one slow run does not squeeze all the others into one bar."""
    logs = np.log(seconds)
    low, high = logs.min(), logs.max()
    if low == high:
        return ""
    counts, _ = np.histogram(logs, _BINS)
    step = _WIDTH / _BINS
    heights = np.where(counts, np.maximum(counts / counts.max() * (_BASELINE - _TOP - 2), 2), 0)
    bars = "".join(
        f'<rect x="{index * step:.1f}" y="{_BASELINE - height:.1f}" width="{step - 1:.1f}" height="{height:.1f}"/>'
        for index, height in enumerate(heights)
        if height
    )
    median = (np.log(np.median(seconds)) - low) / (high - low) * _WIDTH
    fastest, slowest = units.duration(min(seconds)), units.duration(max(seconds))
    return (
        f'<svg width="{_WIDTH}" height="{_BASELINE + 16}" font-size="10.5" fill="currentColor" style="display:block"'
        f' role="img" aria-label="The times range from {fastest} to {slowest}">'
        f'<g fill="var(--jp-brand-color1,#1976d2)">{bars}</g>'
        f'<path d="M0 {_BASELINE}.5H{_WIDTH}" stroke="currentColor" opacity="0.35"/>'
        f'<path d="M{median:.1f} {_TOP - 2}V{_BASELINE}" stroke="currentColor" stroke-dasharray="2 2"/>'
        f'<g opacity="0.75"><text x="{np.clip(median, 22, _WIDTH - 22):.1f}" y="9" text-anchor="middle">median</text>'
        f'<text y="{_BASELINE + 13}">{fastest}</text>'
        f'<text x="{_WIDTH / 2}" y="{_BASELINE + 13}" text-anchor="middle">time of a run, log scale</text>'
        f'<text x="{_WIDTH}" y="{_BASELINE + 13}" text-anchor="end">{slowest}</text></g></svg>'
    )
