"""Shardings and meshes as data, whichever way a module spells them. Devices are numbered as XLA numbers partitions."""

from explorer.hlo.sharding.annotations import meshes_in, sharding_of, shardings_of
from explorer.hlo.sharding.mesh import Axis, Mesh
from explorer.hlo.sharding.placement import REPLICATED, Sharding

__all__ = ["REPLICATED", "Axis", "Mesh", "Sharding", "meshes_in", "sharding_of", "shardings_of"]
