"""By a profile, a device waits for weights or gradients that could travel while it computes."""

from __future__ import annotations

from collections.abc import Iterator

from explorer.answers.communication.listing import exchanges_of, listed
from explorer.answers.findings.claim import Claim
from explorer.answers.findings.context import RuleContext
from explorer.base import units
from explorer.base.targets import TPU

_MOST_HIDDEN = 0.5  # the first and the last of a step have nothing to hide behind, and overlap slows the rest
_ON_A_GPU = (
    "Let XLA overlap it: add `--xla_gpu_enable_latency_hiding_scheduler=true` to `XLA_FLAGS`, and for layers in a "
    "`scan` also `--xla_gpu_enable_while_loop_double_buffering=true`."
)
_FOR_SUMS_ON_A_TPU = (
    "Let XLA overlap it: add `--xla_tpu_enable_async_collective_fusion_fuse_all_reduce=true` to `LIBTPU_INIT_ARGS`."
)
_FOR_GATHERS_ON_A_TPU = (
    "Let XLA gather the next layer's weights early: add `--xla_tpu_enable_ici_ag_pipelining=true`, "
    "`--xla_should_allow_loop_variant_parameter_in_chain=ENABLED` and "
    "`--xla_should_add_loop_invariant_op_in_chain=ENABLED` to `LIBTPU_INIT_ARGS`."
)


def exposed_communication(context: RuleContext) -> Iterator[Claim]:
    """Activations are left out, since the next op needs them. So are CPU devices, which compute and send in turn."""
    if not context.time.is_measured or context.time.rates.is_cpu or context.record.lacks_hlo:
        return
    rows, exchanges = listed(context.exploration), exchanges_of(context.exploration)
    waits = [
        (row, row.exposed * row.total_seconds)
        for row in rows
        if row.exposed and row.total_seconds and row.parts and row.parts[0].role in ("weights", "gradients")
    ]
    if not (waiting := sum(seconds for _, seconds in waits)):
        return
    computing = context.time.total - sum((row.exposed or 0) * (row.total_seconds or 0) for row in rows)
    hidden = _MOST_HIDDEN * min(1, max(0, computing) / waiting)
    for row, seconds in waits:
        on_a_tpu = _FOR_GATHERS_ON_A_TPU if row.kind == "all-gather" else _FOR_SUMS_ON_A_TPU
        remedy = on_a_tpu if context.target.kind == TPU.kind else _ON_A_GPU
        steps = exchanges[row.name].steps
        yield Claim(
            source=row.source,
            summary=f"A device waits {units.duration(waiting)} a run for weights and gradients, and computes nothing "
            "meanwhile.",
            remedy=f"{remedy} If XLA overlaps it already, a larger batch on each device gives more to hide it behind.",
            evidence=steps[:1],
            faster=dict.fromkeys(steps, hidden * seconds / max(seconds, sum(map(context.time.of, steps)))),
            cause="all",
        )
