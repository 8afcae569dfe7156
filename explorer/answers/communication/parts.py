"""For each array of a collective: what it is, who asked for it to be sent, why, and on which line."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from explorer.answers.communication.arrays import ArrayContents, ArrayFlow, Node
from explorer.answers.communication.axes import axes_in
from explorer.answers.communication.causes import OTHER_OPERAND, SUMS, Demand, DemandFinder
from explorer.answers.communication.results import CollectiveCause, CollectivePart
from explorer.answers.communication.sending import Sending
from explorer.base.errors import HloError
from explorer.base.provenance import Lineage
from explorer.base.targets import Target
from explorer.hlo.collectives import Exchange, exchanges
from explorer.hlo.devices import is_partitioned, partition_count
from explorer.hlo.ir import Instruction, Module
from explorer.hlo.layouts import is_scheduled
from explorer.hlo.metadata import op_name
from explorer.hlo.name_stack import function_of, position, uncombined
from explorer.hlo.reordering import collective_opcode
from explorer.hlo.shapes import ArrayShape, TupleShape
from explorer.record.partitioning import mesh_of, partitioning_of
from explorer.record.python.user_lines import user_lines

_JAX_COLLECTIVE = re.compile(
    r"(?:unreduced_)?(?:p(?:sum|max|min|mean|permute|broadcast|send|shuffle|gather)|all_gather|reduce_scatter"
    r"|(?:ragged_)?all_to_all)(?:2|_(?:invariant|reduced|scatter|start))*"
)
_BY_HAND = re.compile(r"\b(?:shard_map|shmap|xmap|pmap|xla_pmap|custom_partitioning)\b")
_PRODUCTS = ("__cublas", "__cudnn$conv", "__onednn$matmul")
_REDUCTIONS = {"add": "A sum", "maximum": "A maximum", "minimum": "A minimum", "multiply": "A product"}


class Sent(NamedTuple):
    """One array of an exchange. The pieces of an all-to-all count as one."""

    exchange: Exchange
    number: int
    array: ArrayShape
    name: str  # its op_name

    @property
    def operand(self) -> Instruction:
        operands = self.exchange.op.operands
        return operands[min(self.number, len(operands) - 1)]

    @property
    def result(self) -> Node:
        last = self.exchange.steps[-1]
        return last, (self.number,) if isinstance(last.shape, TupleShape) else ()


class Explained(NamedTuple):
    part: CollectivePart
    contents: ArrayContents
    narrower: str  # the type that the program has, if XLA:CPU widened it
    is_sliced: bool  # it is all-reduced, and then each device keeps only its own part
    on_accelerator: int | None  # its bytes without either


class _Original(NamedTuple):
    """An array as the partitioner had it sent."""

    sent: Sent
    inserted: bool | None
    need: Demand | None
    source: str | None


class Explainer:
    def __init__(self, sending: Sending) -> None:
        self._sending, self._record = sending, sending.record
        self._lines, self._flow = user_lines(self._record), ArrayFlow(sending.module, self._record.module)
        self.axes = axes_in(self._record)
        self.is_for_cpu = sending.is_compiled and Target.recorded(self._record.targets[0]).on_cpu

    def parts(self, exchange: Exchange) -> Iterator[Explained]:
        arrays = _arrays(exchange)
        for sent in arrays:
            size = exchange.sent and (exchange.sent[sent.number] if len(arrays) > 1 else sum(exchange.sent))
            yield self._explained(sent, size if isinstance(size, int) else None, len(arrays) > 1)

    def _explained(self, sent: Sent, size: int | None, is_combined: bool) -> Explained:
        exchange, contents, maker = sent.exchange, self._flow.contents(sent.operand), self._flow.maker(sent.operand)
        source = self._source(self._lineages(sent, maker, is_combined))
        original = self._original(_keys(sent, self._flow, contents, source, is_combined))
        inserted = original.inserted if original else self._inserted(sent)
        need = original.need if original else None
        if inserted and not need and _family(exchange) == "all-reduce" and _is_sum(maker):
            need = Demand("sum", maker)
        if original and (original.need or is_combined or not (sent.name and source)):
            source = original.source or source
        cause = self._cause(need, sent, contents, source) if need else None
        part = CollectivePart(str(sent.array), size, contents.role, contents.argument, inserted, cause, source)
        was = original.sent.array.dtype if original and self.is_for_cpu else sent.array.dtype
        if self.is_for_cpu and original:
            is_sliced = _is_sliced(original.sent, self._flow_after)
        else:
            is_sliced = (self.is_for_cpu or not is_scheduled(self._sending.module)) and _is_sliced(sent, self._flow)
        is_sliced = is_sliced and exchange.kind == "all-reduce"
        is_widened = was.bytes < sent.array.dtype.bytes
        elsewhere = size and size * (was.bytes if is_widened else 1) // (sent.array.dtype.bytes if is_widened else 1)
        return Explained(part, contents, was.name * is_widened, is_sliced, elsewhere and elsewhere // (1 + is_sliced))

    def _lineages(self, sent: Sent, maker: Instruction, is_combined: bool) -> Iterator[Lineage]:
        """A combined collective has the stack of its first array. XLA leaves each one's own on the op that takes it."""
        if _is_marked(sent.exchange) and _family(sent.exchange) != "all-reduce":  # its own is the array's, not the op's
            yield from (op.lineage for op in self._flow.readers(sent.result))
        if is_combined or not sent.name:
            takers = self._takers.get((sent.exchange.steps[-1], sent.number), ())
            yield from (op.lineage for op in takers if sent.name and op_name(op) == sent.name)
            if sent.number or not sent.name:
                is_reduced = _family(sent.exchange) == "all-reduce"  # that completes an op, and any other feeds one
                near = [maker] if is_reduced else [*self._flow.readers(sent.result), maker]
                yield from (op.lineage for op in near if op.opcode != "parameter")
                return
        yield sent.exchange.op.lineage

    def _source(self, lineages: Iterable[Lineage]) -> str | None:
        return next(filter(None, (self._lines.of(lineage).source for lineage in lineages)), None)

    @cached_property
    def _takers(self) -> dict[tuple[Instruction, int], list[Instruction]]:
        takers = defaultdict(list)
        for op in self._sending.module.instructions:
            if op.opcode == "get-tuple-element" and op.operands:
                takers[op.operands[0], op.attributes.get("index", -1)].append(op)
        return dict(takers)

    def _inserted(self, sent: Sent) -> bool | None:
        if _is_marked(sent.exchange):
            return True
        if self._partitions == 1 or is_written(sent.name):
            return False
        if self._written is not None:
            if self._sending.module is self._record.module:
                return False
            alike = [each for each in self._written if _family(each) == _family(sent.exchange)]
            if not alike:
                return True
            if any(sent.name.endswith(op_name(each.op) or each.op.name) for each in alike):
                return False
        return True if function_of(sent.name) or self._is_all_automatic else None

    @cached_property
    def _is_all_automatic(self) -> bool:
        """It is from JAX, and nothing in it is written for one device, so the program itself can send nothing."""
        names = {op_name(op) for op in self._sending.module.instructions}
        is_by_hand = any(_BY_HAND.search(name) or is_written(name) for name in names)
        return any(map(function_of, names)) and not is_by_hand

    @cached_property
    def _partitions(self) -> int:
        return partition_count(self._sending.module)

    @cached_property
    def _written(self) -> list[Exchange] | None:
        """None if the input is from after the partitioner."""
        given = self._record.module
        return None if is_partitioned(given) or is_scheduled(given) else exchanges(given)

    def _cause(self, need: Demand, sent: Sent, contents: ArrayContents, source: str | None) -> CollectiveCause:
        exchange, route = sent.exchange, self._lines.route(need.op.lineage)
        op = route[0].name if route else min(need.op.lineage.origins)
        axes, what = self.axes(exchange), contents.words
        over = ", ".join(f"`{axis}`" for axis in axes) if axes else f"{exchange.group_size} devices"
        if need.kind == "sum":
            reduction = _REDUCTIONS.get(collective_opcode(exchange.op) or "") if exchange.op.called else None
            summary = f"{reduction or 'A reduction'} over a dimension that is split over {over} gives {what}."
        elif need.kind == "neighbours":
            summary = f"The {need.op.opcode} reads across a dimension that is split over {over}, so it sends {what}."
        else:
            other = self._other_factor(need, sent, source) - {contents.argument}
            ending = need.words[1].replace(OTHER_OPERAND, min(other)) if len(other) == 1 else need.words[1]
            summary = f"{need.words[0]} {what}{ending}."
        return CollectiveCause(need.kind, op, need.op.opcode, list(need.shardings), summary)

    def _other_factor(self, need: Demand, sent: Sent, source: str | None) -> set[str]:
        """The arguments that the product reads. `need.op` would not do, since it may be another layer's."""
        readers = self._flow.readers(sent.result) if need.op.opcode == "dot" else ()
        products = (op for op in readers if _is_sum(op) and op_name(op).endswith(op_name(need.op)))
        factors = (x for op in products if self._source([op.lineage]) == source for x in op.operands[:2])
        return {name for x in factors if (name := self._flow.argument((x, ())))}

    def _original(self, keys: Iterable[Hashable]) -> _Original | None:
        """Later passes combine, convert and rename collectives. Of several that it may be, what they share counts."""
        for key in keys if self._originals else ():
            if (found := self._originals.get(key)) and len({_gist(each) for each in found}) == 1:
                return found[0] if len({each.source for each in found}) == 1 else found[0]._replace(source=None)
        return None

    @cached_property
    def _around_partitioner(self) -> tuple[Module, Module] | None:
        try:
            stages = partitioning_of(self._record) if self._sending.is_compiled else None
            before, after = (stage.module for stage in stages) if stages else (None, None)
        except HloError:  # a pass's file may be cut off, or gone
            return None
        return (before, after) if before and after else None

    @cached_property
    def _flow_after(self) -> ArrayFlow:
        assert self._around_partitioner
        return ArrayFlow(self._around_partitioner[1], self._record.module)

    @cached_property
    def _originals(self) -> dict[Hashable, list[_Original]]:
        if not self._around_partitioner:
            return {}
        before, after = self._around_partitioner
        partitioned, written = exchanges(after), {(x.kind, x.op.metadata) for x in exchanges(before)}
        needs = DemandFinder(before, after, partitioned, mesh_of(self._record))
        found = defaultdict(list)
        for exchange in partitioned:
            inserted = _is_marked(exchange) or (exchange.kind, exchange.op.metadata) not in written
            need = needs.of(exchange) if inserted else None
            lines = (self._lines.of(each).sources for each in (need.lineages if need else [exchange.op.lineage]))
            sources = next(filter(None, lines), ())  # of a jitted helper's several calls, only the last HLO tells which
            source = sources[0] if len(sources) == 1 else None
            for sent in _arrays(exchange):
                contents = self._flow_after.contents(sent.operand)
                for key in _keys(sent, self._flow_after, contents, source, is_combined=False):
                    found[key].append(_Original(sent, inserted, need, source))
        return dict(found)


