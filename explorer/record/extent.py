"""Whether a figure is for one device or for the whole program, and the words that say so."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

from explorer.hlo.devices import manual_computations, own_grid, partition_count, replica_count
from explorer.hlo.ir import Instruction, Module
from explorer.hlo.sharding import meshes_in
from explorer.hlo.sharding.syntax import read_manual_axes
from explorer.record.measurements import StoredTiming
from explorer.record.record import Record


class Extent(NamedTuple):
    devices: int | None
    """How many devices each have the figure, or 1 if it is for all together. None for a program of one device."""
    is_shard: bool = False
    """It is neither: it is inside a `shard_map` over some of the axes, and the others may cut it further."""

    @property
    def words(self) -> str:
        if self.devices is None:
            return "for one shard of a shard_map" * self.is_shard
        return "for the whole program" if self.devices == 1 else f"on each of {self.devices:,} devices"

    @property
    def of_call(self) -> Extent:
        """The time of a call is that of all its devices together."""
        return Extent(self.devices and 1)

    def after(self, figure: str, joint: str = " ") -> str:
        return f"{figure}{joint}{self.words}" if self.words else figure

    def sentence(self, subject: str) -> str:
        """`subject` is plural. Empty for a program of one device."""
        return f"{subject} are {'those ' * ((self.devices or 1) > 1)}{self.words}." if self.words else ""


class _Extents(NamedTuple):
    kernels: Extent
    written_for: int  # devices


_of_records: WeakKeyDictionary[Record, _Extents] = WeakKeyDictionary()


def _extents(record: Record) -> _Extents:
    if (known := _of_records.get(record)) is None:
        option = record.options.get("replicas", "")
        replicas = max(replica_count(record.module), int(option) if option.isdecimal() else 1)
        written_for = partition_count(record.module)
        own = own_grid(record.module).devices if written_for > 1 else 1
        devices = max(record.partitions, own, replicas)
        written_for = max(written_for, devices)
        known = _of_records[record] = _Extents(Extent(devices if written_for > 1 else None), written_for)
    return known


def extent_of(record: Record, timing: StoredTiming | None = None) -> Extent:
    """Of its kernels, with their work, traffic, times and memory. A profile may know of more devices than the HLO."""
    own = _extents(record).kernels
    recorded = timing["recorded"]["devices"] if timing and "recorded" in timing else 1
    return Extent(recorded) if recorded > (own.devices or 1) else own


def device_count(record: Record) -> int:
    """How many devices each run the record's kernels."""
    return extent_of(record).devices or 1


class StageExtent:
    """Of the ops of one stage. Shapes are global until the partitioner has run, but not inside a `shard_map`."""

    def __init__(self, record: Record, module: Module) -> None:
        self._module, (self.of_kernels, self._written_for) = module, _extents(record)
        self._is_split_later = module is not record.fused and self._written_for > 1 and record.partitions > 1

    @cached_property
    def whole(self) -> Extent:
        return Extent(1) if self._is_split_later and own_grid(self._module).devices == 1 else self.of_kernels

    @property
    def words(self) -> str:
        """For figures that may be of any of its ops."""
        return self.whole.words + ", but inside a shard_map for one shard" * bool(self._local_ops)

    def of(self, op: Instruction) -> Extent:
        return self._in_shard_map if op in self._local_ops else self.whole

    @cached_property
    def _in_shard_map(self) -> Extent:
        marked = (read_manual_axes(op.attributes.get("frontend_attributes", "")) for op in self._module.instructions)
        sizes = mesh.shape if (mesh := next(iter(meshes_in(self._module)), None)) else {}
        is_partial = any(size > 1 and name not in axes for axes in marked if axes for name, size in sizes.items())
        return Extent(None, is_shard=True) if is_partial else Extent(self._written_for)

    @cached_property
    def _local_ops(self) -> set[Instruction]:
        bodies = manual_computations(self._module) if self.whole.devices == 1 else set()
        calls = (op for op in self._module.instructions if bodies.intersection(op.called)) if bodies else ()
        return {*calls, *(op for body in bodies for op in body.instructions)}
