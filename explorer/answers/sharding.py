"""How is this op's result spread over the devices?"""

from __future__ import annotations

from collections import defaultdict
from typing import Annotated

from explorer.answers.exploration import Exploration
from explorer.answers.sharding_picture import picture
from explorer.answers.values.value import op_named
from explorer.base.errors import HloError
from explorer.base.results import HIDDEN, Result, Rows
from explorer.base.tables import Section, Table
from explorer.hlo.shapes import leaves
from explorer.hlo.sharding import Mesh
from explorer.record.op_shardings import Basis, OpShardings, Placed
from explorer.record.partitioning import mesh_for, stage_meant
from explorer.record.record import Record

MOST_LISTED = 1 << 16  # devices


class ArrayPart(Result):
    """A block of an array, and the devices that hold it."""

    start: list[int]
    """Its first index along each dimension."""
    stop: list[int]
    """The index after its last. Padding does not count, so a part may be short or empty."""
    devices: list[int]
    """JAX's ids if the trace is of a function or a watched run, and otherwise XLA's numbers of the partitions."""


class OpSharding(Result):
    """The sharding of one array. If it cannot be told, `spec` and what follows are None, and `note` says why."""

    name: str
    """The instruction's name."""
    stage: str
    """The stage in which it stands."""
    spec: str | None = None
    """As you would write it, such as `P("data", None)`. Where no mesh is known, it is the tiling."""
    mesh: dict[str, int] | None = None
    """The size of each axis under your name for it, or None if no mesh is known."""
    global_shape: str | None = None
    """The shape of the whole array. It is None inside a `shard_map`, where each device has an array of its own."""
    local_shape: str | None = None
    """The shape on one device, with any padding."""
    tiles: Annotated[list[int] | None, HIDDEN] = None
    """Into how many parts each dimension is cut."""
    axes: Annotated[list[list[str]] | None, HIDDEN] = None
    """The axes that cut each dimension, or None if they have no names."""
    manual: list[str] | None = None
    """The axes of the `shard_map` around it, or None if they have no names."""
    basis: Basis | None = None
    """Whether it is `written` on the op, `propagated` to it by XLA, or `inferred` from the op that it was made of."""
    parts: Annotated[Rows[ArrayPart] | None, HIDDEN] = None
    """Which devices hold which part, in row-major order. None where each has an array of its own."""
    note: str = ""
    """Why something is unknown."""

    def picture(self) -> Table | None:
        return picture(self.parts, self.tiles) if self.parts and self.tiles is not None else None

    def sections(self) -> list[Section]:
        facts, drawn = super().sections(), self.picture()
        return [*facts, "Which devices hold which part:", drawn] if drawn else facts


def sharding(exploration: Exploration, name: str, stage: str | None = None, element: int = 0) -> OpSharding:
    """The sharding of an instruction's result, with its whole shape, its shape on one device, and who holds which part.

    `stage` names an HLO stage, by default the first that has the instruction. "sharded" and "partitioned" stand for
    those just before and after XLA's partitioner. `element` picks one array of a tuple, counting from 0.
    """
    record = exploration.compilation.record
    at = op_named(record, name, stage and stage_meant(record, stage))
    assert at.stage.module
    if type(element) is not int or not 0 <= element < (count := len(leaves(at.op.shape))):
        raise HloError(f"{at.op.name} has no array {element!r}: its shape is {at.op.shape}")
    if isinstance(found := shardings_in(exploration).find(at.op, at.stage.module), str):
        return OpSharding(at.op.name, at.stage.name, note=found)
    own = described(found[element], exploration)
    own.name, own.stage = at.op.name, at.stage.name
    own.note = f"This is array {element} of {count}. {own.note}".strip() if count > 1 else own.note
    return own


def described(placed: Placed, exploration: Exploration) -> OpSharding:
    """With no name and no stage, since many ops share it."""
    record, devices = exploration.compilation.record, shardings_in(exploration).devices
    own, whole, mesh = placed.sharding, placed.whole, mesh_for(placed.sharding, record)
    named = own.on(mesh)
    return OpSharding(
        "",
        "",
        own.spec(mesh),
        mesh.shape if mesh else None,
        None if own.is_manual else str(whole),
        str(placed.local),
        list(own.tiles_for(whole.rank)),
        [named.axis_names(axes) for axes in named.dims or ((),) * whole.rank] if named else None,
        named.axis_names(named.manual) if named else None if own.is_manual else [],
        placed.basis,
        parts_of(placed, record, devices) if own.is_cut or not own.is_manual else None,
        " ".join(_notes(placed, mesh)),
    )


def shardings_in(exploration: Exploration) -> OpShardings:
    return exploration.derived(_op_shardings)


def _op_shardings(exploration: Exploration) -> OpShardings:
    return OpShardings(exploration.compilation.record)


def parts_of(placed: Placed, record: Record, devices: int) -> Rows[ArrayPart] | None:
    own, whole = placed.sharding, [size for size in placed.whole.dims if isinstance(size, int)]
    steps = [size for size in placed.local.dims if isinstance(size, int)]
    if len(whole) < placed.whole.rank or devices > MOST_LISTED or (own.mesh.sizes and own.count != devices):
        return None
    ids = record.module.device_ids if len(record.module.device_ids) == devices else range(devices)
    holders = defaultdict(list)
    for device, place in enumerate(own.places(len(whole), devices).tolist()):
        if own.device in (None, device):
            holders[tuple(place)].append(ids[device])

    def corner(place: tuple[int, ...], beyond: int) -> list[int]:
        return [min((k + beyond) * step, size) for k, step, size in zip(place, steps, whole)]

    return Rows(ArrayPart(corner(place, 0), corner(place, 1), holders[place]) for place in sorted(holders))


def _notes(placed: Placed, mesh: Mesh | None) -> list[str]:
    notes, own = [], placed.sharding
    if not mesh:
        notes.append("No mesh is known: this source does not hold the names of its axes.")
    elif own.is_cut and not own.partition_spec(mesh):
        notes.append("No PartitionSpec over this mesh says it.")
    if own.is_manual:
        notes.append(f"Inside a shard_map, whose body sees {placed.whole}.")
    if own.open_dims:
        notes.append("XLA may cut it further.")
    return notes