def _arrays(exchange: Exchange) -> list[Sent]:
    arrays = exchange.arrays
    if exchange.kind == "all-to-all" and len(arrays) > 1 and not exchange.op.attributes.get("dimensions"):
        arrays = [ArrayShape(arrays[0].dtype, (len(arrays), *arrays[0].dims))]
    name = op_name(exchange.op) or op_name(exchange.steps[0])
    return [Sent(exchange, k, *each) for k, each in enumerate(zip(arrays, uncombined(name, len(arrays))))]


def is_written(name: str) -> bool:
    """Whether an op_name is that of one of JAX's own collectives."""
    return bool(_JAX_COLLECTIVE.fullmatch(_primitive(name)))


def _is_sum(op: Instruction) -> bool:
    return op.opcode in SUMS or str(op.attributes.get("custom_call_target")).startswith(_PRODUCTS)


def _is_marked(exchange: Exchange) -> bool:
    """Since jax 0.12, the partitioner says which are its own."""
    return 'is_spmd_generated="true"' in str(exchange.op.attributes.get("frontend_attributes", ""))


def _family(exchange: Exchange) -> str:
    return "all-reduce" if exchange.kind == "reduce-scatter" else exchange.kind


def _primitive(name: str) -> str:
    return name.partition("[")[0].rpartition("/")[2]


