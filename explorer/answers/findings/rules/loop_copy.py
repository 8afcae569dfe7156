"""A loop's state is copied at each step, although the step changes little of it.

Each large array of the state is followed from the end of a step back to its beginning, in the compiler's last HLO.
Whatever writes all of it on that way is the waste, and the shape of the way tells the cause.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from explorer.answers.findings.claim import Claim, Work
from explorer.answers.findings.context import RuleContext
from explorer.answers.findings.flow import Spot, changes_layout, handed_from, is_unchanged, maker
from explorer.base import units
from explorer.base.graphs import reachable
from explorer.base.provenance import Lineage
from explorer.hlo.costs.parts import updated
from explorer.hlo.ir import Instruction
from explorer.hlo.metadata import Stacks
from explorer.hlo.order import needs_first
from explorer.hlo.shapes import ArrayShape, Shape
from explorer.record.python.user_lines import user_lines
from explorer.record.record import Kernel

_LEAST_BYTES = 2**14
_LEAST_ENTRIES = 8  # of a one-hot mask
_SLICES = ("slice", "dynamic-slice")
_READS_FIRST = "xla_cpu_copy_insertion_use_region_analysis"


class _WhyCopied(NamedTuple):
    because: str
    remedy: str
    at: Instruction  # its line is named
    read: Instruction | None = None
    what_if: Mapping[str, object] | None = None


def loop_copy(context: RuleContext) -> Iterator[Claim]:
    planned = defaultdict[Lineage, list[Kernel]](list)
    for copy in context.record.copies:
        planned[copy.lineage].append(copy)
    claimed: set[Work] = set()
    stacks = Stacks(context.record.module)
    for loop in context.last.ops("while"):  # the inner ones first
        for path, shape in _arrays(loop.shape):
            size = context.number(shape.bytes)
            if size < _LEAST_BYTES or is_unchanged(loop, path, context.last):
                continue
            way = _Way(context, loop, path, size)
            copies = {work: part for work, part in way.copies(planned) if work not in claimed}
            if not (copies and (reason := way.reason())):
                continue
            if any(_is_the_users(context, stacks, op) for op in (loop, reason.at)):
                claimed.update(copies)
                yield Claim(
                    source=context.line(reason.at),
                    summary=f"A loop copies its state {shape} of {units.size(size)} at each step, {reason.because}.",
                    remedy=reason.remedy,
                    evidence=[*copies, *filter(None, (reason.at, reason.read))],
                    faster=copies,
                    what_if=reason.what_if,
                )


def _arrays(shape: Shape, path: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], ArrayShape]]:
    if isinstance(shape, ArrayShape):
        yield path, shape
    else:
        for k, element in enumerate(shape.elements):
            yield from _arrays(element, (*path, k))


def _is_the_users(context: RuleContext, stacks: Stacks, op: Instruction) -> bool:
    """What a library wrote, the user cannot mend."""
    origin = context.origin(op) or op
    return list(user_lines(context.record).stacks.get(origin, ())[:1]) in ([], stacks.of(origin)[:1])


class _Way:
    """What happens to one array between the beginning of a step and its end."""

    def __init__(self, context: RuleContext, loop: Instruction, path: tuple[int, ...], size: int) -> None:
        self._context, self._last, self._loop, self._path, self._size = context, context.last, loop, path, size
        self._end, self._state = Spot(loop["body"].root, path), loop["body"].parameters[0]
        self._before: dict[Spot, list[Spot]] = {}  # only those that come from the state, each after its own
        for spot in needs_first([self._end], self._earlier):
            before = [each for each in self._earlier(spot) if each in self._before]
            is_a_choice = spot.op.opcode == "select" and not self._under_a_mask(spot)
            if spot.op is self._state or len(before) >= (2 if is_a_choice else 1):
                self._before[spot] = before
        on_the_way = set(reachable([self._end], self._before.__getitem__) if self._end in self._before else ())
        self._spots = [spot for spot in self._before if spot in on_the_way]

    def _earlier(self, spot: Spot) -> list[Spot]:
        op, size = spot.op, self._context.bytes
        if pairs := updated(op):
            array, update = pairs[spot.path[0] if spot.path else 0]
            found = [array] * (2 * size(update) <= size(array)) + [update] * self._puts_back(spot)
        elif kept := self._under_a_mask(spot):
            found = [kept]
        elif op.opcode == "select":
            found = list(op.operands[1:])
        elif op.opcode == "concatenate":
            found = [x for x in op.operands if 4 * size(x) >= 3 * size(op) or self._puts_back(spot)]
        elif op.opcode == "copy" or op.opcode in _SLICES:
            return [spot.operand(0)]
        else:
            return handed_from(spot, self._last)
        return [Spot(x, (), spot.entered) for x in found]

    def _puts_back(self, spot: Spot) -> bool:
        """Whether it writes large parts, such as one layer's cache, of which little was changed."""
        written = spot.op.operands if spot.op.opcode == "concatenate" else [row for _, row in updated(spot.op)[:1]]
        return bool(written) and all(self._is_barely_changed(Spot(x, (), spot.entered)) for x in written)

    def _is_barely_changed(self, spot: Spot) -> bool:
        if (size := self._context.bytes(spot.op)) < _LEAST_BYTES:
            return False
        part = maker(spot, self._last, "copy")
        parts = [maker(part.operand(k), self._last, "copy") for k in (1, 2)] if part.op.opcode == "select" else [part]
        return any(4 * self._context.bytes(row) <= size for each in parts for _, row in updated(each.op))

    def _under_a_mask(self, spot: Spot) -> Instruction | None:
        """The old array, if the op writes one entry as `where(one_hot, new, old)` or `old + one_hot * new` does."""
        op = spot.op
        if op.opcode == "select":
            return op.operands[2] if self._is_one_hot(spot.operand(0)) else None
        for k in (0, 1) if op.opcode == "add" else ():
            term = maker(spot.operand(k), self._last, "broadcast")
            masks = {"multiply": (0, 1), "select": (0,)}.get(term.op.opcode, ())
            if any(self._is_one_hot(term.operand(mask)) for mask in masks):
                return op.operands[1 - k]
        return None

    def _is_one_hot(self, spot: Spot) -> bool:
        test = maker(spot, self._last, "broadcast", "convert")
        if test.op.opcode != "compare" or test.op["direction"] != "EQ":
            return False
        for k in (0, 1):
            side = maker(test.operand(k), self._last, "broadcast", "convert")
            if side.op is self._state and is_unchanged(self._loop, side.path, self._last):
                side = maker(Spot(self._loop.operands[0], side.path), self._last, "broadcast", "convert", "copy")
            if side.op.opcode == "iota":
                return self._context.number(side.op.dims[side.op["iota_dimension"]]) >= _LEAST_ENTRIES
        return False

    def _with(self, *opcodes: str) -> list[Spot]:
        return [spot for spot in self._spots if spot.op.opcode in opcodes]

    @cached_property
    def _updates(self) -> list[Spot]:
        return self._with("dynamic-update-slice", "scatter")

    @cached_property
    def _put_back(self) -> list[Spot]:
        return [spot for spot in self._updates if updated(spot.op)[0][1] in [x.op for x in self._before[spot]]]

    def copies(self, planned: Mapping[Lineage, Sequence[Kernel]]) -> Iterator[tuple[Work, float]]:
        """Each with the part of its time that goes to the copy."""
        context = self._context
        for spot in (*self._with("copy", "select", "add", "concatenate"), *self._put_back):
            moved = 2 * context.bytes(updated(spot.op)[0][1] if spot in self._put_back else spot.op)
            if not changes_layout(spot.op):
                yield spot.kernel, min(1, moved / (context.number(self._last.cost(spot.kernel).bytes) or moved))
        once = self._last.frequency(self._loop)
        holders = dict.fromkeys([self._loop, *(spot.kernel for spot in self._spots)] if self._spots else ())
        for op in holders:
            for copy in planned.get(op.lineage, ()):
                if context.number(copy.bytes) == 2 * self._size and (op is not self._loop or copy.frequency != once):
                    yield copy, 1

    def reason(self) -> _WhyCopied | None:
        put_back = set(self._put_back)
        update = next((spot.op for spot in self._updates if spot not in put_back), None)
        starts = [spot.path for spot in self._spots if spot.op is self._state]
        if update and (put_back or any(map(self._puts_back, self._with("concatenate")))):
            because = "because each part of it is taken out, changed a little and written back whole"
            remedy = (
                "Update the whole array in one go, as in `cache.at[layer, i].set(row)`. In a `scan` over layers, "
                "keep it in the carry, and not in `xs` and `ys`. In a Python loop, carry a list, and do not `stack` it."
            )
            return _WhyCopied(because, remedy, update)
        if self._path not in starts:
            return None if is_unchanged(self._loop, starts[0], self._last) else self._swap(update, starts[0])
        if masked := next((spot.op for spot in self._spots if self._under_a_mask(spot)), None):
            remedy = "Write only that entry: `x.at[i].set(new)`, or `x.at[i].add(new)`."
            return _WhyCopied("because one entry is written through a one-hot mask", remedy, masked)
        if shifts := self._with("concatenate"):
            remedy = "Keep it as a ring buffer: write at `i % len(buffer)`, and add that offset when you read."
            return _WhyCopied("because it is shifted to make room for a new entry", remedy, shifts[0].op)
        if update and (selects := self._with("select")):
            remedy = (
                "Choose the entry and not the array: `x.at[i].set(jnp.where(keep, new, x[i]))`. Under `vmap`, a `cond` "
                "or a `while_loop` makes such a select, so write it in that way, with a fixed number of steps."
            )
            return _WhyCopied(
                "because a select chooses between the old and the new array", remedy, update, selects[0].op
            )
        return (self._late_read() or self._in_a_branch(update)) if update else None

    def _in_a_branch(self, update: Instruction) -> _WhyCopied | None:
        if not self._with("conditional"):
            return None
        remedy = "Let the branches choose the entry, and update after them: `x.at[i].set(lax.cond(p, f, g, x[i]))`."
        return _WhyCopied("because it is updated inside a branch", remedy, update)

    def _swap(self, update: Instruction | None, other: tuple[int, ...]) -> _WhyCopied:
        rewritten = maker(Spot(self._end.op, other), self._last, "copy").op
        remedy = (
            "Do two steps in each round, as `unroll=2` of `scan` and `fori_loop` does, so that each array stays in its "
            "place. If an old value is kept only to be compared with the new one, carry their difference instead."
        )
        at = update or (self._loop if rewritten is self._state else rewritten)
        return _WhyCopied("because it changes places with another array of the state", remedy, at)

    def _late_read(self) -> _WhyCopied | None:
        """A read of the array as it was, which need not be done by the time of the update."""
        context, order = self._context, {spot: k for k, spot in enumerate(self._spots)}
        first_copy = min((order[spot] for spot in self._with("copy")), default=0)
        update = next((spot for spot in self._updates if order[spot] > first_copy), self._updates[-1])
        needed = set(reachable([update.op, *update.entered], lambda op: op.operands))
        on_the_way = {spot.op for spot in self._spots}
        old = [spot.op for spot in reachable(self._before[update], self._before.__getitem__) if not spot.path]
        reads = [
            (user, read)
            for array in dict.fromkeys(old)
            for user in self._last.users(array)
            if user not in needed
            for read in self._reads(array, user)
            if read not in on_the_way
        ]
        if not reads:
            return None
        later = set(reachable([update.kernel], self._last.users))
        kernel, read = max(reads, key=lambda pair: (pair[0] in later, bool(updated(pair[1]))))
        lines = (*self._lines_of_reads(update.op), context.line(read), context.line(kernel))
        place = next((f" at {line}" for line in lines if line and line != context.line(update.op)), "")
        because = f"because its old value is still read{place} after the update"
        remedy = (
            "Read only the updated array. If you need an entry's old value, read it at the end of the step before and "
            "carry it. Moving the read up in the function does not help, since XLA chooses the order."
        ) + " Several updates can be one, as in `x.at[indices].set(rows)`." * (len(self._updates) > 1)
        if updated(read) and context.line(read) == context.line(update.op):
            because, remedy = "because XLA repeats the update inside a kernel that reads its result", ""
        is_cpu_of_xla = context.target.on_cpu and context.record.traits.is_read_from_dumps
        is_plain = all(op.opcode == "fusion" for op in update.entered)
        is_set = context.record.options.get(_READS_FIRST, "").lower() == "true"
        if is_cpu_of_xla and is_plain and not is_set and kernel not in later:
            option = f"Let XLA put the read first: `jax.jit(f, compiler_options={{'{_READS_FIRST}': True}})`."
            return _WhyCopied(because, f"{option} {remedy}".strip(), update.op, read, {_READS_FIRST: True})
        barrier = "Pass the updated array through `jax.lax.optimization_barrier`. On a CPU that needs jax 0.12."
        return _WhyCopied(because, remedy or barrier, update.op, read)

    def _lines_of_reads(self, update: Instruction) -> list[str | None]:
        """The line that reads the old array in the input, if only one does. Rewrites blur it in the last HLO."""
        context, origin = self._context, self._context.origin(update)
        readers = context.input.users(origin.operands[0]) if origin and updated(origin) else ()
        lines = set(map(context.line, readers)) - {context.line(update)}
        return list(lines) if len(lines) == 1 else []

    def _reads(self, array: Instruction, user: Instruction) -> list[Instruction]:
        """The ops that read it: the user itself, or those in its fusion."""
        if user.opcode != "fusion":
            return [user]
        inside = (parameter for parameter, x in zip(user.called[0].parameters, user.operands) if x is array)
        return [read for parameter in inside for read in self._last.users(parameter)]
