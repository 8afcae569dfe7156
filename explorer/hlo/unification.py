"""Expresses every run-time size of a freshly parsed module in the sizes of its entry's parameters.

The shape rules say which sizes must be equal, and each such equation takes one unknown away. What cannot be solved
for stays, and the verifier turns it into a condition that each run checks.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from explorer.base.errors import HloError, Span
from explorer.base.provenance import Lineage
from explorer.base.symbolic import Dim, Expr, Var, bounds, floor_div, substitute, variables
from explorer.base.symbolic.expr import polynomial, terms_of
from explorer.hlo import attributes as kinds
from explorer.hlo.builder import Names
from explorer.hlo.ir import Computation, Instruction, Module
from explorer.hlo.ops import OPS, kind_of
from explorer.hlo.order import callees, needs_first
from explorer.hlo.places import place
from explorer.hlo.rules.check import Fault, Sizes
from explorer.hlo.shapes import Condition, Size, leaves, map_leaves
from explorer.hlo.size_limits import check_dimension, check_product

_MAX_COPIED_INSTRUCTIONS = 200_000
SIZED_BY_DATA = ("set-dimension-size", "dynamic-reshape", "custom-call", "infeed")


def resolve_sizes(module: Module) -> None:
    """Changes the module in place: it is not finished until this is done."""
    originals = _copy_for_each_call(module)
    called = {callee for computation in module.computations for callee in callees(computation)}
    uncalled = [module.entry, *(c for c in module.computations if c not in called and c is not module.entry)]
    given = [size for computation in uncalled for op in computation.parameters for size in _sizes_in(op)]
    solver = _Solver(set(given))
    instructions = module.instructions
    for op in instructions:
        if op.opcode in OPS:
            solver.span = op.span
            with suppress(Fault):  # the verifier reports it
                OPS[op.opcode].infer(op.operands, op.attributes, op.shape, solver)
    solver.finish()
    _settle_open_sizes(module, solver)
    homes = {size: op for op in reversed(instructions) for size in _sizes_in(op)}
    final = _final_sizes(solver, [*given, *reversed(homes)])

    def resolved(dim: Dim) -> Dim:
        return substitute(solver.value(dim), final)

    for op in instructions:
        solver.span = op.span
        _change_sizes(op, resolved)
        for leaf in leaves(op.shape):
            check_product(leaf.dims, op.span)
    for size, op in homes.items():
        _keep_bounds(size, resolved(size.expr), op, module)
    _merge_equal_copies(module, originals)


def _sized_attributes(op: Instruction) -> list[str]:
    return [name for name in op.attributes if kind_of(op.opcode, name) in (kinds.SIZES, kinds.SLICE)]


def _dims_in(op: Instruction) -> Iterator[Dim]:
    for leaf in leaves(op.shape):
        yield from leaf.dims
    for name in _sized_attributes(op):
        for entry in op[name]:
            yield from entry if isinstance(entry, tuple) else (entry,)


def _sizes_in(op: Instruction) -> list[Var]:
    return [size for dim in _dims_in(op) for size in sorted(variables(dim), key=lambda size: size.key)]


def _change_sizes(op: Instruction, change: Callable[[Dim], Dim]) -> None:
    def changed(value: Any) -> Any:
        return tuple(map(changed, value)) if isinstance(value, tuple) else change(value)

    if _sizes_in(op):
        op.shape = map_leaves(op.shape, lambda leaf: replace(leaf, dims=changed(leaf.dims)))
        op.attributes = op.attributes | {name: changed(op[name]) for name in _sized_attributes(op)}


def _change_callees(op: Instruction, change: Callable[[Computation], Computation]) -> None:
    def changed(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(changed, value))
        return change(value) if isinstance(value, Computation) else value

    if op.called:
        op.attributes = {name: changed(value) for name, value in op.attributes.items()}


def _is_named(size: Var) -> bool:
    return isinstance(size, Size) and size.is_named


def _copy_for_each_call(module: Module) -> dict[Computation, Computation]:
    """Give each call of a computation with run-time sizes a copy with sizes of its own. Returns each one's original.

    A name that the entry uses means one size everywhere. Any other belongs to its computation.
    """
    everywhere = {size for op in module.entry.instructions for size in _sizes_in(op) if _is_named(size)}
    sized: dict[Computation, int] = {}  # how many instructions one call of it copies

    def copied_for(computation: Computation) -> int:
        return sum(sized.get(callee, 0) for op in computation.instructions for callee in op.called)

    for computation in module.computations:
        if (below := copied_for(computation)) or any(map(_sizes_in, computation.instructions)):
            sized[computation] = min(below, _MAX_COPIED_INSTRUCTIONS) + len(computation.instructions)
    called = {callee for computation in module.computations for callee in callees(computation)}
    waiting = [c for c in module.computations if c not in called or c is module.entry]
    if sum(map(copied_for, waiting)) > _MAX_COPIED_INSTRUCTIONS:
        raise HloError(f"calls with run-time sizes can expand to at most {_MAX_COPIED_INSTRUCTIONS} instructions")
    originals: dict[Computation, Computation] = {}

    def for_one_call(callee: Computation) -> Computation:
        if callee not in sized:
            return callee
        copy = _copy(callee, everywhere)
        originals[copy] = callee
        waiting.append(copy)
        return copy

    for computation in waiting:
        for op in computation.instructions:
            _change_callees(op, for_one_call)
    position = {computation: k for k, computation in enumerate(module.computations)}
    module.computations = sorted(needs_first(waiting, callees), key=lambda c: position[originals.get(c) or c])
    return originals


def _copy(computation: Computation, kept: set[Var]) -> Computation:
    own = {size for op in computation.instructions for size in _sizes_in(op)} - kept
    fresh = {s: Size(s.name, s.high, is_named=_is_named(s)).expr for s in sorted(own, key=lambda size: size.key)}
    copies: dict[Instruction, Instruction] = {}
    for op in computation.instructions:
        copies[op] = replace(op, operands=tuple(copies[x] for x in op.operands), lineage=Lineage(op.name))
        _change_sizes(copies[op], lambda dim: substitute(dim, fresh))
    root, parameters = copies[computation.root], [copies[op] for op in computation.parameters]
    return replace(computation, instructions=list(copies.values()), root=root, parameters=parameters)


def _merge_equal_copies(module: Module, originals: dict[Computation, Computation]) -> None:
    names = Names()
    names.taken.update(computation.name for computation in module.computations)
    survivors: dict[Computation, Computation] = {}
    by_content: dict[object, Computation] = {}
    named: set[Computation] = set()
    for computation in module.computations:
        for op in computation.instructions:
            _change_callees(op, survivors.__getitem__)
        original = originals.get(computation, computation)
        content = (original, *((*_dims_in(op), *op.called) for op in computation.instructions))
        is_copy = computation in originals
        survivors[computation] = by_content.setdefault(content, computation) if is_copy else computation
        if survivors[computation] is computation and original in named:
            computation.name = names.claim(computation.name)
        named.add(original)
    module.computations = [computation for computation in module.computations if survivors[computation] is computation]


class _Solver(Sizes):
    """Solves equations as they come. The sizes in `given` are those that a run's arguments tell."""

    def __init__(self, given: set[Var]) -> None:
        self.given = given
        self.solution: dict[Var, Dim] = {}
        self.span: Span | None = None  # of the instruction at hand
        self._unsolved: list[Dim] = []

    def value(self, dim: Dim) -> Dim:
        if not isinstance(dim, Expr):
            return dim
        # Each solution on the way is brought up to date, so that a chain of them is followed only once.
        for size in needs_first(self._solved_in(dim), lambda size: self._solved_in(self.solution[size])):
            self.solution[size] = self._substituted(self.solution[size])
        return self._substituted(dim)

    def _solved_in(self, dim: Dim) -> list[Var]:
        return [size for size in variables(dim) if size in self.solution]

    def _substituted(self, dim: Dim) -> Dim:
        check_product([dim], self.span, self.solution)
        return substitute(dim, self.solution)

    def equal(self, a: Dim, b: Dim) -> bool:
        if not self._solve(a - b, may_divide=False):
            self._unsolved.append(a - b)
        return True

    def finish(self) -> None:
        """Try the rest again, now that more is known. Quotients come last, since an exact answer may yet turn up."""
        while self._sweep(may_divide=False) or self._sweep(may_divide=True):
            pass

    def _sweep(self, *, may_divide: bool) -> bool:
        known = len(self.solution)
        self._unsolved = [zero for zero in self._unsolved if not self._solve(zero, may_divide=may_divide)]
        return len(self.solution) > known

    def _solve(self, zero: Dim, *, may_divide: bool) -> bool:
        zero = self.value(zero)
        if not isinstance(zero, Expr):
            return True
        unknown = variables(zero) - self.given
        for size in sorted(unknown or variables(zero), key=lambda size: (not _is_named(size), size.key), reverse=True):
            if not (parts := split_linear(zero, size)):
                continue
            factor, rest = parts if bounds(parts[0])[0] >= 0 else (-parts[0], -parts[1])
            if bounds(factor)[0] < 0:
                continue
            value = floor_div(-rest, factor)
            is_exact = value * factor == -rest
            if unknown:
                is_sound = (is_exact and isinstance(factor, int)) or (may_divide and len(unknown) == 1)
            else:  # a parameter keeps a size of its own, unless another plainly gives it
                is_sound = is_exact and isinstance(factor, int) and bounds(value)[0] >= 0
            if is_sound and bounds(value)[1] >= 0 and bounds(value)[0] <= size.high:
                check_dimension(value, self.span)
                self.solution[size] = value
                return True
        return False


