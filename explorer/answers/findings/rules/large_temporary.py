"""The compiler stores an array that is far larger than what it is made from and what is made of it."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from explorer.answers.findings.claim import Claim
from explorer.answers.findings.context import RuleContext
from explorer.answers.findings.matrices import (
    Followed,
    compares_indices,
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
_LEAST_FEATURES = 4  # for which a product is the faster way to distances
_MANY_FEATURES = 16  # and for which it is so even if the differences are fused away
_LEAST_SPARSITY = 64
_LEAST_GROWTH_OF_RESIDUALS = 64  # over the arguments. Below it, to compute them twice is a matter of taste
_MOST_BYTES_OF_A_BLOCK = 2**26  # in a loop, a smaller array is taken to be a block of the work already
_LINEAR = ("convert", "multiply", "divide", "select", "add", "subtract", "negate")
_OF_A_JACOBIAN = re.compile(r"vmap\((transpose\()?jvp\(")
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
    is_slow_if_fused: bool = False


def large_temporary(context: RuleContext) -> Iterator[Claim]:
    flow = flow_of(context)
    of_conds = {flow.expression(choice.number.op) for choice in batched_choices(flow).values()} - {0}
    told = set[FlowValue]()
    for start in flow.values:
        if start.opcode == "while":
            yield from _of_residuals(context, start)
        is_basis = is_diagonal_mask(start)  # of a Jacobian, which may be far larger
        if start in told or (start.size < _LEAST_ELEMENTS and not is_basis):
            continue
        is_large_product = is_matmul(start) and _has_grown(start, _LEAST_GROWTH)
        if is_large_product and (regrouped := regrouping(context, start)):
            if stored := _stored(context, regrouped[1]):
                yield replace(regrouped[0], smaller={buffer: buffer.bytes for buffer in stored})
            continue
        advice = _jacobian(start) if is_basis else None
        if not advice and start.size >= _LEAST_ELEMENTS:
            advice = _of_product(start) if is_large_product else _advice(start)
        if advice and flow.expression(start.op) not in of_conds and (claim := _claim(context, start, advice)):
            told.update(advice.followed.made)
            yield claim


def _claim(context: RuleContext, start: FlowValue, advice: _Advice) -> Claim | None:
    flow, (made, readers) = flow_of(context), advice.followed
    if stored := _stored(context, advice.followed):
        largest = max(stored, key=lambda buffer: buffer.bytes)
        if advice.kept and start.around.runs > 1 and largest.bytes < _MOST_BYTES_OF_A_BLOCK:
            return None
        summary = f"{advice.what} is stored as {largest.shape}, which takes {units.size(largest.bytes)}."
    elif advice.is_slow_if_fused:
        summary = f"{advice.what} is not stored, but all of its {start.shape} is computed only to be summed."
    else:
        return None
    once = context.time.estimate(bytes=advice.bytes_instead, products=advice.products_instead)
    return Claim(
        source=flow.line(start),
        summary=summary,
        remedy=advice.remedy,
        evidence=[value.op for value in (start, made[-1], *readers)],
        faster=dict.fromkeys(flow.compiled(advice.replaced), 1.0),
        instead=start.around.runs * once / context.record.partitions,
        smaller={buffer: int(buffer.bytes * (1 - advice.kept)) for buffer in stored},
    )


def _of_residuals(context: RuleContext, loop: FlowValue) -> Iterator[Claim]:
    """Under `grad`, a `scan` stacks what each step computes for the loop that goes back."""
    read_back = [x for x in loop.users if x.users and all(y.opcode == "while" and y.is_backward for y in x.users)]
    stacks = [stack for result in read_back if (stack := _stack_of(result))]
    if not stacks or not isinstance(loop.behind, tuple):
        return
    state = [x for x in loop.behind if isinstance(x, FlowValue) and x.opcode != "get-tuple-element"]
    whole, steps = sum(update.bytes for _, update in stacks), max(1, stacks[0][1].dims[0])
    carry = sum(x.bytes for x in state) - whole
    kept = steps * carry / max(whole, 1) + 1 / steps
    given = sum(map(context.bytes, context.input.module.entry.parameters))
    if kept * _LEAST_REPEATS > 1 or whole < _LEAST_GROWTH_OF_RESIDUALS * given:
        return
    stored = buffers_of(context, [update for _, update in stacks])
    starts = {(buffer.shape, buffer.first) for buffer in stored}  # each takes over an empty array, which has no line
    stored += [buffer for buffer in context.memory.buffers if (buffer.shape, buffer.last + 1) in starts]
    yield Claim(
        source=flow_of(context).line(loop),
        summary=f"For the gradient, a `scan` keeps {units.size(whole)} from its {steps:,} steps, "
        f"of which {units.size(steps * carry)} is its carry.",
        remedy="Scan over `jax.checkpoint(step)`, which keeps only the carry and computes each step twice.",
        evidence=[loop.op, *(update.op for _, update in stacks)],
        smaller={buffer: int(buffer.bytes * (1 - kept)) for buffer in stored if buffer.role == "temporary"},
    )


def _stored(context: RuleContext, followed: Followed) -> list[LiveBuffer]:
    least = followed.made[0].size // context.record.partitions
    return [each for each in buffers_of(context, followed.made) if each.role == "temporary" and each.bytes >= least]


def _has_grown(value: FlowValue, times: int) -> bool:
    return all(_data_in(operand) * times <= value.size for operand in value.operands[:2])


def _data_in(value: FlowValue) -> int:
    """How many elements it is made from, if it repeats them."""
    source = value.source
    if is_index(source):
        return max(source.dims, default=1)
    is_of_repeats = is_elementwise(source.op) and all(x.source.size == 1 for x in source.operands)
    return 1 if is_of_repeats else source.size


def _advice(start: FlowValue) -> _Advice | None:
    if start.opcode == "broadcast":
        return _repeats(start)
    if compares_indices(start):
        return _of_indices(start)
    if start.opcode == "gather":
        table = start.operands[0].source
        is_of_eye = table.opcode == "convert" and is_diagonal_mask(table.operands[0])
        return _one_hot(start, table.dims[-1]) if is_of_eye else _gathered_matrices(start)
    if start.opcode == "scatter":
        return _sparse(start)
    if start.opcode == "get-tuple-element":
        return _stacked(start)
    if len(start.operands) != 2 or not is_elementwise(start.op) or not _has_grown(start, _LEAST_GROWTH):
        return None
    if start.opcode == "compare" and start.op["direction"] == "EQ":
        classes = [x for x in start.operands if is_index(x) or x.source.opcode == "constant"]
        if len(classes) == 1 and _data_in(classes[0]) > 1:
            return _one_hot(start, _data_in(classes[0]))
    return _pairs(start) if all(_data_in(operand) > 1 for operand in start.operands) else None


def _traffic(followed: Followed) -> float:
    """Of the readers, were it not for the array."""
    made = set(followed.made)
    return sum(x.bytes for reader in followed.readers for x in (reader, *reader.operands) if x not in made)


def _one_hot(start: FlowValue, classes: int) -> _Advice | None:
    what, found = "A one-hot array", follow(start, lambda value: _is_linear(value, start))
    if not found:
        return None
    made, readers = found
    if all(map(is_matmul, readers)):
        remedy = "Index instead of multiplying: `table[ids]`, or `jnp.take(table, ids, axis)`."
        if all(depth_of(each) != classes for each in readers):
            remedy = "Add up by index instead: `jax.ops.segment_sum(x, ids, n)`, or `out.at[ids].add(x)`."
        return _Advice(what, remedy, found, [*made, *readers], 2 * _traffic(found))
    if _are_sums(readers):
        remedy = "Add up by index instead: `jnp.bincount(ids, weights, length=n)`."
        return _Advice(what, remedy, found, [*made, *readers], 16 * start.size / classes)
    picks = [each for each in readers if each.opcode in ("multiply", "select") and not each.escapes]
    if not (picks := [each for each in picks if each.users and _are_sums(each.users)]):
        return None
    remedy = (
        "Pick the elements instead: `jnp.take_along_axis(x, ids[..., None], -1)`, as "
        "`optax.softmax_cross_entropy_with_integer_labels` does."
    )
    forward = [value for value in (*made, *picks) if not value.is_backward]  # a gradient is as large anyway
    return _Advice("A product with a one-hot array", remedy, Followed(forward, picks), forward) if forward else None


def _are_sums(values: Sequence[FlowValue]) -> bool:
    return all(value.opcode == "reduce" and value.op.called[0].root.opcode == "add" for value in values)


def _is_linear(value: FlowValue, start: FlowValue) -> bool:
    """Whether it scales or shifts the one large array that it reads."""
    large = [x for x in value.operands if _data_in(x) * _LEAST_GROWTH > start.size]
    return value.opcode in _LINEAR and len(large) == 1


def _is_all_from(made: Sequence[FlowValue]) -> bool:
    """Whether no other array of their size has a part in them."""
    inside = set(made)
    others = (x for value in made[1:] for x in value.operands if x not in inside)
    return all(_data_in(x) * _LEAST_GROWTH <= made[0].size for x in others)


def _of_indices(start: FlowValue) -> _Advice | None:
    """A diagonal or a triangle, as `jnp.diag`, `jnp.eye` and `jnp.tril` make them."""
    found = follow(start, lambda value: _is_linear(value, start) or _is_banded(value))
    if not found or not all(map(is_matmul, found.readers)):
        return None
    work, moved = [*found.made, *found.readers], _traffic(found)
    if not is_diagonal_mask(start):
        remedy = "Use a running sum: `jnp.cumsum(m, axis=0)` for `jnp.tril(jnp.ones((n, n))) @ m`."
        return _Advice("A triangle of ones", remedy, found, work, 8 * moved)
    if any(value.opcode in ("add", "subtract") for value in found.made):
        remedy = (
            "Apply each term by itself: `v[:, None] * m` for a diagonal, the same on a shifted `m` for one beside it, "
            "and `m.sum(0)` for a constant."
        )
        return _Advice("A sum of diagonals or constants", remedy, found, work, 2 * moved)
    remedy = "Scale instead of multiplying: `v[:, None] * m` for `jnp.diag(v) @ m`, and `m * v` for the other side."
    return _Advice("A diagonal matrix", remedy, found, work, moved)


def _is_banded(value: FlowValue, most_terms: int = 5) -> bool:
    """Whether it is a sum of diagonals."""
    if value.opcode == "select":
        return is_diagonal_mask(value.operands[0].source) and value.operands[2].source.size == 1
    if not most_terms or value.opcode not in _LINEAR:
        return is_diagonal_mask(value)
    large = [x for x in value.operands if x.source.size > 1]
    return all(_is_banded(x, most_terms - 1) for x in large)


def _sparse(scatter: FlowValue) -> _Advice | None:
    """Such as a graph's adjacency matrix, made with `jnp.zeros(...).at[rows, columns].set(...)`."""
    zeros, updates = scatter.operands[0], scatter.operands[-1]
    is_by_element = not scatter.op["update_window_dims"] and len(scatter.dims) == 2
    if zeros.source.size > 1 or not is_by_element or updates.size * _LEAST_SPARSITY > scatter.size:
        return None
    found = follow(scatter, lambda value: _is_linear(value, scatter))
    if scatter.is_backward or not found or not all(map(is_matmul, found.readers)):
        return None
    remedy = (
        "Multiply only the entries that are set: `jax.ops.segment_sum(values[:, None] * m[columns], rows, n)`. "
        "That adds up an entry which is given twice."
    )
    moved = 4 * updates.bytes * sum(each.size * depth_of(each) for each in found.readers) / scatter.size
    made = [zeros, *found.made]
    return _Advice("A sparse matrix", remedy, found._replace(made=made), [*made, *found.readers], moved)


