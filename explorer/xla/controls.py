"""Those of XLA's options that are worth a switch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from explorer.base.targets import Target
from explorer.record.record import PassRun
from explorer.runtime.controls import Controls, Switch
from explorer.xla.options import XlaOptions, isas
from explorer.xla.passes import LAST
from explorer.xla.placement import jax_gpu

_SWITCHES = (
    Switch("xla_cpu_enable_fast_math", "Fast math", "Allows rewrites that change the rounding", applies_to="cpu"),
    Switch("xla_backend_optimization_level", "LLVM level", "How hard LLVM optimises", (None, 0, 1, 2, 3)),
    Switch("xla_cpu_prefer_vector_width", "Vector width", "What LLVM aims for", (None, 128, 256, 512), "cpu", "bits"),
    Switch("xla_cpu_max_isa", "Max ISA", "The newest instructions to use", (None, *isas()), "cpu"),
)
_PASS_OPTION = "xla_disable_hlo_passes"
# These only optimise. Without one of its others, XLA may abort or give a wrong result.
_OPTIONAL_PASSES = frozenset(
    """algsimp cse constant_folding fusion reshape-mover transpose-folding dot-library-rewriter tree_reduction_rewriter
    simplify-while-loops while-loop-invariant-code-motion while-loop-constant-sinking simplify-conditional
    simplify-sorts topk-rewriter cpu-parallel-task-assigner small-while-loop-hoisting priority-fusion
    multi_output_fusion""".split()  # noqa: SIM905
)
_NO_PASSES = ("import", LAST)  # stages that stand in the list of passes


def controls_for(options: XlaOptions, runs: Iterable[PassRun], targets: Sequence[Target]) -> Controls:
    """XLA has hundreds of passes, so only those are offered that changed something in one of the `runs`."""
    disabled = list(filter(None, str(options.get(_PASS_OPTION, "")).split(",")))
    names = [*(run.name for run in runs if run.stage and run.name not in _NO_PASSES), *disabled]
    needed = "XLA may abort or go wrong without it"
    passes = {name: "" if name in _OPTIONAL_PASSES or name in disabled else needed for name in names}
    switches = {switch: options.get(switch.option) for switch in _SWITCHES}
    menus, gpu = {"Target": list(map(str, targets))}, jax_gpu()
    return Controls(switches, _PASS_OPTION, passes, disabled, menus, str(gpu) if gpu else None, can_partition=True)
