"""The input as one graph of values, with each call and fusion written out, and tuples seen through.

JAX makes calls of `jnp.where`, `jnp.sort` and the like, and XLA makes fusions. Here neither hides a cause.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias
from weakref import WeakKeyDictionary

from explorer.answers.findings.context import RuleContext
from explorer.base.dtypes import TOKEN
from explorer.hlo import metadata
from explorer.hlo.ir import Computation, Instruction
from explorer.hlo.queries import is_annotation
from explorer.hlo.shapes import ArrayShape, leaves
from explorer.record.memory import LiveBuffer
from explorer.record.python.traced_stacks import Stack
from explorer.record.python.user_lines import user_lines

REARRANGING = frozenset({"reshape", "bitcast", "transpose", "copy", "broadcast"})
_LIBRARY_PRODUCTS = ("__cublas$gemm", "__cublas$lt$matmul", "__cudnn$conv", "__onednn$matmul")
_THE_TEXT = "-"  # the file that MLIR places an op in, where a text has no locations
_MOST_VALUES, _MOST_DEPTH = 300_000, 60  # calls of calls can multiply. Past these, a call stays one value


class Surroundings(NamedTuple):
    """What one copy of a computation stands inside."""

    callers: tuple[Instruction, ...] = ()  # the innermost first
    stack: Stack = ()
    name: str = ""  # their op_names
    runs: int = 1


class FlowValue:
    """One op, as it is reached through certain calls. Of several results, `dtype` and `dims` are the first's."""

    __slots__ = ("around", "behind", "dims", "dtype", "escapes", "op", "opcode", "operands", "size", "users")

    def __init__(self, op: Instruction, around: Surroundings, operands: list[FlowValue], shape: ArrayShape) -> None:
        self.op, self.opcode, self.around, self.operands = op, op.opcode, around, operands
        self.dtype, self.dims = shape.dtype, tuple(dim for dim in shape.dims if isinstance(dim, int))
        self.size = math.prod(self.dims)
        self.users: list[FlowValue] = []
        self.escapes = False  # it is a result of the program, of a loop's body or of a branch
        self.behind: _Values = ()  # a loop's state has what it starts as, and its result what the body gives

    @property
    def bytes(self) -> int:
        return self.size * self.dtype.bytes

    @property
    def shape(self) -> ArrayShape:
        return ArrayShape(self.dtype, self.dims)

    @property
    def name(self) -> str:
        """JAX's whole name for it, with the transformations and jitted functions around it."""
        return f"{self.around.name}/{metadata.op_name(self.op)}"

    @property
    def inputs(self) -> list[FlowValue]:
        """Its operands, or what it stands for on the other side of a loop's border."""
        return [self.behind] if isinstance(self.behind, FlowValue) else self.operands

    @property
    def is_backward(self) -> bool:
        return "transpose(" in self.name

    @property
    def is_product(self) -> bool:
        if self.opcode == "custom-call":
            return str(self.op["custom_call_target"]).startswith(_LIBRARY_PRODUCTS)
        return self.opcode in ("dot", "convolution")

    @property
    def source(self) -> FlowValue:
        """What it is a broadcast or another arrangement of."""
        value = self
        for _ in range(_MOST_DEPTH):
            if value.opcode not in REARRANGING:
                break
            value = value.operands[0]
        return value


_Values: TypeAlias = "FlowValue | tuple[_Values, ...]"
_of_contexts: WeakKeyDictionary[RuleContext, ValueFlow] = WeakKeyDictionary()


def flow_of(context: RuleContext) -> ValueFlow:
    if context not in _of_contexts:
        _of_contexts[context] = ValueFlow(context)
    return _of_contexts[context]


