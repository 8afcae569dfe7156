"""The values of the arrays that other arrays are indexed with. Only what they depend on is made or computed."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from explorer.answers.elements.maps import Callers, IndexTable
from explorer.answers.elements.rules import sorted_dimension
from explorer.base.arrays import Value, arrays_of, as_array, describe
from explorer.base.dtypes import S64, Array
from explorer.base.errors import HloError
from explorer.base.provenance import Lineage
from explorer.base.symbolic import Var
from explorer.base.units import show_bytes
from explorer.hlo.ir import Computation, Instruction, Module
from explorer.hlo.order import needs_first
from explorer.hlo.queries import branches, left_out_constants
from explorer.hlo.shapes import ArrayShape, TupleShape, leaves
from explorer.reference.evaluator import Evaluator
from explorer.reference.host_io import HostIO
from explorer.reference.made_up import MadeUpData

_MOST_BYTES = 256 << 20  # of one array
_MOST_SECONDS = 10
_FURTHEST = 2**52  # as far outside any array as a greater index, and exact in a browser

_Node = tuple[Instruction, Callers]


class IndexValues:
    """For one module. Inside a loop the values are those of its first round."""

    def __init__(self, module: Module, arguments: Sequence[Any], sizes: Mapping[Var, int]) -> None:
        self._module, self.sizes = module, sizes
        self._arguments = {number: value for number, value in enumerate(arguments) if value is not None}
        self._made_up = MadeUpData(module, sizes)

    def origin(self, table: IndexTable) -> str:
        """Where the values come from: "given" or "made up" arguments, or the "module" alone."""
        ops = [op for op, _ in self._needed(table)]
        numbers = [op["number"] for op in ops if op.opcode == "parameter"]
        is_left_out = any(op.opcode == "constant" and op["literal"] is None for op in ops)
        if is_left_out or any(number not in self._arguments for number in numbers):
            return "made up"
        return "given" if self.is_given(table) else "module"

    def is_given(self, table: IndexTable) -> bool:
        """Whether it tells of the user's arguments."""
        return any(op.opcode == "parameter" and op["number"] in self._arguments for op, _ in self._needed(table))

    def is_in_loop(self, table: IndexTable) -> bool:
        op = table.callers[0] if table.callers else table.op
        while (caller := self._callers.get(self._homes[op])) is not None:
            if (op := caller).opcode == "while":
                return True
        return False

    def cost(self, table: IndexTable) -> float:
        """The bytes that working it out would write. There is no telling for a loop."""
        ops = [op for op, _ in self._needed(table)]
        if any(op.opcode in ("while", "conditional", "call") for op in ops):
            return float("inf")
        machine = Evaluator(HostIO(), self.sizes)
        return sum(machine.size(leaf.bytes) for op in ops for leaf in leaves(op.shape))

    def of(self, table: IndexTable) -> Array:
        """Flat, in row-major order."""
        machine, values = _Limited(self.sizes), dict[_Node, Value]()
        with np.errstate(all="ignore"):
            for node in (needed := self._needed(table)):
                op, operands = node[0], [values[x] for x in self._operands(node)]
                if table.is_order and node is needed[-1]:
                    values[node] = _order(machine, op, operands)
                else:
                    values[node] = self._compute(machine, op, operands)
        flat = np.ravel(values[needed[-1]])
        return np.asarray(np.clip(flat.astype(np.float64), -_FURTHEST, _FURTHEST), np.int64)

    def _compute(self, machine: _Limited, op: Instruction, operands: Sequence[Value]) -> Value:
        if op.opcode == "parameter" and op["number"] in self._arguments:
            return _as_arrays(op, op.shape, self._arguments[op["number"]])
        if op.opcode == "parameter" or (op.opcode == "constant" and op["literal"] is None):
            machine.check(op)
            if op.opcode == "parameter":
                return self._made_up.arguments([op])[0]
            return self._made_up.constant(op, left_out_constants(self._module).index(op))
        return machine.execute(op, operands)

    def _needed(self, table: IndexTable) -> list[_Node]:
        return needs_first([self._source(table.op, table.callers)], self._operands)

    def _operands(self, node: _Node) -> list[_Node]:
        return [self._source(x, node[1]) for x in node[0].operands]

    def _source(self, op: Instruction, callers: Callers) -> _Node:
        """Looks through parameters, calls and tuples, so that one element of a loop's state does not need the rest."""
        picks: list[_Node] = []
        while True:
            if op.opcode == "parameter" and (caller := callers[-1] if callers else self._callers.get(self._homes[op])):
                op, callers = _passed(caller, self._homes[op], op), callers[:-1]
            elif op.opcode in ("call", "fusion"):
                op, callers = op.called[0].root, (*callers, op)
            elif op.opcode == "get-tuple-element":
                picks.append((op, callers))
                op = op.operands[0]
            elif op.opcode == "tuple" and picks:
                op = op.operands[picks.pop()[0]["index"]]
            else:
                return picks[0] if picks else (op, callers)

    @cached_property
    def _homes(self) -> dict[Instruction, Computation]:
        return self._module.homes()

    @cached_property
    def _callers(self) -> dict[Computation, Instruction]:
        return {callee: op for op in reversed(self._homes) if op.attributes for callee in op.called}


