"""A collective that the partitioner put in, and that another sharding avoids."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from explorer.answers.communication.listing import exchanges_of, listed
from explorer.answers.communication.sending import Sending
from explorer.answers.findings.claim import CannotCheck, Claim, Work
from explorer.answers.findings.context import RuleContext
from explorer.answers.findings.dimensions import Visit
from explorer.answers.findings.flow import Spot, maker
from explorer.answers.findings.resplitting import Given, Resplit, Resplitter, Split
from explorer.base import units
from explorer.hlo.argument_names import argument_name
from explorer.hlo.collectives import Exchange
from explorer.hlo.ir import Instruction
from explorer.hlo.metadata import op_name, primitive_name
from explorer.hlo.queries import is_annotation
from explorer.hlo.shapes import ArrayShape
from explorer.hlo.sharding import Mesh
from explorer.record.partitioning import mesh_of
from explorer.record.python.user_lines import user_lines

_MOST_OPS, _MOST_NAMED, _MOST_STEPS_TO_A_BROADCAST = 64, 3, 10
_LEAST_BYTES = 2**10
_LEAST_SHARE = 0.01  # of the time, if most of what is sent goes: a link may be far slower than is assumed
_LEAST_GAIN, _LEAST_GAIN_IF_USUAL = 2, 10  # how many times less must be sent
_PARTS_OF_A_WEIGHT = (2, 3, 4, 6)  # a gated unit, attention, an LSTM, a diffusion model's modulation
_SUMS = ("all-reduce", "reduce-scatter")
_PRODUCTS = ("dot", "convolution", "ragged-dot", "scaled-dot")
_NOT_PARTITIONED = ("fft", "topk")  # XLA may gather their operand along any dimension
_WORKED_WHOLE = (*_NOT_PARTITIONED, "sort", "reduce-window", "custom-call")
_JITTED = re.compile(r"jit\(_*(\w+?)(?:_static|_dynamic)?\)$")


@dataclass
class _Culprit:
    """An op of the input, and what is sent for it."""

    visit: Visit
    exchanges: dict[Exchange, float] = field(default_factory=dict)  # with its part of each, as XLA combines some
    axes: set[str] = field(default_factory=set)
    sent: int = 0  # by one device in a run
    is_usual: bool = True  # all are the sums of tensor parallelism, or FSDP's gathers of weights
    source: str | None = None


def resharding(context: RuleContext) -> Iterator[Claim]:
    if context.record.partitions == 1 or not (exchanges := context.exploration.derived(Sending).exchanges):
        return
    if context.input is context.last:
        raise CannotCheck("the trace has no module from before partitioning")
    if not (mesh := mesh_of(context.record)):
        raise CannotCheck("the module does not name the axes of its mesh")
    resplitter = Resplitter(context, mesh)
    culprits = sorted(_culprits(context, resplitter, mesh), key=lambda x: (x.is_usual, -x.sent))[:_MOST_OPS]
    ways = [list(resplitter.ways(each.visit, sorted(each.axes, key=mesh.names.index))) for each in culprits]
    all_sent = sum(sum(each.sent or ()) * context.last.runs(each.op) for each in exchanges)
    saved, told = Counter[object](), Counter[object]()  # by a way's changes. A usual sum may stay, so it is told apart
    gone = defaultdict[tuple[object, Exchange], float](float)
    for culprit, own in zip(culprits, ways):
        for changes in {way.changes for way in own}:
            saved[changes] += culprit.sent
            told[changes, culprit.is_usual] += culprit.sent
            for exchange, part in culprit.exchanges.items():
                gone[changes, exchange] += part
    for culprit, own in zip(culprits, ways):
        is_mended_by_shard_map = culprit.visit.op.opcode in _NOT_PARTITIONED
        gain = _LEAST_GAIN_IF_USUAL if culprit.is_usual else _LEAST_GAIN
        good = [way for way in own if (way.changes or is_mended_by_shard_map) and gain * way.sent <= saved[way.changes]]
        if good:
            best = min(good, key=lambda way: (round(way.sent / saved[way.changes], 1), *_upheaval(way)))
            sent = told[best.changes, culprit.is_usual] if best.changes else culprit.sent
            mended = replace(culprit, sent=sent, exchanges={x: gone[best.changes, x] for x in culprit.exchanges})
            claim = _claim(context, resplitter, mended, best, 1 - best.sent / saved[best.changes])
            yield replace(claim, least_share=_LEAST_SHARE) if 2 * saved[best.changes] >= all_sent else claim
        elif here := _only_here(context, resplitter, culprit) or _fused_weight(resplitter, culprit):
            yield here


def _upheaval(way: Resplit) -> tuple[int, int]:
    return sum(given.kind == "argument" for given, _ in way.changes), len(way.changes)


def _culprits(context: RuleContext, resplitter: Resplitter, mesh: Mesh) -> list[_Culprit]:
    found: dict[Visit, _Culprit] = {}
    lines, visits = user_lines(context.record), resplitter.dimensions.visits
    by_name, exchanges = {op.name: op for op in visits}, exchanges_of(context.exploration)
    for row in listed(context.exploration):
        exchange = exchanges[row.name]
        crossed = mesh.axes_crossed(exchange.groups) if exchange.groups else None
        # A combined collective has the line of its first array only.
        route = lines.route(exchange.op.lineage) if len(row.parts) == 1 else []
        own = route[0] if route else None
        for part in row.parts:
            op = by_name.get(part.cause.op, own) if part.cause else own
            sent = (part.bytes or 0) * context.last.runs(exchange.op)
            if not (crossed and op and op in visits and sent >= _LEAST_BYTES):
                continue
            on_its_line = [each for each in visits[op] if lines.during(op, each.callers) == part.source]
            visit = max(on_its_line or visits[op], key=lambda each: len({*each.callers} & {*route}))
            # XLA borrows an axis that the program leaves idle, in order to move an array over another.
            axes = [axis for axis in crossed if axis in resplitter.used_axes] or resplitter.axes_of(visit)
            if axes and not _is_by_design(context, exchange, visit):
                culprit = found.setdefault(visit, _Culprit(visit, source=part.source))
                culprit.exchanges[exchange] = culprit.exchanges.get(exchange, 0) + (part.bytes or 0) / (row.bytes or 1)
                culprit.axes.update(axes)
                culprit.sent += sent
                culprit.is_usual &= _is_usual(context, resplitter, exchange, visit, axes)
    return list(found.values())


def _is_by_design(context: RuleContext, exchange: Exchange, visit: Visit) -> bool:
    """What the program asks for, and the sums of data parallelism."""
    op = visit.op
    if exchange.kind in _SUMS and (op.opcode == "scatter" or visit.is_backward):
        return True
    if exchange.kind in _SUMS and op.opcode == "reduce":
        return 0 in op["dimensions"] or not _normalises(context, op)
    return op.opcode == exchange.kind


def _is_usual(
    context: RuleContext, resplitter: Resplitter, exchange: Exchange, visit: Visit, axes: Sequence[str]
) -> bool:
    if visit.op.opcode not in _PRODUCTS or exchange.kind in _SUMS:
        return visit.op.opcode in _PRODUCTS
    if visit.op.attributes.get("lhs_batch_dims"):
        return False
    source = maker(Spot(exchange.op.operands[0]), context.last, "convert", "copy", "transpose", "dynamic-slice")
    cuts = Counter(axis for d in resplitter.dimensions.of(visit) for axis in resplitter.axes_on(d))
    return source.op.opcode == "parameter" and all(cuts[axis] > 1 for axis in axes)


def _normalises(context: RuleContext, reduce: Instruction) -> bool:
    """Whether its result is soon spread over its operand's shape again, as in a softmax."""
    reached = {reduce}
    for _ in range(_MOST_STEPS_TO_A_BROADCAST):
        reached = {user for op in reached for user in context.input.users(op) if isinstance(user.shape, ArrayShape)}
        if any(op.opcode == "broadcast" and op.dims == reduce.operands[0].dims for op in reached):
            return True
        reached = {op for op in reached if context.bytes(op) < context.bytes(reduce.operands[0])}
    return False


