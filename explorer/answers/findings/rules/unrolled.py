"""A loop of Python's has written one body into the program many times, and each copy is compiled."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from functools import reduce
from operator import or_
from typing import TypeAlias

from explorer.answers.findings.claim import Claim
from explorer.answers.findings.compile_time import SECONDS_AN_OP, kernel_seconds, whole_seconds
from explorer.answers.findings.context import RuleContext
from explorer.answers.findings.value_flow import REARRANGING, FlowValue, ValueFlow, flow_of
from explorer.hlo.metadata import Frame
from explorer.hlo.python_callbacks import is_callback
from explorer.record.python.source import has_source
from explorer.record.python.traced_stacks import Stack
from explorer.record.python.user_lines import user_lines
from explorer.record.record import Record

_LEAST_REPEATS = 8
_MANY_REPEATS = 32  # from here on it is told however quickly it compiles, since a larger body or length will not
_MOST_LOOPS = 8
_NO_WORK = ("parameter", "constant", "get-tuple-element")
_MOVING = (*REARRANGING, "slice", "concatenate", "convert")
_LOOP = re.compile(r"\s*(for|while)\b")
_COMPREHENSION = re.compile(r"\bfor\b.*\bin\b")
_TO_SCAN = (
    "Use `lax.scan` or `lax.fori_loop`, which compile the body once. What differs between the steps, such as each "
    "layer's weights, is stacked and scanned over."
)
_TO_MAP = "The steps do not depend on each other, so stack what differs between them, and use `jax.vmap` or `lax.map`."

_Copies: TypeAlias = list[FlowValue]
"""What one op of the body became in each step."""


def unrolled(context: RuleContext) -> Iterator[Claim]:
    flow = flow_of(context)
    all_copies = _copies(context, flow)
    if not any(len(copies) >= _LEAST_REPEATS for copies in all_copies):
        return
    of_kernels = kernel_seconds(context.record)
    scale = context.compile_seconds / whole_seconds(context.record)
    loops = sorted(_loops(context.record, flow, all_copies), key=lambda loop: -sum(map(len, loop[1])))
    for source, body in loops[:_MOST_LOOPS]:
        [(repeats, _)] = Counter(map(len, body)).most_common(1)
        work = [copies for copies in body if copies[0].opcode not in _MOVING and len(copies) >= repeats]
        if repeats < _LEAST_REPEATS or not work:
            continue
        heaviest = max(work, key=lambda copies: (copies[0].is_product, copies[0].size, -len(copies)))
        if is_callback(heaviest[0].op):  # `vmap` repeats it, and `host-call` says so
            continue
        is_doubtful = not source or _is_over_leaves(body, heaviest)
        if is_doubtful and _longest_chain(flow, heaviest) < _LEAST_REPEATS // 2:
            continue
        seconds = 0.0
        for copies in body:
            kernels = [of_kernels.get(op, 0) for op in flow.compiled(copies)]
            written = len({value.op for value in copies})  # a jitted helper's ops stand once for all its calls
            seconds += (written - 1) * SECONDS_AN_OP + sum(kernels) - max(kernels, default=0)
        yield Claim(
            source=source,
            summary=f"One body is written out {'' if source else 'about '}{repeats:,} times, as a loop in Python does, "
            f"and that makes {sum(map(len, body)):,} ops to compile.",
            remedy=_TO_SCAN if _steps_depend(flow, body) else _TO_MAP,
            evidence=[value.op for value in heaviest],
            compile_seconds=seconds * scale,
            recurs=repeats >= _MANY_REPEATS,
            cause=repeats,
        )


def _copies(context: RuleContext, flow: ValueFlow) -> list[_Copies]:
    """Ops that one expression made, on one path of calls, with one shape. With no stacks, those that look alike."""
    stacks, found = user_lines(context.record).stacks, defaultdict[Hashable, _Copies](list)
    for value in flow.values:
        if value.opcode in _NO_WORK:
            continue
        path = tuple(flow.expression(op) for op in (value.op, *value.around.callers) if op.opcode != "fusion")
        likeness: Hashable = None
        if not flow.has_stacks:
            likeness = tuple((x.opcode, x.dims, *(y.opcode for y in x.operands[:3])) for x in value.operands[:3])
        elif value.op not in stacks:  # in one of JAX's own functions, which may repeat an op itself
            likeness = value.op
        found[path, likeness, value.opcode, value.dtype, value.dims].append(value)
    return list(found.values())


def _loops(record: Record, flow: ValueFlow, all_copies: Sequence[_Copies]) -> list[tuple[str | None, list[_Copies]]]:
    """Each loop's body, with the line in it that makes most."""
    by_stack = defaultdict[Stack, list[_Copies]](list)
    for copies in all_copies:
        by_stack[tuple(Frame(*frame[:3]) for frame in flow.stack(copies[0]))].append(copies)
    repeated = {stack: [each for each in body if len(each) > 2] for stack, body in by_stack.items()}
    also_once = {stack[n:] for stack, body in repeated.items() if not body for n in range(len(stack))}
    titles, in_loops = user_lines(record).titles, _lines_in_loops(record)
    bodies, lines = defaultdict[Hashable, list[_Copies]](list), defaultdict[Hashable, Counter[str]](Counter)
    for stack, body in repeated.items():
        if body and stack:
            # The loop is in the outermost function from which everything on this path is repeated.
            places = {n: f"{titles[stack[n].file]}:{stack[n].line}" for n in reversed(range(len(stack)))}
            only_repeated = [n for n in places if stack[n:] not in also_once] or [0]
            depth = next((n for n in only_repeated if places[n] in in_loops), only_repeated[0])
            function = stack[depth][:2], stack[depth + 1 :]
            bodies[function] += body
            lines[function][places[depth]] += sum(map(len, body))
        elif body and not flow.has_stacks:
            bodies[None] += body
    return [(lines[key].most_common(1)[0][0] if key else None, body) for key, body in bodies.items()]


