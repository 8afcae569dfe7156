"""The one model of time, so that all rules' claims compare: measured where a kernel was timed, else from its counts."""

from __future__ import annotations

import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from explorer.answers.communication.sending import Sending
from explorer.answers.exploration import Exploration
from explorer.answers.findings.claim import Work
from explorer.answers.findings.rates import Rates, nominal_seconds, rates_for
from explorer.compiler.stages.kernels import with_host_ops
from explorer.hlo.ir import Instruction
from explorer.record.attribution.parts import attribution
from explorer.record.memory import AssumedSizes
from explorer.record.python.user_lines import user_lines
from explorer.record.record import Kernel

UNKNOWN_STEPS = 10
"""What a loop whose length the data decides is taken to run."""
_A_CALL = 20e-6  # seconds, to start a run and wait for it
_CONTROL = ("while", "conditional", "call")


class TimedPiece(NamedTuple):
    """One op's part of a step that takes time. No two pieces overlap."""

    step: str  # the kernel's name
    op: Instruction | None
    seconds: float  # in one run


class TimeModel:
    """All times are of one run on one device."""

    def __init__(self, exploration: Exploration, sizes: AssumedSizes) -> None:
        record, timing = exploration.compilation.record, exploration.measurements.get("timing")
        self._exploration, self._record, self._sizes = exploration, record, sizes
        self._timing = timing if timing and timing["kernels"] and not timing.get("is_inflated") else None
        self._last = record.fused
        self._ops = {op.lineage: op for op in self._last.instructions} if self._last else {}
        self._copies = set(record.copies)
        self.kernels = {kernel.name: kernel for kernel in with_host_ops(record)}
        self.is_measured = self._timing is not None
        self.rates: Rates = rates_for(record, timing)
        self._pieces: dict[str, list[TimedPiece]] = {}

    @cached_property
    def steps(self) -> Mapping[str, float]:
        """The seconds of all launches of each kernel, by its name. A profile has other steps too, such as waits."""
        if not self._timing:
            return {name: self._nominal(kernel) for name, kernel in self.kernels.items()}
        # Kernels that run side by side add up to more than the run, of which no more than all can be saved.
        times, runs = self._timing["kernels"], self._timing["seconds"]
        scale = min(1.0, statistics.median(runs) / (sum(times.values()) or 1)) if runs else 1.0
        return {name: seconds * scale for name, seconds in times.items()}

    @cached_property
    def total(self) -> float:
        runs = self._timing["seconds"] if self._timing else ()
        return statistics.median(runs) if runs else _A_CALL + sum(self.steps.values())

    def of(self, work: Work) -> float:
        """Of all its launches. An op of the input has the time of all that the compiler made of it."""
        return sum(piece.seconds for piece in self.pieces(work))

    def estimate(self, *, bytes: float = 0, flops: float = 0, products: float = 0, launches: float = 0) -> float:
        """For what is not in the program, such as a remedy. `products` are the operations of matrix products."""
        return self.rates.seconds(bytes, flops, products) + launches * self.rates.launch

    def launches(self, kernel: Kernel) -> int:
        observed = self._timing["launches"].get(kernel.name) if self._timing else None
        counted = kernel.frequency.counted
        return observed or (UNKNOWN_STEPS if counted is None else counted)

    def op_of(self, kernel: Kernel) -> Instruction | None:
        """In the last HLO. A copy that our planner put in has none, and neither has a profile with no HLO."""
        return None if kernel in self._copies else self._ops.get(kernel.lineage)

    def pieces(self, work: Work) -> list[TimedPiece]:
        if isinstance(work, Kernel):
            return self._of_step(work.name)
        if self._ops.get(work.lineage) is not work:
            return self._by_origin.get(work, [])
        return list(self._within(work))

    def _within(self, op: Instruction) -> Iterator[TimedPiece]:
        pending, entered = [op], set()
        while pending:
            op = pending.pop()
            if op in self._holders:
                yield from (piece for name in self._holders[op] for piece in self._of_step(name) if piece.op is op)
            else:
                yield from self._of_step(op.name)
            is_kernel = op.name in self.kernels and op not in self._holders
            for callee in op.called if op.opcode in (*_CONTROL, "fusion") and not is_kernel else ():
                pending += callee.instructions if callee not in entered else ()
                entered.add(callee)

    def _of_step(self, name: str) -> list[TimedPiece]:
        if name not in self._pieces:
            seconds, shares = self.steps.get(name, 0), defaultdict[Instruction | None, float](float)
            kernel = self.kernels.get(name) if self._last else None
            for part in attribution(self._record).of(kernel) if seconds and kernel else ():
                shares[part.op] += part.share.effort
            whole = {None: 1.0} if seconds else {}
            self._pieces[name] = [TimedPiece(name, op, seconds * share) for op, share in (shares or whole).items()]
        return self._pieces[name]

    @cached_property
    def _holders(self) -> dict[Instruction, list[str]]:
        """The kernels that each op stands inside."""
        found: defaultdict[Instruction, list[str]] = defaultdict(list)
        for name, kernel in self.kernels.items():
            for member in members_of(op) if (op := self.op_of(kernel)) else ():
                found[member].append(name)
        return dict(found)

    @cached_property
    def _by_origin(self) -> dict[Instruction, list[TimedPiece]]:
        lines, found = user_lines(self._record), defaultdict[Instruction, list[TimedPiece]](list)
        for name, kernel in self.kernels.items():
            for piece in self._of_step(name):
                for origin in lines.route(piece.op.lineage if piece.op else kernel.lineage):
                    found[origin].append(piece)
        return dict(found)

    def _nominal(self, kernel: Kernel) -> float:
        op, count = self.op_of(kernel), self.launches(kernel)
        if not count:
            return 0.0
        if op in self._sent:
            return count * (self.rates.collective + self._sent[op] / self.rates.link)
        if op and op.opcode in _CONTROL and kernel.bytes is None:
            return sum(self._in_a_loop_of_unknown_length(op))
        return count * nominal_seconds(kernel, op, self.rates, self._sizes)

    def _in_a_loop_of_unknown_length(self, loop: Instruction) -> Iterator[float]:
        """XLA may make it one kernel, which then has no counts of its own."""
        assert self._last
        costs, members = self._record.costs_of(self._last), members_of(loop)
        fused = {inner for op in members if op.opcode == "fusion" for inner in op.called[0].instructions}
        for op in (op for op in members if op not in fused and op.opcode not in _CONTROL):
            flops, moved = (0 if amount is None else self._sizes.of(amount) for amount in costs.of(op)[:2])
            counted = costs.frequency(op).counted
            yield (UNKNOWN_STEPS if counted is None else counted) * self.rates.seconds(moved, flops, 0)

    @cached_property
    def _sent(self) -> dict[Instruction | None, int]:
        """The bytes that each collective sends, by the op that starts it."""
        exchanges = self._exploration.derived(Sending).exchanges if self._last else ()
        return {each.steps[0]: sum(each.sent) for each in exchanges if each.sent is not None}


def members_of(op: Instruction) -> list[Instruction]:
    """The ops in a fusion, or in a loop or a call that is one kernel, however deep."""
    found, pending = list[Instruction](), [op]
    entered = set()
    while pending:
        if (holder := pending.pop()).opcode == "fusion" or holder.opcode in _CONTROL:
            for callee in holder.called:
                if callee not in entered:
                    entered.add(callee)
                    found += callee.instructions
                    pending += callee.instructions
    return found