def _claim(context: RuleContext, resplitter: Resplitter, culprit: _Culprit, way: Resplit, part: float) -> Claim:
    op, exchanges = culprit.visit.op, culprit.exchanges
    order = {each: k for k, each in enumerate(context.input.homes)}
    changes = sorted(way.changes, key=lambda change: (change[0].kind != "argument", order[change[0].op]))
    kinds = " and ".join(dict.fromkeys(exchange.kind for exchange in exchanges))
    sends = f"so each device sends {units.size(culprit.sent)} ({kinds})"
    source, name = culprit.source, _name(context, culprit.visit, culprit.source)
    if changes and changes[0][0].kind != "argument":
        given = changes[0][0]
        asker = "A sharding constraint" if given.kind == "constraint" else "`out_shardings`"
        source = (given.kind == "constraint" and context.line(given.op)) or source
        why = f"{asker} asks for `{resplitter.spec(given.split)}` of an array that is split otherwise"
    else:
        why = _why(resplitter, culprit, name)
    told = list(dict.fromkeys(_change(context, resplitter, *change) for change in changes))
    more = [f"Change {len(told) - _MOST_NAMED} more in the same way."] * (len(told) > _MOST_NAMED)
    wrap = f"{'You must also call' if told else 'Call'} `{name}` inside `jax.shard_map`, or XLA gathers its operand."
    is_told_by_line = bool(changes) and (changes[0][0].kind == "constraint" or (op.opcode, len(changes)) == ("dot", 1))
    smaller = {
        buffer: round(part * buffer.bytes * (1 - 1 / (each.group_size or 1) if each.kind == "all-gather" else 1))
        for each in exchanges
        for step in each.steps
        for buffer in context.buffers(step)
        if buffer.role == "temporary" and each.kind in ("all-gather", "all-to-all")
    }
    return Claim(
        source=source,
        summary=f"{why}, {sends}.",
        remedy=" ".join([*told[:_MOST_NAMED], *more, *[wrap] * (op.opcode in _NOT_PARTITIONED)]),
        evidence=[*(exchange.op for exchange in exchanges), op],
        faster={**_repeated(context, resplitter, culprit), **_sending(culprit, part)},
        smaller=smaller,
        cause=None if is_told_by_line else way.changes or None,
    )