def _passed(caller: Instruction, callee: Computation, parameter: Instruction) -> Instruction:
    if caller.opcode == "conditional":
        return caller.operands[1 + list(branches(caller)).index(callee)]
    if caller.opcode not in ("call", "fusion", "while"):
        raise HloError(f"{parameter.name} has another value each time that {caller.name} applies {callee.name}")
    passed: Instruction = caller.operands[parameter["number"]]
    return passed


def _as_arrays(parameter: Instruction, shape: ArrayShape | TupleShape, argument: Any) -> Value:
    expected = f"parameter {parameter['number']}, {parameter.name}, is {parameter.shape}"
    try:
        if isinstance(shape, TupleShape):
            return tuple(_as_arrays(parameter, *pair) for pair in zip(shape.elements, argument, strict=True))
        array = np.asarray(as_array(argument), shape.dtype.numpy)
    except (TypeError, ValueError, RuntimeError, OverflowError):
        raise HloError(f"{expected}, but the argument is {describe(argument)}", parameter.span) from None
    if array.ndim != shape.rank or any(isinstance(dim, int) and dim != n for dim, n in zip(shape.dims, array.shape)):
        raise HloError(f"{expected}, but the argument has the shape {list(array.shape)}", parameter.span)
    return array


class _Limited(Evaluator):
    def __init__(self, sizes: Mapping[Var, int]) -> None:
        super().__init__(HostIO(), sizes)
        self._deadline = time.monotonic() + _MOST_SECONDS

    def check(self, op: Instruction) -> None:
        if (size := sum(self.size(leaf.bytes) for leaf in leaves(op.shape))) > _MOST_BYTES:
            raise HloError(f"the indices depend on {op.name}, which at {show_bytes(size)} is too large to work out")
        if time.monotonic() > self._deadline:
            raise HloError(f"the indices take more than {_MOST_SECONDS} s to work out")

    def execute(self, op: Instruction, operands: Sequence[Value]) -> Value:
        self.check(op)
        return super().execute(op, operands)


def _order(machine: Evaluator, op: Instruction, operands: Sequence[Value]) -> Array:
    """A sort carries each element's position along, as one more operand that its comparison ignores."""
    if op.opcode == "topk":
        return arrays_of(machine.execute(op, operands))[1]
    first, comparison = arrays_of(operands[0])[0], op["to_apply"]
    positions: Array = np.broadcast_to(np.indices(first.shape, sparse=True)[sorted_dimension(op)], first.shape)
    numbers = ({"number": 2 * len(operands) + k} for k in range(2))
    ignored = [Instruction("position", "parameter", ArrayShape(S64), (), n, Lineage("position")) for n in numbers]
    instructions, parameters = [*ignored, *comparison.instructions], [*comparison.parameters, *ignored]
    wider = replace(comparison, instructions=instructions, parameters=parameters)
    shape = TupleShape((*leaves(op.shape), ArrayShape(S64, first.shape)))
    carrying = replace(op, shape=shape, attributes={**op.attributes, "to_apply": wider})
    return arrays_of(machine.execute(carrying, [*operands, positions]))[-1]
