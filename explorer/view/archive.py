"""Documents as lines of one gzip stream, since the stages of a module are much alike."""

from __future__ import annotations

import gzip
import zlib
from collections.abc import Mapping
from enum import IntEnum

_LEVEL = 6
_AFTER_MAKING_ROOM = 0.8  # of a limit. The rest is left free, so that the next line seldom needs all packed again


class Priority(IntEnum):
    """Why a document is kept. A lower one displaces a higher."""

    SEEN = 0
    MAIN = 1
    EXTRA = 2


class Archive:
    """Extras fill `room` bytes, and the others may take it to `most`. A new line changes only the end of the bytes."""

    def __init__(self, room: int, most: int) -> None:
        self.room, self.most = room, most
        self.claims: dict[str, Priority] = {}  # by key, in the order of the lines
        self._stream, self._data = zlib.compressobj(_LEVEL, wbits=31), b""

    def packed(self) -> bytes:
        return self._data + self._stream.copy().flush()

    def add(self, key: str, line: str, claim: Priority) -> None:
        """If it fits."""
        weakest = max([claim, *self.claims.values()])
        if not self._append(key, line, claim, self._limit(weakest)) and claim < weakest:
            self._pack(self._lines() | {key: line}, self.claims | {key: claim}, _AFTER_MAKING_ROOM)

    def replace(self, lines: Mapping[str, str | None]) -> None:
        """None removes a line."""
        before = self._lines()
        after = {key: line for key, line in {**before, **lines}.items() if line is not None}
        if after != before:
            self._pack(after, self.claims, 1)

    def _limit(self, claim: Priority) -> int:
        return self.room if claim is Priority.EXTRA else self.most

    def _lines(self) -> dict[str, str]:
        return dict(zip(self.claims, gzip.decompress(self.packed()).decode().split("\n")))

    def _pack(self, lines: Mapping[str, str], claims: Mapping[str, Priority], share: float) -> None:
        fresh = Archive(self.room, self.most)  # so that an interrupt loses nothing
        for key in sorted(lines, key=claims.__getitem__):
            claim = claims[key]
            fresh._append(key, lines[key], claim, self._limit(claim) * (1 if claim is Priority.SEEN else share))
        self._stream, self._data, self.claims = fresh._stream, fresh._data, fresh.claims

    def _append(self, key: str, line: str, claim: Priority, limit: float) -> bool:
        stream = self._stream.copy()
        data = self._data + stream.compress(f"{line}\n".encode())
        if fits := len(data) + len(stream.copy().flush()) <= limit:
            self._stream, self._data, self.claims[key] = stream, data, claim
        return fits