def _gathered_matrices(gather: FlowValue) -> _Advice | None:
    """As `experts[ids]`. The rows of an embedding are no waste, however few it has."""
    is_of_matrices = sum(size > 1 for size in gather.op["slice_sizes"]) > 1
    found = follow(gather, lambda value: value.opcode == "convert")
    if not is_of_matrices or not _has_grown(gather, _LEAST_GROWTH) or not found:
        return None
    if not all(is_matmul(each) and each.size * _LEAST_GROWTH <= gather.size for each in found.readers):
        return None
    remedy = f"{_IN_BLOCKS.format('rows')} Or multiply by each of the matrices, and pick from the results."
    return _Advice("A copy of its matrix for each row", remedy, found, kept=0.25)


def _stack_of(result: FlowValue) -> tuple[FlowValue, FlowValue] | None:
    """The empty array and the write, if each step of a loop fills a slice of this result and reads none."""
    update = result.behind
    if not isinstance(update, FlowValue) or update.opcode != "dynamic-update-slice" or update.users or not update.dims:
        return None
    state = update.operands[0]
    if state.users != [update] or not isinstance(state.behind, FlowValue):
        return None
    return (state.behind, update) if state.behind.source.opcode in ("constant", "custom-call") else None


def _stacked(result: FlowValue) -> _Advice | None:
    """What the steps of a `scan` return."""
    stack = _stack_of(result)
    if not stack or not (found := follow(result, lambda value: value.opcode in ("convert", "reverse"))):
        return None
    read = sum(each.size for each in found.readers) / result.size
    if read * _LEAST_REPEATS > 1 or any(x.opcode not in ("slice", "dynamic-slice", "reduce") for x in found.readers):
        return None
    remedy = (
        "Return from each step only what is read, and keep a last value or a sum in the carry. For every k-th step, "
        "put a `scan` of k steps that returns nothing inside the first."
    )
    made = [*stack, *found.made]
    return _Advice("The stack of all steps' results", remedy, found._replace(made=made), kept=read)


