"""The two ways in which a block multiplies tiles in shared memory. Each lays them out so that no banks conflict."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from explorer.base.dtypes import F32, U32, DType
from explorer.base.symbolic import Dim, delinearise
from explorer.compiler.gpu.grids import SECTOR, WIDEST_ACCESS
from explorer.compiler.kernels.dot.products import Local, Products
from explorer.compiler.loops.ir import Value
from explorer.compiler.loops.machine import WARP
from explorer.compiler.lower.elements import Element

Neighbours = tuple[Dim, Dim, list[Element]]  # a row, a column, and the sums from there on
_CHUNK = 8  # the narrow floats in one row of a matrix of `ldmatrix`
_FRAGMENT = 16  # rows or columns, and steps of the depth


class FactorTile(NamedTuple):
    """A factor's part of one step, as the threads of a block fetch it."""

    size: int  # rows of the left factor, or columns of the right one
    along_depth: bool  # neighbouring threads take neighbouring steps of the depth
    lanes: int


class Tiling(NamedTuple):
    """While a block multiplies one pair of tiles in shared memory, it fetches the next.

    The sums leave through shared memory too, `staged_rows` at a time, so that the epilogue's accesses are coalesced.
    """

    left: FactorTile
    right: FactorTile
    tile_depth: int
    workers: tuple[int, int]  # down and across the block's results: threads, or warps for tensor cores
    instruction: str | None  # of the tensor cores
    tile_dtype: DType
    staged_rows: int
    result_lanes: int

    @property
    def threads(self) -> int:
        return self.workers[0] * self.workers[1] * (WARP if self.instruction else 1)


class Multiplier(ABC):
    """There is room for two of each tile: `half` says which."""

    fetched_together: int  # steps of the depth that neighbouring threads fetch, where a factor lies along it

    def __init__(self, p: Products, s: Tiling) -> None:
        self.p, self.b, self.s = p, p.b, s

    @abstractmethod
    def room(self, tile: FactorTile) -> int: ...

    @abstractmethod
    def position(self, tile: FactorTile, half: Dim, own: Dim, k: Dim) -> Dim: ...

    @abstractmethod
    def add(self, left: Local, right: Local, half: Dim, totals: Sequence[Value]) -> list[Value]:
        """This thread's sums after one pair of tiles."""

    @abstractmethod
    def results(self, sums: list[Element]) -> Iterator[Neighbours]: ...


