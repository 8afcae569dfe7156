"""The sharding of any op of a record, though only the module before the partitioner has one written on each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import Literal, NamedTuple

from explorer.base.graphs import reachable
from explorer.base.provenance import Lineage
from explorer.hlo.devices import is_partitioned, kind_to_partitioner, manual_computations, partition_count
from explorer.hlo.ir import Computation, Instruction, Module
from explorer.hlo.metadata import primitive_name
from explorer.hlo.replica_groups import COLLECTIVES
from explorer.hlo.shapes import ArrayShape, TupleShape, leaves
from explorer.hlo.sharding import REPLICATED, Sharding, shardings_of
from explorer.record.partitioning import mesh_of, partitioning_of
from explorer.record.record import Record

Basis = Literal["written", "propagated", "inferred"]

_SUMS = ("all-reduce", "reduce-scatter")
_KEEPS_A_PARTIAL_SUM = frozenset(
    {"add", "subtract", "negate", "multiply", "convert", "copy", "bitcast", "reshape", "transpose", "fusion", "tuple"}
    | {"parameter", "select", "slice", "pad", "concatenate", "dynamic-update-slice"}
)
_ONE_DEVICE = "The program is for one device."
_NO_PROPAGATION = (
    "None is written on it, and this trace lacks the program just before XLA's partitioner, which has one on each op. "
    "Explore the function with XLA, or a dump that was made with --xla_dump_hlo_pass_re=spmd."
)
_NOT_FOUND = "XLA removed or rewrote it before it partitioned the program."
_NO_COUNTERPART = "XLA made it during or after partitioning, and it is no op's whole result on one device."
_UNFINISHED = "It is a step towards a sharded result, such as a partial sum, and a collective or a slice completes it."


class Placed(NamedTuple):
    sharding: Sharding
    whole: ArrayShape  # inside a shard_map, as its body sees it
    local: ArrayShape
    basis: Basis


Found = tuple[Placed, ...] | str
"""One for each array of the result, or why there are none."""


class OpShardings:
    """Nothing is read before it is asked for."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self._is_partitioned = cache(is_partitioned)
        self._manual, self._parts = cache(manual_computations), cache(_PartitionedModule)
        self._homes, self._calls = cache(Module.homes), cache(_calls_by_callee)
        self._found: dict[Instruction, Found] = {}

    def of(self, op: Instruction, module: Module, leaf: int = 0) -> Placed | None:
        found = self.find(op, module)
        return None if isinstance(found, str) or leaf >= len(found) else found[leaf]

    def by_lineage(self) -> dict[Lineage, Placed]:
        """Of the arrays of the input and of the last HLO. Where an op of each has one lineage, it is the input's."""
        modules = filter(None, dict.fromkeys([self._record.fused, self._record.module])) if self.devices > 1 else ()
        ops = ((op, module) for module in modules for op in module.instructions if isinstance(op.shape, ArrayShape))
        return {op.lineage: placed for op, module in ops if (placed := self.of(op, module))}

    def find(self, op: Instruction, module: Module) -> Found:
        if op not in self._found:
            self._found[op] = _NOT_FOUND  # a function's result may be its own argument in another call
            self._found[op] = self._find(op, module)
        return self._found[op]

    def _find(self, op: Instruction, module: Module) -> Found:
        if self.devices == 1:
            return _ONE_DEVICE
        if self._is_partitioned(module):
            return self._of_one_device(op, module)
        if module is self._before:
            return self._propagated(op)
        written = shardings_of(op, module)
        own = _placed(written, op, "written") if written and all(written) else None
        # In the body of a shard_map, Shardy leaves the manual axes out.
        if own and not any(x.sharding.open_dims for x in own) and self._homes(module)[op] not in self._manual(module):
            return own
        if not self._before:
            return own or _NO_PROPAGATION
        found = [self._propagated(each) for each in _counterparts(op, self._by_origin) if _is_same_op(op, each)]
        return self._agreed(found) or self._handed_on(op, module) or own or _NOT_FOUND

    def _handed_on(self, op: Instruction, module: Module) -> Found | None:
        """For what inlining took away: that of the value which it stood for."""
        sources: Sequence[Instruction] = op.operands if op.opcode in ("tuple", "get-tuple-element") else ()
        if op.opcode == "call":
            sources = [each.root for each in op.called]
        elif op.opcode == "parameter":
            sources = [call.operands[op["number"]] for call in self._calls(module).get(self._homes(module)[op], [])]
        known = []
        for source in sources:
            if isinstance(found := self.find(source, module), str):
                return found
            known.append(found)
        if op.opcode == "tuple":
            return sum(known, ())
        if op.opcode == "get-tuple-element" and known and isinstance(shape := op.operands[0].shape, TupleShape):
            start = sum(len(leaves(each)) for each in shape.elements[: op["index"]])
            return known[0][start : start + len(leaves(op.shape))]
        return self._agreed(known)

    @cached_property
    def devices(self) -> int:
        return max(self._record.partitions, partition_count(self._record.module))

    @cached_property
    def _before(self) -> Module | None:
        return stages.before.module if (stages := partitioning_of(self._record)) else None

    @cached_property
    def _by_origin(self) -> dict[str, list[Instruction]]:
        """The ops before the partitioner, by the names of the input's ops that they came from."""
        ops = self._before.instructions if self._before else ()
        return _distinct((name, op) for op in ops for name in op.lineage.origins)

    @cached_property
    def _with_twins(self) -> dict[str, list[Instruction]]:
        """And those that share their metadata, as a model's layers do. Later links may confuse them."""
        ops = self._before.instructions if self._before else ()
        twins = _distinct((op.metadata, op) for op in ops if op.metadata)
        return _distinct((name, x) for op in ops for name in op.lineage.origins for x in twins.get(op.metadata, [op]))

    def _propagated(self, op: Instruction) -> tuple[Placed, ...]:
        """The partitioner replicates what has no sharding."""
        assert self._before
        found = shardings_of(op, self._before) or [None] * len(leaves(op.shape))
        return _placed(found, op, "propagated")

    def _agreed(self, found: Sequence[tuple[Placed, ...]]) -> Found | None:
        if len(distinct := list(dict.fromkeys(found))) < 2:
            return next(iter(distinct), None)
        specs = dict.fromkeys(each[0].sharding.spec(mesh_of(self._record)) for each in distinct)
        return f"It stands for several ops whose shardings differ: {' and '.join(specs)}."

    def _at_an_end(self, op: Instruction, module: Module) -> tuple[Placed, ...]:
        """The arguments and the result stay what they were. Newer XLA drops their shardings from its last HLO."""
        earlier, own = self._before or self._record.module, module.entry
        is_argument = op.opcode == "parameter" and self._homes(module)[op] is own
        if earlier is module or len(earlier.entry.parameters) != len(own.parameters):
            return ()
        if not (is_argument or op is own.root):
            return ()
        found = self.find(earlier.entry.parameters[op["number"]] if is_argument else earlier.entry.root, earlier)
        return () if isinstance(found, str) or any(each.sharding.open_dims for each in found) else found

    def _of_one_device(self, op: Instruction, module: Module) -> Found:
        arrays = leaves(op.shape)
        if (known := self._at_an_end(op, module)) and [each.local for each in known] == arrays:
            return known
        if (written := shardings_of(op, module)) and all(written):
            return tuple(Placed(x, x.global_shape(local), local, "written") for x, local in zip(written, arrays) if x)
        if not self._before:
            return _NO_PROPAGATION
        parts, maker = self._parts(module), _maker(op)
        alike = [self._propagated(each) for each in _counterparts(maker, self._with_twins) if _could_end(maker, each)]
        found = [each for each in alike if [x.local for x in each] == arrays]
        if maker in parts.unfinished and not (found and all(x.sharding.is_manual for each in found for x in each)):
            return _UNFINISHED
        inferred = [tuple(x._replace(basis="inferred") for x in each) for each in found]
        return self._agreed(inferred) or _NO_COUNTERPART