def _only_here(context: RuleContext, resplitter: Resplitter, culprit: _Culprit) -> Claim | None:
    """Where the split must stay, as for the logits of a split vocabulary, an all-to-all is cheaper than a gather."""
    op, gathers = culprit.visit.op, culprit.exchanges
    if op.opcode not in ("sort", "reduce-window") or any(each.kind != "all-gather" for each in gathers):
        return None
    if not (split := resplitter.for_one_op(culprit.visit, sorted(culprit.axes))):
        return None
    why = _why(resplitter, culprit, _name(context, culprit.visit, culprit.source))
    exchanged = 2 / resplitter.parts(culprit.axes)  # there and back, each a part of the gather
    return Claim(
        source=culprit.source,
        summary=f"{why}, so each device is sent all of it, {units.size(culprit.sent)}, and does the others' work too.",
        remedy=f"Give its operand and its result `{resplitter.spec(split)}` with `jax.lax.with_sharding_constraint`.",
        evidence=[*(each.op for each in gathers), op],
        faster={**_repeated(context, resplitter, culprit), **_sending(culprit, 1 - exchanged)},
    )


def _fused_weight(resplitter: Resplitter, culprit: _Culprit) -> Claim | None:
    """One product gives queries, keys and values side by side, and its columns are split over the devices."""
    visit, dimensions = culprit.visit, resplitter.dimensions
    if visit.op.opcode != "slice":
        return None
    [whole], part = visit.operands, visit.op.dims
    for d, dimension in enumerate(dimensions.along(whole)):
        made = (x for x in dimensions.uses[dimension] if x.op.opcode == "dot" and not x.is_backward)
        is_of_columns = any(
            dimension in {*dimensions.along(x.results[0])} - {*dimensions.along(x.operands[0])} for x in made
        )
        is_a_part = any(part[d] * count == whole.shape.dims[d] for count in _PARTS_OF_A_WEIGHT)
        if is_a_part and is_of_columns and culprit.axes <= {*resplitter.axes_on(dimension, "argument")}:
            axes = _in_words(sorted(culprit.axes))
            return Claim(
                source=culprit.source,
                summary=f"A product's columns are split over {axes} and then cut into parts, so each part has to be "
                "spread over the devices anew.",
                remedy="Give each part a weight of its own, or a dimension of its own in the weight, as in "
                f'`einsum("bd,ndk->nbk", x, w)`, and split only its columns over {axes}.',
                evidence=[*(each.op for each in culprit.exchanges), visit.op],
                faster=_sending(culprit, 1),
            )
    return None


