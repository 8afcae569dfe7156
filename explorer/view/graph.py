"""A module as the viewer draws it. Which part is drawn, and what is folded, the viewer decides."""

from __future__ import annotations

import html
import textwrap
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar

import graphviz
import numpy as np

from explorer.answers.facts import Facts, scope_of
from explorer.answers.search import OPCODES
from explorer.base.provenance import Lineage
from explorer.base.symbolic import Dim
from explorer.hlo.ir import Computation, Instruction, Module
from explorer.hlo.ops import branches
from explorer.hlo.shapes import ArrayShape
from explorer.record.record import Kernel
from explorer.record.user_lines import Lines, UserLines
from explorer.xla.dump.reasons import UNKNOWN

_EDGE_LABEL_WIDTH = 30
_LONGEST_TARGET = 22
_HEAVY = ("dot", "convolution", "reduce")
_WEIGHTLESS = ("parameter", "constant", "broadcast", "bitcast", "tuple")
_Key = TypeVar("_Key", bound=Hashable)


def draw(
    module: Module,
    number: Callable[[Lineage], int],
    kernels: Sequence[Kernel] = (),
    is_sound: bool = True,
    lines: UserLines | None = None,
    is_ours: bool = False,
) -> dict[str, Any]:
    """What extension/src/documents.ts calls a StageGraph. `lines` are those of the input."""
    computations = [module.entry, *(c for c in reversed(module.computations) if c is not module.entry)]
    indices = {computation: index for index, computation in enumerate(computations)}
    facts, by_lineage = Facts(module, is_sound, is_ours), {kernel.lineage: kernel for kernel in kernels}
    lines = lines or UserLines(module)
    kinds, scopes, places = _Table[Hashable](), _Table[Hashable](), _Table[Lines]()

    def describe(op: Instruction, positions: Mapping[Instruction, int]) -> list[Any]:
        work, kernel = facts.work(op), by_lineage.get(op.lineage)
        operation = f"{_cut(kernel.library)}, no IR" if kernel and kernel.library else _operation(op)
        shape = work.shape if isinstance(op.shape, ArrayShape) else _short_shape(op)
        figures = _figure(work.flops), _figure(work.bytes)
        trips = facts.costs.trips(op) if op.opcode == "while" else None
        kind = (op.opcode, operation, shape, _detail(op), work.sentence, *figures, work.shape, work.note, trips)
        inputs = [positions[operand] for operand in op.operands]
        row = [op.name, number(op.lineage), kinds[kind], inputs, scopes[scope_of(op)], places[lines.of(op.lineage)]]
        return [*row, [indices[callee] for callee in called]] if (called := _callees(op)) else row

    drawings = []
    for computation in computations:
        positions = {op: position for position, op in enumerate(computation.instructions)}
        drawings.append(
            {
                "name": computation.name,
                "ops": [describe(op, positions) for op in computation.instructions],
                "parameters": [positions[parameter] for parameter in computation.parameters],
                "root": positions[computation.root],
                "runs": facts.costs.frequency_of_computation(computation).most,
            }
        )
    return {
        "style": _style(),
        "computations": drawings,
        "kinds": [*kinds],
        "scopes": [*scopes],
        "places": [found.places for found in places],
        "sources": [found.sources for found in places],
        "opcodes": OPCODES,
    }


def unfused_edge(meaning: str, size: str) -> str:
    """The attributes of an edge that was left between two kernels."""
    lines = textwrap.wrap(meaning.replace(UNKNOWN, "Reason unknown"), _EDGE_LABEL_WIDTH, max_lines=3, placeholder="…")
    dot = graphviz.Digraph()
    dot.node("n", _label(f" Not fused · {size}", *(f" {line}" for line in lines)), fontname="Arial", fontsize="9.5")
    return "".join(dot.body).strip().removeprefix("n")


class _Table(dict[_Key, int]):
    """Numbers its keys as they come."""

    def __missing__(self, key: _Key) -> int:
        self[key] = number = len(self)
        return number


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
    words = ", ".join(sorted(opcodes, key=lambda opcode: opcode not in _HEAVY))
    return textwrap.shorten(words, _EDGE_LABEL_WIDTH, placeholder=" …")


def _short_shape(op: Instruction) -> str:
    shape = op.shape
    return (
        str(shape) if isinstance(shape, ArrayShape) or len(shape.elements) <= 2 else f"({len(shape.elements)} elements)"
    )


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
