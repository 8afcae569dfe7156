"""Launches, and counted loops of them, and how these are cut into graphs."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from explorer.runtime.cuda.device import Command
from explorer.runtime.cuda.program import DeviceFunction

LONGEST_GRAPH = 512  # launches


class DeviceLaunch(NamedTuple):
    function: DeviceFunction
    blocks: int
    addresses: tuple[int, ...]
    sizes: tuple[int, ...] = ()


class Repeat(NamedTuple):
    times: int
    body: tuple[Work, ...]


Work: TypeAlias = DeviceLaunch | Repeat


def tally(work: Sequence[Work], times: int = 1) -> Iterator[tuple[DeviceLaunch, int]]:
    """Each launch as it is written, with how often it runs."""
    for item in work:
        if isinstance(item, DeviceLaunch):
            yield item, times
        else:
            yield from tally(item.body, times * item.times)


def _length(work: Sequence[Work]) -> int:
    return sum(times for _, times in tally(work))


def _unrolled(work: Sequence[Work]) -> list[DeviceLaunch]:
    return [x for item in work for x in (_unrolled(item.body) * item.times if isinstance(item, Repeat) else [item])]


def as_graphs(work: Sequence[Work], record: Callable[[Sequence[DeviceLaunch]], Command]) -> Command:
    """A long loop is one graph of many steps, launched again and again, so Python sees few of its steps."""
    replays: list[Command] = []
    held: list[DeviceLaunch] = []

    def close() -> None:
        replays.extend(record(held[start : start + LONGEST_GRAPH]) for start in range(0, len(held), LONGEST_GRAPH))
        held.clear()

    for item in work:
        if isinstance(item, DeviceLaunch) or _length([item]) <= LONGEST_GRAPH:
            held += _unrolled([item])
            continue
        close()
        steps = max(1, LONGEST_GRAPH // _length(item.body))
        replays.append(partial(_play, [as_graphs(item.body * steps, record)], item.times // steps))
        held += _unrolled(item.body * (item.times % steps))
    close()
    return partial(_play, replays, 1)


def _play(replays: Sequence[Command], times: int) -> None:
    for _ in range(times):
        for replay in replays:
            replay()
