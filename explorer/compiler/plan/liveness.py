"""When each array holds a value that will still be read.

Steps are numbered in the order of their text. Step t reads at moment 2t and writes at moment 2t + 1.
"""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Sequence

from explorer.compiler.plan import sequence
from explorer.compiler.plan.sequence import Branch, Copy, Loop, PlanStep, RunKernel, Tensor, all_steps, nested

Spans = list[tuple[int, int]]  # first and last moment, both included
_Live = dict[Tensor, int]  # while walking backwards: the last moment of the span that is open


class Liveness:
    def __init__(self, program: sequence.StepSequence) -> None:
        self.time = {step: t for t, step in enumerate(all_steps(program.steps))}
        self.spans: dict[Tensor, Spans] = defaultdict(list)
        live = dict.fromkeys(program.results, 2 * len(self.time))
        self._walk(program.steps, live)
        self._close(live, 0)
        for spans in self.spans.values():
            spans.sort()

    def _walk(self, steps: Sequence[PlanStep], live: _Live) -> None:
        for step in reversed(steps):
            if isinstance(step, Loop):
                self._loop(step, live)
            elif isinstance(step, Branch):
                self._branch(step, live)
            else:
                moment = 2 * self.time[step]
                for tensor in step.writes:
                    self.spans[tensor].append((moment + 1, live.pop(tensor, moment + 1)))
                overwritable = _overwritable(step)
                for tensor in step.reads:
                    live.setdefault(tensor, moment + (tensor not in overwritable))

    def _loop(self, loop: Loop, live: _Live) -> None:
        inside = list(all_steps([*loop.test, *loop.body]))
        written = {tensor for step in inside for tensor in step.writes}
        # What comes from outside is read again in the next round.
        outer = [tensor for step in [loop, *inside] for tensor in step.reads if tensor not in written]
        for tensor in [*outer, *loop.writes]:
            live.setdefault(tensor, self._end(loop))
        self._walk(loop.body, live)
        for tensor in [*loop.reads, *loop.writes]:
            live.setdefault(tensor, self._end(loop.test[-1]) if loop.test else 2 * self.time[loop] + 1)
        self._walk(loop.test, live)

    def _branch(self, branch: Branch, live: _Live) -> None:
        """What no side touches stays alive straight through."""
        touched = (tensor for step in all_steps([branch]) for tensor in (*step.reads, *step.writes))
        after = {tensor: live.pop(tensor) for tensor in touched if tensor in live}
        self._close(after, self._end(branch) + 1)
        for steps in branch.branches:
            inner = dict.fromkeys(after, self._end(steps[-1]) if steps else 0)
            if steps:
                self._walk(steps, inner)
                self._close(inner, 2 * self.time[steps[0]])
            live.update(dict.fromkeys(inner, 2 * self.time[branch] + 1))
        live.update(dict.fromkeys(branch.reads, 2 * self.time[branch] + 1))

    def _close(self, live: _Live, moment: int) -> None:
        for tensor, last in live.items():
            if last >= moment:
                self.spans[tensor].append((moment, last))

    def _end(self, step: PlanStep) -> int:
        while inner := [steps for steps in nested(step) if steps]:
            step = inner[-1][-1]
        return 2 * self.time[step] + 1


def _overwritable(step: PlanStep) -> set[Tensor]:
    """What the step is done with before it writes: a loop kernel reads an element, and then writes the same one."""
    if isinstance(step, Copy):
        return set(step.reads)
    return set(step.reads_in_step) if isinstance(step, RunKernel) and step.fusion.kind == "loop" else set()


def overlap(these: Spans, those: Spans) -> bool:
    """Each list is in order, by first moments and by last ones."""
    few, many = sorted((these, those), key=len)
    for first, last in few:
        k = bisect.bisect_left(many, first, key=lambda span: span[1])
        if k < len(many) and many[k][0] <= last:
            return True
    return False