class ValueFlow:
    def __init__(self, context: RuleContext) -> None:
        module = context.input.module
        self._lines, self._frames = user_lines(context.record), metadata.Stacks(module)
        self.has_stacks = bool(self._lines.titles.keys() - {_THE_TEXT})
        self._last = context.record.fused
        self._shapes: dict[int, ArrayShape] = {}
        self.values: list[FlowValue] = []
        """Each after its operands."""
        self._region(context, module.entry, Surroundings(), ())

    def stack(self, value: FlowValue) -> Stack:
        """The user's frames, the innermost first."""
        return self._lines.stacks.get(value.op, ()) + value.around.stack if self.has_stacks else ()

    def expression(self, op: Instruction) -> int:
        """The same for all ops that one expression of Python made, be it in a library. 0 if the module does not say."""
        frames = self._frames.of(op)
        return id(frames) if frames and self.has_stacks else 0

    def line(self, value: FlowValue) -> str | None:
        return self._lines.during(value.op, [op for op in value.around.callers if op.opcode != "fusion"])

    def compiled(self, values: Iterable[FlowValue]) -> list[Instruction]:
        """The ops of the compiler's last HLO that they became."""
        routes = ((v.op, *v.around.callers[:n]) for v in values for n in range(len(v.around.callers) + 1))
        return list(dict.fromkeys(op for route in routes for op in self._by_route.get(route, ())))

    @cached_property
    def _by_route(self) -> dict[tuple[Instruction, ...], list[Instruction]]:
        found = defaultdict(list)
        for op in self._last.instructions if self._last else ():
            if op.opcode not in ("fusion", "call", "while", "conditional", "parameter"):
                found[tuple(self._lines.route(op.lineage))].append(op)
        return found

    def _region(self, context: RuleContext, body: Computation, around: Surroundings, start: _Values) -> _Values:
        """The entry, a loop's test or body, or a branch, whose parameters are values of their own."""
        given = [self._add(context, parameter, around, []) for parameter in body.parameters]
        for parameter in given:
            parameter.behind = start
        result = self._write_out(context, body, around, given)
        for value in _flattened([result]):
            value.escapes = True
        return result

    def _write_out(
        self, context: RuleContext, body: Computation, around: Surroundings, given: Sequence[_Values]
    ) -> _Values:
        made: dict[Instruction, _Values] = dict(zip(body.parameters, given))
        for op in body.instructions:
            if op not in made:
                made[op] = self._value(context, op, around, [made[operand] for operand in op.operands])
        return made[body.root]

    def _value(self, context: RuleContext, op: Instruction, around: Surroundings, operands: list[_Values]) -> _Values:
        if op.opcode == "tuple":
            return tuple(operands)
        if op.opcode == "opt-barrier" or is_annotation(op):
            return operands[0] if len(operands) == 1 else tuple(operands)
        if op.opcode == "get-tuple-element":
            whole, index = operands[0], int(op["index"])
            if isinstance(whole, tuple):
                return whole[index]
            element = self._add(context, op, around, [whole])
            element.behind = whole.behind[index] if isinstance(whole.behind, tuple) and whole.behind else ()
            return element
        behind: _Values = ()
        has_room = len(self.values) < _MOST_VALUES and len(around.callers) < _MOST_DEPTH
        if has_room and op.opcode in ("call", "fusion"):
            return self._write_out(context, op.called[0], self._inside(op, around, 1), operands)
        if has_room and op.opcode == "while":
            given = context.input
            steps = given.costs.trips(op) or given.runs(op["body"].root) // (given.runs(op) or 1)
            inside = self._inside(op, around, steps)
            self._region(context, op["condition"], inside, operands[0])
            behind = self._region(context, op["body"], inside, operands[0])
        elif has_room and op.opcode == "conditional":
            for branch in op.called:
                self._region(context, branch, self._inside(op, around, 1), ())
        value = self._add(context, op, around, list(_flattened(operands)))
        value.behind = behind
        return value

    def _inside(self, op: Instruction, around: Surroundings, steps: int) -> Surroundings:
        if op.opcode == "fusion":  # its members have whole stacks and names
            return around._replace(callers=(op, *around.callers))
        stack, name = self._lines.stacks.get(op, ()) + around.stack, f"{around.name}/{metadata.op_name(op)}"
        return Surroundings((op, *around.callers), stack, name, around.runs * steps)

    def _add(self, context: RuleContext, op: Instruction, around: Surroundings, operands: list[FlowValue]) -> FlowValue:
        if (shape := self._shapes.get(id(op.shape))) is None:
            first = next(iter(leaves(op.shape)), ArrayShape(TOKEN))
            shape = self._shapes[id(op.shape)] = ArrayShape(first.dtype, tuple(map(context.number, first.dims)))
        self.values.append(value := FlowValue(op, around, operands, shape))
        for operand in dict.fromkeys(operands):
            operand.users.append(value)
        return value


def _flattened(values: Iterable[_Values]) -> Iterator[FlowValue]:
    for each in values:
        if isinstance(each, tuple):
            yield from _flattened(each)
        else:
            yield each


def buffers_of(context: RuleContext, values: Iterable[FlowValue]) -> list[LiveBuffer]:
    """Those in which the compiler stores any of them."""
    ops = flow_of(context).compiled(values)
    return list(dict.fromkeys(buffer for op in ops for buffer in context.buffers(op)))
