"""The collectives of a module, each once, with the devices that take part and the bytes that one of them sends."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from math import ceil

from explorer.base.errors import HloError
from explorer.base.graphs import reachable
from explorer.hlo.asynchronous import as_synchronous, is_waiting
from explorer.hlo.devices import DeviceGrid, names_partitions, own_grid, partition_count, replica_count
from explorer.hlo.futures import without_a_future
from explorer.hlo.ir import Computation, Instruction, Module
from explorer.hlo.layouts import bytes_of_elements, is_scheduled
from explorer.hlo.queries import MISREAD
from explorer.hlo.replica_groups import COLLECTIVES, replica_groups, replica_sources
from explorer.hlo.shapes import ArrayShape, leaves

Groups = Sequence[tuple[int, ...]]

_OPCODES = frozenset([*COLLECTIVES, *(f"{opcode}-start" for opcode in COLLECTIVES), "send"])
_PAIRS_OF_SEND = re.compile(r"_xla_send_recv_source_target_pairs=\"?\{([0-9{}, ]*)\}")
_PAIR = re.compile(r"\{ *([0-9]{1,9}) *, *([0-9]{1,9}) *\}")
_CHAIN = re.compile(r'chain_id="?([0-9]+)')


@dataclass(eq=False)
class Exchange:
    """One collective, in whatever form XLA wrote it."""

    op: Instruction
    """The one with the operands and the groups. It may be a start, or stand in a fusion or an `async-start`."""
    kind: str
    home: Computation  # of `op`
    steps: list[Instruction]
    """The ops that a profile has events of: itself or what it stands in, and then those that go on with it or wait."""
    groups: Groups | None = None
    """Devices. For a permute or a send, those that its pairs connect."""
    group_size: int | None = None  # of the largest
    arrays: list[ArrayShape] = field(default_factory=list)  # that a device puts in, one for each operand
    sent: list[int] | None = None  # by the device that sends most, of each of them
    note: str = ""  # why a figure is None, or else what was assumed

    @property
    def name(self) -> str:
        """A computation's ops have names of their own, but equal fusions may share one computation."""
        return self.steps[0].name


def exchanges(module: Module, devices: int = 1) -> list[Exchange]:
    """In the order of the text. `devices` is how many run it, for a module that does not say."""
    found = list(_found(module))
    if found:
        sizer = _Sizer(module, devices)
        for exchange in found:
            sizer.fill_in(exchange)
    return found


def _plain(op: Instruction) -> Instruction:
    return as_synchronous(without_a_future(op) if op.opcode == "custom-call" else op)


def _is_collective(op: Instruction) -> bool:
    if op.opcode == "custom-call":
        return without_a_future(op).opcode in COLLECTIVES
    return op.opcode in _OPCODES and not op.attributes.get("is_host_transfer")


def _found(module: Module) -> Iterator[Exchange]:
    inside: dict[Computation, list[tuple[Instruction, Computation]]] = {}
    wrapped = {body for op in module.instructions if op.opcode in ("fusion", "async-start") for body in op.called}
    for computation in module.computations:
        held = []
        for op in computation.instructions:
            if _is_collective(op):
                held.append((op, op, computation))
            elif op.opcode in ("fusion", "async-start", "call"):
                held += [(op, *member) for body in op.called for member in inside.get(body, ())]
        if computation in wrapped:
            inside[computation] = [(op, home) for _, op, home in held]
        elif held:
            yield from _of_computation(computation, held)


def _of_computation(
    computation: Computation, held: Sequence[tuple[Instruction, Instruction, Computation]]
) -> list[Exchange]:
    """A TPU writes an asynchronous collective again in each fusion that it overlaps, and in the one that ends it."""
    waits = {op.operands[0]: op for op in computation.instructions if is_waiting(op) and op.operands}
    found: list[Exchange] = []
    under_way: dict[object, Exchange] = {}
    for kernel, op, home in held:
        marks = {each.attributes.get("custom_call_target") for each in home.instructions} if op is not kernel else ()
        chain = _CHAIN.search(str(op.attributes.get("frontend_attributes", "")))
        key = op.opcode, op.shape, chain[1] if chain else op.attributes.get("channel_id")
        if op is not kernel and key in under_way and "AsyncCollectiveStart" not in marks:
            (under_way.pop(key) if "AsyncCollectiveDone" in marks else under_way[key]).steps.append(kernel)
            continue
        exchange = Exchange(op, _kind(op, home, kernel), home, [kernel])
        while (wait := waits.get(exchange.steps[-1])) is not None:
            exchange.steps.append(wait)
        if "AsyncCollectiveStart" in marks:
            under_way[key] = exchange
        found.append(exchange)
    return found


def _kind(op: Instruction, home: Computation, kernel: Instruction) -> str:
    """A TPU's reduce-scatter is written as a fusion of an all-reduce and a slice."""
    is_scattered = op is not kernel and op.opcode == "all-reduce" and home.name.startswith("all-reduce-scatter")
    return "reduce-scatter" if is_scattered else _plain(op).opcode


