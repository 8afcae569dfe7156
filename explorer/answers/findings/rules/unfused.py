"""A large array goes through memory between two simple kernels, because of a barrier or an option of the user's.

XLA's other reasons for not fusing are its own, and leave the user nothing to do.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from explorer.answers.findings.claim import Claim
from explorer.answers.findings.context import RuleContext
from explorer.answers.findings.flow import RENAMING, Spot, maker
from explorer.base import units
from explorer.hlo.costs.arithmetic import is_elementwise
from explorer.hlo.ir import Instruction
from explorer.hlo.metadata import op_name
from explorer.hlo.name_stack import position

_LEAST_BYTES = 2**16
_SIMPLE = (*RENAMING, "parameter", "constant", "broadcast", "iota")
_PASSES = "xla_disable_hlo_passes"


def unfused(context: RuleContext) -> Iterator[Claim]:
    barriers = {
        maker(Spot(barrier, (k,) * (barrier.operands[0].opcode == "tuple")), context.input).op: barrier
        for barrier in context.input.ops("opt-barrier")
        if op_name(barrier).endswith("optimization_barrier") and position(op_name(barrier)).phase != "backward"
        for k in range(len(barrier.operands[0].operands) if barrier.operands[0].opcode == "tuple" else 1)
    }
    options = _with_fusion(context.record.options)
    if not (barriers or options):
        return
    kernels = dict.fromkeys(filter(None, map(context.time.op_of, context.kernels)))
    reads = [(maker(Spot(x), context.last), kernel) for kernel in kernels for x in kernel.operands]
    readers: dict[Instruction, set[Instruction]] = {}
    for made, reader in reads:
        readers.setdefault(made.kernel, set()).add(reader)
    for made, reader in reads:
        writer, size = made.kernel, context.bytes(made.op)
        barrier = barriers.get(context.origin(made.op) or made.op)
        if not (barrier or options) or size < _LEAST_BYTES or writer not in kernels or len(readers[writer]) > 1:
            continue
        if not (_is_simple(writer) and _is_simple(reader, "reduce")):
            continue
        why = "an optimization barrier keeps them apart" if barrier else "fusion is switched off"
        yield Claim(
            source=context.line(barrier or writer),
            summary=f"One kernel writes {made.op.shape} of {units.size(size)} and the next reads it, because {why}.",
            remedy="Drop the `optimization_barrier`, or leave this array out of it." if barrier else "Switch it on.",
            evidence=[writer, reader],
            faster={op: size / max(size, context.number(context.last.cost(op).bytes)) for op in (writer, reader)},
            what_if=None if barrier else options,
            cause=None if barrier else why,
        )


def _with_fusion(options: Mapping[str, str]) -> dict[str, object]:
    """The options that switch it on again, if it is off."""
    disabled = options.get(_PASSES, "").split(",")
    if (others := [name for name in disabled if name not in ("fusion", "priority-fusion")]) != disabled:
        return {_PASSES: ",".join(others) or None}
    return {"fusion": True} if options.get("fusion", "").lower() == "false" else {}


def _is_simple(kernel: Instruction, *or_has: str) -> bool:
    members = kernel.called[0].instructions if kernel.opcode == "fusion" else [kernel]
    return all(is_elementwise(op) or op.opcode in (*_SIMPLE, *or_has) for op in members)
