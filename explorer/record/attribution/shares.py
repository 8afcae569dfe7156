"""How a kernel is shared among the ops in it. docs/reference/answers.md has the rule."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from explorer.base.symbolic import Dim, estimate
from explorer.hlo.asynchronous import as_synchronous
from explorer.hlo.costs import ONCE, Costs, is_free
from explorer.hlo.ir import Computation, Instruction

_FUNCTION_WEIGHT = 20  # about the length of the polynomial and the range reduction that stand for one
FUNCTIONS = frozenset(
    {"exponential", "exponential-minus-one", "exp2", "log", "log2", "log-plus-one", "logistic", "power", "cbrt"}
    | {"sine", "cosine", "tan", "asin", "acos", "atan", "atan2", "erf", "lgamma", "digamma"}
    | {"sinh", "cosh", "tanh", "asinh", "acosh", "atanh"}
)
_CONTROL = ("call", "while", "conditional")


class OpLoad(NamedTuple):
    """What one op adds to its kernel, or the fraction of the kernel that this is."""

    effort: float  # stands for time
    flops: float
    bytes: float

    def times(self, factor: float) -> OpLoad:
        return OpLoad(self.effort * factor, self.flops * factor, self.bytes * factor)

    def plus(self, other: OpLoad) -> OpLoad:
        return OpLoad(self.effort + other.effort, self.flops + other.flops, self.bytes + other.bytes)


NO_LOAD, WHOLE = OpLoad(0, 0, 0), OpLoad(1, 1, 1)


class Loads:
    """Within one module. `is_placed` tells the ops that the user can be led to from those that a compiler put in."""

    def __init__(self, costs: Costs, is_placed: Callable[[Instruction], bool]) -> None:
        self._costs, self._is_placed = costs, is_placed
        self._known: dict[Computation, dict[Instruction, OpLoad]] = {}

    def of(self, op: Instruction) -> dict[Instruction, OpLoad]:
        """By each op that it holds, or else of the op itself. A loop of unknown length counts as one step."""
        if is_free(op):
            return {}
        if as_synchronous(op).opcode in _CONTROL:
            entered = self._costs.entered(op, ONCE)
            return _joined(
                (self.of_computation(callee), 1 if n.counted is None else n.counted) for callee, n in entered
            )
        if op.opcode == "fusion" and (members := self._of_fusion(op)):
            return members
        flops, moved, _ = self._costs.of(op)
        return {op: _load(op, _amount(flops), _amount(moved))}

    def of_computation(self, computation: Computation) -> dict[Instruction, OpLoad]:
        if computation not in self._known:
            self._known[computation] = _joined((self.of(op), 1) for op in computation.instructions)
        return self._known[computation]

    def _of_fusion(self, fusion: Instruction) -> dict[Instruction, OpLoad]:
        """An input's bytes go to the placed ops that read it, and a result's to the placed op that makes it."""
        costs = self._costs.of_members(fusion)
        moved = {op: _amount(cost.bytes) for op, cost in costs.items()}
        unplaced = {op for op in costs if is_free(op) or not self._is_placed(op)}
        readers: defaultdict[Instruction, list[Instruction]] = defaultdict(list)
        for op in costs:
            for operand in dict.fromkeys(op.operands):
                readers[operand].append(op)

        def pass_on(op: Instruction, others: list[Instruction]) -> None:
            if op in unplaced and others:
                for other in others:
                    moved[other] += moved[op] / len(others)
                moved[op] = 0

        follows_placed: set[Instruction] = set()
        for op in costs:
            if op not in unplaced or not follows_placed.isdisjoint(op.operands):
                follows_placed.add(op)
            else:
                pass_on(op, readers[op])
        for op in reversed(costs):
            pass_on(op, [operand for operand in op.operands if operand in follows_placed])
        loads = {op: _load(op, _amount(cost.flops), moved[op]) for op, cost in costs.items()}
        return {op: load for op, load in loads.items() if load.effort}


def as_fractions(loads: Mapping[Instruction, OpLoad]) -> dict[Instruction, OpLoad]:
    """Each figure adds up to 1. One that no op has is shared as the effort is. Empty if there is no effort."""
    effort, flops, moved = (sum(load[k] for load in loads.values()) for k in range(3))
    return {
        op: OpLoad(share, load.flops / flops if flops else share, load.bytes / moved if moved else share)
        for op, load in loads.items()
        if effort and (share := load.effort / effort)
    }


def _load(op: Instruction, flops: float, moved: float) -> OpLoad:
    return OpLoad(flops * (_FUNCTION_WEIGHT if op.opcode in FUNCTIONS else 1) + moved, flops, moved)


def _amount(count: Dim | None) -> float:
    return 0 if count is None else max(0, estimate(count))


def _joined(parts: Iterable[tuple[Mapping[Instruction, OpLoad], int]]) -> dict[Instruction, OpLoad]:
    joined: dict[Instruction, OpLoad] = {}
    for loads, times in parts:
        for op, load in loads.items():
            joined[op] = joined.get(op, NO_LOAD).plus(load.times(times))
    return joined
