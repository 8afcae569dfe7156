"""Memory against bytes sent, as an image, which a notebook shows even if it is not trusted."""

from __future__ import annotations

import base64
import math
from collections.abc import Sequence
from html import escape
from typing import NamedTuple

from explorer.base import units
from explorer.base.errors import showable

_WIDTH, _HEIGHT = 560, 320
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 540, 44, 276
_INK, _ACCENT = "#7d828a", "#3584e4"  # an image cannot follow the theme, so these suit light and dark
_LETTER = 7  # about the width of one
_MOST_TICKS = 7


class Mark(NamedTuple):
    sent: int
    memory: int
    label: str
    is_best: bool


class _Scale:
    """Logarithmic. Zero, if it occurs, has a place of its own before the rest."""

    def __init__(self, values: Sequence[int], start: float, end: float) -> None:
        powers = [math.log10(value) for value in values if value] or [0]
        margin = max(0.2, (max(powers) - min(powers)) / 8)
        low, self._high = min(powers) - margin, max(powers) + margin
        self._low, self._start, self._end = low - margin * (0 in values), start, end
        decades = range(max(0, math.floor(low)), math.ceil(self._high) + 1) if any(values) else ()
        for digits in (1, 2, 3, 5, 7), (1, 2, 5), (1, 3), (1,):
            ticks = [d * 10**k for k in decades for d in digits if low <= math.log10(d * 10**k) <= self._high]
            if len(ticks) <= _MOST_TICKS:
                break
        self.ticks = [0] * (0 in values) + ticks[:: 1 + (len(ticks) > _MOST_TICKS)]

    def __call__(self, value: int) -> float:
        share = (math.log10(value) - self._low) / (self._high - self._low) if value else 0
        return round(self._start + (self._end - self._start) * share, 1)


def plot_html(marks: Sequence[Mark], axes: str) -> str:
    x = _Scale([mark.sent for mark in marks], _LEFT, _RIGHT)
    y = _Scale([mark.memory for mark in marks], _BOTTOM, _TOP)
    grid = [f"M{x(tick)} {_TOP}V{_BOTTOM}" for tick in x.ticks] + [f"M{_LEFT} {y(tick)}H{_RIGHT}" for tick in y.ticks]
    parts = [
        f'<path d="{"".join(grid)}" stroke="{_INK}" stroke-opacity="0.2"/>',
        f'<path d="M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}" stroke="{_INK}" fill="none"/>',
        *(_text(x(tick), _BOTTOM + 16, units.size(tick)) for tick in x.ticks),
        *(_text(_LEFT - 6, y(tick) + 4, units.size(tick), "end") for tick in y.ticks),
        _text((_LEFT + _RIGHT) / 2, _HEIGHT - 8, "sent by a device in one run"),
        _text(4, _TOP - 14, "memory of a device", "start"),
        _text(_RIGHT, _TOP - 14, f"{axes}  ·  ● best  ○ others", "end"),
    ]
    taken = [(x(mark.sent), y(mark.memory) + 4, 5.0) for mark in marks]  # middles, baselines and half widths
    for mark in sorted(marks, key=lambda mark: not mark.is_best):
        across, up, half = x(mark.sent), y(mark.memory), _LETTER * len(mark.label) / 2
        paint = f'fill="{_ACCENT}"' if mark.is_best else f'fill="none" stroke="{_INK}" stroke-width="1.5"'
        parts.append(f'<circle cx="{across}" cy="{up}" r="4.5" {paint}/>')
        places = (across + half + 8, up + 4), (across - half - 8, up + 4), (across, up - 9), (across, up + 18)
        for middle, baseline in places:
            is_free = all(abs(middle - m) > half + h or abs(baseline - b) > 11 for m, b, h in taken)
            if is_free and _LEFT + half < middle < _WIDTH - half:
                taken.append((middle, baseline, half))
                parts.append(_text(middle, baseline, mark.label, colour=_ACCENT if mark.is_best else _INK))
                break
    svg = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {_HEIGHT}" font-family="sans-serif" '
        f'font-size="12">{"".join(parts)}</svg>'
    )
    words = "Memory against bytes sent, on logarithmic axes. The table has the same figures."
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
    return f'<img alt="{words}" width="{_WIDTH}" style="max-width:100%" src="{source}">'


def _text(x: float, y: float, words: str, anchor: str = "middle", colour: str = _INK) -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}" fill="{colour}">{escape(showable(words))}</text>'
