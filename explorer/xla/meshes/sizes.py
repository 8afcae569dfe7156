"""The sizes of a mesh's axes: as a user gives them, and as a lowered program has them."""

from __future__ import annotations

import math
import numbers
import re
from collections.abc import Iterable, Mapping
from typing import Any

from explorer.base.errors import HloError, did_you_mean
from explorer.xla import jaxlib_api

MeshSizes = Mapping[str, int]
"""By the names of the axes, in the mesh's order."""

_MESH = re.compile(r"^ *sdy\.mesh (@\S+) = <\[(\".*?)\](?:, device_ids=\[[^\]]*\])?>.*", re.MULTILINE)
_AXIS = re.compile(r'"((?:[^"\\]|\\.)*)"=([0-9]+)')
_BYTE = re.compile(rb"\\([0-9A-F]{2}|\\)")
_PARTITIONS = re.compile(r"(?<=mhlo\.num_partitions = )[0-9]+")
_MAIN = re.compile(r"func\.func public @main\(.*")
_SHARDED = re.compile(r"tensor<((?:[0-9]+x)+)[^ ]*> \{[^}]*?sdy\.sharding = #sdy\.sharding<@[^,]+, \[(.*?\})\]")
_NAME = re.compile(r'"((?:[^"\\]|\\.)*)"')


def spelt(sizes: MeshSizes) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())


def with_changes(sizes: MeshSizes, changes: Any) -> MeshSizes:
    """`changes` is a dict or one of JAX's meshes. An axis that it leaves out keeps its size."""
    changes = changes.shape if hasattr(changes, "axis_names") else changes
    if not isinstance(changes, Mapping):
        raise HloError(f"mesh= takes the size of each axis, not {changes!r:.80}", hint=f"This one is {dict(sizes)}.")
    for name, size in changes.items():
        check_axis(sizes, name)
        if isinstance(size, bool) or not isinstance(size, numbers.Integral) or int(size) < 1:
            hint = f'For several, list the meshes: sweep(mesh=[{{"{name}": 2}}, {{"{name}": 4}}]).'
            cause = f"the size of the axis {name} must be a whole number from 1 up, not {size!r:.80}"
            raise HloError(cause, hint=hint if isinstance(size, Iterable) else "")
    return {name: int(changes.get(name, size)) for name, size in sizes.items()}


def check_axis(sizes: MeshSizes, name: object) -> None:
    if not isinstance(name, str) or name not in sizes:
        hint = did_you_mean(str(name), list(sizes)) or "For a new axis, write shardings that use it, and explore again."
        raise HloError(f"the mesh has no axis {name!r}: its axes are {', '.join(sizes)}", hint=hint)


def meshes_in(stablehlo: str) -> list[MeshSizes]:
    """Each once, though JAX may declare one several times."""
    found = dict.fromkeys(axes for _, axes in _MESH.findall(stablehlo, 0, max(stablehlo.find("func.func"), 0)))
    return [{_unescaped(name): int(size) for name, size in _AXIS.findall(axes)} for axes in found]


def resized(lowered: Any, sizes: MeshSizes) -> Any:
    """A Lowered with other sizes in its one mesh. Shardings name only axes, so outside a shard_map they still hold."""
    text = lowered.as_text(debug_info=True)
    _check_divides(text, sizes)

    def declared(old: re.Match[str]) -> str:
        axes = ", ".join(f'"{name}"={sizes[_unescaped(name)]}' for name, _ in _AXIS.findall(old[2]))
        return f"sdy.mesh {old[1]} = <[{axes}]>"

    text = _PARTITIONS.sub(str(math.prod(sizes.values())), _MESH.sub(declared, text), count=1)
    return jaxlib_api.without_devices(lowered, text)


def _check_divides(stablehlo: str, sizes: MeshSizes) -> None:
    """As JAX does for a function's arguments and results. XLA would pad them."""
    for shape, sharding in _SHARDED.findall("".join(_MAIN.findall(stablehlo))):
        dims = list(map(int, shape.split("x")[:-1]))
        for length, entry in zip(dims, sharding.split("}, ")):
            axes = {name: sizes[name] for name in map(_unescaped, _NAME.findall(entry))}
            check_even(f"an array of shape {tuple(dims)}", length, axes)


def check_even(array: str, length: int, axes: MeshSizes) -> None:
    if length % math.prod(axes.values()):
        hint = "The arrays keep their global shapes. For others, explore the function again."
        raise HloError(f"{array} has a dimension of {length}, which {spelt(axes)} does not divide", hint=hint)


def _unescaped(name: str) -> str:
    return _BYTE.sub(lambda byte: b"\\" if byte[1] == b"\\" else bytes([int(byte[1], 16)]), name.encode()).decode()