def _jacobian(basis: FlowValue) -> _Advice | None:
    """`jacfwd` and `jacrev` take the columns of an identity through the derivative, under `vmap`."""
    found = follow(basis, lambda x: x.opcode in ("convert", "slice") or bool(_OF_A_JACOBIAN.search(x.name)))
    if not found or not any(_OF_A_JACOBIAN.search(value.name) for value in found.made):
        return None
    for reader in found.readers:
        jacobians = [x for x in reader.operands[:2] if x in found.made]
        if not is_matmul(reader) or len(jacobians) > 1 or reader.size * _LEAST_GROWTH > jacobians[0].size:
            return None
    remedy = "Use `jax.jvp(f, (x,), (v,))[1]` for the Jacobian times `v`, and `jax.vjp` for `v` times the Jacobian."
    moved = sum(value.bytes for value in found.made) / max(basis.dims) + _traffic(found)
    return _Advice("A Jacobian that is only applied to vectors", remedy, found, [*found.made, *found.readers], moved)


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
    found = follow(start, lambda x: is_elementwise(x.op) or (is_matmul(x) and x.size * 3 > start.size))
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
    is_summed = _are_sums(readers)
    if is_summed and start.opcode == "multiply" and not arithmetic:
        remedy = "Write the sum of products as one `jnp.einsum` or `@`."
        return _Advice("An outer product", remedy, found, work, moved, 2 * start.size * len(readers))
    squares = [x for x in (*arithmetic, *readers) if len(x.operands) == 2 and x.operands[0] is x.operands[1]]
    is_squared = squares and all(x.opcode == "multiply" for x in arithmetic) and (is_summed or squares == readers)
    features = start.size // max(each.size for each in readers)
    if is_squared and features >= _LEAST_FEATURES and start.opcode == "subtract":
        remedy = (
            "Expand the square, after any scaling: `(x**2).sum(1)[:, None] + (y**2).sum(1) - 2 * x @ y.T`. That loses "
            "digits for close points, so clip it at 0 before a root."
        )
        what, products = "The difference of each pair", 2 * start.size * len(readers)
        return _Advice(what, remedy, found, work, 3 * moved, products, is_slow_if_fused=features >= _MANY_FEATURES)
    return _Advice("A value for each pair", _IN_BLOCKS.format("rows"), found, kept=0.25) if _is_all_from(made) else None


