"""The view of a large module opens on its input, since passes and planning take far longer than drawing it."""

from __future__ import annotations

import copy
from dataclasses import dataclass

from explorer.answers.exploration import Exploration
from explorer.base.errors import HloError
from explorer.compiler.compilation import Compilation
from explorer.compiler.plan.support import check_support
from explorer.hlo.ir import count_instructions
from explorer.hlo.replica_groups import replica_groups
from explorer.record.record import Record
from explorer.record.stage import hlo_stage

# This many take about a second to compile.
_MOST_INSTRUCTIONS_AT_ONCE = 1500
_NOTE = "This is the input alone. Passes, kernels and code follow once the module is compiled."


@dataclass(eq=False, kw_only=True)
class FirstLook(Exploration):
    whole: Exploration


def first_look(exploration: Exploration) -> Exploration:
    """The exploration itself, unless it would keep the user waiting."""
    compilation = exploration.compilation
    if not isinstance(compilation, Compilation) or "record" in vars(compilation):
        return exploration
    module, targets = compilation.module, compilation.targets
    size = count_instructions(module)
    if size <= _MOST_INSTRUCTIONS_AT_ONCE or targets == ["interpreter"] or _is_refused(compilation):
        return exploration
    early = copy.copy(compilation)
    above = exploration.source.above if exploration.source else []
    early.record = Record(module, targets, [*above, hlo_stage("input", module)], notes=[_NOTE])
    return FirstLook(
        early,
        exploration.arguments,
        exploration.other,
        exploration.choose,
        exploration.source,
        tab=exploration.tab,
        whole=exploration,
    )


def _is_refused(compilation: Compilation) -> bool:
    """For the commonest causes, which the whole view shows at once."""
    module = compilation.module
    if module.problems:
        return True
    try:
        check_support(module)
        for op in (op for computation in module.computations for op in computation.instructions):
            if "replica_groups" in op.attributes:
                replica_groups(op, compilation.options.replicas)
    except HloError:
        return True
    return False
