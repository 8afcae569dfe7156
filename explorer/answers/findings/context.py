"""All that a rule may look at. Each part is worked out once, when a rule first asks for it.

A part that the trace lacks raises CannotCheck, so a rule just asks, and the user is told what was not looked for.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

from explorer.answers.exploration import Exploration
from explorer.answers.findings.claim import NO_KERNELS, CannotCheck, Work
from explorer.answers.findings.compile_time import whole_seconds
from explorer.answers.findings.time_model import UNKNOWN_STEPS, TimeModel
from explorer.answers.memory import memory_on_arguments, sizes_from
from explorer.base.errors import HloError
from explorer.base.provenance import Lineage
from explorer.base.symbolic import Dim
from explorer.base.targets import UNKNOWN, Target
from explorer.hlo.costs import Cost, Costs, Frequency
from explorer.hlo.ir import Computation, Instruction, Module
from explorer.hlo.shapes import leaves
from explorer.record.attribution.parts import attribution
from explorer.record.memory import AssumedSizes, LiveBuffer, MemoryTimeline
from explorer.record.python.user_lines import user_lines
from explorer.record.record import Kernel


class ModuleIndex:
    """A module, with what it takes to walk it backwards and to count it."""

    def __init__(self, module: Module, costs: Costs) -> None:
        self.module, self.costs = module, costs
        self.homes = module.homes()
        """The computation of each op."""

    def ops(self, *opcodes: str) -> list[Instruction]:
        """All of these kinds, those inside fusions too."""
        return [op for opcode in opcodes for op in self._by_opcode.get(opcode, ())]

    def users(self, op: Instruction) -> Sequence[Instruction]:
        return self._users.get(op, ())

    def callers(self, computation: Computation) -> Sequence[Instruction]:
        """The calls, loops, conditionals and fusions that name it."""
        return self._callers.get(computation, ())

    def cost(self, op: Instruction) -> Cost:
        """Of one execution, were it a kernel of its own."""
        return self.costs.of(op)

    def frequency(self, op: Instruction) -> Frequency:
        return self.costs.frequency_of_computation(self.homes[op])

    def runs(self, op: Instruction) -> int:
        """How often one run comes to it, as the model of time counts that."""
        counted = self.frequency(op).counted
        return UNKNOWN_STEPS if counted is None else counted

    @cached_property
    def _by_opcode(self) -> dict[str, list[Instruction]]:
        found = defaultdict(list)
        for op in self.homes:
            found[op.opcode].append(op)
        return found

    @cached_property
    def _users(self) -> dict[Instruction, list[Instruction]]:
        found = defaultdict(list)
        for op in self.homes:
            for operand in dict.fromkeys(op.operands):
                found[operand].append(op)
        return found

    @cached_property
    def _callers(self) -> dict[Computation, list[Instruction]]:
        found = defaultdict(list)
        for op in self.homes:
            for callee in op.called if op.attributes else ():
                found[callee].append(op)
        return found


class RuleContext:
    def __init__(self, exploration: Exploration, uses_compile_times: bool = True) -> None:
        self.uses_compile_times = uses_compile_times
        """Whether those that a watched run measured count. They differ from run to run."""
        self.exploration = exploration
        """For other answers, such as the collectives. None may be asked that runs or compiles anything."""
        self.record = exploration.compilation.record
        self.target = next(map(Target.recorded, self.record.targets), UNKNOWN)
        self._sizes = AssumedSizes(sizes_from(self.record.module, exploration.arguments, {}))
        self.time = TimeModel(exploration, self._sizes)

    @cached_property
    def input(self) -> ModuleIndex:
        """As the user wrote it, unless the source holds only XLA's last HLO: then it is that."""
        if self.record.lacks_hlo:
            raise CannotCheck("the profile holds no HLO")
        return ModuleIndex(self.record.module, self.record.costs_of(self.record.module))

    @cached_property
    def last(self) -> ModuleIndex:
        """The compiler's last HLO, whose ops are the kernels. Of a sharded program it is one device's part."""
        if (fused := self.record.fused) is self.input.module:
            return self.input
        if not fused:
            raise CannotCheck(NO_KERNELS)
        return ModuleIndex(fused, self.record.costs_of(fused))

    @property
    def kernels(self) -> Sequence[Kernel]:
        """With our planner's copies. A profile with no HLO has them too, and their `listed` tells what they are."""
        return list(self.time.kernels.values())

    @cached_property
    def memory(self) -> MemoryTimeline:
        if self.record.lacks_hlo:
            raise CannotCheck("the profile holds no HLO")
        try:
            return memory_on_arguments(self.exploration, None, {})
        except HloError as error:
            raise CannotCheck(error.cause) from error

    @cached_property
    def compile_seconds(self) -> float:
        """What a watched run measured, or else an estimate from the numbers of ops and kernels."""
        own = self.record.programs and self.record.programs.own()
        if own and own.compile_seconds and self.uses_compile_times:
            return own.compile_seconds
        return whole_seconds(self.record)

    def line(self, work: Work) -> str | None:
        """The user's line, such as "model.py:14"."""
        if not isinstance(work, Kernel):
            return user_lines(self.record).of(work.lineage).source
        return (work.listed.source or None) if work.listed else attribution(self.record).source(work)

    def origin(self, work: Work) -> Instruction | None:
        """The op of the input that it has its line from."""
        return next(iter(user_lines(self.record).route(work.lineage)), None)

    def number(self, amount: Dim | None) -> int:
        """With run-time sizes as the arguments give them, or else typical. 0 for what is not known."""
        return 0 if amount is None else self._sizes.of(amount)

    def bytes(self, op: Instruction) -> int:
        """Of its result, with no padding."""
        return sum(self.number(leaf.bytes) for leaf in leaves(op.shape))

    def buffers(self, work: Work) -> Sequence[LiveBuffer]:
        """Those that hold its value. An op of the input has those of the kernels whose result it became."""
        return self._buffers.get(work.lineage, ())

    @cached_property
    def _buffers(self) -> Mapping[Lineage, list[LiveBuffer]]:
        found, lines = defaultdict[Lineage, list[LiveBuffer]](list), user_lines(self.record)
        ops = {op.lineage: op for op in (self.record.fused or self.record.module).instructions}
        for buffer in self.memory.buffers:
            maker = lines.maker_of_result(op, 0) if (op := ops.get(buffer.lineage)) else buffer.lineage
            for lineage in {buffer.lineage, maker, *(each.lineage for each in lines.route(maker)[:1])}:
                found[lineage].append(buffer)
        return found
