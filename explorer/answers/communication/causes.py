"""Why the partitioner put a collective in, from the modules on either side of it.

XLA keeps no record of that. But it gives a collective the metadata of the op that it was partitioning or, since
jax 0.12, of the array that it sends. The module before it has the shardings of that op and of its operands.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from explorer.base.graphs import reachable
from explorer.base.provenance import Lineage
from explorer.hlo.collectives import Exchange
from explorer.hlo.ir import Instruction, Module
from explorer.hlo.metadata import primitive_name
from explorer.hlo.ops import OPS
from explorer.hlo.queries import MISREAD
from explorer.hlo.replica_groups import COLLECTIVES
from explorer.hlo.shapes import ArrayShape, Shape, TupleShape, leaves
from explorer.hlo.sharding import REPLICATED, Axis, Mesh, Sharding, sharding_of, shardings_of

OTHER_OPERAND = "its other operand"
SUMS = ("dot", "ragged-dot", "convolution", "reduce", "scatter")
_RESHAPES = {"reshape", "slice", "dynamic-slice", "dynamic-update-slice", "pad", "concatenate"}
_PREPARES = COLLECTIVES | _RESHAPES | {"transpose", "copy", "select", "broadcast"}
_READS_ACROSS = _RESHAPES | {"reverse", "convolution", "reduce-window", "select-and-scatter"}
_READS_ACROSS |= {"sort", "gather", "scatter"}
_MAY_VANISH = _RESHAPES | {"copy", "tuple"}
_ASKED_BY = {
    "sharding_constraint": "with_sharding_constraint asks for",
    "reshard": "reshard asks for",
    "device_put": "device_put asks for",
    "shard_map": "shard_map's in_specs ask for",
}

_Read = tuple[Instruction, int]  # an op, and the number of one of its operands


class Demand(NamedTuple):
    """What an op of the module before the partitioner needed."""

    kind: Literal["reshard", "sum", "neighbours"]
    op: Instruction
    shardings: tuple[str, ...] = ()
    words: tuple[str, str] = ("", "")  # of a reshard's sentence, before and after what is sent
    operand: Instruction | None = None  # the one that is sent
    is_certain: bool = False  # the op cannot be computed without sending it

    @property
    def lineages(self) -> list[Lineage]:
        """Those that may have the user's line. The tuple of a function's results has none."""
        is_placed = self.op.opcode != "tuple" or not self.operand
        return [each.lineage for each in (self.op if is_placed else None, self.operand) if each]


class DemandFinder:
    def __init__(self, before: Module, after: Module, exchanges: Sequence[Exchange], mesh: Mesh | None) -> None:
        """`exchanges` are those of `after`."""
        self._before, self._mesh = before, mesh
        self._gathers = {each.op: each for each in exchanges if each.kind == "all-gather"}
        self._ops: defaultdict[str, list[Instruction]] = defaultdict(list)
        self._reads: defaultdict[str, list[_Read]] = defaultdict(list)  # by the op's metadata
        self._reads_of: defaultdict[str, list[_Read]] = defaultdict(list)  # by the operand's
        for op in before.instructions:
            self._ops[op.metadata].append(op)
            for k, operand in enumerate(op.operands):
                if isinstance(operand.shape, ArrayShape):
                    self._reads[op.metadata].append((op, k))
                    self._reads_of[_metadata_of(operand)].append((op, k))
        self._shardings: dict[Instruction, Sharding] = {}
        self._users: defaultdict[Instruction, list[Instruction]] = defaultdict(list)
        for op in after.instructions:
            for operand in op.operands:
                self._users[operand].append(op)

    def of(self, exchange: Exchange) -> Demand | None:
        """`exchange` is of the module after the partitioner. None unless all that could be its cause say the same."""
        way, own = _way_to(exchange.op), exchange.op.metadata
        made = way[-1].operands[0] if way[-1].opcode == "get-tuple-element" else way[-1]
        reads = self._reads[own] + (self._reads_of[own] if any(_metadata_of(op) == own for op in way) else [])
        later = reachable([exchange.op], lambda op: self._users[op] if _prepares(op, own) else ())
        nearness = {own: -len(later)} | {op.metadata: -k for k, op in reversed(list(enumerate(later[1:])))}
        # An op that takes nothing from the collective did not need it. But one that only moves data may be gone.
        reads = [(op, k) for op, k in reads if op.metadata in nearness or op.opcode in _MAY_VANISH]
        try:
            found = list(self._of_operands(exchange, way, reads))
            is_reduced = exchange.kind in ("all-reduce", "reduce-scatter")
            if made.metadata == own and (is_reduced or not any(need.is_certain for need in found)):
                found = list(self._of_result(exchange, made, self._ops[own])) or found
        except MISREAD:
            return None
        origins = {origin for op in (way[-1], *way[-1].operands) for origin in op.lineage.origins}
        products = [_contracted(op) for op in later if op.opcode == "dot"]  # both of a gradient have one metadata

        def likeness(need: Demand) -> tuple[int, ...]:
            read = [need.operand, *need.operand.operands] if need.operand else [need.op, *need.op.operands]
            shared = sum(bool(origins & x.lineage.origins) for x in read)
            is_same = read[0].metadata == way[-1].metadata
            is_reader = need.op.opcode != "dot" or _contracted(need.op) in products
            return nearness.get(need.op.metadata, -len(later)), need.is_certain, is_same, is_reader, shared

        best = max(found, key=likeness, default=None)
        rivals = (need for need in found if best and need[2:4] != best[2:4] and likeness(need) == likeness(best))
        return None if any(rivals) else best

    def _of_result(self, exchange: Exchange, made: Instruction, ops: Sequence[Instruction]) -> Iterator[Demand]:
        """The op has been computed, and its result is not yet what it should be."""
        for op in (op for op in ops if op.opcode == made.opcode):
            operands = tuple(self._spec(self._of(x)) for x in op.operands if x.dims)
            if exchange.kind in ("all-reduce", "reduce-scatter") or (op.opcode == "reduce" and len(op.operands) > 2):
                yield Demand("sum" if op.opcode in SUMS else "neighbours", op, operands)
            elif op.opcode == "dot" and self._mesh:
                has, wanted = self._product(op), self._of(op)
                if has != wanted and has.local_shape(op.array).size == made.array.size:
                    words = "The dot gives", f" as {self._spec(has)}, but its result is to be {self._spec(wanted)}"
                    yield Demand("reshard", op, (self._spec(has), self._spec(wanted)), words)
            elif op.opcode in _READS_ACROSS:
                yield Demand("neighbours", op, operands)

    def _of_operands(self, exchange: Exchange, way: Sequence[Instruction], reads: Sequence[_Read]) -> Iterator[Demand]:
        earlier = _way_to(way[-1]) if way[-1] in self._gathers else ()  # XLA goes on from what another op had gathered
        shapes = [op.shape for op in (*way, *earlier)]
        for op, k in reads:
            has = self._of(op.operands[k])
            if (has.is_cut or has.is_unreduced) and has.local_shape(op.operands[k].array) in shapes:
                yield from self._of_operand(exchange, op, k, has)

    def _of_operand(self, exchange: Exchange, op: Instruction, k: int, has: Sharding) -> Iterator[Demand]:
        operand = op.operands[k]
        if op.opcode == "reshape" and self._spread(op) == self._spread(operand):
            return
        wanted = certain = self._wanted(op, k)
        is_along = op.opcode in _READS_ACROSS and exchange.kind in ("collective-permute", "all-reduce")
        if exchange.kind == "all-gather" and (gathered := self._gathered(has, exchange)):
            is_guess = wanted is None or (op.opcode == "dot" and _keeps_what_is_gathered(wanted, has, gathered))
            wanted = gathered if is_guess else wanted
        if wanted is not None and wanted != has and not is_along:
            specs, (subject, reason) = (self._spec(has), self._spec(wanted)), self._demand(op, k, wanted)
            words = subject, f" as {specs[1]}, not {specs[0]}{reason}"
            yield Demand("reshard", op, specs, words, operand, is_certain=certain is not None)
        elif op.opcode in _READS_ACROSS:
            specs = self._spec(has), self._spec(self._of(op))
            if is_along or specs[0] == specs[1]:
                yield Demand("neighbours", op, specs[:1], operand=operand)
            else:
                words = f"The {op.opcode} gets", f" as {specs[0]}, but its result is {specs[1]}"
                yield Demand("reshard", op, specs, words, operand)

    def _wanted(self, op: Instruction, k: int) -> Sharding | None:
        """The sharding of an operand with which each device can compute its part of the result, if that is plain."""
        if op.opcode == "tuple":
            is_flat = len(shardings := shardings_of(op, self._before)) == len(op.operands)
            return self._named(shardings[k]) if is_flat else None if shardings else self._named(None)
        result = self._of(op)
        if op.opcode == "copy" or (op.opcode in OPS and OPS[op.opcode].category == "elementwise"):
            return result
        if op.opcode not in ("dot", "broadcast", "transpose") or not result.mesh.names:
            return None
        cuts = _cuts(result, op.array.rank)
        if op.opcode == "broadcast":
            return replace(result, dims=tuple(cuts[d] for d in op["dimensions"]))
        if op.opcode == "transpose":
            return replace(result, dims=tuple(cuts[op["dimensions"].index(d)] for d in range(op.array.rank)))
        dims = {d: cuts[place] for d, place in _places_in_product(op)[k].items()}
        other, used = op.operands[1 - k], {axis for axes in cuts for axis in axes}
        contracted, has = _contracted(op), _cuts(self._of(op.operands[k]), op.operands[k].array.rank)
        taken = {axis for axes in dims.values() for axis in axes}
        for own, its in zip(contracted[k], contracted[1 - k]):
            kept = set(has[own]) - taken  # along an axis that both have, each device makes a partial sum
            dims[own] = tuple(x for x in _cuts(self._of(other), other.array.rank)[its] if x in kept or x not in used)
        return replace(result, dims=tuple(dims[d] for d in sorted(dims)))

    def _product(self, dot: Instruction) -> Sharding:
        """What the operands' shardings give if nothing is sent."""
        dims: dict[int, tuple[Axis, ...]] = {}
        for operand, places in zip(dot.operands, _places_in_product(dot)):
            cuts, used = _cuts(self._of(operand), operand.array.rank), {x for axes in dims.values() for x in axes}
            dims |= {at: dims.get(at) or tuple(x for x in cuts[d] if x not in used) for d, at in places.items()}
        return replace(self._of(dot), dims=tuple(dims[d] for d in sorted(dims)))

    def _gathered(self, has: Sharding, exchange: Exchange) -> Sharding | None:
        """After it, and after the all-gathers over other axes that came before it."""
        steps = [exchange, *filter(None, map(self._gathers.get, _way_to(exchange.op)))]
        crossed = [has.mesh.axes_of(each.groups or ()) for each in steps]
        if not all(crossed):
            return None
        axes = {name for names in crossed for name in names or ()}
        return replace(
            has, dims=tuple(tuple(x for x in cut if has.mesh.names[x.number] not in axes) for cut in has.dims)
        )

    def _demand(self, op: Instruction, k: int, wanted: Sharding) -> tuple[str, str]:
        """The words before the array, and those that end the sentence."""
        if op.opcode == "copy" and (asked := _ASKED_BY.get(primitive_name(op))):
            return asked, ""
        if op.opcode not in ("dot", "tuple") and self._wanted(op, k) is None:
            return f"The {op.opcode} needs", ", since XLA does not split it that way"
        if op.opcode in ("tuple", "copy"):
            return "The function is to return" if op is self._before.entry.root else "A loop or a call needs", ""
        others = [self._of(x) for x in op.operands if x is not op.operands[k] and x.opcode != "broadcast" and x.dims]
        reasons = [f"{OTHER_OPERAND} is {self._spec(others[0])}"] if len(others) == 1 else []
        if op.opcode == "dot" or others != [wanted]:
            reasons = [*reasons * (op.opcode == "dot"), f"its result is {self._spec(self._of(op))}"]
        return f"The {op.opcode} needs", f", since {' and '.join(reasons)}"

    def _of(self, op: Instruction) -> Sharding:
        if op not in self._shardings:
            sharding = sharding_of(op, self._before)
            if not sharding and op.opcode == "get-tuple-element":
                leaf = sum(map(len, map(leaves, _elements(op.operands[0])[: op["index"]])))
                sharding = sharding_of(op.operands[0], self._before, leaf)
            self._shardings[op] = self._named(sharding)
        return self._shardings[op]

    def _spread(self, op: Instruction) -> list[tuple[object, ...]]:
        """Each dimension with the axes that cut it, but for those of one element."""
        return [each for each in zip(op.dims, _cuts(self._of(op), op.array.rank)) if each[0] != 1]

    def _named(self, sharding: Sharding | None) -> Sharding:
        sharding = sharding or REPLICATED
        return sharding.on(self._mesh) or sharding

    def _spec(self, sharding: Sharding) -> str:
        return sharding.spec(self._mesh)


