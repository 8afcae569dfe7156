"""Pairs the items of two sequences, in order. difflib is quadratic on listings, where most lines look alike."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

Pair = tuple[int, int]
Keys = Sequence[int]
_WINDOW = 10_000  # the table of a longest common subsequence takes the square of this, in bits
_ANCHOR_SPACING = 20  # anchors that are rarer than this may be chance


def align(levels: Sequence[tuple[Keys, Keys]]) -> list[Pair]:
    """Each level has a key for each item of both sides. What strict keys leave over is paired by the next, looser ones.

    A level that pairs only a few items of a stretch is not believed there: one moved line would part all the others.
    """
    pairs: list[Pair] = []
    gaps = [(range(len(levels[0][0])), range(len(levels[0][1])))]
    for depth, (a, b) in enumerate(levels, 1):
        left_over: list[tuple[range, range]] = []
        for gap in gaps:
            left, right = _trim(a, b, *gap, pairs)
            found = _common(a, b, left, right)
            if depth < len(levels) and 2 * len(found) < min(len(left), len(right)):
                found = []
            pairs += found
            left_over += _between(found, left, right)
        gaps = left_over
    return sorted(pairs)


def _trim(a: Keys, b: Keys, left: range, right: range, pairs: list[Pair]) -> tuple[range, range]:
    """Adds the equal items at both ends to `pairs`, and gives the rest."""
    for end, rest in ((0, slice(1, None)), (-1, slice(None, -1))):
        while left and right and a[left[end]] == b[right[end]]:
            pairs.append((left[end], right[end]))
            left, right = left[rest], right[rest]
    return left, right


def _between(pairs: Sequence[Pair], left: range, right: range) -> Iterator[tuple[range, range]]:
    i, j = left.start, right.start
    for next_i, next_j in (*pairs, (left.stop, right.stop)):
        if i < next_i and j < next_j:
            yield range(i, next_i), range(j, next_j)
        i, j = next_i + 1, next_j + 1


def _common(a: Keys, b: Keys, left: range, right: range) -> list[Pair]:
    """A longest common subsequence, or for long stretches a good one."""
    anchors = _anchors(a, b, left, right) if len(left) * len(right) > _WINDOW**2 else []
    pairs = anchors if len(anchors) * _ANCHOR_SPACING > min(len(left), len(right)) else []
    for gap in list(_between(pairs, left, right)):
        left, right = _trim(a, b, *gap, pairs)
        while len(left) * len(right) > _WINDOW**2:
            # What is paired near a window's far end may have a better partner beyond it.
            found = sorted(_longest_common(a, b, left[:_WINDOW], right[:_WINDOW]))
            pairs += (near := found[: (len(found) + 1) // 2])
            i, j = near[-1] if near else (left[:_WINDOW][-1], right[:_WINDOW][-1])
            left, right = range(i + 1, left.stop), range(j + 1, right.stop)
        pairs += _longest_common(a, b, left, right)
    return sorted(pairs)


def _longest_common(a: Keys, b: Keys, left: range, right: range) -> Iterator[Pair]:
    """Bit-parallel: a row of the usual table is one integer, with a zero wherever the length grows."""
    places: dict[int, int] = defaultdict(int)
    for bit, j in enumerate(right):
        places[b[j]] |= 1 << bit
    useful = [i for i in left if a[i] in places]
    ones = (1 << len(right)) - 1
    rows = [ones]
    for i in useful:
        matched = rows[-1] & places[a[i]]
        rows.append(((rows[-1] + matched) | (rows[-1] - matched)) & ones)
    width = len(right)
    for i, above, row in zip(reversed(useful), reversed(rows[:-1]), reversed(rows)):
        mask = (1 << width) - 1
        if (grown := ~row & mask).bit_count() > (~above & mask).bit_count():
            width = grown.bit_length() - 1
            yield i, right[width]


def _anchors(a: Keys, b: Keys, left: range, right: range) -> list[Pair]:
    """Of the keys that stand once on each side, the most that keep their order."""
    counts = Counter(a[left.start : left.stop]), Counter(b[right.start : right.stop])
    place = {b[j]: j for j in right if counts[0][b[j]] == counts[1][b[j]] == 1}
    ends: list[int] = []  # for each length, the least place at which a rising run of that length ends
    ranked = []
    for i in left:
        if (j := place.get(a[i])) is not None:
            rank = bisect_left(ends, j)
            ends[rank : rank + 1] = [j]
            ranked.append((rank, i, j))
    found: list[Pair] = []
    for rank, i, j in reversed(ranked):
        if rank == len(ends) - len(found) - 1:
            found.append((i, j))
    return found[::-1]
