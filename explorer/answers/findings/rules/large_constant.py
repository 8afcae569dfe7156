"""An array that a function captures is compiled into the program."""

from __future__ import annotations

from collections.abc import Iterator

from explorer.answers.findings.claim import Claim
from explorer.answers.findings.compile_time import seconds_for_constant
from explorer.answers.findings.context import RuleContext
from explorer.base import units
from explorer.hlo.ir import Instruction

_LEAST_BYTES = 2**16
_REMEDY = "Pass {} to the jitted function as an argument. An array that it takes from outside becomes a constant."


def large_constant(context: RuleContext) -> Iterator[Claim]:
    constants = [op for op in context.input.ops("constant") if context.bytes(op) >= _LEAST_BYTES]
    if not constants or not context.record.traits.embeds_constants or _are_passed(context):
        return
    largest, size = max(constants, key=context.bytes), sum(map(context.bytes, constants))
    what = f"A captured {largest.shape} of {units.size(size)} is"
    if len(constants) > 1:
        what = f"{len(constants):,} captured arrays of {units.size(size)} in all, the largest a {largest.shape}, are"
    yield Claim(
        source=_first_line(context, largest),
        summary=f"{what} compiled into the program.",
        remedy=_REMEDY.format("it" if len(constants) == 1 else "them"),
        evidence=sorted(constants, key=context.bytes, reverse=True),
        compile_seconds=min(seconds_for_constant(size), context.compile_seconds),
    )


def _are_passed(context: RuleContext) -> bool:
    """JAX can be set to pass what a function captures as arguments of its own."""
    fused = context.record.fused
    return fused is not None and len(fused.entry.parameters) > len(context.input.module.entry.parameters)


def _first_line(context: RuleContext, constant: Instruction) -> str | None:
    return next(filter(None, map(context.line, [*context.input.users(constant), constant])), None)