def _keys(
    sent: Sent, flow: ArrayFlow, contents: ArrayContents, source: str | None, is_combined: bool
) -> Iterator[Hashable]:
    """By which it is found again in another module, the surest first."""
    exchange, size = sent.exchange, sent.array.size
    kind = _family(exchange), next((frozenset(group) for group in exchange.groups or () if 0 in group), None)
    name = _primitive(sent.name), position(sent.name).phase
    if not is_combined:
        yield kind, size, "channel", exchange.op.attributes.get("channel_id"), name
    yield from ((kind, size, name, origin) for origin in sorted(flow.maker(sent.operand).lineage.origins))
    yield kind, size, name, contents, source
    yield kind, size, name, contents
    yield kind, size, contents, source
    yield kind, size, contents
    yield kind, size, name
    yield kind, name, source
    yield kind, size


def _gist(original: _Original) -> Hashable:
    need = original.need
    return original.inserted, original.sent.array.dtype, need and (need.kind, need.shardings, need.words)


def _is_sliced(sent: Sent, flow: ArrayFlow) -> bool:
    """XLA for a GPU or a TPU makes a reduce-scatter of that."""
    exchange = sent.exchange
    if exchange.kind != "all-reduce" or not exchange.group_size or exchange.group_size == 1:
        return False
    readers = flow.readers(sent.result)
    return bool(readers) and all(
        op.opcode == "dynamic-slice" and op.array.size * exchange.group_size == sent.array.size for op in readers
    )
