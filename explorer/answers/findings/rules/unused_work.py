"""A sort, a product, a running sum or an inverse, of which the program needs only a little."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeAlias

from explorer.answers.findings.claim import Claim
from explorer.answers.findings.context import RuleContext
from explorer.answers.findings.matrices import depth_of, is_diagonal_mask, is_matmul, regrouping
from explorer.answers.findings.value_flow import REARRANGING, FlowValue, flow_of
from explorer.base.dtypes import F32
from explorer.base.graphs import reachable
from explorer.hlo.costs.arithmetic import is_elementwise

_MOST_READ = 0.25
_MOST_FOLLOWED = 80
_LEAST_ELEMENTS = 1024
_MIXED = -1

_Axes: TypeAlias = tuple[int | None, ...]
"""For each dimension of a later value, that of the work which it runs along, _MIXED for several, or None for none."""


class _PartRead(NamedTuple):
    reader: FlowValue
    part: float
    axes: frozenset[int | None]  # of the work, along which it cuts
    before: FlowValue  # what it cuts


def unused_work(context: RuleContext) -> Iterator[Claim]:
    for value in flow_of(context).values:
        if value.is_product and (claim := _of_product(context, value)):
            yield claim
        elif value.size >= _LEAST_ELEMENTS and value.opcode in ("sort", "reduce-window", "scan"):
            yield from (_of_sort if value.opcode == "sort" else _of_running_total)(context, value)
    yield from _of_inverses(context)


def _of_product(context: RuleContext, product: FlowValue) -> Claim | None:
    flow = flow_of(context)
    if product.size < _LEAST_ELEMENTS:
        return None
    if not (readings := _readings(product)):
        return found[0] if is_matmul(product) and (found := regrouping(context, product)) else None
    ops, devices = flow.compiled([product]), context.record.partitions
    done = sum(context.number(context.last.cost(op).flops) for op in ops) * devices
    if 2 * done < context.number(context.input.cost(product.op).flops):
        return None  # the compiler has moved the slice itself
    part, reader = sum(each.part for each in readings), readings[0].reader
    moved = max(part * sum(x.bytes for x in product.operands), min(x.bytes for x in product.operands[:2]))
    remedy = "Slice the operand instead of the result, as in `x[:, -1] @ w` for `(x @ w)[:, -1]`."
    if len(readings[0].axes) > 1 and reader.opcode not in ("slice", "dynamic-slice"):
        moved = 2 * part * product.bytes * depth_of(product)
        remedy = (
            'Multiply only the pairs that are read: `jnp.einsum("ij,ji->i", a, b)` for a diagonal, '
            "`jnp.sum(a * b.T)` for a trace, and `jnp.sum(a[i] * b.T[j], -1)` for chosen elements."
        )
    return Claim(
        source=flow.line(product),
        summary=f"Of the product {product.shape}, {_in_words(part)}.",
        remedy=remedy,
        evidence=[product.op, *(each.reader.op for each in readings)],
        faster=dict.fromkeys(ops, 1 - part),
        instead=product.around.runs * context.time.estimate(bytes=moved) / devices,
    )


def _of_sort(context: RuleContext, sort: FlowValue) -> Iterator[Claim]:
    flow, (axis,) = flow_of(context), sort.op["dimensions"]
    if "top_k" in sort.name or not (readings := _readings(sort)):
        return
    ops = flow.compiled([sort])
    if not any(op.opcode == "sort" or "Sort" in str(op.attributes.get("custom_call_target")) for op in ops):
        return
    part, length = sum(each.part for each in readings), sort.dims[axis]
    if not any(each.axes & {axis, _MIXED} for each in readings):
        gain, remedy = 1 - part, "Take those rows first, and sort only them."
    else:
        depths = [_depth(each, length) for each in readings]
        if None in depths or (advice := _instead_of_sort(context, sort, max(filter(None, depths)), length)) is None:
            return
        gain, remedy = advice
    yield Claim(
        source=flow.line(sort),
        summary=f"All of {sort.shape} is sorted, and {_in_words(part)}.",
        remedy=remedy,
        evidence=[sort.op, *(each.reader.op for each in readings)],
        faster=dict.fromkeys(ops, gain),
    )


def _depth(reading: _PartRead, length: int) -> int | None:
    """How many elements from the nearer end of the order hold all that it reads. None if the data decide."""
    reader = reading.reader
    if reader.opcode == "slice":
        cuts = [cut for cut, size in zip(reader.op["slice"], reading.before.dims) if size == length]
        return min((min(limit, length - start) for start, limit, _ in cuts), default=None)
    if reader.opcode == "pad":
        pads = [pad for pad, size in zip(reader.op["padding"], reader.dims) if size == length]
        return min((length - max(low, high) for low, high, _ in pads), default=None)
    inputs = reachable(reader.operands[1:], lambda value: value.operands if value.size <= 8 else ())
    is_fixed = all(value.size <= 8 and value.opcode not in ("parameter", "get-tuple-element") for value in inputs)
    return length // 2 + 1 if is_fixed and reading.part * length <= 2 else None


def _instead_of_sort(context: RuleContext, sort: FlowValue, depth: int, length: int) -> tuple[float, str] | None:
    """The part of the sort's time that goes, and how. On a CPU, `top_k` of any type but f32 is itself a sort."""
    keys, on_cpu = sort.operands[0].dtype, context.time.rates.is_cpu
    if "_shuffle" in sort.name:
        return 0.9, f"Draw with `lax.top_k(jax.random.uniform(key, (n,)), {depth})[1]`: other values, as evenly spread."
    if "lexsort" in sort.name:
        return None
    if depth == 1:
        return 0.9, "Use `jnp.max` or `jnp.min`, or `jnp.argmax` or `jnp.argmin` for the place."
    if on_cpu and not (keys.is_float and keys.bits <= F32.bits):
        return None
    x = "x.astype(jnp.float32)" if on_cpu and keys is not F32 else "x"
    if depth * 4 <= length:
        return 0.9 if depth * 64 <= length else 0.6, (
            f"Use `lax.top_k({x}, {depth})`, which gives the largest along the last axis, in falling order, and their "
            f"places. For the smallest, negate `x`. For one threshold, use `lax.top_k({x}, {depth})[0].min(-1)`."
        )
    remedy = f"Use `lax.top_k({x}, k)[0].min(-1)` for the k-th largest, or `jnp.partition`, if there is no NaN."
    return (0.35, remedy) if on_cpu else None