def _of_product(product: FlowValue) -> _Advice | None:
    """A table of scores. A hidden layer is no waste, however wide, and nor are logits that are returned or trained."""
    found = follow(product, lambda x: is_elementwise(x.op)) if _has_grown(product, _LEAST_GROWTH_OF_SCORES) else None
    if not found or product.is_backward:
        return None
    made, readers = found
    is_plain = product.opcode == "dot" and not product.op["lhs_batch_dims"]
    if is_plain and _are_sums(readers) and all(value.opcode in REARRANGING for value in made[1:]):
        remedy = "Sum a factor first, as in `a @ b.sum(1)` for `(a @ b).sum(1)`."
        moved = 2 * sum(x.bytes for x in product.operands) + _traffic(found)
        return _Advice("A product", remedy, found, [*made, *readers], moved, is_slow_if_fused=True)
    if all(each.opcode == "reduce" and each.size * _LEAST_GROWTH <= product.size for each in readers):
        what = "A product that is only reduced"
        return _Advice(what, _IN_BLOCKS.format("rows"), found, kept=0.25) if _is_all_from(made) else None
    reducers = {each.op.called[0].root.opcode for each in readers if each.opcode == "reduce"}
    is_softmax = {"maximum", "add"} <= reducers and any(value.opcode == "exponential" for value in made)
    if not is_softmax or not any(is_matmul(each) and not each.is_backward for each in readers):
        return None
    remedy = (
        f"{_IN_BLOCKS.format('queries')} On a GPU, "
        '`jax.nn.dot_product_attention(..., implementation="cudnn")` stores no scores.'
    )
    return _Advice("The table of attention's scores", remedy, found, kept=0.25)
