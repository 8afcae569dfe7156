"""Turns matches into lineages.

The first and the last module are linked directly. A pass between them is read only when it is opened, and by then
the viewer knows the parents of the last module's lineages. So it makes none of its own: each of its instructions bears
the lineage of what it will be or of what it was, and either leads to both ends.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from functools import cached_property

from explorer.base.provenance import Lineage
from explorer.hlo.devices import partition_count
from explorer.hlo.ir import Instruction, Module
from explorer.xla.dump.flow import Flow
from explorer.xla.dump.matching import Match, match
from explorer.xla.dump.retracing import retrace

_RULES = {"name": "XLA", "metadata": "XLA", "structure": "XLA, it seems,"}


def members(fusion: Instruction) -> list[Instruction]:
    return [op for callee in fusion.called for op in callee.instructions if op.opcode != "parameter"]


class Link:
    """Gives `later` lineages that descend from those of `earlier`. The two may be the same."""

    def __init__(self, earlier: Flow, later: Flow) -> None:
        self.earlier, self.later = earlier, later
        self.matches = {} if earlier is later else match(earlier, later)
        for op, (origins, by) in self.matches.items():
            if by == "name" and len(origins) == 1 and origins[0].name == op.name:
                op.lineage = origins[0].lineage
            else:
                op.lineage = Lineage(op.name, tuple(dict.fromkeys(old.lineage for old in origins)), _RULES[by])
        for op in later.ops:  # a fusion descends from all that is inside it, its last op first
            if op.opcode == "fusion" and (inside := members(op)):
                op.lineage = Lineage(op.name, tuple(dict.fromkeys(each.lineage for each in reversed(inside))), "fusion")
        self.inferred = {op for op, found in self.matches.items() if _is_inferred(op, found)}

    @property
    def captured_arrays(self) -> list[Instruction]:
        """The constants of `earlier` that `later` takes as parameters, as newer jax lowers a closure."""
        matches = (self.matches.get(op) for op in self.later.module.entry.parameters)
        origins = (found.origins[0] for found in matches if found and found.by == "name")
        return [op for op in origins if op.opcode == "constant"]

    def place(self, module: Module) -> set[Instruction]:
        """Links a module that lies between the two, and tells which of its links are inferred."""
        flow, inferred = Flow(module), set()
        matches = match(self.earlier, flow)
        is_sharded = partition_count(module) > 1 and not any(op.opcode == "fusion" for op in flow.ops)
        retraced = retrace(self.earlier, flow) if is_sharded else {}
        for op, found in matches.items():
            same = self.later.named.get(op.name)
            same = same if same and same.opcode == op.opcode and same.shape == op.shape else None
            if (old := retraced.get(op)) and not (same and same.lineage.origins == old.lineage.origins):
                op.lineage, is_inferred = old.lineage, False
            elif same:
                op.lineage, is_inferred = same.lineage, same in self.inferred
            elif op.opcode == "fusion":
                op.lineage, is_inferred = self._successor(op, matches) or found.origins[0].lineage, True
            else:
                alike = [new for new in self._heirs[found.origins] if (new.opcode, new.shape) == (op.opcode, op.shape)]
                op.lineage = (alike[0] if len(alike) == 1 and found.by != "name" else found.origins[0]).lineage
                is_inferred = _is_inferred(op, found)
            if is_inferred:
                inferred.add(op)
        return inferred

    @cached_property
    def _heirs(self) -> defaultdict[tuple[Instruction, ...], list[Instruction]]:
        heirs = defaultdict(list)
        for op, found in self.matches.items():
            if op.opcode not in ("parameter", "fusion"):
                heirs[found.origins].append(op)
        return heirs

    def _successor(self, fusion: Instruction, matches: dict[Instruction, Match]) -> Lineage | None:
        """The last module's fusion that has most of this one's members, and fewest others."""
        later = self.later
        votes: Counter[Instruction] = Counter()
        for member in members(fusion):
            same = later.named.get(member.name)
            heirs = [same] if same else [x for x in self._heirs[matches[member].origins] if x.opcode == member.opcode]
            holders = (later.callers[later.home[op]][0] for op in heirs if later.is_fused(op))
            votes.update(dict.fromkeys(holders, 1))
        best = max(votes, key=lambda op: (votes[op], op.shape == fusion.shape, -len(members(op))), default=None)
        return best.lineage if best else None


def _is_inferred(op: Instruction, found: Match) -> bool:
    return found.by == "structure" and op.opcode not in ("fusion", "parameter")
