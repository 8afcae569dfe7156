"""Compiles a program for each of several meshes, and runs nothing."""

from __future__ import annotations

import copy
import math
import numbers
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from explorer.answers.exploration import Exploration
from explorer.answers.meshes.results import MeshPoint, MeshSweep
from explorer.answers.summary import summary
from explorer.base.errors import HloError
from explorer.system.progress import Progress
from explorer.xla.meshes.sizes import MeshSizes, check_axis, spelt, with_changes
from explorer.xla.sites import check_device_count

MOST_MESHES = 64
_ON_CPU = "XLA:CPU widens bf16 and makes no reduce-scatter by itself, so a GPU or a TPU may hold and send less."
_BEST = "Best: no other mesh of as many devices is better in one figure and no worse in the other."
_EXAMPLE = 'For example: sweep(mesh=256), or sweep(mesh=[{"data": 64, "model": 4}, {"data": 32, "model": 8}])'


def sweep_meshes(exploration: Exploration, wanted: Any, axes: Any, progress: Progress) -> MeshSweep:
    meshes = _meshes(exploration.mesh_to_change().sizes, wanted, axes)
    points = MeshSweep()
    notes: dict[str, None] = {}
    for done, mesh in enumerate(meshes):
        progress(f"Compiling for {spelt(mesh)} ({done + 1} of {len(meshes)})", done / len(meshes))
        points.append(point := MeshPoint(dict(mesh), math.prod(mesh.values())))
        try:
            variant = exploration.variant([], {"mesh": mesh})
            _add_figures(point, variant)
            notes |= dict.fromkeys(variant.mesh_to_change().notes)
        except HloError as error:
            point.error = error.cause
    figures = [(x.devices, x.peak, x.communication) for x in points]
    known = {(n, peak, sent) for n, peak, sent in figures if peak is not None and sent is not None}
    for point, own in zip(points, figures):
        no_worse = (x for x in known if x[0] == own[0] and x[1] <= (own[1] or 0) and x[2] <= (own[2] or 0))
        point.is_best = own in known and all(other == own for other in no_worse)
    target = exploration.compilation.targets[0]
    method = f"For one device and one run, compiled for {target}. Nothing was run."
    points.notes = [method, _BEST, *[_ON_CPU] * target.on_cpu, *notes] if any(x.peak for x in points) else []
    _sweeps(exploration)[_setup(exploration)] = points
    return copy.deepcopy(points)


def last_mesh_sweep(exploration: Exploration) -> MeshSweep | None:
    """Of this program with these options and this target, whichever its mesh."""
    return _sweeps(exploration).get(_setup(exploration))


def _sweeps(exploration: Exploration) -> dict[str, MeshSweep]:
    return (exploration.original or exploration).derived(_no_sweeps)


def _no_sweeps(_: Exploration) -> dict[str, MeshSweep]:
    return {}


def _setup(exploration: Exploration) -> str:
    return repr((exploration.compilation.targets, sorted(exploration.compilation.settings.items())))


def _add_figures(point: MeshPoint, variant: Exploration) -> None:
    record = variant.compilation.record
    if record.problems and not record.fused:
        raise record.problems[-1]
    found = summary(variant)
    point.peak, point.communication, point.flops = found.peak, found.communication, found.flops
    point.error = found.unknown.get("peak") or found.unknown.get("communication")


def _meshes(own: MeshSizes, wanted: Any, axes: Any) -> list[MeshSizes]:
    """Each once, in the user's order."""
    is_one = isinstance(wanted, numbers.Integral | Mapping) or hasattr(wanted, "axis_names")
    if not (is_one or isinstance(wanted, Iterable)) or isinstance(wanted, str):
        raise HloError(f"mesh= takes a number of devices or a list of meshes, not {wanted!r:.80}", hint=_EXAMPLE)
    names = list(own) if axes is None else list(axes) if isinstance(axes, list | tuple) else [axes]
    for name in names:
        check_axis(own, name)
    free = [name for name in own if name in names]
    listed = (mesh for each in ([wanted] if is_one else wanted) for mesh in _meant_by(each, own, free))
    if len(meshes := list(islice(listed, MOST_MESHES + 1))) > MOST_MESHES:
        raise HloError(f"a sweep takes at most {MOST_MESHES} meshes", hint="List them, or name fewer axes in axes=.")
    if not meshes:
        raise HloError("there is no mesh to sweep over", hint=_EXAMPLE)
    return list({tuple(mesh.values()): mesh for mesh in meshes}.values())


def _meant_by(wanted: Any, own: MeshSizes, free: Sequence[str]) -> Iterator[MeshSizes]:
    if isinstance(wanted, bool) or not isinstance(wanted, numbers.Integral):
        yield with_changes(own, wanted)
        return
    check_device_count(devices := int(wanted))
    kept = {name: size for name, size in own.items() if name not in free}
    if devices < 1 or devices % math.prod(kept.values()):
        raise HloError(f"{devices} devices cannot make a mesh" + f" with {spelt(kept)}" * bool(kept))
    for sizes in _splits(devices // math.prod(kept.values()), len(free)):
        yield {**own, **dict(zip(free, sizes))}


def _splits(devices: int, axes: int) -> Iterator[tuple[int, ...]]:
    """From all devices on the first axis to all on the last."""
    if not axes:
        yield from [()] * (devices == 1)
        return
    for first in range(devices, 0, -1):
        if devices % first == 0:
            yield from ((first, *rest) for rest in _splits(devices // first, axes - 1))
