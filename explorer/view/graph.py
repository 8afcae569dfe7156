"""A module as the viewer draws it. Which part is drawn, and what is folded, the viewer decides."""

from __future__ import annotations

import html
import textwrap
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from itertools import count
from typing import NamedTuple, NotRequired, TypedDict

import graphviz
import numpy as np

from explorer.answers.communication.axes import along, axes_in
from explorer.answers.communication.sending import Sending
from explorer.answers.facts import facts_of, scope_of
from explorer.answers.unfused import ranked_edges
from explorer.base.results import Result, optional
from explorer.base.symbolic import Dim
from explorer.hlo.collectives import exchanges
from explorer.hlo.ir import Computation, Instruction, Module
from explorer.hlo.ops import OPS, OTHER_NAMES
from explorer.hlo.queries import branches
from explorer.hlo.shapes import ArrayShape
from explorer.record.extent import device_count, extent_of
from explorer.record.python.user_lines import Lines, user_lines
from explorer.record.stage import Stage
from explorer.view.lineages import LineageInfo
from explorer.view.questions import Request, trimmed
from explorer.xla.dump.reasons import UNKNOWN

_EDGE_LABEL_WIDTH = 30
_LONGEST_TARGET = 22
_HEAVY = ("dot", "convolution", "reduce")
_WEIGHTLESS = ("parameter", "constant", "broadcast", "bitcast", "tuple")


class OpKind(NamedTuple):
    """What equal ops share. Costs are for one execution, counted from the shapes, and None where they cannot be."""

    opcode: str
    operation: str
    short_shape: str
    detail: str  # a constant's value, or a fusion's opcodes
    sentence: str
    flops: int | None
    bytes: int | None
    shape: str
    note: str  # why a cost is None, or else what was assumed
    trips: int | None  # of a loop


class GraphOp(NamedTuple):
    """`inputs` are positions in its computation. The other numbers, but the lineage, index the graph's tables."""

    name: str
    lineage: int
    kind: int
    inputs: list[int]
    scope: int
    place: int
    computations: list[int] | None = None


class GraphComputation(Result):
    name: str
    ops: list[GraphOp]  # each follows its operands
    parameters: list[int]
    root: int
    runs: int | None  # how often one run can enter it, where that is known


class StageGraph(TypedDict):
    style: str  # the DOT statements that every drawing starts with
    computations: list[GraphComputation]  # the entry first
    kinds: list[OpKind]
    scopes: list[Sequence[str]]  # each from the outermost name inwards
    places: list[Sequence[str]]  # Python stacks, each from the innermost "model.py:14" outwards
    sources: list[Sequence[str]]  # for each of those, the ones that are the op's own line
    opcodes: Sequence[str]  # all that HLO has
    other_names: NotRequired[dict[str, str]]  # of opcodes, as JAX spells them
    extent: NotRequired[str]  # whether its shapes and costs are those on one device; empty if there is only one
    collectives: NotRequired[dict[int, str]]  # by lineage, their axes. The ops that hold or wait for one count too
    stage: str
    lineages: list[LineageInfo]


class UnfusedInfo(Result):
    """An edge between two kernels that the compiler left."""

    producer: int
    consumer: int
    reason: str  # in the compiler's own words
    meaning: str
    bytes: str
    count: int  # of bytes, each time
    dot: str  # the attributes of its edge
    times: int | None = optional()  # in one run, if that is known and more than once


class UnfusedEdges(TypedDict):
    edges: list[UnfusedInfo]
    lineages: list[LineageInfo]


def stage_graph(request: Request, stage: Stage) -> StageGraph:
    record, module = request.record, stage.module
    assert module
    computations = [module.entry, *(c for c in reversed(module.computations) if c is not module.entry)]
    indices = {computation: index for index, computation in enumerate(computations)}
    facts, lines = facts_of(record, module), user_lines(record)
    kernels = {kernel.lineage: kernel for kernel in record.kernels if stage.name == "fusion"}
    # These number their keys as they come.
    kinds = defaultdict[OpKind, int](count().__next__)
    scopes = defaultdict[tuple[str, ...], int](count().__next__)
    places = defaultdict[Lines, int](count().__next__)

    alike: dict[tuple[int, int], tuple[int, list[int] | None]] = {}

    def kind_of(op: Instruction) -> OpKind:
        work, kernel = facts.work(op), kernels.get(op.lineage)
        operation = f"{_cut(kernel.library)}, no IR" if kernel and kernel.library else _operation(op)
        shape = work.shape if isinstance(op.shape, ArrayShape) else _short_shape(op)
        figures = _figure(work.flops), _figure(work.bytes)
        trips = facts.costs.trips(op) if op.opcode == "while" else None
        return OpKind(op.opcode, operation, shape, _detail(op), work.sentence, *figures, work.shape, work.note, trips)

    def describe(op: Instruction, positions: Mapping[Instruction, int]) -> GraphOp:
        key = id(facts.work(op)), id(op if op.lineage in kernels else None)  # equal ops share their work
        if key not in alike:
            alike[key] = kinds[kind_of(op)], [indices[callee] for callee in _callees(op)] or None
        kind, callees = alike[key]
        inputs = [positions[operand] for operand in op.operands]
        number, scope, place = request.number(op.lineage), scopes[scope_of(op)], places[lines.of(op.lineage)]
        return trimmed(GraphOp(op.name, number, kind, inputs, scope, place, callees))

    def draw(computation: Computation) -> GraphComputation:
        positions = {op: position for position, op in enumerate(computation.instructions)}
        ops = [describe(op, positions) for op in computation.instructions]
        parameters = [positions[parameter] for parameter in computation.parameters]
        runs = facts.costs.frequency_of_computation(computation).most
        return GraphComputation(computation.name, ops, parameters, positions[computation.root], runs)

    return {
        "style": _style(),
        "computations": [*map(draw, computations)],
        "kinds": [*kinds],
        "scopes": [*scopes],
        "places": [found.places for found in places],
        "sources": [found.sources for found in places],
        "opcodes": tuple(OPS),
        "other_names": OTHER_NAMES,
        "extent": facts.extent.words,
        "collectives": _collectives(request, module),
        "stage": stage.name,
        "lineages": request.new_lineages(),
    }