class _PartitionedModule:
    def __init__(self, module: Module) -> None:
        ops = module.instructions
        self._inputs = {op: [op.called[0].root] for op in ops if op.opcode == "fusion" and op.called}
        for fusion in list(self._inputs):
            self._inputs |= {inner: [outer] for inner, outer in zip(fusion.called[0].parameters, fusion.operands)}
        movers = [op for op in ops if _kind(op) in COLLECTIVES or op.opcode == "dynamic-slice"]
        self.unfinished = self._leading_to([op for op in movers if _kind(op) in _SUMS], self._addends)
        self.unfinished |= self._leading_to([op for op in movers if op.metadata], self._steps_of_same_op)

    def _leading_to(
        self, ends: Sequence[Instruction], inputs: Callable[[Instruction], Iterable[Instruction]]
    ) -> set[Instruction]:
        return set(reachable([each for op in ends for each in inputs(op)], inputs))

    def _addends(self, op: Instruction) -> Iterable[Instruction]:
        """XLA may add partial sums up first, and then reduce them at once."""
        if op.opcode not in _KEEPS_A_PARTIAL_SUM and _kind(op) not in _SUMS:
            return ()
        return (each for each in self._inputs.get(op, op.operands) if _kind(each) not in _SUMS)

    def _steps_of_same_op(self, op: Instruction) -> Iterable[Instruction]:
        """All that the partitioner makes of one op bears that op's metadata."""
        for each in op.operands:
            while each in self._inputs:
                each = self._inputs[each][0]
            if each.metadata == op.metadata:
                yield each


