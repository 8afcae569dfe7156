"""What a module says of its ops' shardings, and of its meshes."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace

from explorer.hlo.attributes import ShorthandGroups
from explorer.hlo.ir import Instruction, Module
from explorer.hlo.shapes import ArrayShape, leaves
from explorer.hlo.sharding.mesh import Mesh
from explorer.hlo.sharding.placement import Sharding
from explorer.hlo.sharding.syntax import (
    Shardings,
    read_attribute,
    read_manual_axes,
    read_mesh_of_groups,
    read_meshes,
    read_shardy,
)

MOST_DEVICES = 1 << 20
"""A sharding for more devices counts as malformed, but for the count itself."""

_UNSPECIFIED = re.compile(r"unspecified_dims=\[([0-9,]{0,400})\]")


def sharding_of(op: Instruction, module: Module, leaf: int = 0) -> Sharding | None:
    """Of an op's result, or of one array of its tuple. None if the op has none, or one that does not fit it."""
    found = shardings_of(op, module)
    return found[leaf] if leaf < len(found) else None


def shardings_of(op: Instruction, module: Module) -> Shardings:
    """One for each array of the result, or none at all."""
    if not (found := as_written(op, module)):
        return ()
    arrays = leaves(op.shape)
    if len(found) != len(arrays):
        found = found * len(arrays) if len(found) == 1 else ()
    if (manual := read_manual_axes(op.attributes.get("frontend_attributes", ""))) and _enters_shard_map(op):
        found = tuple(each and _inside(each, manual) for each in found)
    if isinstance(config := op.attributes.get("backend_config"), str) and (dims := _UNSPECIFIED.search(config)):
        open_dims = frozenset(int(k) for k in dims[1].split(",") if k)
        found = tuple(each and _opened(each, open_dims, array.rank) for each, array in zip(found, arrays))
    return tuple(each if each and _fits(each, array) else None for each, array in zip(found, arrays))


def as_written(op: Instruction, module: Module) -> Shardings:
    """JAX writes Shardy's beside a GSPMD form that says less. At a shard_map's border, Shardy's are of the whole."""
    if "xla.sdy." in (attributes := op.attributes.get("frontend_attributes", "")):
        for key in ("in_shardings" if _enters_shard_map(op) else "out_shardings", "sharding"):
            is_of_result = key == "sharding" or op.opcode == "custom-call"
            if is_of_result and (found := read_shardy(attributes, key, _frontend_attributes(module))):
                return found
    return read_attribute(text) if (text := op.attributes.get("sharding")) else ()


def is_marked_manual(op: Instruction) -> bool:
    """Shardy marks a whole computation instead."""
    return any(each and each.is_manual for each in read_attribute(op.attributes.get("sharding", "")))


def devices_needed(module: Module) -> int:
    """By its shardings and its meshes."""
    defined = read_meshes(_frontend_attributes(module)).values()
    written = (each for op in module.instructions for each in as_written(op, module) if each)
    return max((each.count for each in (*defined, *written)), default=1)


def meshes_in(module: Module) -> list[Mesh]:
    """Those with the user's names, the commonest first."""
    uses: Counter[Mesh] = Counter()
    for op in module.instructions:
        uses.update(each.mesh for each in as_written(op, module) if each)
        groups = op.attributes.get("replica_groups")
        if isinstance(groups, ShorthandGroups) and (mesh := read_mesh_of_groups(groups.text)):
            uses[mesh] += 1
    return [mesh for mesh, _ in uses.most_common() if mesh.names and mesh.count <= MOST_DEVICES]


def _frontend_attributes(module: Module) -> str:
    return str(module.attributes.get("frontend_attributes", ""))


def _enters_shard_map(op: Instruction) -> bool:
    return op.attributes.get("custom_call_target") == "xla.sdy.GlobalToLocalShape"


def _inside(whole: Sharding, names: list[str]) -> Sharding:
    manual = whole.mesh.axes_named(names)
    numbers = {axis.number for axis in manual}
    *dims, unreduced = (tuple(x for x in axes if x.number not in numbers) for axes in (*whole.dims, whole.unreduced))
    return replace(whole, dims=tuple(dims), manual=manual, unreduced=unreduced)


def _opened(sharding: Sharding, dims: frozenset[int], rank: int) -> Sharding:
    return replace(sharding, dims=sharding.dims or ((),) * rank, open_dims=dims)


def _fits(sharding: Sharding, array: ArrayShape) -> bool:
    return len(sharding.dims) in (0, array.rank) and sharding.count <= MOST_DEVICES
