"""Which pass made, replaced or removed each instruction."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter
from typing import Literal, NamedTuple

from explorer.base.provenance import Lineage
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import leaves
from explorer.record.stage import Stage


class NamedOp(NamedTuple):
    name: str
    opcode: str  # empty for one that a pass both made and replaced
    lineage: Lineage


class Change(NamedTuple):
    action: Literal["made", "replaced", "removed", "fused"]
    rule: str  # empty for XLA, which does not say
    old: list[NamedOp]
    new: list[NamedOp]


def _instructions(stage: Stage) -> list[Instruction]:
    """But for the parameters of what is called, which come and go with their computations."""
    module = stage.module
    assert module
    return [op for c in module.computations for op in c.instructions if op.opcode != "parameter" or c is module.entry]


def _op(instruction: Instruction) -> NamedOp:
    return NamedOp(instruction.name, instruction.opcode, instruction.lineage)


def _fused(fusion: Instruction) -> Change:
    members = [_op(op) for callee in fusion.called for op in callee.instructions if op.opcode != "parameter"]
    return Change("fused", "", members, [_op(fusion)])


def logged_changes(before: Stage, after: Stage) -> Iterator[Change]:
    """Of one of our passes, from its log."""
    old, new = ({op.lineage: op for op in _instructions(stage)} for stage in (before, after))

    def op(lineage: Lineage) -> NamedOp:
        found = old.get(lineage) or new.get(lineage)
        return _op(found) if found else NamedOp(lineage.name, "", lineage)

    made = {lineage: each for lineage, each in new.items() if lineage not in old}
    yield from (_fused(made.pop(lineage)) for lineage, each in list(made.items()) if each.opcode == "fusion")
    results = {rewrite.new for rewrite in after.rewrites}
    helpers: dict[tuple[str, Lineage | None], list[NamedOp]] = defaultdict(list)
    for lineage in made:
        if lineage not in results:
            helpers[lineage.rule, next(iter(lineage.parents), None)].append(op(lineage))
    for rewrite in after.rewrites:
        if rewrite.new:
            built = [op(rewrite.new), *helpers.pop((rewrite.rule, rewrite.old), ())]
            yield Change("replaced", rewrite.rule, [op(rewrite.old)], built)
        else:
            yield Change("removed", rewrite.rule, [op(rewrite.old)], [])
    yield from (Change("made", rule, [op(parent)] if parent else [], ops) for (rule, parent), ops in helpers.items())
    known = {rewrite.old for rewrite in after.rewrites} | {parent for lineage in made for parent in lineage.parents}
    yield from (Change("removed", "", [op(each)], []) for each in old if each not in new and each not in known)


def inferred_changes(before: Stage, after: Stage) -> Iterator[Change]:
    """Of one of XLA's passes. XLA clones and renames freely, so the same name, origins or makeup mean the same op."""
    old, new = _instructions(before), _instructions(after)
    for identity in (attrgetter("name"), attrgetter("lineage.origins"), _makeup):
        was, now = ({op: (identity(op), _form(op)) for op in side} for side in (old, new))
        kept = set(was.values()) & set(now.values())
        old, new = ([op for op, key in side.items() if key not in kept] for side in (was, now))
    yield from (_fused(op) for op in new if op.opcode == "fusion")
    heirs: dict[str, list[Instruction]] = defaultdict(list)
    for op in new:
        for origin in op.lineage.origins if op.opcode != "fusion" else ():
            heirs[origin].append(op)
    explained: set[Instruction] = set()
    for op in old:
        if op.opcode != "fusion":  # its members tell what became of it
            found = dict.fromkeys(heir for origin in sorted(op.lineage.origins) for heir in heirs[origin])
            explained.update(found)
            yield Change("replaced" if found else "removed", "", [_op(op)], list(map(_op, found)))
    siblings: dict[frozenset[str], list[NamedOp]] = defaultdict(list)
    for op in new:
        if op not in explained and op.opcode != "fusion":
            siblings[op.lineage.origins].append(_op(op))
    yield from (Change("made", "", [], ops) for ops in siblings.values())


def _form(op: Instruction) -> object:
    members = len(_fused(op).old) if op.opcode == "fusion" else 0
    return op.opcode, members, tuple((leaf.dtype, leaf.dims) for leaf in leaves(op.shape))


def _makeup(op: Instruction) -> object:
    return str(op.attributes) if op.opcode == "constant" else tuple(map(_form, op.operands))
