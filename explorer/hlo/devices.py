"""How many devices a module is written for. JAX's HLO does not say, so its shardings and collectives have to."""

from __future__ import annotations

import re
from typing import NamedTuple

from explorer.hlo.ir import Computation, Instruction, Module
from explorer.hlo.layouts import is_scheduled
from explorer.hlo.order import callees, needs_first
from explorer.hlo.queries import is_annotation
from explorer.hlo.sharding.annotations import devices_needed, is_marked_manual

ENTERS_SHARD_MAP = frozenset(["xla.sdy.GlobalToLocalShape", "SPMDFullToShardShape"])
LEAVES_SHARD_MAP = frozenset(["xla.sdy.LocalToGlobalShape", "SPMDShardToFullShape"])
_BODY_OF_SHARD_MAP = "xla.sdy.manual_computation_body"

_NUMBER = r"[0-9]{1,9}"


class DeviceGrid(NamedTuple):
    """The devices of a run. Their numbers count the partitions of the first replica, then those of the next."""

    replicas: int = 1
    partitions: int = 1

    @property
    def devices(self) -> int:
        return self.replicas * self.partitions


def partition_count(module: Module) -> int:
    """The devices that share its arrays between them."""
    if (stated := _stated(module, "num_partitions")) > 1:
        return stated
    return max(devices_needed(module), *(_members(op) for op in module.instructions if names_partitions(op)), 1)


def replica_count(module: Module) -> int:
    """The copies of it that run side by side, each on arguments of its own."""
    across_replicas = (op for op in module.instructions if not names_partitions(op))
    return max(1, _stated(module, "replica_count"), *map(_members, across_replicas))


def is_partitioned(module: Module) -> bool:
    """Whether it is one device's part of a program already, as XLA's partitioner leaves it."""
    is_late = module.entry.name.endswith("_spmd") or is_scheduled(module)
    return is_late and partition_count(module) > 1


def devices_and_meshes(module: Module) -> dict[str, str]:
    """The attributes that a part of it needs as a module of its own, for its shardings to mean the same."""
    meshes, count = module.attributes.get("frontend_attributes"), partition_count(module)
    return ({"frontend_attributes": meshes} if meshes else {}) | ({"num_partitions": str(count)} if count > 1 else {})


def has_shard_map(module: Module) -> bool:
    """Whether a part of it is written for one device, and the rest for all together. A `pmap` is such a part too."""
    borders = ENTERS_SHARD_MAP | LEAVES_SHARD_MAP
    has_one = any(
        op.attributes.get("custom_call_target") in borders or is_marked_manual(op) for op in module.instructions
    )
    return (has_one or bool(manual_computations(module))) and not is_partitioned(module)


def kind_to_partitioner(op: Instruction) -> str:
    """Its opcode, but the same before and after propagation: "copy" for a constraint, and "enter" or "leave"."""
    if op.opcode != "custom-call":
        return op.opcode
    if (target := op["custom_call_target"]) in ENTERS_SHARD_MAP | LEAVES_SHARD_MAP:
        return "enter" if target in ENTERS_SHARD_MAP else "leave"
    return "copy" if is_annotation(op) else op.opcode


def manual_computations(module: Module) -> set[Computation]:
    """Those that Shardy marks as the body of a `shard_map`, and all that they call."""
    return set(needs_first([each for each in module.computations if each.name.startswith(_BODY_OF_SHARD_MAP)], callees))


def own_grid(module: Module) -> DeviceGrid:
    """For a module that each of several partitions runs on its share of the arguments. For any other, one device."""
    is_by_hand = _stated(module, "num_partitions") > 1 and not has_shard_map(module)
    is_by_hand = is_by_hand and any(
        op.opcode == "partition-id" or ("channel_id" in op.attributes and not op.attributes.get("is_host_transfer"))
        for op in module.instructions
    )
    if is_by_hand or is_partitioned(module):
        replicas = replica_count(module)
        return DeviceGrid(replicas, max(_stated(module, "num_partitions"), partition_count(module) // replicas))
    return DeviceGrid()


def grid_for(module: Module, devices: int) -> DeviceGrid:
    """When it runs on so many devices, which is what the option `replicas` counts."""
    partitions = own_grid(module).partitions if devices > 1 else 1
    return DeviceGrid(devices) if devices % partitions else DeviceGrid(devices // partitions, partitions)


def _stated(module: Module, attribute: str) -> int:
    text = str(module.attributes.get(attribute, ""))
    return int(text) if re.fullmatch(_NUMBER, text) else 1


def names_partitions(op: Instruction) -> bool:
    """Whether the numbers in a collective's groups are those of partitions, and not of replicas."""
    may_name_replicas = op.opcode.startswith(("all-reduce", "all-gather", "reduce-scatter", "collective-reduce"))
    return bool(op.attributes.get("use_global_device_ids")) if may_name_replicas else "channel_id" in op.attributes


def _members(op: Instruction) -> int:
    """The devices that a collective needs, or 0."""
    groups = op.attributes.get("replica_groups") or op.attributes.get("source_target_pairs") or ()
    return 0 if isinstance(groups, str) else max((max(group) + 1 for group in groups if group), default=0)
