"""The offset of each store in a kernel's loops, solved for the loops' counters.

A solution is only a candidate. It counts for an element if, put back into the loops, it passes their bounds and
conditions and gives that element's offset.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from explorer.base.errors import HloError
from explorer.base.symbolic import Atom, Binary, Dim, Expr, Var, substitute, variables
from explorer.base.symbolic.terms import Term, encode
from explorer.compiler.loops import ir
from explorer.compiler.lower.host import Lowered
from explorer.compiler.plan.sequence import RunKernel, all_steps
from explorer.record.stores import PARALLEL, LoopCounter, StoreSite


class _StoreInLoops(NamedTuple):
    store: ir.Node
    loops: tuple[ir.For, ...]
    sides: tuple[tuple[ir.Value, bool], ...]
    is_in_while: bool


def store_sites(lower: Callable[[], Lowered], kernel: str, output: int, sizes: Mapping[Var, int]) -> list[StoreSite]:
    """The last comes first, since it has the last word. Raises HloError with the reason where it cannot be told."""
    lowered = lower()
    steps = (step for step in all_steps(lowered.plan.program.steps) if isinstance(step, RunKernel))
    if not (step := next((step for step in steps if step.fusion.name == kernel), None)):
        raise HloError("its kernel never runs")
    places, tensor = lowered.plan.places, step.writes[output]
    parameter = list(dict.fromkeys(places[each] for each in (*step.reads, *step.writes))).index(places[tensor])
    sites = [
        site
        for function, name in lowered.kernels.items()
        if name == kernel
        for place in _stores(function.body, function.parameters[parameter], _StoreInLoops(ir.Barrier(), (), (), False))
        for site in _solved(place, sizes, 1 + tensor.shape.dtype.is_complex)
    ]
    if not sites:
        raise HloError("a library writes it")
    return sites[::-1]


def _stores(block: ir.Block, array: ir.Value, around: _StoreInLoops) -> Iterator[_StoreInLoops]:
    for node in block.nodes:
        if isinstance(node, ir.Store | ir.Atomic) and node.args[0] is array:
            yield around._replace(store=node)
        elif isinstance(node, ir.Call | ir.Buffer) and array in node.args:
            raise HloError("a library writes it" if isinstance(node, ir.Call) else "it is written under another type")
        elif isinstance(node, ir.For):
            yield from _stores(node.body, array, around._replace(loops=(*around.loops, node)))
        elif isinstance(node, ir.If):
            for side, holds in ((node.then, True), (node.otherwise, False)):
                yield from _stores(side, array, around._replace(sides=(*around.sides, (node.args[0], holds))))
        else:
            for inner in node.blocks:
                yield from _stores(inner, array, around._replace(is_in_while=True))


def _solved(place: _StoreInLoops, sizes: Mapping[Var, int], parts: int) -> Iterator[StoreSite]:
    store, loops = place.store, place.loops
    numbers = {loop.var: k for k, loop in enumerate(loops)}

    def known(dim: Dim) -> Dim:
        if not variables(dim := substitute(dim, sizes)) <= numbers.keys():
            raise HloError("where its kernel stores depends on the data")
        return dim

    def term(dim: Dim) -> Term:
        return encode(known(dim), lambda var: ("var", numbers[var]))

    def truth(value: ir.Value) -> Term:
        """Above 0 where it holds."""
        match value:
            case ir.Const() if value.value.ndim == 0:
                return int(value.value)
            case ir.Prim(op="lt"):
                return term(_expression(value.args[1]) - _expression(value.args[0]))
            case ir.Prim(op="not"):
                return _negated(truth(value.args[0]))
            case ir.Prim(op="and" | "or"):
                return "min" if value.op == "and" else "max", truth(value.args[0]), truth(value.args[1])
        raise HloError("whether its kernel stores depends on the data")

    if isinstance(store, ir.Atomic):
        raise HloError("threads update it with atomic operations, in an order that only a run decides")
    offset = known(_expression(store.args[1]))
    if place.is_in_while or store.args[2].type.lanes > 1:
        raise HloError("its kernel stores whole vectors, or in a loop that the data ends")
    if parts == 2 and offset % 2 == 1:
        return
    conditions = [truth(value) if holds else _negated(truth(value)) for value, holds in place.sides]
    conditions += map(truth, store.args[3:])
    position = Var("position")
    solution = _solve(offset // parts, position.expr)
    # A serial loop that the offset does not depend on stores again in each step, or only in its first or its last.
    free = [loop for loop in loops if loop.var not in solution and loop.kind not in PARALLEL]
    for is_last in (False, True)[: 1 + bool(free and conditions)]:
        values: dict[Var, Dim] = {}
        for loop in loops:
            last = substitute(known(loop.extent), values) - 1 if is_last and loop in free else 0
            values[loop.var] = solution.get(loop.var, last)
        counters = [
            LoopCounter(loop.var.name, loop.kind, encode(values[loop.var], lambda _: ("var", 0)), term(loop.extent))
            for loop in loops
        ]
        yield StoreSite(counters, term(offset // parts), conditions)


def _negated(truth: Term) -> Term:
    return "+", ("*", truth, -1), 1


def _expression(value: ir.Value) -> Dim:
    if isinstance(value, ir.Const) and value.dtype.is_integer and value.value.ndim == 0:
        return int(value.value)
    if not isinstance(value, ir.Index):
        raise HloError("where its kernel stores depends on the data")
    return value.expr


def _solve(offset: Dim, position: Dim) -> dict[Var, Dim]:
    """Reads the offset as a number whose digits are counters, or quotients and remainders of sums of counters."""
    solution: dict[Var, Dim] = {}
    equations = [(offset, position)]
    while equations:
        wholes: defaultdict[Dim, Dim] = defaultdict(int)
        for left, right in equations:
            for atom, digit in _digits(substitute(left, solution), right, position):
                whole, weight = _part_of(atom)
                wholes[whole] += digit * weight
        equations = []
        for whole, value in wholes.items():
            if isinstance(whole, Expr) and isinstance(whole.atom, Var):
                solution[whole.atom] = value
            elif not (isinstance(whole, Expr) and whole.atom):
                equations.append((whole, value))
    return solution


def _digits(number: Dim, value: Dim, position: Dim) -> Sequence[tuple[Atom, Dim]]:
    if not isinstance(number, Expr):
        return []
    unknown = {atoms: c for atoms, c in number.terms.items() if atoms[0].variables - variables(position)}
    rest = value - (number - Expr(unknown, 0) if unknown else number)
    digits = []
    for atoms, weight in sorted(unknown.items(), key=lambda term: -term[1]):
        if len(atoms) == 1 and weight > 0:
            digits.append((atoms[0], rest // weight))
            rest %= weight
    return digits


def _part_of(atom: Atom) -> tuple[Dim, int]:
    """(x // 4) % 8 is the digit of x that weighs 4."""
    if isinstance(atom, Binary) and atom.op in ("//", "%") and isinstance(atom.right, int):
        inner = atom.left.atom if isinstance(atom.left, Expr) else None
        whole, weight = _part_of(inner) if inner else (atom.left, 1)
        return whole, weight * (atom.right if atom.op == "//" else 1)
    return atom.expr, 1
