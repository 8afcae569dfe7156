"""An array that a function captures is compiled into the program."""

from __future__ import annotations

from collections.abc import Iterator

from explorer.answers.findings.claim import Claim
from explorer.answers.findings.compile_time import seconds_for_constant
from explorer.answers.findings.context import RuleContext
from explorer.base import units

_LEAST_BYTES = 2**16


def large_constant(context: RuleContext) -> Iterator[Claim]:
    for op in context.input.ops("constant"):
        if (size := context.bytes(op)) >= _LEAST_BYTES:
            yield Claim(
                source=next(filter(None, map(context.line, context.input.users(op))), None),
                summary=f"A captured {op.shape} of {units.size(size)} is compiled into the program.",
                remedy="Pass it as an argument of the jitted function.",
                evidence=[op],
                compile_seconds=seconds_for_constant(size),
            )
