"""Give every array its place: remove the copies that liveness allows, then pack the rest into one arena."""

from __future__ import annotations

import bisect
import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from explorer.base.symbolic import Dim, ceil_div, estimate
from explorer.base.units import show_bytes
from explorer.compiler.plan.liveness import Liveness, Spans, overlap
from explorer.compiler.plan.overwriting import WORTH_SHARING, overwrites
from explorer.compiler.plan.sequence import Copy, Loop, PlanStep, StepSequence, Tensor, all_steps, nested
from explorer.record.memory import Home
from explorer.record.record import Decision
from explorer.runtime.cpu.memory import ALIGNMENT


@dataclass(eq=False)
class Allocation:
    """The place of one or more arrays of one size and type."""

    tensors: list[Tensor]
    spans: Spans
    home: Home
    offset: Dim = 0  # in the arena, for a temporary
    reuses: Allocation | None = None

    @property
    def first(self) -> Tensor:
        return self.tensors[0]

    @property
    def bytes(self) -> Dim:
        return self.first.shape.bytes

    @property
    def steps(self) -> tuple[int, int]:
        """The first and the last step that it lives through."""
        return self.spans[0][0] // 2, self.spans[-1][1] // 2


@dataclass
class BufferPlan:
    program: StepSequence
    places: dict[Tensor, Allocation] = field(default_factory=dict)
    time: dict[PlanStep, int] = field(default_factory=dict)
    arena_bytes: Dim = 0
    overwritten: dict[Tensor, Tensor] = field(default_factory=dict)  # for an output, the input that it is written over
    lent: dict[Tensor, tuple[Tensor, int]] = field(default_factory=dict)  # whose place it has, and up to which step

    @property
    def allocations(self) -> list[Allocation]:
        return list(dict.fromkeys(self.places.values()))

    def is_needless(self, step: PlanStep) -> bool:
        return isinstance(step, Copy) and (
            self.places[step.reads[0]] is self.places[step.writes[0]] or step.reads[0].shape.bytes == 0
        )


def assign_buffers(program: StepSequence) -> BufferPlan:
    liveness = Liveness(program)
    plan = BufferPlan(program, time=liveness.time)
    touched = (tensor for step in all_steps(program.steps) for tensor in (*step.reads, *step.writes))
    for tensor in dict.fromkeys([*program.arguments, *program.constants, *touched]):
        plan.places[tensor] = Allocation([tensor], liveness.spans[tensor] or [(0, 0)], tensor.home)
    for _, copy in sorted(_copies(program.steps, 0), key=lambda pair: -pair[0]):
        _coalesce(plan.places, copy)
    for step, given, made in overwrites(program.steps):
        _overwrite(plan, given, made, 2 * plan.time[step] + 1)
    _lend_results(plan)
    temporaries = sorted((a for a in plan.allocations if a.home == "temporary" and a.bytes != 0), key=lambda a: a.steps)
    fixed = _pack([a for a in temporaries if isinstance(a.bytes, int)])
    plan.arena_bytes = _pack_by_size([a for a in temporaries if not isinstance(a.bytes, int)], fixed)
    return plan


def _copies(steps: Sequence[PlanStep], depth: int) -> Iterator[tuple[int, Copy]]:
    """With the number of loops around each: those that run most often get the first chance to go."""
    for step in steps:
        if isinstance(step, Copy):
            yield depth, step
        for inner in nested(step):
            yield from _copies(inner, depth + isinstance(step, Loop))


def _coalesce(places: dict[Tensor, Allocation], copy: Copy) -> None:
    source, target = places[copy.reads[0]], places[copy.writes[0]]
    if source is target or source.home in ("argument", "constant") or source.home == target.home == "result":
        return
    if not overlap(source.spans, target.spans):
        _merge(places, source, target)


def _overwrite(plan: BufferPlan, given: Tensor, made: Tensor, moment: int) -> None:
    source, target = plan.places[given], plan.places[made]
    first, last = source.spans[-1]
    if source.home == "temporary" and first < moment and last <= moment == target.spans[0][0]:
        source.spans[-1] = first, moment - 1
        _merge(plan.places, source, target)
        plan.overwritten[made] = given


