"""XLA's own cost analysis, of one instruction at a time."""

import re
from dataclasses import replace

import jax
from jax._src.lib import _jax, xla_client

from explorer.hlo.builder import make_module
from explorer.hlo.ir import Computation, Instruction


def work_of(analysis):
    """XLA lists `exp` and its like apart. We count each as one more operation."""
    return analysis.get("flops", 0) + analysis.get("transcendentals", 0)


def as_xla_counts(op):
    """Its work and its traffic."""
    parameters = [
        Instruction(f"operand.{k}", "parameter", x.shape, (), {"number": k}, x.lineage)
        for k, x in enumerate(op.operands)
    ]
    attributes = {name: value for name, value in op.attributes.items() if name != "control-predecessors"}
    alone = replace(op, operands=tuple(parameters), attributes=attributes)
    text = str(make_module("alone", Computation("alone", [*parameters, alone], alone, parameters)))
    module = xla_client.hlo.hlo_module_from_text(re.sub(r", metadata=\{[^}]*\}", "", text))
    analysis = _jax.hlo_module_cost_analysis(jax.devices("cpu")[0].client, module)
    return work_of(analysis), analysis.get("bytes accessed", 0)
