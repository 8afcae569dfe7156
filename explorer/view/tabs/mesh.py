"""What if the mesh had other sizes?"""

from __future__ import annotations

from typing import TypedDict

from explorer.answers.meshes.results import MeshPoint
from explorer.answers.meshes.sweep import last_mesh_sweep, sweep_meshes
from explorer.view.questions import Question, Request


class ShownMesh(TypedDict):
    axes: list[tuple[str, int]]  # in the mesh's order, which an object would lose for names such as "0"
    notes: list[str]  # on what may not have followed the change to this mesh
    points: list[MeshPoint]  # of the last sweep
    sweepNotes: list[str]


def _mesh(request: Request) -> ShownMesh | None:
    exploration = request.exploration
    if not (sizes := exploration.mesh):
        return None
    points = last_mesh_sweep(exploration)
    return {
        "axes": list(sizes.items()),
        "notes": list(exploration.mesh_to_change().notes),
        "points": list(points or ()),
        "sweepNotes": points.notes if points else [],
    }


def _sweep(request: Request, devices: int, axes: list[str]) -> None:
    sweep_meshes(request.exploration, devices, axes, request.view.progress)


QUESTIONS = {"mesh": Question(_mesh), "mesh-sweep": Question(_sweep)}
