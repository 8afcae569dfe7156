"""The value of one instruction."""

from __future__ import annotations

from dataclasses import dataclass, replace

from explorer.answers.values.bound_module import BoundModule
from explorer.answers.values.walk import Progress, Walk, silent
from explorer.base.arrays import Value
from explorer.base.errors import HloError
from explorer.compiler.passes.effects import RANDOM
from explorer.hlo.builder import make_module
from explorer.hlo.ir import Computation, Instruction, Module
from explorer.hlo.ops import OPS
from explorer.hlo.order import needs_first


@dataclass(frozen=True, eq=False)
class Probed:
    value: Value
    iteration: int  # which of the op's runs this is, from 0
    iterations: int
    where: str
    source: str


def probe(bound: BoundModule, name: str, computation: str, iteration: int, progress: Progress = silent) -> Probed:
    """`iteration` counts the times that the op runs, from 0. -1 is the last."""
    if type(iteration) is not int or iteration < -1:
        raise HloError(f"iteration counts from 0, and -1 is the last, but it is {iteration!r}")
    home = next((each for each in bound.module.computations if each.name == computation), None)
    if not home:
        raise HloError(f"{name} never runs, since nothing calls {computation}")
    op = next(op for op in home.instructions if op.name == name)
    walk = _Probe(replace(bound, module=up_to(bound.module, home, op)), progress, op, iteration)
    walk.run(bound.arguments)
    if not walk.runs:
        raise HloError(f"{name} never runs on these arguments: no branch or loop leads into {computation}")
    if not walk.found:
        times = "only once" if walk.runs == 1 else f"{walk.runs:,} times"
        raise HloError(f"{name} runs {times}, so it has no iteration {iteration}", hint="Iterations count from 0.")
    return replace(walk.found, iterations=walk.runs)


class _Probe(Walk):
    def __init__(self, bound: BoundModule, progress: Progress, wanted: Instruction, iteration: int) -> None:
        super().__init__(bound, progress)
        self._wanted, self._iteration = wanted, iteration
        self.runs = 0
        self.found: Probed | None = None

    def see(self, op: Instruction, value: Value) -> None:
        if op is self._wanted:
            if self._iteration in (-1, self.runs):
                self.found = Probed(value, self.runs, 0, self.where, self.source(op))
            self.runs += 1


def up_to(module: Module, home: Computation, wanted: Instruction) -> Module:
    """Without what the op does not need, which may be slow, or more than the interpreter can run."""
    if module.problems:
        raise module.problems[0]
    holders, entry = {home}, module.entry
    for computation in module.computations:
        if any(_enters(op, holders) for op in computation.instructions):
            holders.add(computation)
    if entry not in holders:
        user = next((op for op in module.instructions if holders.intersection(op.called)), None)
        if not user:
            raise HloError(f"{wanted.name} never runs, since nothing calls {home.name}")
        cause = f"{wanted.name} has no array of its own: {user.name} applies it to single elements"
        raise HloError(cause, hint=f"Look at {user.name}.")
    if any(op.opcode in RANDOM for op in module.instructions):  # each draw depends on those before it
        return module
    ends = [op for op in entry.instructions if op is wanted or _enters(op, holders)]
    needed = set(needs_first([*entry.parameters, *ends], lambda op: op.operands))
    kept = [op for op in entry.instructions if op in needed]
    return make_module(module.name, replace(entry, instructions=kept, root=ends[-1]), module.attributes)


def _enters(op: Instruction, computations: set[Computation]) -> bool:
    return op.opcode in OPS and OPS[op.opcode].category == "control" and not computations.isdisjoint(op.called)