def split_linear(value: Dim, size: Var) -> tuple[Dim, Dim] | None:
    """`factor` and `rest`, both free of `size`, with value == factor*size + rest. None if there are none."""
    terms = terms_of(value)
    factor = polynomial((m[: m.index(size)] + m[m.index(size) + 1 :], c) for m, c in terms if size in m)
    rest = polynomial((m, c) for m, c in terms if size not in m)
    return None if factor == 0 or size in variables(factor) | variables(rest) else (factor, rest)


def _settle_open_sizes(module: Module, solver: _Solver) -> None:
    """A `<=N` that nothing determines is N, as in XLA, unless data decides it. Any other such size is a problem."""
    live = set(needs_first([module.entry], callees))
    excused: set[Var] = set()
    everything = [(op, c in live) for c in module.computations for op in c.instructions]
    for op, is_live in sorted(everything, key=lambda pair: pair[0].opcode == "parameter"):
        for written in _sizes_in(op):
            open_sizes = variables(solver.value(written.expr)) - solver.given - excused
            is_bounded = math.isfinite(written.high)
            if open_sizes and is_bounded and op.opcode in OPS and op.opcode not in SIZED_BY_DATA:
                solver.equal(written.expr, int(written.high))
                solver.finish()
            elif open_sizes:
                excused |= open_sizes
                if is_live and not is_bounded:
                    module.problems.append(_undetermined(op, written, module))