def _of_running_total(context: RuleContext, total: FlowValue) -> Iterator[Claim]:
    if total.opcode == "scan":
        axes = list(total.op["dimensions"])
    else:
        axes = [d for d, w in enumerate(total.op["window"]) if w.size > 1 and w.size == total.dims[d]]
    readings = _readings(total) if len(axes) == 1 else []
    if readings and all(each.axes == set(axes) and each.part * total.dims[axes[0]] < 1.5 for each in readings):
        flow, part = flow_of(context), sum(each.part for each in readings)
        yield Claim(
            source=flow.line(total),
            summary=f"Of the running total {total.shape}, {_in_words(part)}.",
            remedy="Reduce instead, as with `jnp.sum(x, axis)` for the last element of `jnp.cumsum(x, axis)`.",
            evidence=[total.op, readings[0].reader.op],
            faster=dict.fromkeys(flow.compiled([total]), 1.0),
            instead=total.around.runs * len(readings) * context.time.estimate(bytes=total.bytes),
        )


def _of_inverses(context: RuleContext) -> Iterator[Claim]:
    flow, inverses = flow_of(context), defaultdict[object, list[FlowValue]](list)
    for value in flow.values:
        if len(value.dims) > 1 and "jit(inv)" in value.around.name + value.op.metadata:
            inverses[flow.stack(value)].append(value)
    for values in inverses.values():
        inside, length = set(values), max(value.dims[-1] for value in values)
        after = reachable(values, lambda value: [user for user in value.users if user.opcode in REARRANGING])
        square = [value for value in after if value.dims[-2:] == (length, length)]
        readers = [x for value in square for x in value.users if x not in inside and x.opcode not in REARRANGING]
        readers = [reader for reader in readers if "jit(inv)" not in reader.name]
        if not readers or not all(map(is_matmul, readers)) or any(value.escapes for value in square):
            continue
        if (part := sum(reader.size for reader in readers) / max(value.size for value in square)) <= _MOST_READ:
            solves = [value for value in values if "triangular_solve" in value.op.metadata]
            yield Claim(
                source=flow.line(values[-1]),
                summary=f"A matrix of {length} rows is inverted only to be multiplied by a few vectors.",
                remedy="Use `jnp.linalg.solve(a, b)` for `jnp.linalg.inv(a) @ b`, which is also more accurate.",
                evidence=[value.op for value in (*solves, *readers)],
                faster=dict.fromkeys(flow.compiled(solves), 0.7 * (1 - part)),
            )


