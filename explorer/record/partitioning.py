"""The user's mesh, and the program on either side of XLA's partitioner."""

from __future__ import annotations

from typing import NamedTuple
from weakref import WeakKeyDictionary

from explorer.hlo.sharding import Mesh, meshes_in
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


def meshes_of(record: Record) -> list[Mesh]:
    """All that have the user's names, the commonest first. Most programs have one."""
    if record not in _MESHES:
        fused = record.fused
        _MESHES[record] = meshes_in(record.module) or (meshes_in(fused) if fused else [])
    return _MESHES[record]


def mesh_of(record: Record) -> Mesh | None:
    return next(iter(meshes_of(record)), None)
