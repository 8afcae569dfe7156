"""A weight or a cache is transposed again and again, to suit the product that reads it."""

from __future__ import annotations

from collections.abc import Iterator

from explorer.answers.findings.claim import Claim
from explorer.answers.findings.context import RuleContext
from explorer.answers.findings.flow import RENAMING, Spot, changes_layout, is_unchanged, maker
from explorer.base import units
from explorer.hlo.argument_names import argument_name
from explorer.hlo.costs.parts import updated
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import ArrayShape

_LEAST_BYTES = 2**16
_MOVING = ("transpose", "copy", "slice", "dynamic-slice")
_PRODUCTS = ("dot", "convolution", "custom-call")
_WEIGHT = 8  # times the size of a product's result, above which an operand is taken for a weight


def layout_copy(context: RuleContext) -> Iterator[Claim]:
    last = context.last
    if any("transpose(jvp(" in op.metadata for op in context.input.homes):
        return  # a gradient reads each weight in two orders, so one of them must be made
    for kernel in filter(None, map(context.time.op_of, context.kernels)):
        if not isinstance(kernel.shape, ArrayShape) or (size := context.bytes(kernel)) < _LEAST_BYTES:
            continue
        members = kernel.called[0].instructions if kernel.opcode == "fusion" else [kernel]
        large = [op for op in members if context.bytes(op) >= size and op.opcode != "parameter"]
        turns = [op for op in large if op.opcode == "transpose" or changes_layout(op)]
        if not turns or any(op.opcode not in (*_MOVING, *RENAMING) for op in large):
            continue
        if not (product := _product_after(context, kernel)):
            continue
        source, is_cache = _source(context, kernel)
        is_argument = source.opcode == "parameter" and last.homes[source] is last.module.entry
        launches = last.runs(kernel)
        is_repeated = launches > last.runs(source) and (is_cache or 2 * size > context.bytes(source))
        is_weight = is_argument and (is_cache or size >= _WEIGHT * context.bytes(product))
        if is_repeated or is_weight:
            name = f"`{argument_name(context.origin(source) or source)}`" if is_argument else str(source.shape)
            when = "at each step of a loop" if launches > 1 else "at each call"
            yield Claim(
                source=context.line(product),
                summary=f"{name} is transposed {when} for a product, which moves {units.size(2 * size)} each time.",
                remedy=f"Keep it {_order(turns[0], source)} from the start, and change its indexing to suit.",
                evidence=[kernel, product],
                faster={kernel: 1},
            )


def _product_after(context: RuleContext, op: Instruction) -> Instruction | None:
    while len(users := context.last.users(op)) == 1 and users[0].opcode in RENAMING:
        op = users[0]
    members = {user: user.called[0].instructions if user.opcode == "fusion" else [user] for user in users}
    made = [user for user in users if any(each.opcode in _PRODUCTS for each in members[user])]
    return next((user for user in made if (x := context.origin(user)) and x.opcode in _PRODUCTS[:2]), None)


def _source(context: RuleContext, kernel: Instruction) -> tuple[Instruction, bool]:
    """What made the array, outside all the loops that keep it, and whether small updates have changed it since."""
    last, spot, is_cache = context.last, Spot(kernel), False
    while True:
        spot = maker(spot, last, *_MOVING)
        callers = last.callers(last.homes[spot.op])
        if (pairs := updated(spot.op)) and 4 * context.bytes(pairs[0][1]) <= context.bytes(pairs[0][0]):
            spot, is_cache = Spot(pairs[0][0], (), spot.entered), True
        elif spot.op.opcode != "parameter" or len(callers) != 1 or callers[0].opcode != "while":
            return spot.op, is_cache
        elif is_cache or is_unchanged(callers[0], spot.path, last):
            spot = Spot(callers[0].operands[0], spot.path)
        else:
            return spot.op, False


def _order(turn: Instruction, source: Instruction) -> str:
    stacked = source.array.rank - turn.array.rank if isinstance(source.shape, ArrayShape) else -1
    if stacked < 0 or turn.operands[0].dims != source.dims[stacked:] or not turn.array.layout:
        return "in the order in which the product reads it"
    order = turn["dimensions"] if turn.opcode == "transpose" else turn.array.layout.minor_to_major[::-1]
    return f"as `.transpose({', '.join(map(str, [*range(stacked), *(d + stacked for d in order)]))})`"
