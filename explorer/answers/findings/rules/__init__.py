"""The table of rules, by the kind of their findings. Where two claim one waste, the earlier is told."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from explorer.answers.findings.claim import Claim
from explorer.answers.findings.context import RuleContext
from explorer.answers.findings.rules.large_constant import large_constant
from explorer.answers.findings.rules.recompile import recompile

RULES: dict[str, Callable[[RuleContext], Iterable[Claim]]] = {
    "recompile": recompile,
    "large-constant": large_constant,
}
