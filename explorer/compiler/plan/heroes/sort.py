"""sort and topk. Both put small records in order, and then fetch each result from the position in its record."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from explorer.base.options import Options
from explorer.base.symbolic import Dim, bounds, ceil_div, estimate, product
from explorer.base.units import counted
from explorer.compiler.loops.machine import WARP, Machine
from explorer.compiler.plan.heroes.sort_keys import Layout, key_dtype, layout_of
from explorer.compiler.plan.heroes.table import HEROES, Access, Hero
from explorer.compiler.plan.nests import TASK_WORK, Nest, lanes_for, share
from explorer.compiler.plan.schedule import Schedule
from explorer.compiler.plan.sizes import dims_of, elements, power_of_two_above
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import ArrayShape

if TYPE_CHECKING:
    from explorer.compiler.plan.facts import Fusion

MOST_COUNTED = 64  # up to this length, comparing all pairs in vectors beats a radix sort
_LONG = 1 << 15  # from this length on, fewer passes make up for larger tables of digits
_RECORD_WORK = 128  # in the units of `roles.cost`
_STACK_BYTES = 256 << 10
_MOST_TASKS_WITH_SCRATCH = 16
_NETWORK_BYTES = 64 << 10  # of one row's records: a group of rows stays in the second-level cache
_LONGEST_UNSIEVED = 256
_SHARED_BYTES = 32 << 10
_LEAST_TILE, _LARGEST_TILE = 512, 4096  # records of one block
_MOST_THREADS = 512


class Rows(NamedTuple):
    number: Dim
    dimension: int
    length: Dim
    kept: Dim  # the first so many of each are the result


@dataclass(kw_only=True)
class SortSchedule(Schedule):
    rows: Rows
    layout: Layout


@dataclass(kw_only=True)
class RowSortSchedule(SortSchedule):
    """A task has room for twice a row's records: in the scratch or, if there is none, on its stack."""

    tasks: Nest
    lanes: int
    digit_bits: int
    sieve: int | None  # the best key among every so many elements is noted, to rule out most before sorting


@dataclass(kw_only=True)
class NetworkSortSchedule(SortSchedule):
    """A group of `lanes` rows is sorted at once."""

    groups: Nest
    lanes: int
    keys_alone: bool  # the elements are made from their keys again, so records need no position
    fallback: RowSortSchedule | None  # for the groups in which that would change an element


@dataclass(kw_only=True)
class TileSortSchedule(SortSchedule):
    """A block sorts `tile` records in shared memory, in runs of `run`. Each later launch merges pairs of runs."""

    tile: int
    run: int
    threads: int
    merged: list[int]  # for each merge, how much of the row one of its runs stands for


@dataclass(kw_only=True)
class BlockSortSchedule(SortSchedule):
    """A block sorts a whole row in the scratch."""

    threads: int


def _schedule(fusion: Fusion, machine: Machine, options: Options) -> Schedule:
    op = fusion.heroes[0]
    dims = op.operands[0].dims
    (d,) = (op["dimensions"] if op.opcode == "sort" else None) or (len(dims) - 1,)
    rows = Rows(product((*dims[:d], *dims[d + 1 :])), d, dims[d], dims_of(op)[d])
    layout = layout_of(op, rows.length)
    if op.opcode == "topk":
        reason = "each element becomes a whole number that ranks as it does, with its position to break ties"
    elif layout.keys:
        reason = f"the comparator only ranks {counted(len(layout.keys), 'key')} of each element, so whole numbers do"
    else:
        reason = "the comparator does more than rank keys, so it is applied to pairs; positions break its ties"
    return (_on_gpu if machine.is_gpu else _on_cpu)(op, rows, layout, machine, reason)


def _on_cpu(op: Instruction, rows: Rows, layout: Layout, machine: Machine, reason: str) -> Schedule:
    by_row = _row_by_row(op, rows, layout, machine, reason)
    if not layout.keys or not isinstance(rows.length, int) or (by_row.sieve and rows.length > _LONGEST_UNSIEVED):
        return by_row
    key = layout.keys[0]
    is_own_key = op.opcode == "sort" and len(op.operands) == len(layout.keys) == 1 and key.dtype is op.dtype
    keys_alone = is_own_key and key.is_mostly_element and key.bits > 1 and layout.bytes > key_dtype(key).bytes
    columns = [key_dtype(key)] if keys_alone else layout.columns
    lanes, size = machine.lanes(columns[0]), sum(dtype.bytes for dtype in columns)
    if estimate(rows.number) < lanes // 2 or rows.length * size > _NETWORK_BYTES or (keys_alone and by_row.scratch):
        return by_row
    may_lose = keys_alone and not key.is_element
    groups = share(
        machine, (ceil_div(rows.number, lanes),), 1, _RECORD_WORK // 4 * elements([rows.number, rows.length])
    )
    reason += "; a network takes the same steps for any data, so each lane can have a row"
    if keys_alone:
        reason += "; the keys alone give the elements back" + (", or else the rows are sorted singly" * may_lose)
    return NetworkSortSchedule(
        summary=f"sorting network: {counted(groups.parts, 'task')}, {lanes} rows at once, records of {size} bytes",
        reason=reason,
        rows=rows,
        layout=layout,
        groups=groups,
        lanes=lanes,
        keys_alone=keys_alone,
        fallback=by_row if may_lose else None,
    )