def _collectives(request: Request, module: Module) -> dict[int, str]:
    record = request.record
    if not extent_of(record).devices:
        return {}
    sending, axes = request.exploration.derived(Sending), axes_in(record)
    found = sending.exchanges if module is sending.module else exchanges(module, device_count(record))
    return {
        request.number(op.lineage): along(axes(each), each.group_size)
        for each in found
        for op in (each.op, *each.steps)
    }


def unfused_edges(request: Request) -> UnfusedEdges:
    # The node beside such an edge already names its library, and most edges on a CPU are of this kind.
    calls = {kernel.lineage for kernel in request.record.kernels if kernel.library}
    edges, label = [], cache(_edge_label)
    for edge, row in ranked_edges(request.exploration):
        producer, consumer, size = request.number(edge.producer), request.number(edge.consumer), row.traffic
        dot = label("A library call" if calls & {edge.producer, edge.consumer} else edge.meaning, size)
        times = None if row.count == 1 else row.count
        edges.append(UnfusedInfo(producer, consumer, edge.reason, edge.meaning, size, edge.bytes, dot, times))
    return {"edges": edges, "lineages": request.new_lineages()}


def _edge_label(meaning: str, size: str) -> str:
    lines = textwrap.wrap(meaning.replace(UNKNOWN, "Reason unknown"), _EDGE_LABEL_WIDTH, max_lines=3, placeholder="…")
    dot = graphviz.Digraph()
    # The empty line leaves room for the badge that stands on the node below.
    label = _label(*(f" {line} " for line in (f"Not fused · {size}", *lines, "")))
    dot.node("n", label, fontname="Arial", fontsize="9.5")
    return "".join(dot.body).strip().removeprefix("n")


def _callees(op: Instruction) -> list[Computation]:
    """A loop's condition before its body, and branches in the order of their operands."""
    if not op.attributes:
        return []
    if op.opcode not in ("while", "conditional"):
        return op.called
    ordered = branches(op) if op.opcode == "conditional" else map(op.attributes.get, ("condition", "body"))
    return [callee for callee in ordered if isinstance(callee, Computation)]


def _figure(amount: Dim | None) -> int | None:
    return amount if isinstance(amount, int) else None


def _operation(op: Instruction) -> str:
    attributes = op.attributes
    if op.opcode == "parameter":
        return f"parameter {attributes['number']}"
    if op.opcode == "get-tuple-element":
        return f"element {attributes.get('index', '?')}"
    if op.opcode == "custom-call":
        return _cut(str(attributes.get("custom_call_target", "custom-call")))
    if op.opcode == "compare":
        return f"compare {attributes.get('direction', '')}"
    return op.opcode


def _detail(op: Instruction) -> str:
    """A constant's value, or a line of a fusion's opcodes with the heavy ones first."""
    if op.opcode == "constant":
        literal = op.attributes.get("literal")
        return str(literal[()]) if isinstance(literal, np.ndarray) and literal.ndim == 0 else _short_shape(op)
    if op.opcode != "fusion":
        return ""
    opcodes = dict.fromkeys(m.opcode for body in op.called for m in body.instructions if m.opcode not in _WEIGHTLESS)
    return _listed(*opcodes)


@lru_cache(maxsize=1024)
def _listed(*opcodes: str) -> str:
    words = ", ".join(sorted(opcodes, key=lambda opcode: opcode not in _HEAVY))
    return textwrap.shorten(words, _EDGE_LABEL_WIDTH, placeholder=" …")


def _short_shape(op: Instruction) -> str:
    count = 1 if isinstance(op.shape, ArrayShape) else len(op.shape.elements)
    return str(op.shape) if count <= 2 else f"(tuple of {count})"


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_TARGET else f"{text[: _LONGEST_TARGET - 1]}…"


def _label(*lines: str) -> str:
    """Graphviz reads backslashes and HTML entities in a label, and passes control characters on into its SVG."""
    printable = ("".join(c if c.isprintable() else " " for c in line) for line in lines)
    return str(graphviz.nohtml("\\n".join(graphviz.escape(html.escape(line)) for line in printable)))


def _style() -> str:
    """Geometry only: the viewer's style sheet has the colours."""
    font = {"fontname": "Arial", "fontsize": "11"}
    dot = graphviz.Digraph()
    dot.attr("graph", bgcolor="transparent", ranksep="0.17", nodesep="0.16", newrank="true", **font)
    dot.attr("graph", outputorder="edgesfirst")  # so that no edge crosses a node's badge
    dot.attr("node", shape="box", style="rounded,filled", width="0", height="0", margin="0.11,0.035", **font)
    dot.attr("edge", arrowsize="0.5")
    return "".join(dot.body)
