"""Whether a figure is for one device or for the whole program, and the words that say so."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

from explorer.hlo.devices import manual_computations, own_grid, partition_count, replica_count
from explorer.hlo.ir import Instruction, Module
from explorer.record.measurements import StoredTiming
from explorer.record.record import Record


class Extent(NamedTuple):
    devices: int | None
    """How many devices each have the figure, or 1 if it is for all together. None for a program of one device."""

    @property
    def words(self) -> str:
        if self.devices is None:
            return ""
        return "for the whole program" if self.devices == 1 else f"on each of {self.devices:,} devices"

    @property
    def of_call(self) -> Extent:
        """The time of a call is that of all its devices together."""
        return Extent(self.devices and 1)

    def after(self, figure: str, joint: str = " ") -> str:
        return f"{figure}{joint}{self.words}" if self.devices else figure

    def sentence(self, subject: str) -> str:
        """`subject` is plural. Empty for a program of one device."""
        return f"{subject} are {'those ' * (self.devices > 1)}{self.words}." if self.devices else ""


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
        self._module, (self._kernels, self._written_for) = module, _extents(record)
        self._is_split_later = module is not record.fused and self._written_for > 1 and record.partitions > 1

    @cached_property
    def whole(self) -> Extent:
        return Extent(1) if self._is_split_later and own_grid(self._module).devices == 1 else self._kernels

    @property
    def words(self) -> str:
        """For figures that may be of any of its ops."""
        return self.whole.words + ", but inside a shard_map for one device" * bool(self._local_ops)

    def of(self, op: Instruction) -> Extent:
        return Extent(self._written_for) if op in self._local_ops else self.whole

    @cached_property
    def _local_ops(self) -> set[Instruction]:
        bodies = manual_computations(self._module) if self.whole.devices == 1 else set()
        calls = (op for op in self._module.instructions if bodies.intersection(op.called)) if bodies else ()
        return {*calls, *(op for body in bodies for op in body.instructions)}