class _Sizer:
    def __init__(self, module: Module, devices: int) -> None:
        grid = own_grid(module)
        if grid.partitions == 1:
            grid = DeviceGrid(replica_count(module), partition_count(module))
        self._grid = grid if grid.devices > 1 else DeviceGrid(devices)
        self._is_final = is_scheduled(module)
        self._groups: dict[object, tuple[Groups | None, object]] = {}

    def fill_in(self, exchange: Exchange) -> None:
        try:
            op = _plain(exchange.op)
            exchange.groups = self._groups_of(op)
            exchange.arrays = _arrays_put_in(op)
            exchange.group_size = max(map(len, exchange.groups), default=1) if exchange.groups is not None else None
            exchange.group_size = _size_by_shapes(op) or exchange.group_size
        except (*MISREAD, ArithmeticError, AssertionError):
            exchange.note = f"{exchange.op.name} has a form that cannot be counted"
            return
        sizes = [bytes_of_elements(array.size, array, self._is_final) for array in exchange.arrays]
        if exchange.group_size is None and exchange.kind != "send":
            exchange.note = "the module does not say how many devices take part"
        elif not all(isinstance(size, int) for size in sizes):
            exchange.note = "its size is known only at run time"
        else:
            share = _ring_share(exchange.kind, exchange.group_size or 2)
            exchange.sent = [ceil(share * size) for size in sizes if isinstance(size, int)]
            if exchange.kind == "ragged-all-to-all":
                exchange.note = "the data chooses what is sent, and all rows are counted, spread evenly"

    def _groups_of(self, op: Instruction) -> Groups | None:
        """Many collectives share theirs, and may have thousands of devices."""
        written = op.attributes.get("replica_groups") or op.attributes.get("source_target_pairs") or ()
        if op.opcode == "send":
            listed = _PAIRS_OF_SEND.search(str(op.attributes.get("frontend_attributes", "")))
            return _connected([(int(a), int(b)) for a, b in _PAIR.findall(listed[1])]) if listed else None
        key = id(written), op.opcode, names_partitions(op), "channel_id" in op.attributes
        if key not in self._groups:
            self._groups[key] = self._read_groups(op, written), written
        return self._groups[key][0]

    def _read_groups(self, op: Instruction, written: Groups | str) -> Groups | None:
        is_permute = op.opcode == "collective-permute"
        if isinstance(written, str) or not (any(written) or is_permute or self._grid.devices > 1):
            return None
        try:
            if not (is_permute or op.opcode == "collective-broadcast"):
                return replica_groups(op, self._grid)
            sources = enumerate(replica_sources(op, self._grid))
            return _connected([(source, target) for target, source in sources if source is not None])
        except HloError:  # it could not run as it stands, but it still says who takes part
            return _connected(written) if is_permute else [group for group in written if group] or None


def _connected(pairs: Groups) -> Groups:
    neighbours: dict[int, list[int]] = {}
    for source, target in pairs:
        neighbours.setdefault(source, []).append(target)
        neighbours.setdefault(target, []).append(source)
    groups: list[tuple[int, ...]] = []
    seen: set[int] = set()
    for device in sorted(neighbours):
        if device not in seen:
            groups.append(tuple(sorted(reachable([device], neighbours.__getitem__))))
            seen.update(groups[-1])
    return groups


def _arrays_put_in(op: Instruction) -> list[ArrayShape]:
    if op.opcode == "collective-permute" and (slices := op.attributes.get("slice_sizes")):  # in place, of a part
        sizes = [tuple(map(int, re.findall("[0-9]+", each))) for each in re.findall(r"\{[^{}]*\}", str(slices))]
        return [ArrayShape(leaves(op.operands[0].shape)[0].dtype, dims) for dims in sizes]
    count = 1 if op.opcode in ("send", "ragged-all-to-all") else len(op.operands)
    operands = op.operands[: count - bool(op.attributes.get("has_dynamic_root"))]
    return [leaf for x in operands for leaf in leaves(x.shape) if leaf.dtype.kind != "token"]


def _size_by_shapes(op: Instruction) -> int | None:
    if op.opcode == "all-to-all" and not op.attributes.get("dimensions"):
        return len(op.operands)
    if op.opcode not in ("all-gather", "reduce-scatter"):
        return None
    sizes = leaves(op.operands[0].shape)[0].size, leaves(op.shape)[0].size
    part, whole = sizes if op.opcode == "all-gather" else reversed(sizes)
    return whole // part if isinstance(part, int) and isinstance(whole, int) and part else None


def _ring_share(kind: str, devices: int) -> Fraction:
    """How many times its operand a device sends."""
    if kind == "all-gather":
        return Fraction(devices - 1)
    if kind in ("reduce-scatter", "all-to-all", "ragged-all-to-all"):
        return Fraction(devices - 1, devices)
    if kind == "all-reduce":
        return Fraction(2 * (devices - 1), devices)
    return Fraction(devices > 1)  # the whole of it goes to the next device
