"""What a traced function does with its mesh."""

from __future__ import annotations

from typing import Any, NamedTuple

from explorer.xla import jaxlib_api

Permutation = tuple[tuple[str, ...], tuple[tuple[int, int], ...]]  # the axes of a ppermute, and its pairs


class MeshUsage(NamedTuple):
    abstract: Any  # its AbstractMesh, if it has one and names no devices
    manual: frozenset[str]  # the axes of its shard_maps
    permutations: frozenset[Permutation]


def mesh_usage(traced: Any) -> MeshUsage:
    jax = jaxlib_api.jax()
    given = jaxlib_api.placements_of(traced)
    manual: set[str] = set()
    permutations: set[Permutation] = set()
    for equation in jaxlib_api.equations_of(traced):
        name, parameters = equation.primitive.name, equation.params
        given += [value for key, value in parameters.items() if key.endswith(("mesh", "sharding"))]
        lists = (parameters.get(key) for key in ("in_shardings", "out_shardings", "devices"))
        given += [value for values in lists if isinstance(values, tuple) for value in values]
        if name == "shard_map":
            manual.update(parameters["manual_axes" if "manual_axes" in parameters else "newly_manual_axes"])
        elif name == "ppermute":
            axes = parameters["axis_name"]
            permutations.add((axes if isinstance(axes, tuple) else (axes,), tuple(map(tuple, parameters["perm"]))))
    meshes = [getattr(each, "mesh", each) for each in given]
    meshes = [each for each in meshes if isinstance(each, jax.sharding.Mesh | jax.sharding.AbstractMesh)]
    meshes = [mesh for mesh in meshes if not mesh.empty]
    others = [each for each in given if isinstance(each, jax.sharding.Sharding) and not hasattr(each, "mesh")]
    has_devices = any(isinstance(mesh, jax.sharding.Mesh) for mesh in meshes) or any(x.num_devices > 1 for x in others)
    is_abstract = meshes and not has_devices
    return MeshUsage(meshes[0] if is_abstract else None, frozenset(manual), frozenset(permutations))
