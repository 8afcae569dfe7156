"""An instruction as a function from index to value."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from explorer.base.errors import HloError
from explorer.base.options import Options
from explorer.base.provenance import Lineage
from explorer.base.symbolic import Index
from explorer.compiler.loops.builder import LoopBuilder
from explorer.compiler.lower import elementwise
from explorer.compiler.lower.elements import Element, flatten
from explorer.compiler.plan.indexing import same_element
from explorer.hlo.ir import Computation, Instruction
from explorer.hlo.shapes import TupleShape, leaves

Lowering = Callable[["Generator", Instruction, Index], Element | list[Element]]
Source = Callable[[Index], list[Element]]
LOWERINGS: dict[str, Lowering] = {}


def element_of(*opcodes: str) -> Callable[[Lowering], Lowering]:
    """Enter what one element of these ops is. A variadic op gives a list."""

    def enter(lowering: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(opcodes, lowering))
        return lowering

    return enter


class Generator:
    """Builds the code for the elements that are asked of it, each once while its value is in reach."""

    def __init__(self, b: LoopBuilder, options: Options, caller: Instruction | None = None) -> None:
        self.b, self.options = b, options
        self.sources: dict[Instruction, Source] = {}  # instructions whose elements come from elsewhere
        self.splits_borders = False  # whether code with no checks, beside that for a border, pays
        self._caller = caller
        self._made: dict[tuple[Instruction, Index], list[Element]] = {}

    def provide(self, op: Instruction, elements: Sequence[Element]) -> None:
        """From now on, this is the instruction's value at whatever index is read."""
        self.sources[op] = lambda index: list(elements)

    def read(self, op: Instruction, index: Index) -> Element:
        return self.read_all(op, index)[0]

    def read_all(self, op: Instruction, index: Index) -> list[Element]:
        """One element of each array of the instruction's shape."""
        pending = [(op, index)]
        while pending:  # elementwise chains may be longer than Python's stack is deep
            top, at = pending[-1]
            if self._known(top, at):
                pending.pop()
            elif missing := self._missing_operands(top, at):
                pending += reversed(missing)
            else:
                with self.b.at(*self._identity(top)):
                    self._made[top, at] = self._make(top, at)
        return self._made[op, index]

    def apply(self, caller: Instruction, computation: Computation, arguments: Sequence[Element]) -> list[Element]:
        """The results of a computation on scalars, one for each scalar of its parameters."""
        outermost = self._caller or caller
        inner, given = Generator(self.b, self.options, outermost), iter(arguments)
        for parameter in computation.parameters:
            if any(leaf.dims for leaf in leaves(parameter.shape)):
                raise HloError(f"inside {outermost.name}, a computation can take only scalars", caller.span)
            inner.provide(parameter, [next(given) for _ in leaves(parameter.shape)])
        try:
            return inner.read_all(computation.root, ())
        except RecursionError:
            raise HloError(f"the ops inside {caller.name} nest too deeply to be compiled", caller.span) from None

    def _identity(self, op: Instruction) -> tuple[Lineage, str]:
        """The `add` of a reduction belongs to the reduction too."""
        if self._caller is None:
            return op.lineage, op.name
        return Lineage(self._caller.name, (self._caller.lineage, op.lineage), "apply"), self._caller.name

    def _known(self, op: Instruction, index: Index) -> bool:
        made = self._made.get((op, index))
        return made is not None and all(value.block.is_open for value in flatten(made))

    def _is_elementwise(self, op: Instruction) -> bool:
        return op.opcode in elementwise.OPCODES and op.opcode not in LOWERINGS and op not in self.sources

    def _missing_operands(self, op: Instruction, index: Index) -> list[tuple[Instruction, Index]]:
        if self._is_elementwise(op):
            wanted = [(x, same_element(x, index)) for x in op.operands]
        elif op in self.sources:
            wanted = []
        elif op.opcode == "map" or (op.opcode == "bitcast-convert" and op.dims == op.operands[0].dims):
            wanted = [(x, index) for x in op.operands]
        else:  # the planner bounds how deep other ops nest in a kernel, but not in a computation on scalars
            wanted = [(x, ()) for x in op.operands if self._caller and not any(leaf.dims for leaf in leaves(x.shape))]
        return [operand for operand in wanted if not self._known(*operand)]

    def _make(self, op: Instruction, index: Index) -> list[Element]:
        if op in self.sources:
            return self.sources[op](index)
        if self._is_elementwise(op):
            operands = [self._made[x, same_element(x, index)][0] for x in op.operands]
            return [elementwise.compute(self.b, op, operands, self.options)]
        if op.opcode not in LOWERINGS:
            assert self._caller is not None
            cause = f"{op.opcode} cannot be compiled inside the computation of {self._caller.name}"
            raise HloError(cause, op.span, 'The target "interpreter" runs it.')
        made = LOWERINGS[op.opcode](self, op, index)
        assert isinstance(made, list) or not isinstance(op.shape, TupleShape)
        return made if isinstance(made, list) else [made]
