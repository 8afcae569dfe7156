"""One wide operand has widened a narrow model, from there on."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from explorer.answers.findings.claim import Claim
from explorer.answers.findings.context import RuleContext
from explorer.answers.findings.value_flow import FlowValue, ValueFlow, buffers_of, flow_of
from explorer.base.dtypes import DType
from explorer.hlo.argument_names import argument_name
from explorer.hlo.layouts import is_scheduled
from explorer.hlo.metadata import op_name

_GAIN = 0.45  # half the bytes, and products at twice the rate
_MOST_STEPS_BACK = 12
_TAKING = ("slice", "dynamic-slice", "gather")


class _Widening(NamedTuple):
    """The first op that takes a widened value. Of two, the lesser is the cause of what they lead to."""

    is_asked_for: bool  # with `astype`, and not by the rules of promotion
    order: int
    op: FlowValue
    narrow: FlowValue
    wide: FlowValue | None  # the operand that forced it

    @property
    def is_by_a_detail(self) -> bool:
        """A scale, a bias or a table, and not an array as large, such as an optimiser's state."""
        return self.wide is not None and not self.op.is_product and self.wide.source.size < self.op.size


def promotion(context: RuleContext) -> Iterator[Claim]:
    flow = flow_of(context)
    widened = _widened(flow, is_scheduled(context.input.module))
    causes = _causes(flow, widened) if widened else {}
    effects = defaultdict[_Widening, list[FlowValue]](list)
    for value, meeting in causes.items():
        effects[meeting].append(value)
    for meeting, values in effects.items():
        has_stack = any(map(flow.expression, (meeting.op.op, *meeting.op.around.callers)))
        if not has_stack and not (meeting.wide and _is_argument(meeting.wide)):
            continue  # with no stacks, `astype` looks the same
        products = [value for value in values if value.is_product and _was_meant_narrow(value, causes, widened)]
        stays_wide = meeting.is_by_a_detail and any(_is_kept(value, meeting) for value in values)
        if products or stays_wide:
            yield _claim(context, meeting, values)


def _widened(flow: ValueFlow, is_optimised: bool) -> dict[FlowValue, bool]:
    """The converts from a narrow float to a wider one, and whether each is a part of the expression that reads it."""
    found = {}
    for value in flow.values:
        if value.opcode == "convert" and _is_narrower(value.operands[0].dtype, value.dtype):
            # XLA's own, for a machine with no arithmetic in that type, bear no name or that of their op.
            if is_optimised and not op_name(value.op).endswith("convert_element_type"):
                continue
            own = flow.expression(value.op)
            found[value] = any(flow.expression(user.op) == own for user in value.users)
    return found


def _is_narrower(first: DType, second: DType) -> bool:
    """JAX never promotes a float of 8 bits or fewer."""
    return first.is_float and second.is_float and 16 <= first.bits < second.bits


def _causes(flow: ValueFlow, widened: Mapping[FlowValue, bool]) -> dict[FlowValue, _Widening]:
    """For each value that is wide because a narrow one was widened."""
    causes: dict[FlowValue, _Widening] = {}
    for order, value in enumerate(flow.values):
        if not value.dtype.is_float or value.opcode in ("convert", "while") or value.source in widened:
            continue
        inputs = value.inputs
        found = [causes[x] for x in inputs if x in causes and x.dtype is value.dtype]
        if fresh := [x.source for x in inputs if x.source in widened and x.dtype is value.dtype]:
            others = [x for x in inputs if x.dtype is value.dtype and x.source not in widened and x not in causes]
            is_forced = bool(others) and widened[fresh[0]] and value.opcode != "reduce"
            if is_forced or not found:
                found.append(_Widening(not is_forced, order, value, fresh[0], others[0] if is_forced else None))
        if found:
            causes[value] = min(found, key=lambda meeting: meeting[:2])
    return causes


def _was_meant_narrow(
    product: FlowValue, causes: Mapping[FlowValue, _Widening], widened: Mapping[FlowValue, bool]
) -> bool:
    """A product with a wide weight, or with an operand that the user widened, is wide on purpose."""
    if product.is_backward:  # the gradient of a product that sums in a wider type is wide too
        return False
    left, right = factors = product.operands[:2]
    forced = [widened.get(x.source) for x in factors]
    if False in forced or all(forced):
        return False
    wide = [x for x in factors if x.source not in widened]
    if any(_is_argument(x) for x in wide) and not (wide == [left] and _is_argument(right.source.operands[0])):
        return False
    return any(forced) or causes[product].is_by_a_detail


def _is_kept(value: FlowValue, meeting: _Widening) -> bool:
    return value.escapes and value.size >= meeting.op.size


def _origin(value: FlowValue) -> FlowValue:
    """What it is a part of, or what it is when a loop starts."""
    for _ in range(_MOST_STEPS_BACK):
        value = value.source
        if value.opcode in _TAKING:
            value = value.operands[0]
        elif isinstance(value.behind, FlowValue):
            value = value.behind
    return value


def _is_argument(value: FlowValue) -> bool:
    return (origin := _origin(value)).opcode == "parameter" and not origin.around.callers


def _claim(context: RuleContext, meeting: _Widening, values: Sequence[FlowValue]) -> Claim:
    flow, narrow, wide = flow_of(context), meeting.narrow.operands[0].dtype, meeting.narrow.dtype
    products = [value for value in values if value.is_product]
    effect = f"{'the products' if products else 'the arrays'} after it are in {wide} too"
    name = f"jnp.{narrow.numpy.name}"
    if meeting.wide is None:
        summary = f"A value is widened from {narrow} to {wide} and never narrowed again, so {effect}."
        remedy = f"Where the wide part ends, add `.astype({name})`."
    else:
        summary = f"{_in_words(flow, meeting.wide, meeting.op)} widens a value from {narrow}, so {effect}."
        remedy = (
            f"Make that operand {narrow}, with `dtype={name}` or `.astype({name})`, or as a Python number. If this "
            "step needs the digits, narrow its result instead."
        )
    is_no_gain_here = narrow.bits == 16 and context.time.rates.is_cpu
    stored = [] if is_no_gain_here else buffers_of(context, values)
    return Claim(
        source=flow.line(meeting.op if meeting.wide else meeting.narrow),
        summary=summary,
        remedy=remedy,
        evidence=[value.op for value in (meeting.op, meeting.narrow, *products)],
        faster=dict.fromkeys(flow.compiled(values), _GAIN),
        smaller={buffer: buffer.bytes // 2 for buffer in stored},
        only_on="a GPU or TPU" if is_no_gain_here else "",
    )


def _in_words(flow: ValueFlow, wide: FlowValue, reader: FlowValue) -> str:
    origin = _origin(wide)
    if _is_argument(origin):
        return f"The {wide.dtype} argument `{argument_name(origin.op)}`"
    if (line := flow.line(origin)) and line != flow.line(reader) and origin.opcode != "constant":
        return f"An {wide.dtype} array from {line}"
    if origin.opcode == "constant" and wide.source.opcode == "get-tuple-element":
        return f"A loop's state that starts as {wide.dtype}"
    return f"An {wide.dtype} {'constant' if origin.opcode == 'constant' else 'operand'}"