class PlainThreads(Multiplier):
    """A thread's rows, and its columns, are a few vectors that lie far apart: its neighbours have those between."""

    def __init__(self, p: Products, s: Tiling, thread: Dim) -> None:
        super().__init__(p, s)
        self.fetched_together = SECTOR // max(4, p.dtype.part.bytes)
        down, across = delinearise(thread, s.workers)
        self.rows = self._vectors(s.left, s.workers[0], down)
        self.columns = self._vectors(s.right, s.workers[1], across)

    def _vectors(self, tile: FactorTile, workers: int, own: Dim) -> list[tuple[Dim, int]]:
        lanes = min(tile.size // workers, WIDEST_ACCESS // max(4, self.p.dtype.part.bytes))
        return [((k * workers + own) * lanes, lanes) for k in range(tile.size // (workers * lanes))]

    def room(self, tile: FactorTile) -> int:
        return self.s.tile_depth * (tile.size + 4)

    def position(self, tile: FactorTile, half: Dim, own: Dim, k: Dim) -> Dim:
        return half * self.room(tile) + k * (tile.size + 4) + own

    def add(self, left: Local, right: Local, half: Dim, totals: Sequence[Value]) -> list[Value]:
        def load(shared: Local, tile: FactorTile, vectors: list[tuple[Dim, int]]) -> list[Element]:
            places = [(self.position(tile, half, own, k.index), lanes) for own, lanes in vectors]
            return [element for place in places for element in shared.load_neighbours(*place)]

        with self.b.loop("k", self.s.tile_depth, "unrolled", totals) as k:
            lefts, rights = load(left, self.s.left, self.rows), load(right, self.s.right, self.columns)
            k.yields = self.p.add_outer(lefts, rights, k.carried)
        return k.results

    def results(self, sums: list[Element]) -> Iterator[Neighbours]:
        remaining = iter(sums)
        for row in (first + i for first, lanes in self.rows for i in range(lanes)):
            for column, lanes in self.columns:
                yield row, column, [next(remaining) for _ in range(lanes)]


class TensorCores(Multiplier):
    """A tile keeps the direction that it has in memory, since `ldmatrix` can transpose."""

    def __init__(self, p: Products, s: Tiling, thread: Dim) -> None:
        super().__init__(p, s)
        self.fetched_together, self.member = s.tile_depth, thread % WARP
        places = zip((s.left, s.right), s.workers, delinearise(thread // WARP, s.workers))
        self.rows, self.columns = (
            [own * (tile.size // warps) + first for first in range(0, tile.size // warps, _FRAGMENT)]
            for tile, warps, own in places
        )

    def _lines(self, tile: FactorTile) -> tuple[int, int]:
        """Their number and pitch. Long lines are padded, and short ones rotated."""
        lines, length = (tile.size, self.s.tile_depth) if tile.along_depth else (self.s.tile_depth, tile.size)
        return lines, length if length == 4 * _CHUNK else length + _CHUNK

    def room(self, tile: FactorTile) -> int:
        lines, pitch = self._lines(tile)
        return lines * pitch

    def position(self, tile: FactorTile, half: Dim, own: Dim, k: Dim) -> Dim:
        (line, at), pitch = (own, k) if tile.along_depth else (k, own), self._lines(tile)[1]
        if pitch == 4 * _CHUNK:
            at = (at // _CHUNK + line // 2) % 4 * _CHUNK + at % _CHUNK
        return half * self.room(tile) + line * pitch + at

    def _fragment(self, shared: Local, tile: FactorTile, half: Dim, own: Dim, k: int) -> list[Value]:
        """Four matrices of 8 by 8: two across for the first half of the depth, and two for the second."""
        deep, across, line = delinearise(self.member, (2, 2, _CHUNK))
        own, step = own + across * _CHUNK, k + deep * _CHUNK
        position = self.position(tile, half, *((own + line, step) if tile.along_depth else (own, step + line)))
        address = self.b.view(shared.parts[0], position * shared.dtype.bytes, shared.dtype, WIDEST_ACCESS)
        return self.b.call("ldmatrix.x4" if tile.along_depth else "ldmatrix.x4.trans", address, result=U32, count=4)

    def add(self, left: Local, right: Local, half: Dim, totals: Sequence[Value]) -> list[Value]:
        s, sums = self.s, list(totals)
        for k in range(0, s.tile_depth, _FRAGMENT):
            lefts = [self._fragment(left, s.left, half, row, k) for row in self.rows]
            wide = [self._fragment(right, s.right, half, column, k) for column in self.columns]
            pairs = [(x, y[part::2]) for x in lefts for y in wide for part in (0, 1)]
            sums = [total for n, (x, y) in enumerate(pairs) for total in self._mma(x, y, sums[4 * n : 4 * n + 4])]
        return sums

    def _mma(self, left: list[Value], right: list[Value], sums: list[Value]) -> list[Value]:
        assert self.s.instruction
        steps = [[*left, *right]] if "k16" in self.s.instruction else [[*left[:2], right[0]], [*left[2:], right[1]]]
        for factors in steps:
            sums = self.b.call(self.s.instruction, *factors, *sums, result=F32, count=4)
        return sums

    def results(self, sums: list[Element]) -> Iterator[Neighbours]:
        remaining, (down, across) = iter(sums), delinearise(self.member, (_CHUNK, 4))
        for row in self.rows:
            for column in (first + part for first in self.columns for part in (0, _CHUNK)):
                for lower in (0, _CHUNK):
                    yield row + lower + down, column + 2 * across, [next(remaining), next(remaining)]
