"""Matrices in the flow of values that have a structure which the program does not use."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from explorer.answers.findings.claim import Claim
from explorer.answers.findings.context import RuleContext
from explorer.answers.findings.value_flow import REARRANGING, FlowValue, flow_of

_MOST_FOLLOWED = 100  # values from one start, so that the work stays linear
_LEAST_GAIN = 4  # in operations, of another order of two products


class Followed(NamedTuple):
    made: list[FlowValue]  # the start, and the arrays that are made of it
    readers: list[FlowValue]  # the other ops that read those


def follow(start: FlowValue, goes_on: Callable[[FlowValue], bool]) -> Followed | None:
    """Through rearrangements, and the ops that `goes_on` accepts. None if it comes to a result."""
    made, readers = [start], list[FlowValue]()
    seen = {start}
    for value in made:
        if value.escapes or len(seen) + len(value.users) > _MOST_FOLLOWED:
            return None
        for user in value.users:
            if user not in seen:
                seen.add(user)
                is_made = user.opcode in REARRANGING or goes_on(user)
                (made if is_made else readers).append(user)
    return Followed(made, readers) if readers else None


def is_index(value: FlowValue) -> bool:
    """Whether it counts along one dimension, as `arange` does."""
    for _ in range(3):
        value = value.source
        is_shifted = value.opcode == "add" and value.operands[1].source.opcode == "constant"
        if value.opcode == "convert" or is_shifted:
            value = value.operands[0]
    return value.opcode == "iota"


def compares_indices(value: FlowValue) -> bool:
    return value.opcode == "compare" and all(map(is_index, value.operands))


def is_diagonal_mask(value: FlowValue) -> bool:
    return compares_indices(value) and value.op["direction"] == "EQ"


def depth_of(product: FlowValue) -> int:
    """How many terms each element of a matrix product sums."""
    left, right = product.operands[:2]
    if product.opcode == "dot":
        return math.prod(left.dims[d] for d in product.op["lhs_contracting_dims"])
    batch = math.prod(product.dims[:-2])  # a library's call has its batch dimensions first
    return max(1, math.isqrt(left.size * right.size // max(1, product.size * batch)))


def is_matmul(value: FlowValue) -> bool:
    return value.is_product and "conv" not in str(value.op.attributes.get("custom_call_target", value.opcode))


def regrouping(context: RuleContext, product: FlowValue) -> tuple[Claim, Followed] | None:
    """For `(a @ b) @ v`, where `a @ (b @ v)` is far less work."""
    found = follow(product, _is_scaling)
    if not found or not all(map(is_matmul, found.readers)):
        return None
    depth, made = depth_of(product), set(found.made)
    others = [[x for x in reader.operands[:2] if x not in made] for reader in found.readers]
    before = sum(each.size * depth_of(each) for each in (product, *found.readers))
    after = sum(depth * (reader.size + x.size) for reader, other in zip(found.readers, others) for x in other)
    if not all(others) or after * _LEAST_GAIN > before:
        return None
    flow, moved = flow_of(context), sum(x.bytes for x in product.operands) * len(found.readers)
    once = context.time.estimate(bytes=moved, products=2 * after)
    claim = Claim(
        source=flow.line(product),
        summary=f"The product {product.shape} is made only to be multiplied by {others[0][0].shape}, "
        f"which is {before / max(after, 1):,.0f} times the work of the other order.",
        remedy="Multiply in the other order, as in `a @ (b @ v)`, or give all factors to one `jnp.einsum`.",
        evidence=[each.op for each in (product, *found.readers)],
        faster=dict.fromkeys(flow.compiled([*found.made, *found.readers]), 1.0),
        instead=product.around.runs * once / context.record.partitions,
    )
    return claim, found


def _is_scaling(value: FlowValue) -> bool:
    is_by_a_number = value.opcode in ("multiply", "divide") and value.operands[1].source.size == 1
    return value.opcode == "convert" or is_by_a_number
