"""The compiler stores an array that is far larger than what it is made from and what is made of it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from explorer.answers.findings.claim import Claim
from explorer.answers.findings.context import RuleContext
from explorer.answers.findings.matrices import (
    Followed,
    depth_of,
    follow,
    is_diagonal_mask,
    is_index,
    is_matmul,
    regrouping,
)
from explorer.answers.findings.rules.both_branches import batched_choices
from explorer.answers.findings.value_flow import REARRANGING, FlowValue, buffers_of, flow_of
from explorer.base import units
from explorer.hlo.costs.arithmetic import is_elementwise
from explorer.record.memory import LiveBuffer

_LEAST_ELEMENTS = 2**17
_LEAST_REPEATS, _LEAST_GROWTH, _LEAST_GROWTH_OF_SCORES = 4, 8, 16
_LEAST_FEATURES = 8  # for which a product is the faster way to distances
_MOST_BYTES_OF_A_BLOCK = 2**26  # in a loop, a smaller array is taken to be a block of the work already
_LINEAR = ("convert", "multiply", "divide", "select")
_IN_BLOCKS = (
    "Go over blocks of {0} with `lax.map(f, {0}, batch_size=...)`, and under `grad` wrap `f` in `jax.checkpoint`."
)


class _Advice(NamedTuple):
    what: str
    remedy: str
    followed: Followed
    replaced: Sequence[FlowValue] = ()  # the work that goes
    bytes_instead: float = 0  # that the remedy moves
    products_instead: float = 0
    kept: float = 0  # the part of the array that the remedy still stores


def large_temporary(context: RuleContext) -> Iterator[Claim]:
    flow = flow_of(context)
    of_conds = {flow.expression(choice.number.op) for choice in batched_choices(flow).values()} - {0}
    told = set[FlowValue]()
    for start in flow.values:
        if start.size < _LEAST_ELEMENTS or start in told:
            continue
        is_large_product = is_matmul(start) and _has_grown(start, _LEAST_GROWTH)
        if is_large_product and (regrouped := regrouping(context, start)):
            if stored := _stored(context, regrouped[1]):
                yield replace(regrouped[0], smaller={buffer: buffer.bytes for buffer in stored})
        elif advice := _scores(start) if is_large_product else _advice(start):
            if flow.expression(start.op) not in of_conds and (claim := _claim(context, start, advice)):
                told.update(advice.followed.made)
                yield claim


def _claim(context: RuleContext, start: FlowValue, advice: _Advice) -> Claim | None:
    flow, (made, readers) = flow_of(context), advice.followed
    if not (stored := _stored(context, advice.followed)):
        return None
    largest = max(stored, key=lambda buffer: buffer.bytes)
    if advice.kept and start.around.runs > 1 and largest.bytes < _MOST_BYTES_OF_A_BLOCK:
        return None
    once = context.time.estimate(bytes=advice.bytes_instead, products=advice.products_instead)
    return Claim(
        source=flow.line(start),
        summary=f"{advice.what} is stored as {largest.shape.partition('{')[0]}, which takes {units.size(largest.bytes)}.",
        remedy=advice.remedy,
        evidence=[value.op for value in (start, made[-1], *readers)],
        faster=dict.fromkeys(flow.compiled(advice.replaced), 1.0),
        instead=start.around.runs * once / context.record.partitions,
        smaller={buffer: int(buffer.bytes * (1 - advice.kept)) for buffer in stored},
    )


def _stored(context: RuleContext, followed: Followed) -> list[LiveBuffer]:
    least = followed.made[0].size // context.record.partitions
    return [each for each in buffers_of(context, followed.made) if each.role == "temporary" and each.bytes >= least]


def _has_grown(value: FlowValue, times: int) -> bool:
    return all(_data_in(operand) * times <= value.size for operand in value.operands[:2])


def _data_in(value: FlowValue) -> int:
    return max(value.source.dims, default=1) if value.source.opcode == "iota" else value.source.size


def _advice(start: FlowValue) -> _Advice | None:
    if start.opcode == "broadcast":
        return _repeats(start)
    if is_diagonal_mask(start):
        return _diagonal(start)
    if len(start.operands) != 2 or not is_elementwise(start.op) or not _has_grown(start, _LEAST_GROWTH):
        return None
    if start.opcode == "compare" and start.op["direction"] == "EQ":
        classes = [x for x in start.operands if is_index(x) or x.source.opcode == "constant"]
        if len(classes) == 1 and _data_in(classes[0]) > 1:
            return _one_hot(start, _data_in(classes[0]))
    return _pairs(start) if all(_data_in(operand) > 1 for operand in start.operands) else None


def _traffic(followed: Followed, most: float = math.inf) -> float:
    """Of the readers, if they read all but the array, and of each operand at most so many times their own size."""
    made, moved = set(followed.made), 0.0
    for reader in followed.readers:
        moved += reader.bytes + sum(min(x.bytes, most * reader.bytes) for x in reader.operands if x not in made)
    return moved


def _one_hot(start: FlowValue, classes: int) -> _Advice | None:
    if not (found := follow(start, lambda value: value.opcode in (*_LINEAR, "add", "negate"))):
        return None
    what, reader = "A one-hot array", found.readers[0]
    if all(map(is_matmul, found.readers)) and _is_all_from(found.made):
        remedy = "Index instead of multiplying: `table[ids]`, or `jnp.take(table, ids, axis)`."
        if all(depth_of(each) != classes for each in found.readers):
            remedy = "Add up by index instead: `jax.ops.segment_sum(x, ids, n)`, or `out.at[ids].add(x)`."
        return _Advice(what, remedy, found, [*found.made, *found.readers], 2 * _traffic(found))
    if reader.opcode == "reduce" and len(found.readers) == 1 and _is_all_from(found.made):
        remedy = "Add up by index instead: `jnp.bincount(ids, weights, length=n)`."
        return _Advice(what, remedy, found, [*found.made, reader], 16 * start.size / classes)
    found = follow(start, lambda value: _is_all_from([start, value], _LINEAR) or value.opcode == "convert")
    if found and any(each.opcode in ("multiply", "select") for each in found.readers):
        remedy = (
            "Pick the elements instead: `jnp.take_along_axis(x, ids[..., None], -1)`, as "
            "`optax.softmax_cross_entropy_with_integer_labels` does."
        )
        return _Advice(what, remedy, found, found.made)
    return None


def _is_all_from(made: Sequence[FlowValue], opcodes: Sequence[str] = ()) -> bool:
    """Whether no other array of their size has a part in them."""
    inside = set(made)
    others = (x for value in made[1:] for x in value.operands if x not in inside)
    is_allowed = not opcodes or all(value.opcode in opcodes for value in made[1:])
    return is_allowed and all(_data_in(x) * _LEAST_GROWTH <= made[0].size for x in others)


def _diagonal(start: FlowValue) -> _Advice | None:
    found = follow(start, lambda value: value.opcode in _LINEAR)
    if not found or not _is_all_from(found.made):
        return None
    if all(map(is_matmul, found.readers)):
        remedy = "Scale instead of multiplying: `v[:, None] * m` for `jnp.diag(v) @ m`, and `m * v` for the other side."
        return _Advice("A diagonal matrix", remedy, found, [*found.made, *found.readers], _traffic(found))
    if all(each.opcode == "gather" and each.size * 2 <= start.size for each in found.readers):
        remedy = "Make only the rows that are taken, with `jax.nn.one_hot(ids, n)`, or index with `ids` directly."
        return _Advice("A diagonal matrix", remedy, found, found.made)
    return None


def _repeats(start: FlowValue) -> _Advice | None:
    if not 1 < _data_in(start) <= start.size / _LEAST_REPEATS:
        return None
    found = follow(start, lambda value: value.opcode == "convert")
    if not found or not all(map(is_matmul, found.readers)):
        return None
    remedy = (
        "Leave out the repeat, and give the other operand an axis for it in `jnp.einsum`, as in "
        '`"ngd,tnd->ngt"` for heads that share their keys.'
    )
    return _Advice(f"An array that is repeated {start.size // _data_in(start)} times", remedy, found, found.made)


def _pairs(start: FlowValue) -> _Advice | None:
    """An elementwise op of two broadcasts, such as `x[:, None] - y[None]`."""
    found = follow(start, lambda value: True)
    if not found or not all(each.opcode == "reduce" or is_matmul(each) for each in found.readers):
        return None
    made, readers = found
    sides = {x.source for x in start.operands}
    if any(x.source.opcode == "iota" for x in start.operands) or any(x.size * 3 > start.size for x in readers):
        return None
    work, moved = [*made, *readers], _traffic(found) + sum(side.bytes for side in sides)
    arithmetic = [value for value in made[1:] if value.opcode not in (*REARRANGING, "convert")]
    if start.opcode == "multiply" and not arithmetic and all(map(is_matmul, readers)):
        remedy = (
            "Apply the factors one after the other: `u * (v @ x)` for `jnp.outer(u, v) @ x`, and "
            "`a @ x.reshape(len(a.T), -1) @ b.T` for `jnp.kron(a, b) @ x`. One `jnp.einsum` of them all does so too."
        )
        steps = sum(each.size for each in readers) * math.isqrt(max(side.size for side in sides))
        return _Advice("An outer product", remedy, found, work, moved, 4 * steps)
    is_summed = all(each.opcode == "reduce" and each.op.called[0].root.opcode == "add" for each in readers)
    if is_summed and start.opcode == "multiply" and not arithmetic:
        remedy = "Write the sum of products as one `jnp.einsum` or `@`."
        return _Advice("An outer product", remedy, found, work, moved, 2 * start.size * len(readers))
    is_squared = any(len(set(x.operands)) == 1 for x in arithmetic) and all(x.opcode == "multiply" for x in arithmetic)
    if is_summed and is_squared and start.opcode == "subtract" and start.size >= _LEAST_FEATURES * readers[0].size:
        remedy = (
            "Expand the square: `(x**2).sum(1)[:, None] + (y**2).sum(1) - 2 * x @ y.T`. That loses digits for close "
            "points; `lax.map` over blocks of `x` loses none, and saves the memory alone."
        )
        return _Advice("The difference of each pair", remedy, found, work, 3 * moved, 2 * start.size * len(readers))
    if not _is_all_from([*made, *(x for x in readers if x.size == start.size)]) and len(readers) == 1:
        return None
    return _Advice("A value for each pair", _IN_BLOCKS.format("rows"), found, kept=0.25)


def _scores(product: FlowValue) -> _Advice | None:
    """Of attention. A hidden layer or a table of logits is no waste, however wide."""
    found = follow(product, lambda value: True) if _has_grown(product, _LEAST_GROWTH_OF_SCORES) else None
    if not found or not any(value.opcode == "exponential" for value in found.made):
        return None
    reducers = {each.op.called[0].root.opcode for each in found.readers if each.opcode == "reduce"}
    is_mixing = any(is_matmul(each) and "transpose(" not in each.name for each in found.readers)
    if not is_mixing or not {"maximum", "add"} <= reducers:
        return None
    remedy = (
        f"{_IN_BLOCKS.format('queries')} On a GPU, "
        '`jax.nn.dot_product_attention(..., implementation="cudnn")` stores no scores.'
    )
    return _Advice("The table of attention's scores", remedy, found, kept=0.25)
