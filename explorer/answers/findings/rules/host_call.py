"""A loop calls Python in each of its steps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from explorer.answers.findings.claim import Claim
from explorer.answers.findings.context import RuleContext
from explorer.answers.findings.value_flow import FlowValue, flow_of
from explorer.hlo.python_callbacks import gives_nothing, is_callback, kind_of

_LEAST_CALLS = 8
_LEAST_SHARE = 0.01  # what the Python itself takes is not known, and comes on top
_TO_REPORT = (
    "Return the values from the loop, as the second result of `lax.scan` or in its state, and pass them to Python "
    "once after it. To see progress, call under `lax.cond(step % 100 == 0, ...)`."
)
_TO_COMPUTE = (
    "Write that function with `jax.numpy`. If the steps do not depend on each other, call it once on all their data; "
    'under `vmap`, that is `vmap_method="expand_dims"`.'
)


def host_call(context: RuleContext) -> Iterator[Claim]:
    flow, by_line = flow_of(context), defaultdict(list)
    for value in flow.values:
        if is_callback(value.op) and not _is_conditional(value):
            by_line[flow.line(value) or value].append(value)
    for calls in by_line.values():
        if how_often := _how_often(context, calls):
            op, kind = calls[0].op, kind_of(calls[0].op)
            yield Claim(
                source=flow.line(calls[0]),
                summary=f"The program waits for Python {how_often}, to run {kind}.",
                remedy=_TO_REPORT if gives_nothing(op) else _TO_COMPUTE,
                evidence=[call.op for call in calls],
                faster=dict.fromkeys(flow.compiled(calls), 1.0),
                least_share=_LEAST_SHARE,
            )


def _is_conditional(call: FlowValue) -> bool:
    """Whether a branch stands between it and the nearest loop, so that the data decide how often it is made."""
    around = (op.opcode for op in call.around.callers if op.opcode in ("while", "conditional"))
    return next(around, "") == "conditional"


def _how_often(context: RuleContext, calls: Sequence[FlowValue]) -> str:
    """Empty if it is seldom. A loop of Python's, or `vmap`, makes one op for each call."""
    loops = {op for call in calls for op in call.around.callers if op.opcode == "while"}
    if any(context.input.costs.trips(loop) is None for loop in loops):
        return "in each step of a loop whose length the data decide"
    count = sum(call.around.runs for call in calls)
    return f"{count:,} times in one run" if count >= _LEAST_CALLS else ""