def _metadata_of(array: Instruction) -> str:
    """What a collective that sends it is given. An element of a tuple, as of remat's barrier, may have none."""
    while not array.metadata and array.opcode == "get-tuple-element":
        array = array.operands[0]
    return array.metadata


def _prepares(op: Instruction, metadata: str) -> bool:
    return op.opcode in _PREPARES and op.metadata in ("", metadata)


def _way_to(collective: Instruction) -> list[Instruction]:
    """From its operand back through what the partitioner did to prepare it. The last is the array as it was."""
    way = [collective.operands[0]]
    while _prepares(op := way[-1], collective.metadata):
        way.append(op.operands[1] if op.opcode in ("select", "dynamic-update-slice") else op.operands[0])
        if way[-1].opcode == "broadcast" and op.opcode == "select":  # the zeros of a mask
            way[-1] = op.operands[2]
    return way


def _keeps_what_is_gathered(wanted: Sharding, has: Sharding, gathered: Sharding) -> bool:
    """Then XLA chose another way to compute the product than the plain one."""
    return any(set(kept) & (set(was) - set(now)) for kept, was, now in zip(wanted.dims, has.dims, gathered.dims))


def _contracted(dot: Instruction) -> tuple[Sequence[int], Sequence[int]]:
    return dot["lhs_contracting_dims"], dot["rhs_contracting_dims"]


def _elements(op: Instruction) -> Sequence[Shape]:
    return op.shape.elements if isinstance(op.shape, TupleShape) else ()


def _cuts(sharding: Sharding, rank: int) -> Sequence[tuple[Axis, ...]]:
    return sharding.dims or ((),) * rank


def _places_in_product(dot: Instruction) -> list[dict[int, int]]:
    """For each operand: the dimension of the result that each of its own becomes, unless it is contracted."""
    places, count = [], len(dot["lhs_batch_dims"])
    for side, operand in zip(("lhs", "rhs"), dot.operands):
        batch = dot[f"{side}_batch_dims"]
        free = [d for d in range(operand.array.rank) if d not in (*batch, *dot[f"{side}_contracting_dims"])]
        places.append({d: k for k, d in enumerate(batch)} | {d: count + k for k, d in enumerate(free)})
        count += len(free)
    return places
