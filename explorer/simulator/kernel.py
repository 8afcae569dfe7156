"""Builds a runnable kernel from its syntax: resolves names, inlines calls and handles the control instructions."""

from __future__ import annotations

from collections import ChainMap
from dataclasses import dataclass, field, replace

import numpy as np

from explorer.base.dtypes import Array
from explorer.base.errors import HloError
from explorer.simulator import instructions
from explorer.simulator.calls import Passing
from explorer.simulator.decoder import PRED, U32, Decoder, Reader, Run
from explorer.simulator.flow import BarrierWait, BasicBlock, DecodedInstruction, find_live_registers, order_blocks
from explorer.simulator.memory import WINDOW_SHIFT
from explorer.simulator.scope import PtxScope, Symbol
from explorer.simulator.syntax import Body, Label, Name, Operand, PtxFunction, PtxInstruction, PtxModule, PtxVariable
from explorer.simulator.threads import Reach, Register, Threads

MAX_INSTRUCTIONS = 2_000_000
MAX_DEPTH = 200
MAX_VARIABLE_BYTES = 512 << 10


@dataclass(eq=False)
class DecodedKernel:
    function: PtxFunction
    blocks: list[BasicBlock] = field(default_factory=list)
    variables: dict[int, PtxVariable] = field(default_factory=dict)
    """The shared, local and param variables that it names, by region number."""
    fences: Reach = Reach.NONE
    """How far its threads may hand data to each other with no barrier."""

    @property
    def name(self) -> str:
        return self.function.name

    def static_bytes(self, space: str) -> int:
        return sum(variable.bytes for variable in self.variables.values() if variable.space == space)


@dataclass(slots=True)
class _Frame:
    """Where in the nest of calls and braces the builder is."""

    scope: PtxScope
    labels: ChainMap[str, BasicBlock | list[Name]]
    after_return: BasicBlock
    callers: tuple[PtxFunction, ...]
    depth: int


def build_kernel(module: PtxModule, function: PtxFunction, symbols: dict[PtxVariable, Symbol]) -> DecodedKernel:
    """`symbols` has the addresses of the global and const variables."""
    return _Builder(module, function, symbols).build()


class _ModuleScope(PtxScope):
    """Gives a kernel only those of the module's shared variables that it names."""

    def __init__(self, builder: _Builder) -> None:
        super().__init__()
        self.builder = builder
        self.variables = {variable.name: variable for variable in builder.module.variables}

    def make(self, text: str) -> Symbol | None:
        return self.builder.symbol(self.variables[text]) if text in self.variables else None


