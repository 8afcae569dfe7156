"""Finds a module's run-time sizes from the shapes of its arguments, and checks all that the module assumes of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from explorer.base.errors import HloError
from explorer.base.symbolic import Dim, Var, evaluate, substitute, variables
from explorer.base.units import counted
from explorer.hlo.ir import Instruction, Module
from explorer.hlo.order import callees, needs_first
from explorer.hlo.places import place
from explorer.hlo.shapes import ArrayShape, Condition, Shape, Size, leaves
from explorer.hlo.unification import SIZED_BY_DATA, split_linear


def _variables_in(shape: Shape) -> list[Var]:
    return [var for leaf in leaves(shape) for dim in leaf.dims for var in sorted(variables(dim), key=lambda v: v.key)]


def size_variables(module: Module) -> list[Var]:
    """The sizes that a run must be told, in the order of the parameters. Refuses a size that depends on data."""
    given = dict.fromkeys(var for op in module.entry.parameters for var in _variables_in(op.shape))
    for computation in needs_first([module.entry], callees):
        for op in computation.instructions:
            if op.opcode in SIZED_BY_DATA and any(var not in given for var in _variables_in(op.shape)):
                hint = "To run, every size must follow from the shapes of the parameters."
                raise HloError(f"the size of {op.name} depends on data", place(op, "shape"), hint)
    return list(given)


@dataclass(frozen=True, slots=True)
class _Argument:
    parameter: Instruction
    leaf: ArrayShape
    dims: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.parameter.name} has the shape {list(self.dims)}"

    def mismatch(self, reason: str = "") -> HloError:
        op = self.parameter
        leaf = f"{self.leaf.dtype}[{self.leaf.written}]" if self.leaf.written else self.leaf
        wanted = f"{'is' if op.shape is self.leaf else 'holds'} {leaf}"
        cause = f"parameter {op['number']}, {op.name}, {wanted}, but the argument has the shape {list(self.dims)}"
        return HloError(cause, place(op, "shape"), reason)


def bind_sizes(module: Module, shapes: Sequence[tuple[int, ...]]) -> dict[Var, int]:
    """The value of each size, given the shapes of the leaves of the entry's parameters, depth first."""
    slots = [(op, leaf) for op in module.entry.parameters for leaf in leaves(op.shape)]
    if len(slots) != len(shapes):
        raise HloError(f"the parameters of {module.name} hold {counted(len(slots), 'array')}, not {len(shapes)}")
    arguments = [_Argument(op, leaf, tuple(dims)) for (op, leaf), dims in zip(slots, shapes) if leaf.dims != dims]
    for argument in arguments:
        if len(argument.dims) != argument.leaf.rank:
            raise argument.mismatch()
    values, sources = _solve(arguments)
    for argument in arguments:
        for d, (dim, actual) in enumerate(zip(argument.leaf.dims, argument.dims)):
            if evaluate(dim, values) != actual:
                raise argument.mismatch(_explain(d, dim, values, sources) if argument.leaf.written else "")
    for size in values:
        for condition in size.conditions.values() if isinstance(size, Size) else ():
            _check(condition, values, sources)
    return values


def _solve(arguments: list[_Argument]) -> tuple[dict[Var, int], dict[Var, _Argument]]:
    values: dict[Var, int] = {}
    sources: dict[Var, _Argument] = {}
    waiting = [(a, d) for a in arguments for d, dim in enumerate(a.leaf.dims) if not isinstance(dim, int)]
    # A dimension that is one size alone is the plainest witness, so it speaks first.
    waiting.sort(key=lambda pair: getattr(pair[0].leaf.dims[pair[1]], "atom", None) is None)
    while waiting:
        left = []
        for argument, d in waiting:
            dim = substitute(argument.leaf.dims[d], values)
            unknown = list(variables(dim))
            parts = split_linear(dim, unknown[0]) if len(unknown) == 1 else None
            if parts:
                size, (factor, rest) = unknown[0], (evaluate(part, {}) for part in parts)
                value, remainder = divmod(argument.dims[d] - rest, factor)
                if remainder or value < 0:
                    raise argument.mismatch(f"No whole {size} of 0 or more makes {dim} equal to {argument.dims[d]}.")
                if value > size.high:
                    greatest = evaluate(dim, {size: int(size.high)})
                    raise argument.mismatch(f"Dimension {d} can be at most {greatest}.")
                values[size], sources[size] = value, argument
            elif variables(argument.leaf.dims[d]) - values.keys():
                left.append((argument, d))
        if len(left) == len(waiting):
            argument, d = left[0]
            hint = "Each size needs a dimension of some parameter that gives it alone, such as n or 2*n+1."
            cause = f"the arguments do not tell the sizes in {argument.leaf.dims[d]}"
            raise HloError(cause, place(argument.parameter, "shape"), hint)
        waiting = left
    return values, sources


def _witnesses(sizes: frozenset[Var], values: dict[Var, int], sources: dict[Var, _Argument]) -> str:
    return "; ".join(f"{size} is {values[size]}, since {sources[size]}" for size in values if size in sizes)


def _explain(d: int, dim: Dim, values: dict[Var, int], sources: dict[Var, _Argument]) -> str:
    if isinstance(dim, int):
        return f"Dimension {d} must be {dim}."
    return f"Dimension {d} must be {dim}, and {_witnesses(variables(dim), values, sources)}."


def _check(condition: Condition, values: dict[Var, int], sources: dict[Var, _Argument]) -> None:
    sizes = variables(condition.left) | variables(condition.right)
    if not sizes <= values.keys():
        return  # it is about a size that data decides, which `size_variables` refuses
    left, right = evaluate(condition.left, values), evaluate(condition.right, values)
    if left > right or (condition.is_equality and left != right):
        relation = f"{condition.left} {'==' if condition.is_equality else '<='} {condition.right}"
        cause = f"{condition.subject} needs {relation}, but {_witnesses(sizes, values, sources)}"
        raise HloError(cause, condition.span)