def _lend_results(plan: BufferPlan) -> None:
    """Until a result is written, its place can hold an array of its size and type, of those alive at the peak."""
    large = [a for a in plan.allocations if isinstance(a.bytes, int) and a.bytes >= WORTH_SHARING]
    temporaries = [a for a in large if a.home == "temporary"]
    in_use = [0] * (len(plan.time) + 2)
    for a in temporaries:
        in_use[a.steps[0]] += estimate(a.bytes)
        in_use[a.steps[1] + 1] -= estimate(a.bytes)
    peak = max(enumerate(accumulate(in_use)), key=lambda pair: pair[1])[0]
    unwritten: dict[object, list[Allocation]] = defaultdict(list)
    for result in sorted((a for a in large if a.home == "result"), key=lambda a: a.steps):
        unwritten[result.bytes, result.first.shape.dtype].append(result)
    for a in sorted((a for a in temporaries if a.steps[0] <= peak <= a.steps[1]), key=lambda a: -a.steps[1]):
        results = unwritten[a.bytes, a.first.shape.dtype]
        if results and a.steps[1] < results[-1].steps[0]:
            plan.lent |= dict.fromkeys(a.tensors, (results[-1].first, a.steps[1]))
            _merge(plan.places, results.pop(), a)


def _merge(places: dict[Tensor, Allocation], source: Allocation, target: Allocation) -> None:
    source.tensors += target.tensors
    for span in target.spans:
        bisect.insort(source.spans, span)
    source.home = "result" if "result" in (source.home, target.home) else "temporary"
    places.update(dict.fromkeys(target.tensors, source))


def _aligned(size: Dim) -> Dim:
    return ceil_div(size, ALIGNMENT) * ALIGNMENT


def _pack(allocations: Sequence[Allocation]) -> int:
    """Each takes the smallest gap that is free when it is born. Gives the arena's size."""
    end = 0
    gaps: list[tuple[int, int]] = []  # start and end, in order
    last_at: dict[int, Allocation] = {}
    living: list[tuple[int, int, int]] = []  # last step, start and end
    for allocation in allocations:
        born, dies = allocation.steps
        while living and living[0][0] < born:
            _release(gaps, *heapq.heappop(living)[1:])
        size = _aligned(allocation.bytes)
        assert isinstance(size, int)
        fitting = [gap for gap in gaps if gap[1] - gap[0] >= size] or [gap for gap in gaps[-1:] if gap[1] == end]
        start = end
        if fitting:
            start, limit = gap = min(fitting, key=lambda gap: gap[1] - gap[0])
            gaps[gaps.index(gap) : gaps.index(gap) + 1] = [(start + size, limit)] * (start + size < limit)
        end = max(end, start + size)
        allocation.offset, allocation.reuses = start, last_at.get(start)
        last_at[start] = allocation
        heapq.heappush(living, (dies, start, start + size))
    return end


def _release(gaps: list[tuple[int, int]], start: int, end: int) -> None:
    k = bisect.bisect(gaps, (start, end))
    if k < len(gaps) and gaps[k][0] == end:
        end = gaps.pop(k)[1]
    if k and gaps[k - 1][1] == start:
        k -= 1
        start = gaps.pop(k)[0]
    gaps.insert(k, (start, end))


def _pack_by_size(allocations: Sequence[Allocation], end: Dim) -> Dim:
    """Run-time sizes cannot be compared, so an array reuses only the place of one with the same expression."""
    tenants: dict[Dim, list[tuple[int, int]]] = defaultdict(list)  # heaps of the last step and the allocation's number
    for number, allocation in enumerate(allocations):
        (born, dies), latest = allocation.steps, tenants[allocation.bytes]
        if latest and latest[0][0] < born:
            allocation.reuses = allocations[heapq.heappop(latest)[1]]
            allocation.offset = allocation.reuses.offset
        else:
            allocation.offset, end = end, end + _aligned(allocation.bytes)
        heapq.heappush(latest, (dies, number))
    return end


def buffer_decisions(plan: BufferPlan, target: str) -> Iterator[Decision]:
    for place in plan.allocations:
        if place.reuses:
            choice, reason = f"takes the place of {place.reuses.first.name}", "that is no longer needed by then"
            yield Decision("buffers", place.first.lineage, choice, reason, target)
    for made, given in plan.overwritten.items():
        reason = "that is not needed afterwards, and the kernel is done with each element before it writes there"
        yield Decision("buffers", made.lineage, f"is written over {given.name}", reason, target)
    for tensor, (result, _) in plan.lent.items():
        reason = "that result is written only later, and this is when memory is fullest"
        yield Decision("buffers", tensor.lineage, f"borrows the place of {result.name}", reason, target)
    for step in all_steps(plan.program.steps):
        if isinstance(step, Copy) and not plan.is_needless(step):
            source = step.reads[0]
            yield Decision("buffers", source.lineage, f"copied, {show_bytes(source.shape.bytes)}", step.why, target)
