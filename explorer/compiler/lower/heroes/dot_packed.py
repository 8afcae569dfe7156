"""A contraction on a CPU in register tiles, from copies of its factors that fit the caches."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from explorer.base.dtypes import PRED
from explorer.base.symbolic import Dim, Index, ceil_div, delinearise, linearise, minimum, product
from explorer.compiler.loops.builder import CACHE_LINE, Builder
from explorer.compiler.loops.ir import Value
from explorer.compiler.lower import elements
from explorer.compiler.lower.elements import Element, flatten, regroup
from explorer.compiler.lower.heroes.contraction import Local, Products, clamped, contracting
from explorer.compiler.lower.kernel import Kernel, kernel_of
from explorer.compiler.plan.heroes.contraction import Axis, Factor
from explorer.compiler.plan.heroes.dot_blocks import Piece, part_size
from explorer.compiler.plan.heroes.dot_packed import PackedSchedule

Read = Callable[[Index, Index], Element]  # from a factor's own coordinates, and those of the depth
_BAND = 4
_AHEAD = 16  # steps of the depth


def in_vectors(b: Builder, name: str, length: Dim, axis: Axis, visit: Callable[[Dim], None]) -> None:
    """Visit `length` positions of a run. They start at a whole vector, and end at one or at the run's end."""
    with b.loop(name, length // axis.lanes) as step, b.loop("lane", axis.lanes, "vector") as lane:
        visit(step.index * axis.lanes + lane.index)
    if axis.run % axis.lanes != 0:
        with b.when(b.less(0, length % axis.lanes)):
            _in_last_vector(b, axis, lambda lane: visit(length // axis.lanes * axis.lanes + lane))


def _in_slot(b: Builder, axis: Axis, start: Dim, visit: Callable[[Dim], None]) -> None:
    """Visit the lanes of the vector at `start` that lie inside its run."""
    is_ragged = axis.run % axis.lanes != 0
    is_whole = b.less(start + axis.lanes - 1, axis.run) if is_ragged else b.const(True, PRED)
    with b.when(is_whole), b.loop("lane", axis.lanes, "vector") as lane:
        visit(lane.index)
    if is_ragged:
        with b.when(b.less(axis.run, start + axis.lanes)):
            _in_last_vector(b, axis, visit)


def _in_last_vector(b: Builder, axis: Axis, visit: Callable[[Dim], None]) -> None:
    rest = axis.run % axis.lanes
    with b.loop("lane", rest if isinstance(rest, int) else axis.lanes, "vector") as lane:  # noqa: SIM117
        with b.when(b.less(lane.index, rest)):
            visit(lane.index)


@kernel_of(PackedSchedule)
def packed(kernel: Kernel, s: PackedSchedule) -> None:
    batches = s.contraction.batches
    grid = (s.splits, ceil_div(batches, s.block_batches))
    blocks = (ceil_div(s.strips, s.block_strips), ceil_div(s.panels, s.block_panels))
    with contracting(kernel, s) as p, p.b.loop("task", product((*grid, *blocks)), "task") as task:
        split, some, down, across = delinearise(task.index, (*grid, *blocks))
        first = some * s.block_batches
        with p.b.loop("batch", part_size(batches, s.block_batches, first)) as batch:
            _Block(p, s, split, first + batch.index, down * s.block_strips, across * s.block_panels).multiply()


class _Block:
    def __init__(self, p: Products, s: PackedSchedule, split: Dim, batch: Dim, strip: Dim, panel: Dim) -> None:
        self.p, self.b, self.c, self.s = p, p.b, p.c, s
        self.split, self.batch, self.first_strip, self.first_slot = split, batch, strip, panel * s.tile_vectors
        self.strips = part_size(s.strips, s.block_strips, strip)
        self.panels = part_size(s.panels, s.block_panels, panel)
        self.lanes = s.columns.lanes
        self.panel_width = s.tile_vectors * self.lanes
        # A little more keeps neighbouring rows, and panels, out of one set of the cache.
        self.width, self.row_length = s.block_panels * self.panel_width + self.lanes, s.depth.size + self.lanes
        self.panel_size = (s.depth.size + 1) * self.panel_width
        self.sums_wait = s.depth.count != s.splits  # between blocks of the depth
        if s.copies_rows:
            self.left = Local.new(p.b, "strip", p.dtype, s.strip_rows * self.row_length)
        if s.copies_columns:
            self.right = Local.new(p.b, "panels", p.dtype, s.block_panels * self.panel_size)
        self.sums = Local.new(
            p.b, "sums", p.dtype, (s.block_strips if self.sums_wait else 1) * s.strip_rows * self.width
        )

    def multiply(self) -> None:
        b, s, tiles = self.b, self.s, self.s.strip_rows // self.s.tile_rows
        first, count = self.p.share_of(s.depth.count, self.split)
        with b.loop("depth", count) as block:
            piece = s.depth.piece(first + block.index)
            is_last = b.less(count - 2, block.index)
            if s.copies_columns:
                self._pack_columns(piece)
            with b.loop("strip", self.strips) as strip:
                first_row = (self.first_strip + strip.index) * s.strip_rows
                in_sums = strip.index * s.strip_rows if self.sums_wait else 0
                if s.copies_rows:
                    self._pack_rows(piece, first_row)
                with b.loop("panel", self.panels) as panel, b.loop("tile", tiles) as tile:
                    row = tile.index * s.tile_rows
                    if s.copies_rows:
                        self._prefetch_strip(piece, first_row + s.strip_rows, panel.index * tiles + tile.index)
                    if s.prefetches_results:
                        with b.when(is_last):
                            self._prefetch_results(first_row + row, panel.index)
                    self._tile(piece, first_row, row, panel.index, in_sums, block.index)
                with b.when(is_last):
                    self._write(first_row, in_sums)

    def _tile(self, piece: Piece, first_row: Dim, row: Dim, panel: Dim, in_sums: Dim, block: Dim) -> None:
        b, s, p = self.b, self.s, self.p

        def left(i: Dim, step: Index, in_block: Dim) -> Element:
            if s.copies_rows:
                return self.left.load(self._in_strip(i, in_block))
            return self._read_left(s.rows.index(0, clamped(first_row + i, s.rows.run, s.strip_rows)), step)

        def right(vector: int, step: Index, in_block: Dim) -> Element:
            slot, place = self._slot(panel, vector, in_block)
            if s.copies_columns:
                return self.right.load(place + lane.index)
            outer, start = s.columns.locate(slot)
            return self._read_right(s.columns.index(outer, start + lane.index), step)

        def add_run() -> list[Value]:
            with b.loop("k", length, carry=run.carried) as k:
                at = self._step(piece, run.index, k.index), run.index * length + k.index
                k.yields = p.add_outer((left(i, *at) for i in rows), [right(v, *at) for v in vectors], k.carried)
            return k.results

        is_one_run = s.copies_rows and s.copies_columns and not s.skips_runs
        runs, length = (1, piece.runs * piece.length) if is_one_run else (piece.runs, piece.length)
        rows, vectors = [row + i for i in range(s.tile_rows)], range(s.tile_vectors)
        with b.loop("lane", self.lanes, "vector") as lane:
            corner = in_sums * self.width + panel * self.panel_width + lane.index
            places = [corner + i * self.width + v * self.lanes for i in rows for v in vectors]
            zeros = flatten([p.zero] * len(places))
            first = b.choose(b.less(0, block), lambda: flatten(map(self.sums.load, places)), lambda: zeros)
            with b.loop("run", runs, carry=first) as run:
                run.yields = b.choose(self._is_useful(piece, run.index), add_run, lambda: run.carried)
            for place, total in zip(places, p.sums(run.results)):
                self.sums.store(place, total)

    def _is_useful(self, piece: Piece, run: Dim) -> Value:
        return self.p.holds(
            self.c.useful(self.c.index(self.batch), self._step(piece, run, 0)) if self.s.skips_runs else ()
        )

    def _prefetch_results(self, first_row: Dim, panel: Dim) -> None:
        """What the epilogue will read and write for this tile arrives while the tile multiplies."""
        b, s, g = self.b, self.s, self.p.g
        read = [x for op, x in g.inputs.items() if op in g.fusion.whole and op.array.size == self.c.op.array.size]
        parts = 1 + self.c.op.dtype.is_complex
        column = s.columns.index(*s.columns.locate(self.first_slot + panel * s.tile_vectors))
        with b.loop("row", s.tile_rows) as i:
            place, dims = self.p.in_result(self.c.index(self.batch, self._row(first_row + i.index)[0], column))
            at = linearise(place.at, dims)
            for buffer in dict.fromkeys([*read, *(x for written in g.outputs.values() for x in written)]):
                for ahead in range(0, self.panel_width * parts, CACHE_LINE // buffer.element.bytes):
                    b.prefetch(buffer, at * parts + ahead)

    def _prefetch_strip(self, piece: Piece, first_row: Dim, tile: Dim) -> None:
        """Each tile asks for its share of the next strip, which then arrives while it multiplies."""
        b, s, source = self.b, self.s, self.c.left.source
        if source not in self.p.g.inputs or self.c.left.padded or s.depth.runs > 1:
            return
        line, tiles = CACHE_LINE // source.dtype.bytes, s.block_panels * s.strip_rows // s.tile_rows
        if s.rows.lanes > 1:
            grid = (s.depth.length, ceil_div(s.strip_rows, line))
        else:
            grid = (s.strip_rows, ceil_div(s.depth.length, line))
        each = ceil_div(product(grid), tiles)
        with b.loop("line", minimum(each, product(grid) - tile * each)) as number:
            outer, inner = delinearise(tile * each + number.index, grid)
            i, k = (inner * line, outer) if s.rows.lanes > 1 else (outer, inner * line)
            row = delinearise(first_row + i, s.rows.dims)
            self._prefetch(self.c.left, self.c.index(self.batch, row=row), self._step(piece, 0, k))

    def _prefetch(self, factor: Factor, index: Index, step: Index) -> None:
        if (buffer := self.p.g.inputs.get(factor.source)) and not factor.padded:
            self.b.prefetch(buffer, factor.offset(factor.place(index, step).at) * (1 + factor.source.dtype.is_complex))

    def _in_strip(self, row: Dim, k: Dim) -> Dim:
        return k * self.s.strip_rows + row if self.s.rows.lanes > 1 else row * self.row_length + k

    # Copying the factors

    def _read_left(self, row: Index, step: Index) -> Element:
        return self.p.read(self.c.left, self.c.index(self.batch, row=row), step)

    def _read_right(self, column: Index, step: Index) -> Element:
        return self.p.read(self.c.right, self.c.index(self.batch, column=column), step)

    def _step(self, piece: Piece, run: Dim, k: Dim) -> Index:
        return self.s.depth.axis.index(piece.first_run + run, piece.start + k)

    def _pack_rows(self, piece: Piece, first_row: Dim) -> None:
        b, s = self.b, self.s
        if s.rows.lanes > 1:
            vectors = s.strip_rows // self.lanes
            with (
                b.loop("run", piece.runs) as run,
                self._bands(piece, run.index, 0) as band,
                b.loop("vector", vectors) as v,
            ):
                slot = clamped(first_row // self.lanes + v.index, s.rows.slots, vectors)
                places = [(step, self._in_strip(v.index * self.lanes, k)) for step, k in band]
                self._copy_vectors(self._read_left, s.rows, slot, self.left, places)
            return
        with (
            b.loop("row", s.strip_rows) as i,
            b.loop("run", piece.runs) as run,
            b.when(self._is_useful(piece, run.index)),
        ):
            row = s.rows.index(0, clamped(first_row + i.index, s.rows.run, s.strip_rows))

            def copy(k: Dim) -> None:
                element = self._read_left(row, self._step(piece, run.index, k))
                self.left.store(self._in_strip(i.index, run.index * piece.length + k), element)

            in_vectors(b, "k", piece.length, s.depth.axis, copy)

    def _pack_columns(self, piece: Piece) -> None:
        b, s = self.b, self.s
        with b.loop("run", piece.runs) as run:
            if s.transposes:
                self._pack_squares(piece, run.index)
                if s.depth.axis.run % self.lanes == 0:
                    return
            done = piece.length // self.lanes * self.lanes if s.transposes else 0
            with (
                self._bands(piece, run.index, done) as band,
                b.loop("panel", self.panels) as panel,
                b.loop("vector", s.tile_vectors) as v,
            ):
                slot, place = self._slot(panel.index, v.index, 0)
                places = [(step, place + k * self.panel_width) for step, k in band]
                for _, k in band if s.prefetches_columns else ():
                    index = self.c.index(self.batch, column=s.columns.index(*s.columns.locate(slot)))
                    self._prefetch(
                        self.c.right, index, self._step(piece, run.index, k - run.index * piece.length + _AHEAD)
                    )
                self._copy_vectors(self._read_right, s.columns, slot, self.right, places)

    @contextmanager
    def _bands(self, piece: Piece, run: Dim, first: Dim) -> Iterator[list[tuple[Index, Dim]]]:
        """A few steps of the depth at a time, each with its number in the block, which share the work of addressing."""
        height = 1 if first != 0 else min(_BAND, self.s.depth.length)
        is_even = self.s.depth.axis.run % height == 0 and self.s.depth.length % height == 0
        with self.b.loop("k", ceil_div(piece.length - first, height)) as band:
            steps = [first + band.index * height + k for k in range(height)]
            steps = steps if is_even else [minimum(k, piece.length - 1) for k in steps]
            yield [(self._step(piece, run, k), run * piece.length + k) for k in steps]

    def _pack_squares(self, piece: Piece, run: Dim) -> None:
        b, s, lanes = self.b, self.s, self.lanes
        with b.loop("panel", self.panels) as panel, b.loop("vector", s.tile_vectors) as v:
            slot, place = self._slot(panel.index, v.index, run * piece.length)
            outer, start = s.columns.locate(slot)
            columns = [s.columns.index(outer, clamped(start + j, s.columns.run, lanes)) for j in range(lanes)]
            with b.loop("k", piece.length // lanes) as k, b.loop("lane", lanes, "vector") as lane:
                step = self._step(piece, run, k.index * lanes + lane.index)
                square = self._transposed([self._read_right(column, step) for column in columns], lane.index)
                for j, element in enumerate(square):
                    self.right.store(place + (k.index * lanes + j) * self.panel_width + lane.index, element)

    def _slot(self, panel: Dim, vector: Dim, k: Dim) -> tuple[Dim, Dim]:
        """Which vector of the columns this is, and its place among the panels."""
        slot = self.first_slot + panel * self.s.tile_vectors + vector
        place = panel * self.panel_size + k * self.panel_width + vector * self.lanes
        return clamped(slot, self.s.columns.slots, self.s.tile_vectors), place

    def _copy_vectors(self, read: Read, axis: Axis, slot: Dim, copy: Local, places: list[tuple[Index, Dim]]) -> None:
        b, (run, start) = self.b, axis.locate(slot)
        if axis.run % axis.lanes != 0:  # what the stack held could be subnormal, and slow
            with b.when(b.less(axis.run, start + axis.lanes)), b.loop("lane", axis.lanes, "vector") as unused:
                for _, place in places:
                    copy.store(place + unused.index, self.p.zero)

        def move(lane: Dim) -> None:
            for step, place in places:
                copy.store(place + lane, read(axis.index(run, start + lane), step))

        _in_slot(b, axis, start, move)

    def _transposed(self, vectors: list[Element], lane: Dim) -> list[Element]:
        """Lane i of vector j becomes lane j of vector i, one bit of the two numbers at a time."""
        b = self.b
        for distance in (1 << bit for bit in range(len(vectors).bit_length() - 1)):
            is_low = b.less(lane // distance % 2, 1)
            moved = [regroup([b.shuffle(x, distance) for x in flatten([v])], [self.p.dtype])[0] for v in vectors]
            vectors = [
                elements.select(
                    b, is_low, *((moved[j ^ distance], own) if j & distance else (own, moved[j ^ distance]))
                )
                for j, own in enumerate(vectors)
            ]
        return vectors

    # Results

    def _row(self, number: Dim) -> tuple[Index, Dim]:
        """The coordinates of a row of the strips, and its position in its run."""
        rows = self.s.rows
        outer, start = rows.locate(number // rows.lanes)
        position = start + number % rows.lanes
        return rows.index(outer, position), position

    def _write(self, first_row: Dim, in_sums: Dim) -> None:
        b, s, lanes = self.b, self.s, self.lanes
        with b.loop("row", part_size(s.rows.slots * s.rows.lanes, s.strip_rows, first_row)) as i:
            row, position = self._row(first_row + i.index)
            slots = part_size(s.columns.slots, s.block_panels * s.tile_vectors, self.first_slot)
            is_row = b.const(True, PRED) if s.rows.run % s.rows.lanes == 0 else b.less(position, s.rows.run)
            with b.when(is_row), b.loop("vector", slots) as v:
                run, first = s.columns.locate(self.first_slot + v.index)

                def write(lane: Dim) -> None:
                    total = self.sums.load((in_sums + i.index) * self.width + v.index * lanes + lane)
                    self.p.finish(self.split, self.c.index(self.batch, row, s.columns.index(run, first + lane)), total)

                _in_slot(b, s.columns, first, write)