class _Builder:
    def __init__(self, module: PtxModule, function: PtxFunction, symbols: dict[PtxVariable, Symbol]) -> None:
        self.module = module
        self.kernel = DecodedKernel(function)
        self.symbols = dict(symbols)
        self.module_scope = _ModuleScope(self)
        self.carry = Register("carry", PRED)
        self.current, self.exit = BasicBlock(), BasicBlock()
        self.size = 0

    def build(self) -> DecodedKernel:
        function, entry, scope = self.kernel.function, self.current, PtxScope(self.module_scope)
        for parameter in function.parameters:
            scope.names[parameter.name] = self.symbol(parameter)
        self.body(function.body or Body(), _Frame(scope, ChainMap(), self.exit, (function,), 0))
        self.kernel.blocks = order_blocks(entry)
        find_live_registers(self.kernel.blocks)
        return self.kernel

    def symbol(self, variable: PtxVariable) -> Symbol:
        variables = self.kernel.variables
        if variable.length is None:  # All arrays of no stated size are the one piece of dynamic shared memory.
            variable = next((other for other in variables.values() if other.length is None), variable)
        if variable not in self.symbols:
            if variable.space in ("global", "const") or (variable.length is None and variable.space != "shared"):
                raise HloError(f"{variable.name} must be defined, with a size, outside any function", variable.span)
            if variable.bytes > MAX_VARIABLE_BYTES:
                raise HloError(f"{variable.name} is larger than {MAX_VARIABLE_BYTES:,} bytes", variable.span)
            number = 2 * len(variables) + 2  # The gaps catch negative offsets.
            variables[number] = variable
            self.symbols[variable] = Symbol(variable.space, number << WINDOW_SHIFT)
        return self.symbols[variable]

    def continue_in(self, block: BasicBlock) -> None:
        self.current.successors = [block]
        self.current = block

    def body(self, body: Body, outer: _Frame) -> None:
        frame = replace(outer, scope=PtxScope(outer.scope), labels=outer.labels.new_child(), depth=outer.depth + 1)
        for label in body.statements:
            if isinstance(label, Label):
                if label.name in frame.labels.maps[0]:
                    raise HloError(f"the label {label.name} is defined twice", label.span)
                frame.labels[label.name] = BasicBlock() if label.targets is None else label.targets
        for statement in body.statements:
            if isinstance(statement, PtxInstruction):
                self.instruction(statement, frame)
            elif isinstance(statement, Body):
                self.body(statement, frame)
            elif isinstance(statement, Label):
                if isinstance(block := frame.labels[statement.name], BasicBlock):
                    self.continue_in(block)
            elif statement.space == "reg":
                frame.scope.declare_register(statement)
            else:
                frame.scope.names[statement.name] = self.symbol(statement)

    def instruction(self, source: PtxInstruction, frame: _Frame) -> None:
        self.size += 1
        if self.size > MAX_INSTRUCTIONS:
            cause = f"with its calls inlined, the kernel has over {MAX_INSTRUCTIONS:,} instructions"
            raise HloError(cause, source.span)
        d = Decoder(source, frame.scope, self.carry)
        guard = d.read(PRED, source.guard) if source.guard else None
        if d.opcode in ("bra", "ret", "exit"):
            d.flag("uni")
            target = self.label(d.next(), frame) if d.opcode == "bra" else frame.after_return
            self.branch(d, guard, self.exit if d.opcode == "exit" else target, BasicBlock())
        elif d.opcode in ("call", "brx", "bar", "barrier", "trap") or ".sync" in source.mnemonic:
            after = BasicBlock()  # These can wait or jump, so a guard has to be a real branch.
            if guard:
                steps = self.current.steps
                self.branch(d, lambda threads: ~guard(threads), after, BasicBlock())
                steps[-1].counts = False
            self.control(d, frame)
            if guard:
                self.continue_in(after)
        else:
            run = d.decode()
            if guard:
                run = _guarded(run, guard, d.writes)
                d.reads += d.writes
            self.emit(d, run)
        d.finish()

    def emit(self, d: Decoder, run: Run) -> None:
        if d.members:
            self.continue_in(BasicBlock(members=d.members))
        self.current.steps.append(DecodedInstruction(d.source, run, list(d.reads), list(d.writes)))
        self.kernel.fences = max(self.kernel.fences, d.fences)

    def label(self, operand: Operand, frame: _Frame) -> BasicBlock:
        block = frame.labels.get(operand.text) if isinstance(operand, Name) else None
        if not isinstance(block, BasicBlock):
            raise HloError("this is not a label of the function", operand.span)
        return block

    def branch(self, d: Decoder, condition: Reader | None, taken: BasicBlock, following: BasicBlock) -> None:
        self.jump(d, condition, [following, taken] if condition else [taken])
        self.current = following

    def jump(self, d: Decoder, choice: Reader | None, successors: list[BasicBlock]) -> None:
        if choice:
            selector = self.current.selector = Register("selector", PRED)
            self.emit(d, lambda threads: threads.__setitem__(selector, choice(threads)))
        else:
            self.emit(d, _nothing)
        self.current.successors = successors

    def control(self, d: Decoder, frame: _Frame) -> None:
        if d.opcode == "call":
            self.call(d, frame)
        elif d.opcode == "brx":
            self.indexed_branch(d, frame)
        elif d.opcode == "trap":
            self.emit(d, _trap)
        elif d.opcode not in ("bar", "barrier"):
            self.emit(d, d.decode())
        elif d.flag("warp"):
            self.emit(d, instructions.warp.synchronise_warp(d))
        else:
            self.barrier(d)

    def indexed_branch(self, d: Decoder, frame: _Frame) -> None:
        d.choice("idx")
        d.flag("uni")
        index, name = d.read(U32), d.next()
        table = frame.labels.get(name.text) if isinstance(name, Name) else None
        if not table or not isinstance(table, list):
            raise HloError("this is not a list of `.branchtargets`", name.span)

        def choice(threads: Threads) -> Array:
            if (outside := index(threads) >= len(table)).any():
                raise threads.fault("out of bounds", f"branches past its {len(table)} targets", outside)
            return index(threads)

        self.jump(d, choice, [self.label(target, frame) for target in table])
        self.current = BasicBlock()

    def barrier(self, d: Decoder) -> None:
        d.flag("cta")
        is_aligned, reduces = d.opcode == "bar" or d.flag("aligned"), d.choice("sync", "red") == "red"
        operation = d.choice("popc", "and", "or") if reduces else ""
        target = d.destination(d.type("u32" if operation == "popc" else "pred")) if reduces else None
        number, count = d.integer(), d.integer() if len(d.operands) > reduces else None
        self.current.steps.append(DecodedInstruction(d.source, _nothing, [], []))
        self.current.barrier = BarrierWait(number, count, is_aligned)
        self.continue_in(BasicBlock())
        if not target:
            return
        vote = d.read(PRED)

        def reduce(threads: Threads) -> None:
            votes = threads.spread(vote(threads))
            total = np.bincount(threads.blocks, ~votes if operation == "and" else votes)[threads.blocks]
            threads[target] = {"popc": total.astype(np.uint32), "and": total == 0, "or": total > 0}[operation]

        self.current.steps.append(DecodedInstruction(d.source, reduce, d.reads, d.writes, counts=False))

    def call(self, d: Decoder, frame: _Frame) -> None:
        d.flag("uni")
        results = d.group(bracket="(") if d.next_is("(") else []
        name = d.next()
        arguments = d.group(bracket="(") if d.operands else []
        callee = self.module.functions.get(name.text) if isinstance(name, Name) else None
        if callee and callee.name == "__assertfail" and not callee.body:
            self.emit(d, _trap)
            return
        if not callee or not callee.body or callee.is_kernel:
            raise HloError("the simulator can only call a `.func` whose body is in this module", name.span)
        if callee in frame.callers or frame.depth > MAX_DEPTH:
            raise HloError(f"the simulator does not run calls that recurse, or nest over {MAX_DEPTH} deep", name.span)
        if (len(results), len(arguments)) != (len(callee.results), len(callee.parameters)):
            counts = f"{len(callee.parameters)} arguments and gives {len(callee.results)} results"
            raise HloError(f"{callee.name} takes {counts}", name.span)
        scope = PtxScope(self.module_scope)
        passing = Passing(d, scope, self.symbol)
        for formal, actual in zip(callee.results + callee.parameters, results + arguments):
            passing.bind(formal, actual, is_result=formal in callee.results)
        self.current.steps.append(DecodedInstruction(d.source, passing.inwards, d.reads, passing.inwards.registers))
        after = BasicBlock()
        self.body(callee.body, _Frame(scope, ChainMap(), after, (*frame.callers, callee), frame.depth))
        self.continue_in(after)
        if (outwards := passing.outwards).pairs:
            after.steps.append(DecodedInstruction(d.source, outwards, outwards.registers, d.writes, counts=False))


def _nothing(threads: Threads) -> None:
    pass


def _trap(threads: Threads) -> None:
    raise threads.fault("trap", "ran into a trap or a failed assertion")


def _guarded(run: Run, guard: Reader, targets: list[Register]) -> Run:
    def run_where_true(threads: Threads) -> None:
        condition = guard(threads)
        positions = np.flatnonzero(condition)
        if len(positions) == len(condition):
            run(threads)
        elif len(positions):
            chosen = threads.subset(positions)
            run(chosen)
            for target in targets:
                merged = threads.spread(threads[target]).view(chosen[target].dtype).copy()
                merged[positions] = chosen[target]
                threads[target] = merged

    return run_where_true