def _undetermined(op: Instruction, size: Var, module: Module) -> HloError:
    known = [s.name for parameter in module.entry.parameters for s in _sizes_in(parameter) if _is_named(s)]
    if _is_named(size):
        hint = f"The parameters have: {', '.join(dict.fromkeys(known))}." if known else "Use it in a parameter's shape."
        return HloError(f"no parameter or operand determines the size {size}", place(op, "shape"), hint)
    hint = "Give it a name, here and in the parameter that it comes from, as in: f32[n,128]"
    hint = f"Write the name of a parameter's size in its place, such as {known[0]}." if known else hint
    return HloError(f"no operand determines the ? in the shape of {op.name}", place(op, "shape"), hint)


def _final_sizes(solver: _Solver, sizes: list[Var]) -> dict[Var, Dim]:
    """A new size for each that is left, with a name of its own and the tightest bound of all that it stands for."""
    highs: dict[Var, float] = {}
    for size in sizes:
        value = solver.value(size.expr)
        if isinstance(value, Expr) and isinstance(value.atom, Var):
            highs[value.atom] = min(highs.get(value.atom, math.inf), size.high)
    taken = {size.name for size in sizes}
    spare = (name for k in itertools.count() if (name := f"size{k}") not in taken)
    return {
        size: Size(size.name if _is_named(size) else next(spare), high, is_named=_is_named(size)).expr
        for size, high in highs.items()
    }


def _keep_bounds(size: Var, value: Dim, op: Instruction, module: Module) -> None:
    if bounds(value)[0] > size.high:
        module.problems.append(HloError(f"{op.name} has a size of {value}, over its bound", place(op, "shape")))
    elif bounds(value)[1] > size.high:
        Condition(value, int(size.high), False, op.name, place(op, "shape")).attach()
