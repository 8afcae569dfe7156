"""Where a program's memory goes: which arrays are alive at each step of its schedule. Nothing here needs a run."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from explorer.base.provenance import Lineage
from explorer.base.symbolic import Dim, Var, evaluate, variables
from explorer.compiler.plan import sequence
from explorer.compiler.plan.buffers import Allocation, BufferPlan
from explorer.compiler.plan.sequence import Branch, Copy, Home, Loop, Tensor, all_steps
from explorer.compiler.plan.sizes import estimate


@dataclass(frozen=True, slots=True)
class Step:
    """A kernel, a copy or a call. A loop's steps stand once, and a conditional's branches one after the other."""

    name: str
    lineage: Lineage


@dataclass(frozen=True, slots=True)
class Buffer:
    """One array, from the step that writes it to the last that needs its place."""

    name: str
    lineage: Lineage
    shape: str
    bytes: int
    role: Home
    first: int
    last: int


@dataclass(frozen=True, eq=False)
class Memory:
    steps: tuple[Step, ...]
    buffers: tuple[Buffer, ...]
    peak: int  # the most bytes that are alive at one step, with arguments, constants and results
    peak_step: int
    reserved: int | None  # what a run allocates: the peak, and what the packing could not reuse. None if unknown
    is_estimated: bool  # no compiler planned these lifetimes
    notes: tuple[str, ...]  # what was assumed


def in_use(buffers: Iterable[Buffer], steps: int) -> list[int]:
    """The bytes that are alive at each step."""
    changes = [0] * (steps + 1)
    for buffer in buffers:
        changes[buffer.first] += buffer.bytes
        changes[buffer.last + 1] -= buffer.bytes
    return list(accumulate(changes[:-1]))


def over_steps(
    steps: Mapping[int, Step],
    buffers: Iterable[Buffer],
    reserved: int | None,
    notes: Sequence[str],
    *,
    is_estimated: bool = False,
) -> Memory:
    """The buffers count time as the keys of `steps` do, which skip what does no work. There is at least one step."""
    times = sorted(steps)
    placed = (
        replace(buffer, first=bisect_left(times, buffer.first), last=bisect_right(times, buffer.last) - 1)
        for buffer in buffers
    )
    kept = tuple(buffer for buffer in placed if buffer.bytes and buffer.first <= buffer.last)
    totals = in_use(kept, len(times))
    peak = max(totals)
    return Memory(tuple(steps[t] for t in times), kept, peak, totals.index(peak), reserved, is_estimated, tuple(notes))


class Sizes:
    """Gives run-time sizes the values that are known for them, or else a typical one, and remembers which."""

    def __init__(self, known: Mapping[str, int] | None = None) -> None:
        self._known = known or {}
        self._used: dict[Var, int] = {}

    def of(self, size: Dim) -> int:
        if isinstance(size, int):
            return size
        for var in sorted(variables(size), key=lambda var: var.key):
            self._used.setdefault(var, self._known.get(var.name, estimate(var.expr)))
        return max(0, evaluate(size, self._used))

    def notes(self) -> list[str]:
        said: defaultdict[bool, dict[str, None]] = defaultdict(dict)
        for var, value in self._used.items():
            said[var.name in self._known][f"{var.name} = {value}"] = None
        words = {True: "Run-time sizes are {}.", False: "Run-time sizes are assumed to be {}."}
        return [words[is_known].format(", ".join(values)) for is_known, values in said.items()]


def memory_of(plan: BufferPlan, known: Mapping[str, int] | None = None) -> Memory:
    """As our compiler planned it. `known` has run-time sizes by name."""
    sizes, end = Sizes(known), len(plan.time)
    working = [s for s in all_steps(plan.program.steps) if not (isinstance(s, Loop | Branch) or plan.is_needless(s))]
    tenants: defaultdict[Allocation, list[tuple[int, Tensor, Lineage]]] = defaultdict(list)
    for step in working:
        for tensor in step.writes:
            written = tenants[plan.places[tensor]]
            if not written or written[-1][1] is not tensor:
                source = step.reads[0] if isinstance(step, Copy) else tensor
                written.append((plan.time[step], tensor, source.lineage))

    buffers = []
    for place in plan.allocations:
        written = tenants[place] or [(0, place.first, place.first.lineage)]
        freed = place.steps[1] if place.home == "temporary" else end
        lasts = [*(time - 1 for time, _, _ in written[1:]), freed]
        for (first, tensor, lineage), last in zip(written, lasts):
            last = min(last, plan.lent[tensor][1]) if tensor in plan.lent else last
            role = place.home if last == freed else "temporary"
            buffers.append(Buffer(tensor.name, lineage, str(tensor.shape), sizes.of(place.bytes), role, first, last))
    reserved = sizes.of(plan.arena_bytes) + sum(sizes.of(a.bytes) for a in plan.allocations if a.home != "temporary")
    steps = {plan.time[step]: _step(step) for step in working} or {0: Step("return", Lineage("return"))}
    return over_steps(steps, buffers, reserved, sizes.notes())


def _step(step: sequence.Step) -> Step:
    if isinstance(step, Copy):
        return Step(f"copy of {step.reads[0].name}", step.reads[0].lineage)
    return Step(step.op.name, step.op.lineage)
