"""Runs computations: the table of ops, the order of evaluation and the life of values."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from explorer.base import symbolic
from explorer.base.arrays import Value, arrays_of
from explorer.base.dtypes import Array
from explorer.base.errors import HloError
from explorer.base.symbolic import Var
from explorer.hlo.ir import Computation, Instruction
from explorer.hlo.ops import OPS
from explorer.hlo.shapes import ArrayShape, Shape, leaves, nest
from explorer.reference.host_io import HostIO
from explorer.reference.large import LARGE, by_blocks
from explorer.system.free_memory import check_memory
from explorer.system.interrupts import interruptibly

Function = TypeVar("Function", bound=Callable[..., Any])

SEMANTICS: dict[str, Callable[..., Any]] = {}
"""For each opcode, a function of the evaluator, the instruction and the operands' values. It changes none of them."""

_ELEMENTWISE: set[str] = set()
_KEEPS_A_SCALAR = frozenset(["broadcast", "reshape", "transpose", "bitcast"])
_PASSES_VALUES_ON = frozenset(["parameter", "constant", "tuple", "get-tuple-element", "copy"])
_GIVES_A_VIEW = _PASSES_VALUES_ON | {"broadcast", "transpose", "slice", "reverse", "get-dimension-size"}
_BYTES_READ, _BYTES_MADE = 16, 32  # for each element; no op that was measured took more


def semantics(*opcodes: str) -> Callable[[Function], Function]:
    def enter(function: Function) -> Function:
        SEMANTICS.update(dict.fromkeys(opcodes, function))
        return function

    return enter


def elementwise(*opcodes: str) -> Callable[[Function], Function]:
    """For a function of the instruction and its operands that reads no dimensions, so any arrays will do."""

    def enter(function: Function) -> Function:
        semantics(*opcodes)(lambda _, op, *operands: function(op, *operands))
        _ELEMENTWISE.update(opcodes)
        return function

    return enter


def supports(opcode: str) -> bool:
    """The attributes of an op outside the op table are only text, so it cannot run."""
    return opcode in OPS and (opcode == "parameter" or opcode in SEMANTICS)


