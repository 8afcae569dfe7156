"""The user's mesh, and the program on either side of XLA's partitioner."""

from __future__ import annotations

from typing import NamedTuple
from weakref import WeakKeyDictionary

from explorer.base.errors import HloError
from explorer.hlo.devices import partition_count
from explorer.hlo.sharding import Mesh, Sharding, meshes_in
from explorer.hlo.sharding.syntax import without_made_up_names
from explorer.record.record import Record
from explorer.record.stage import Stage

PARTITIONER = "spmd-partitioning"
PARTITIONERS_PIPELINE = "spmd-cleanup"  # it runs these passes on its own result, before it is done

_MESHES: WeakKeyDictionary[Record, list[Mesh]] = WeakKeyDictionary()


class Partitioning(NamedTuple):
    """Two of a record's stages. They are lazy, and their ops bear lineages of the input or of the last HLO."""

    before: Stage  # global shapes, and each op has the sharding that propagation gave it
    after: Stage  # one device's shapes, with collectives


def partitioning_of(record: Record) -> Partitioning | None:
    """None unless XLA partitioned the program, and dumped its passes."""
    stages = [stage for stage in record.stages if stage.kind == "hlo"]
    found = [k for k, stage in enumerate(stages) if stage.name.endswith((PARTITIONER, PARTITIONERS_PIPELINE))]
    return Partitioning(stages[found[0] - 1], stages[found[-1]]) if found and found[0] else None


def stage_meant(record: Record, name: str) -> str:
    """The words "sharded" and "partitioned" stand for the stages on either side of the partitioner."""
    if name not in ("sharded", "partitioned"):
        return name
    if not (stages := partitioning_of(record)):
        hint = "It needs a program for several devices, and XLA's passes: a function, or --xla_dump_hlo_pass_re=spmd."
        raise HloError(f"this trace has no stage {name!r}", hint=hint)
    return stages.before.name if name == "sharded" else stages.after.name


def meshes_of(record: Record) -> list[Mesh]:
    """All that have the user's names, the commonest first. Most programs have one."""
    if record not in _MESHES:
        module, fused = record.module, record.fused
        told = (without_made_up_names(Mesh(tuple(each), tuple(each.values()))) for each in module.meshes)
        _MESHES[record] = (
            meshes_in(module)
            or [mesh for mesh in told if mesh.names and min(mesh.sizes) > 0 and mesh.count == partition_count(module)]
            or (meshes_in(fused) if fused and fused is not module else [])
        )
    return _MESHES[record]


def mesh_of(record: Record) -> Mesh | None:
    return next(iter(meshes_of(record)), None)


def mesh_for(sharding: Sharding, record: Record) -> Mesh | None:
    """Its own, or else the first of the record's over which a `PartitionSpec` says it."""
    if sharding.mesh.names:
        return sharding.mesh
    return next((mesh for mesh in meshes_of(record) if sharding.partition_spec(mesh)), mesh_of(record))
