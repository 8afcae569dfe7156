"""The table of rules, by the kind of their findings. Where two claim one waste, the earlier is told."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from explorer.answers.findings.claim import Claim
from explorer.answers.findings.context import RuleContext
from explorer.answers.findings.rules.both_branches import both_branches
from explorer.answers.findings.rules.donation import donation
from explorer.answers.findings.rules.exposed_communication import exposed_communication
from explorer.answers.findings.rules.host_call import host_call
from explorer.answers.findings.rules.large_constant import large_constant
from explorer.answers.findings.rules.large_temporary import large_temporary
from explorer.answers.findings.rules.layout_copy import layout_copy
from explorer.answers.findings.rules.loop_copy import loop_copy
from explorer.answers.findings.rules.promotion import promotion
from explorer.answers.findings.rules.recompile import recompile
from explorer.answers.findings.rules.remat import remat
from explorer.answers.findings.rules.resharding import resharding
from explorer.answers.findings.rules.tile_padding import tile_padding
from explorer.answers.findings.rules.uncoalesced import uncoalesced
from explorer.answers.findings.rules.unfused import unfused
from explorer.answers.findings.rules.unrolled import unrolled
from explorer.answers.findings.rules.unused_work import unused_work

RULES: dict[str, Callable[[RuleContext], Iterable[Claim]]] = {
    "donation": donation,
    "recompile": recompile,
    "large-constant": large_constant,
    "unrolled": unrolled,
    "promotion": promotion,
    "host-call": host_call,
    "both-branches": both_branches,
    "large-temporary": large_temporary,
    "unused-work": unused_work,
    "loop-copy": loop_copy,
    "resharding": resharding,
    "layout-copy": layout_copy,
    "unfused": unfused,
    "remat": remat,
    "tile-padding": tile_padding,
    "uncoalesced": uncoalesced,
    "exposed-communication": exposed_communication,
}