def _sending(culprit: _Culprit, part: float) -> dict[Work, float]:
    return {step: part * own for exchange, own in culprit.exchanges.items() for step in exchange.steps}


def _repeated(context: RuleContext, resplitter: Resplitter, culprit: _Culprit) -> dict[Work, float]:
    """After a gather, each device does the work of the others too, unless the op is split in another way."""
    op, gathered = culprit.visit.op, [x.group_size or 1 for x in culprit.exchanges if x.kind == "all-gather"]
    is_whole = op.opcode in _WORKED_WHOLE and not is_annotation(op)
    if is_whole and gathered and len(resplitter.dimensions.visits[op]) == 1:
        return {op: 1 - 1 / max(gathered)}
    share = context.number(context.input.cost(op).flops) / resplitter.parts(resplitter.axes_of(culprit.visit))
    made = [piece.op for piece in context.time.pieces(op) if piece.op and piece.op.opcode == op.opcode == "dot"]
    return {dot: max(0, 1 - share / (context.number(context.last.cost(dot).flops) or 1)) for dot in made}


def _name(context: RuleContext, visit: Visit, line: str | None) -> str:
    """What the line calls, such as cumsum, which is a jitted function around a reduce-window."""
    if visit.op.opcode.startswith("dynamic-") and any(
        x.opcode == "while" and context.line(x) == line for x in visit.callers
    ):
        return "scan"  # which takes an entry of `xs` or writes one of `ys`
    names = (_JITTED.search(op_name(call)) for call in visit.callers if context.line(call) == line)
    return next((name[1] for name in names if name), primitive_name(visit.op) or visit.op.opcode)


def _why(resplitter: Resplitter, culprit: _Culprit, name: str) -> str:
    visit = culprit.visit
    is_summed = visit.op.opcode not in _PRODUCTS or any(each.kind in _SUMS for each in culprit.exchanges)
    labels = [array.labels[d] for array, d in visit.whole] + visit.summed * is_summed
    for label in labels:
        if axes := [axis for axis in resplitter.axes_on(resplitter.dimensions.same(label)) if axis in culprit.axes]:
            return f"`{name}` works along a dimension that is split over {_in_words(axes)}"
    if visit.op.opcode in _NOT_PARTITIONED:
        return f"XLA does not partition `{name}`"
    return f"The arrays of `{name}` are split in ways that do not agree"


def _in_words(axes: Sequence[str]) -> str:
    return " and ".join(f"`{axis}`" for axis in axes)


def _change(context: RuleContext, resplitter: Resplitter, given: Given, split: Split) -> str:
    old, new = map(resplitter.spec, (given.split, split))
    if given.kind == "argument":
        return f"Shard `{argument_name(given.op)}` as `{new}`, not `{old}`."
    if given.kind == "result":
        return f"In `out_shardings`, give the result {given.array.shape} `{new}`."
    lines = user_lines(context.record).of(given.op.lineage).places
    place = f" at {', called from '.join(lines[:2])}" if lines else ""
    return f"Drop the constraint{place}, or make it `{new}`."
