"""Which replicas take part in a collective together."""

from __future__ import annotations

from explorer.base.errors import HloError
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import leaves


def replica_groups(op: Instruction, replicas: int) -> list[tuple[int, ...]]:
    """The groups, which hold each replica once. Where the op lists none, all replicas form one."""
    groups = _read(op, "replica_groups") or [tuple(range(replicas))]
    members = sorted(member for group in groups for member in group)
    if members != list(range(len(members))):
        raise HloError(f"the replica groups of {op.name} must hold each replica from 0 up exactly once", op.span)
    if len(members) != replicas:
        raise _other_count(op, len(members), replicas)
    if op.opcode in ("all-gather", "reduce-scatter", "all-to-all"):
        for size in {len(group) for group in groups}:
            _check_group_size(op, size)
    return groups


def replica_sources(op: Instruction, replicas: int) -> list[int | None]:
    """For collective-permute: from whom each replica receives, if from anyone."""
    pairs = _read(op, "source_target_pairs")
    if any(len(pair) != 2 for pair in pairs) or len({pair[1] for pair in pairs}) != len(pairs):
        raise HloError(f"{op.name} needs pairs of source and target, with no target twice", op.span)
    if (needed := max(map(max, pairs), default=0) + 1) > replicas:
        raise _other_count(op, needed, replicas)
    sources = {target: source for source, target in pairs}
    return [sources.get(replica) for replica in range(replicas)]


def _read(op: Instruction, attribute: str) -> list[tuple[int, ...]]:
    """The parser has already listed the groups that a formula or a mesh gives."""
    value = op.attributes.get(attribute, ())
    if isinstance(value, str):
        raise HloError(f"cannot read the {attribute} of {op.name}", op.span, "Write them like {{0,1},{2,3}}.")
    return [group for group in value if group]


def _check_group_size(op: Instruction, size: int) -> None:
    """The shapes of these ops fix how large a group is."""
    if not op.attributes.get("dimensions"):
        fits = len(op.operands) == size
    else:
        (axis,) = op["dimensions"]
        before, after = op.operands[0].dims[axis], leaves(op.shape)[0].dims[axis]
        if op.opcode == "all-to-all":
            fits = not isinstance(before, int) or before % size == 0
        else:
            fits = after == before * size if op.opcode == "all-gather" else before == after * size
    if not fits:
        hint = "Compile with the replicas= that the module was made for."
        raise HloError(f"the shapes of {op.name} do not fit a group of {size}", op.span, hint)


def _other_count(op: Instruction, needed: int, replicas: int) -> HloError:
    cause = f"{op.name} is written for {needed} replica{'s' * (needed > 1)}, but the run has {replicas}"
    return HloError(cause, op.span, f"Compile with replicas={needed}.")
