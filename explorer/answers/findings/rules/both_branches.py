"""`vmap` has made a `cond` or a `switch` into a select, so every example takes every branch."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from explorer.answers.findings.claim import Claim
from explorer.answers.findings.context import RuleContext
from explorer.answers.findings.value_flow import REARRANGING, FlowValue, ValueFlow, buffers_of, flow_of
from explorer.base.dtypes import PRED
from explorer.base.graphs import reachable
from explorer.hlo.costs.arithmetic import is_elementwise
from explorer.hlo.metadata import op_name
from explorer.record.attribution.shares import FUNCTIONS

_TESTS = {"EQ": operator.eq, "NE": operator.ne, "LT": operator.lt}
_COSTLY = ("while", "sort", "fft", "custom-call", "cholesky", "triangular-solve", "reduce-window")
_LEAST_OPS = 24  # of arithmetic in branches that have nothing costly. Fewer are done as fast as the data are read
_OPS_A_FUNCTION = 10  # such as exp
_GAIN_UNDER_GRAD = 0.5  # a branch that is kept must still fill in the other's residuals
_MOST_BRANCHES = 1000
_LAUNCHES_A_STEP = 4  # of a loop over the examples: to slice, to test, to branch and to store

_Needs: TypeAlias = Mapping[FlowValue, frozenset[int]]
"""By the index of each cond, the branches for which a value is needed. Empty if it is needed whatever they are."""


class _Choice(NamedTuple):
    number: FlowValue  # of the branch, for each example
    branches: int
    if_true: frozenset[int]


def both_branches(context: RuleContext) -> Iterator[Claim]:
    flow = flow_of(context)
    choices = batched_choices(flow)
    branches = {choice.number: choice.branches for choice in choices.values()}
    idle: defaultdict[FlowValue, dict[FlowValue, float]] = defaultdict(dict)
    for value, needs in _needs(flow, choices).items():
        for number, taken in needs.items():
            if not _is_before(flow, value, number):
                idle[number][value] = 1 - len(taken) / branches[number]
    for number, parts in idle.items():
        costly = [value for value in parts if value.is_product or value.opcode in _COSTLY]
        if not costly and sum(map(_arithmetic, parts)) < _LEAST_OPS:
            continue
        parts |= _in_loops(flow, parts)
        gain = _GAIN_UNDER_GRAD if any(value.is_backward for value in costly) else 1
        count = branches[number]
        what = "both branches of a `cond`" if count == 2 else f"all {count} branches of a `switch`"
        selects = [select for select, choice in choices.items() if choice.number is number]
        copies = _copies_for_each(parts, number) if gain == 1 else ()
        stored = [buffer for buffer in buffers_of(context, copies) if buffer.role == "temporary"]
        if stored:
            what += f", with its own copy of an array that they share, as {max(stored, key=lambda b: b.bytes).shape}"
        # Elementwise ops get slower in a loop, whose small steps each run on one thread.
        in_a_loop = "use `lax.map` instead of `vmap`, which keeps the branches, or " * bool(costly)
        yield Claim(
            source=flow.line(number),
            summary=f"Under `vmap`, each of {number.size:,} examples computes {what}; the saving depends on the data, "
            "and is given for branches that are taken equally often.",
            remedy="If all examples take one branch, pass the condition unbatched (`in_axes=None`). Otherwise "
            f"{in_a_loop}group the examples by branch.",
            evidence=[value.op for value in (*costly, *selects)],
            faster={op: gain * part for value, part in parts.items() for op in flow.compiled([value])},
            smaller={buffer: buffer.bytes for buffer in stored},
            instead=context.time.estimate(launches=number.size * number.around.runs * _LAUNCHES_A_STEP),
        )


def _arithmetic(value: FlowValue) -> int:
    return _OPS_A_FUNCTION if value.opcode in FUNCTIONS else is_elementwise(value.op)


def _copies_for_each(values: Iterable[FlowValue], number: FlowValue) -> Iterable[FlowValue]:
    """JAX repeats the branches' weights for each example."""
    repeats = [x for x in values if len(x.source.dims) > 1 and x.source.size * number.size <= x.size]
    return reachable(repeats, lambda value: [x for x in value.users if x.opcode in (*REARRANGING, "slice")])


def batched_choices(flow: ValueFlow) -> dict[FlowValue, _Choice]:
    """JAX numbers the branch by converting a `cond`'s predicate or clamping a `switch`'s index, and selects on that."""
    found = {}
    for select in flow.values:
        if select.opcode != "select" or (test := select.operands[0].source).opcode != "compare":
            continue
        number, bound = test.operands[0].source, _integer(test.operands[1])
        if number.opcode == "clamp" and number.operands[1].opcode == "broadcast":  # again, as for a gradient
            number = number.operands[1].source
        if number.opcode == "convert" and number.operands[0].dtype is PRED:
            branches = 2
        elif number.opcode == "clamp" and _integer(number.operands[0]) == 0:
            branches = (_integer(number.operands[2]) or 0) + 1
        else:
            continue
        holds = _TESTS.get(test.op["direction"])
        if op_name(select.op):
            is_jaxs_own = "vmap(" in select.name and "jit(_where)" not in select.name.rpartition("vmap(")[2]
        else:  # `jnp.where` is a call, which the test stands outside
            is_jaxs_own = select.around.callers == test.around.callers
        if holds and bound is not None and is_jaxs_own and 1 < branches <= _MOST_BRANCHES and number.size > 1:
            found[select] = _Choice(number, branches, frozenset(k for k in range(branches) if holds(k, bound)))
    return found


def _integer(value: FlowValue) -> int | None:
    constant = value.source
    literal = constant.op["literal"] if constant.opcode == "constant" else None
    return int(literal.item()) if literal is not None and constant.size == 1 and constant.dtype.is_integer else None


def _needs(flow: ValueFlow, choices: Mapping[FlowValue, _Choice]) -> dict[FlowValue, _Needs]:
    """Going back from the results, of the values that only some branches need."""
    found: dict[FlowValue, _Needs] = {}
    for value in reversed(flow.values) if choices else ():
        if value not in found and not value.escapes:  # nothing reads it
            continue
        own = found[value] = {} if value.escapes else found[value]
        for place, operand in enumerate(value.operands):
            needs = own
            if place and (choice := choices.get(value)):
                taken = own.get(choice.number, frozenset(range(choice.branches)))
                needs = {**own, choice.number: taken & choice.if_true if place == 1 else taken - choice.if_true}
            if (others := found.get(operand)) is not None:
                needs = {number: taken | others[number] for number, taken in needs.items() if number in others}
            found[operand] = needs
    return {value: needs for value, needs in found.items() if needs}


def _is_before(flow: ValueFlow, value: FlowValue, number: FlowValue) -> bool:
    """Whether the user's code computes it before the cond. JAX ends the stacks of a branch's ops at the branch."""
    for own, conds in zip(*(reversed(flow.stack(each)) for each in (value, number))):
        if own != conds:
            return bool(own.function) and own.function == conds.function
    return False


def _in_loops(flow: ValueFlow, parts: Mapping[FlowValue, float]) -> dict[FlowValue, float]:
    loops = {(value.op, *value.around.callers): part for value, part in parts.items() if value.opcode == "while"}
    return {
        value: loops[value.around.callers[depth:]]
        for value in (flow.values if loops else ())
        for depth in range(len(value.around.callers))
        if value.around.callers[depth:] in loops
    }