class Evaluator:
    """Evaluates instructions for one run. A subclass can watch or change how each is computed."""

    def __init__(self, host_io: HostIO, sizes: Mapping[Var, int]) -> None:
        self.host_io = host_io
        self.sizes = dict(sizes)
        self._last_uses: dict[Computation, list[list[Instruction]]] = {}
        self._is_large: dict[Instruction, bool] = {}
        self._is_elementwise: dict[Computation, bool] = {}

    def dims(self, shape: Shape) -> tuple[int, ...]:
        assert isinstance(shape, ArrayShape)
        return tuple(map(self.size, shape.dims))

    def size(self, dim: symbolic.Dim) -> int:
        try:
            return symbolic.evaluate(dim, self.sizes)
        except KeyError:
            raise HloError(f"no argument determines the size {dim}") from None

    def blank(self, shape: Shape) -> Value:
        """A value that has the shape and takes no memory."""
        return nest(shape, (np.broadcast_to(np.zeros((), leaf.dtype.numpy), self.dims(leaf)) for leaf in leaves(shape)))

    def execute(self, op: Instruction, operands: Sequence[Value]) -> Value:
        if not supports(op.opcode):
            raise HloError(f"the interpreter cannot run {op.opcode}", op.span)
        try:
            if (large := self._is_large.get(op)) is None:
                large = self._is_large[op] = self._takes_room(op)
            result = self._execute_large(op, operands) if large else SEMANTICS[op.opcode](self, op, *operands)
        except HloError as error:
            error.span = error.span or op.span
            raise
        except MemoryError as error:
            raise HloError(f"{op.name} does not fit in memory: {error}", op.span) from None
        return result if isinstance(result, tuple) else np.asarray(result)

    def _takes_room(self, op: Instruction) -> bool:
        if op.opcode in _GIVES_A_VIEW or OPS[op.opcode].category in ("control", "structure", "outside"):
            return False
        return sum(self._working_bytes(op)) > _BYTES_READ * LARGE

    def _working_bytes(self, op: Instruction) -> tuple[int, int]:
        """About what the op takes for its operands and for its result, since NumPy works on whole arrays of f64."""

        def weight(shape: Shape) -> int:
            return sum(self.size(leaf.size) * (1 + leaf.dtype.is_complex) for leaf in leaves(shape))

        if OPS[op.opcode].category in ("movement", "source"):
            return 0, _BYTES_READ * weight(op.shape)
        return _BYTES_READ * sum(weight(x.shape) for x in op.operands), _BYTES_MADE * weight(op.shape)

    def _execute_large(self, op: Instruction, operands: Sequence[Any]) -> Any:
        function, who = partial(SEMANTICS[op.opcode], self, op), f"the interpreter, for {op.name},"
        if op.opcode in _ELEMENTWISE:
            return by_blocks(function, operands, who)
        check_memory(sum(self._working_bytes(op)), who)
        return interruptibly(partial(function, *operands))

    def call(self, computation: Computation, arguments: Sequence[Value]) -> Value:
        return self.walk(computation, arguments, self.execute, computation.root)

    def apply(self, computation: Computation, arguments: Sequence[Array]) -> list[Array]:
        """The results of a computation on scalars, for each element of arrays that broadcast to one shape."""
        dims = np.broadcast_shapes(*(argument.shape for argument in arguments))
        if self.is_elementwise(computation):
            return [np.broadcast_to(x, dims) for x in arrays_of(self.probe(computation, arguments, computation.root))]
        arguments = [np.broadcast_to(argument, dims) for argument in arguments]
        results = [np.empty(dims, shape.dtype.numpy) for shape in leaves(computation.root.shape)]
        for index in np.ndindex(dims):
            scalars = arrays_of(self.call(computation, [np.asarray(argument[index]) for argument in arguments]))
            for result, scalar in zip(results, scalars):
                result[index] = scalar
        return results

    def probe(self, computation: Computation, arguments: Sequence[Value], wanted: Instruction) -> Value:
        """One instruction's value when an elementwise computation runs on whole arrays."""
        return self.walk(computation, arguments, self._execute_on_arrays, wanted)

    def is_elementwise(self, computation: Computation) -> bool:
        """Whether a computation on scalars gives the same when it runs on whole arrays at once."""
        if computation not in self._is_elementwise:
            self._is_elementwise[computation] = all(
                not any(shape.dims for shape in leaves(op.shape))
                and (
                    self.is_elementwise(op.called[0])
                    if op.opcode in ("call", "fusion")
                    else any(op.opcode in kind for kind in (_ELEMENTWISE, _KEEPS_A_SCALAR, _PASSES_VALUES_ON))
                )
                for op in computation.instructions
            )
        return self._is_elementwise[computation]

    def _execute_on_arrays(self, op: Instruction, operands: Sequence[Any]) -> Value:
        if op.opcode in _KEEPS_A_SCALAR:
            return np.asarray(operands[0].view(op.dtype.numpy))
        if op.opcode in ("call", "fusion"):
            return self.probe(op.called[0], operands, op.called[0].root)
        return self.execute(op, operands)

    def walk(
        self,
        computation: Computation,
        arguments: Sequence[Value],
        execute: Callable[[Instruction, Sequence[Value]], Value],
        wanted: Instruction,
    ) -> Value:
        """Each value is dropped after its last use."""
        values = dict(zip(computation.parameters, arguments, strict=True))
        for op, dead in zip(computation.instructions, self._dead_after(computation)):
            if op.opcode != "parameter":
                values[op] = execute(op, [values[operand] for operand in op.operands])
            for finished in dead:
                if finished is not wanted:
                    del values[finished]
        return values[wanted]

    def _dead_after(self, computation: Computation) -> list[list[Instruction]]:
        """For each instruction, the values that no later one reads."""
        if computation not in self._last_uses:
            last = {used: k for k, op in enumerate(computation.instructions) for used in (op, *op.operands)}
            dead: list[list[Instruction]] = [[] for _ in computation.instructions]
            for used, position in last.items():
                dead[position].append(used)
            self._last_uses[computation] = dead
        return self._last_uses[computation]