def _distinct(pairs: Iterable[tuple[str, Instruction]]) -> dict[str, list[Instruction]]:
    """For each key, one op for each kind, shape and sharding."""
    found: dict[str, dict[Hashable, Instruction]] = defaultdict(dict)
    for key, op in pairs:
        found[key].setdefault((_kind(op), primitive_name(op), op.shape, op["sharding"]), op)
    return {key: list(ops.values()) for key, ops in found.items()}


def _counterparts(op: Instruction, by_origin: Mapping[str, Sequence[Instruction]]) -> list[Instruction]:
    return [each for name in sorted(op.lineage.origins) for each in by_origin.get(name, ())]


def _calls_by_callee(module: Module) -> dict[Computation, list[Instruction]]:
    found = defaultdict(list)
    for op in module.instructions:
        if op.opcode == "call" and op.called and len(op.operands) == len(op.called[0].parameters):
            found[op.called[0]].append(op)
    return found


def _placed(shardings: Sequence[Sharding | None], op: Instruction, basis: Basis) -> tuple[Placed, ...]:
    pairs = ((each or REPLICATED, array) for each, array in zip(shardings, leaves(op.shape)))
    return tuple(Placed(each, array, each.local_shape(array), basis) for each, array in pairs)


def _kind(op: Instruction) -> str:
    return kind_to_partitioner(op).removesuffix("-start")


def _is_same_op(op: Instruction, other: Instruction) -> bool:
    """A dot that took in the transpose after it has the value and the metadata of that."""
    if other.opcode == "dot" or (op.opcode, other.opcode) == ("divide", "multiply"):
        is_same = op.opcode in ("dot", "transpose", "divide") and primitive_name(op) == primitive_name(other)
        return is_same and op.shape == other.shape
    return _kind(op) == _kind(other) and op.shape == other.shape


def _maker(op: Instruction) -> Instruction:
    """The op that computes the value of a fusion, or that an asynchronous one waits for."""
    while (op.opcode == "fusion" and op.called) or (op.opcode.endswith("-done") and op.operands):
        op = op.called[0].root if op.opcode == "fusion" else op.operands[0]
    return op


def _could_end(op: Instruction, whole: Instruction) -> bool:
    """Whether it can be the last of the ops that the partitioner made of `whole`."""
    if primitive_name(op) != primitive_name(whole) or op.opcode == "parameter":
        return False
    kind, was = _kind(op), _kind(whole)
    is_library_call = op.opcode == "custom-call" and was in ("dot", "convolution")
    return kind == was or kind in _SUMS or is_library_call or (was == "copy" and kind in COLLECTIVES)