def _lines_in_loops(record: Record) -> Collection[str]:
    """Where the trace has the Python."""
    found, indents = set(), list[int]()
    for line in (line for stage in record.stages if has_source(stage) for line in stage.lines):
        if line.text.strip():
            indent = len(line.text) - len(line.text.lstrip())
            indents = [each for each in indents if each < indent] + [indent] * bool(_LOOP.match(line.text))
            if line.place and (indents or _COMPREHENSION.search(line.text)):
                found.add(f"{line.place.title}:{line.place.number}")
    return found


def _longest_chain(flow: ValueFlow, copies: _Copies) -> int:
    """The most of them that each need the one before."""
    wanted, lengths = set(copies), dict[FlowValue, int]()
    for value in flow.values:
        if length := max((lengths.get(x, 0) for x in value.inputs), default=0) + (value in wanted):
            lengths[value] = length
    return max(lengths.values())


def _steps_depend(flow: ValueFlow, body: Sequence[_Copies]) -> bool:
    """Whether any op of the body needs what the same op made in another step."""
    places = {value: n for n, copies in enumerate(body) for value in copies}
    needed = dict[FlowValue, int]()  # a bit for each op of the body
    for value in flow.values:
        own = 1 << places[value] if value in places else 0
        before = reduce(or_, (needed[x] for x in value.inputs), 0)
        if own & before:
            return True
        needed[value] = own | before
    return False


def _is_over_leaves(body: Sequence[_Copies], heaviest: _Copies) -> bool:
    """Whether it is a `tree.map` of a few elementwise ops, as in an optimiser, for which there is no better form."""
    inside = {value for copies in body for value in copies}
    inputs = {x for value in inside for x in value.operands if x not in inside and x.source.size > 1}
    return not heaviest[0].is_product and 2 * len(inputs) >= len(heaviest)