def _in_words(part: float) -> str:
    return f"only one element in {1 / part:,.0f} is read"


def _readings(work: FlowValue) -> list[_PartRead]:
    """The ops that take a part of it, after any that keep its rows apart. Empty if much of it is needed."""
    found: dict[FlowValue, _PartRead] = {}
    pending: list[tuple[FlowValue, _Axes]] = [(work, tuple(range(len(work.dims))))]
    seen = set(pending)
    for value, axes in pending:
        if value.escapes or len(pending) + len(value.users) > _MOST_FOLLOWED:
            return []
        for user in value.users:
            if reading := _cut(user, value, axes):
                found[user] = max(reading, found.get(user, reading), key=lambda each: each.part)
            elif (following := _axes_of(user, value, axes)) is None:
                return []
            elif (user, following) not in seen:
                seen.add((user, following))
                pending.append((user, following))
    return list(found.values()) if 0 < sum(each.part for each in found.values()) <= _MOST_READ else []


def _cut(user: FlowValue, value: FlowValue, axes: _Axes) -> _PartRead | None:
    if user.opcode in ("slice", "dynamic-slice") and user.operands[0] is value:
        cut = [d for d, axis in enumerate(axes) if axis is not None and user.dims[d] < value.dims[d]]
        part = math.prod(user.dims[d] / value.dims[d] for d in cut)
    elif user.opcode == "gather" and user.operands[0] is value:
        cut = [d for d, size in enumerate(user.op["slice_sizes"]) if size != value.dims[d]]
        part = 1 if any(axes[d] is None for d in cut) else user.size / max(value.size, 1)
    elif user.opcode == "scatter" and user.operands[1] is value and (pad := _padded_gradient(user)):
        cut = [d for d, size in enumerate(pad.operands[0].dims) if size < pad.dims[d]]
        user, part = pad, pad.operands[0].size / pad.size
    elif _keeps_diagonal(user, value) and None not in axes:
        cut, part = list(range(len(axes))), 1 / max(1, min(value.dims[-2:]))
    else:
        return None
    return _PartRead(user, part, frozenset(axes[d] for d in cut), value)


def _padded_gradient(scatter: FlowValue) -> FlowValue | None:
    """The gradient of a slice is padded with zeros, and that of a sort scatters it by the whole order."""
    pad = scatter.operands[2]
    while pad.opcode == "reverse":
        pad = pad.operands[0]
    is_in_line = scatter.operands[1].dims[: len(pad.dims)] == pad.dims and pad.size > 0
    return pad if pad.opcode == "pad" and pad.is_backward and is_in_line else None


def _keeps_diagonal(user: FlowValue, value: FlowValue) -> bool:
    if user.opcode == "select" and user.operands[1] is value and user.operands[2].source.size == 1:
        return is_diagonal_mask(user.operands[0].source)
    masks = [x.source.operands[0] for x in user.operands if x.source.opcode == "convert"]
    return user.opcode == "multiply" and any(map(is_diagonal_mask, masks))


def _axes_of(user: FlowValue, value: FlowValue, axes: _Axes) -> _Axes | None:
    """None if one element of the user may need any of the value."""
    if is_elementwise(user.op) or user.opcode in ("copy", "reverse", "get-tuple-element"):
        return axes if user.dims == value.dims else None
    if user.opcode == "transpose":
        return tuple(axes[d] for d in user.op["dimensions"])
    if user.opcode == "broadcast":
        placed = dict(zip(user.op["dimensions"], axes))
        return tuple(placed.get(d) for d in range(len(user.dims)))
    if user.opcode == "reduce" and user.operands[0] is value:
        return tuple(axis for d, axis in enumerate(axes) if d not in user.op["dimensions"])
    if user.opcode in ("reshape", "bitcast"):
        return _reshaped(axes, value.dims, user.dims)
    if user.opcode == "gather":  # of which it is the indices
        batch = (axis for d, axis in enumerate(axes) if d != user.op["index_vector_dim"])
        return tuple(None if d in user.op["offset_dims"] else next(batch, None) for d in range(len(user.dims)))
    return None


def _reshaped(axes: _Axes, before: Sequence[int], after: Sequence[int]) -> _Axes | None:
    kept = [(axis, size) for axis, size in zip(axes, before) if size != 1]
    if [size for _, size in kept] == [size for size in after if size != 1]:
        remaining = (axis for axis, _ in kept)
        return tuple(None if size == 1 else next(remaining) for size in after)
    return None if any(axis is None for axis, _ in kept) else (_MIXED,) * len(after)