def _row_by_row(op: Instruction, rows: Rows, layout: Layout, machine: Machine, reason: str) -> RowSortSchedule:
    lanes, longest = lanes_for(machine, (rows.length,), layout.columns[0], registers=4), bounds(rows.length)[1]
    method = "merge sort" if not layout.keys else "sort by counting" if longest <= MOST_COUNTED else "radix sort"
    work, sieve = _RECORD_WORK * elements([rows.number, rows.length]), None
    if isinstance(rows.kept, int) and op.opcode == "topk" and longest > MOST_COUNTED:
        groups = -(-2 * rows.kept // lanes) * lanes
        if estimate(rows.length) >= 4 * groups and groups * key_dtype(layout.keys[0]).bytes <= _STACK_BYTES:
            method, work, sieve = f"sieve in {groups} groups, then sort", work // 16, groups
            reason += f"; no result is worse than the best of {rows.kept} groups, which rules most elements out"
    fits_stack = isinstance(rows.length, int) and 2 * rows.length * layout.bytes <= _STACK_BYTES
    tasks = share(machine, (rows.number,), 1, work if fits_stack else min(work, _MOST_TASKS_WITH_SCRATCH * TASK_WORK))
    return RowSortSchedule(
        summary=f"{method}: {counted(tasks.parts, 'task')}, records of {layout.bytes} bytes",
        reason=reason,
        scratch=[] if fits_stack else [ArrayShape(dtype, (tasks.parts, 2, rows.length)) for dtype in layout.columns],
        rows=rows,
        layout=layout,
        tasks=tasks,
        lanes=lanes,
        digit_bits=11 if estimate(rows.length) >= _LONG and not sieve else 8,
        sieve=sieve,
    )


def _on_gpu(op: Instruction, rows: Rows, layout: Layout, machine: Machine, reason: str) -> Schedule:
    largest = min(_LARGEST_TILE, power_of_two_above(_SHARED_BYTES // layout.bytes + 1) // 2)
    longest = bounds(rows.length)[1]
    # Merging by rank trusts the order to be consistent, and its launches are counted in advance.
    if largest < 2 * WARP or (longest > largest and not (layout.keys and isinstance(rows.length, int))):
        return BlockSortSchedule(
            summary=f"bitonic sort in global memory: {counted(rows.number, 'block')} of {_MOST_THREADS} threads",
            reason=f"{reason}; a row may not fit into shared memory",
            scratch=[ArrayShape(dtype, (rows.number, rows.length)) for dtype in layout.columns],
            rows=rows,
            layout=layout,
            threads=_MOST_THREADS,
        )
    run = max(2, power_of_two_above(int(longest))) if longest <= largest else max(2 * WARP, largest // 2)
    tile = max(run, min(largest, _LEAST_TILE, max(2 * WARP, power_of_two_above(elements([rows.number, run])))))
    merged = [run << k for k in range((-(-int(longest) // run) - 1).bit_length())]
    threads, scratch = min(_MOST_THREADS, tile // 2), []
    if merged:
        kept = estimate(rows.kept)
        room = max(-(-int(longest) // span) * min(span, kept) for span in merged)
        scratch = [ArrayShape(dtype, (rows.number, room)) for dtype in layout.columns] * min(2, len(merged))
        reason += "; runs merge without barriers, since each record can find its own rank"
    blocks = ceil_div(rows.number * -(-int(longest) // run) * run, tile)
    return TileSortSchedule(
        summary=f"bitonic sort in shared memory: {counted(blocks, 'block')} of {threads} threads"
        + (f", then {counted(len(merged), 'merge')}" if merged else ""),
        reason=reason,
        scratch=scratch,
        rows=rows,
        layout=layout,
        tile=tile,
        run=run,
        threads=threads,
        merged=merged,
    )


HEROES["sort"] = HEROES["topk"] = Hero(_schedule, lambda op, k: Access.MANY)
