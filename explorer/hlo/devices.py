"""How many devices a module is written for. JAX's HLO does not say, so its shardings and collectives have to."""

from __future__ import annotations

import math
import re

from explorer.hlo.ir import Instruction, Module
from explorer.hlo.layouts import is_scheduled

_NUMBER = r"[0-9]{1,9}"
_TILES = re.compile(rf"\bdevices=\[({_NUMBER}(?:,{_NUMBER}){{0,127}})\]")
_ON_ONE = re.compile(rf"\bmaximal device=({_NUMBER})")
_MESH = re.compile(r"(?:#sdy\.mesh|\bmesh)<\[([^]<]*)\]")
_AXIS_SIZE = re.compile(rf'"\s*=\s*({_NUMBER})')


def partition_count(module: Module) -> int:
    """The devices that share its arrays between them."""
    if (stated := _stated(module, "num_partitions")) > 1:
        return stated
    counts = [1, *_mesh_sizes(module.attributes.get("frontend_attributes", ""))]
    for op in module.instructions:
        sharding = str(op.attributes.get("sharding", ""))
        counts += [math.prod(map(int, tiles.split(","))) for tiles in _TILES.findall(sharding)]
        counts += [int(device) + 1 for device in _ON_ONE.findall(sharding)]
        counts += [*_mesh_sizes(sharding), *_mesh_sizes(op.attributes.get("frontend_attributes", ""))]
        if _names_partitions(op):
            counts.append(_members(op))
    return max(counts)


def replica_count(module: Module) -> int:
    """The copies of it that run side by side, each on arguments of its own."""
    across_replicas = (op for op in module.instructions if not _names_partitions(op))
    return max(1, _stated(module, "replica_count"), *map(_members, across_replicas))


def is_partitioned(module: Module) -> bool:
    """Whether it is one device's part of a program already, as XLA's partitioner leaves it."""
    is_late = module.entry.name.endswith("_spmd") or is_scheduled(module)
    return is_late and partition_count(module) > 1


def _stated(module: Module, attribute: str) -> int:
    text = str(module.attributes.get(attribute, ""))
    return int(text) if re.fullmatch(_NUMBER, text) else 1


def _mesh_sizes(text: object) -> list[int]:
    return [math.prod(map(int, _AXIS_SIZE.findall(axes))) for axes in _MESH.findall(str(text))]


def _names_partitions(op: Instruction) -> bool:
    """Whether the numbers in a collective's groups are those of partitions, and not of replicas."""
    may_name_replicas = op.opcode.startswith(("all-reduce", "all-gather", "reduce-scatter"))
    return bool(op.attributes.get("use_global_device_ids" if may_name_replicas else "channel_id"))


def _members(op: Instruction) -> int:
    """The devices that a collective needs, or 0."""
    groups = op.attributes.get("replica_groups") or op.attributes.get("source_target_pairs") or ()
    return 0 if isinstance(groups, str) else max((max(group) + 1 for group in groups if group), default=0)
