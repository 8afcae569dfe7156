"""A computation as a plain SVG, for a page that runs no script. Graphviz lives in the browser, so this lays it out."""

from __future__ import annotations

import html
from dataclasses import dataclass, field
from itertools import pairwise
from statistics import fmean

from explorer.hlo.ir import Computation, Instruction

_CHARACTER, _HEIGHT, _RANK, _GAP, _LONGEST_LABEL, _SWEEPS = 6.7, 32, 50, 12, 34, 4
_STYLE = (
    "rect{fill:#f3f6fa;stroke:#8793a1}path{fill:none;stroke:#8793a1;marker-end:url(#a)}"
    "text{font:11px monospace;text-anchor:middle;fill:#1d232b}tspan{fill:#5f6975}"
)


@dataclass(eq=False)
class _Node:
    """With no label, a bend in an edge that crosses ranks."""

    rank: int
    label: tuple[str, ...] = ()
    x: float = 0
    above: list[_Node] = field(default_factory=list)
    below: list[_Node] = field(default_factory=list)

    @property
    def width(self) -> float:
        return max(map(len, self.label)) * _CHARACTER + 12 if self.label else 0


def nearest_root(computation: Computation, most: int) -> list[Instruction]:
    """Up to `most` instructions, each after all of its users among them."""
    found = {computation.root: None}
    for instruction in (queue := [computation.root]):
        new = [operand for operand in dict.fromkeys(instruction.operands) if operand not in found]
        queue += (new := new[: most - len(found)])
        found |= dict.fromkeys(new)
    return [instruction for instruction in reversed(computation.instructions) if instruction in found]


def sketch(instructions: list[Instruction]) -> str:
    """Takes what `nearest_root` gives. Rank 0, with the root, is at the bottom."""
    ranks = dict.fromkeys(instructions, 0)
    for user in instructions:
        for operand in (operand for operand in user.operands if operand in ranks):
            ranks[operand] = max(ranks[operand], ranks[user] + 1)
    nodes = {op: _Node(rank, (_cut(op.name), _cut(f"{op.opcode} {op.shape}"))) for op, rank in ranks.items()}
    rows: list[list[_Node]] = [[] for _ in range(max(ranks.values()) + 1)]
    for node in nodes.values():
        rows[node.rank].append(node)
    # The edges that leave one node share their bends, so that a value with many users takes one lane.
    lanes = {node: [node] for node in nodes.values()}
    edges = []
    for user, node in nodes.items():
        for source in (nodes[operand] for operand in dict.fromkeys(user.operands) if operand in nodes):
            lane = lanes[source]
            while lane[-1].rank > node.rank + 1:
                lane.append(bend := _Node(lane[-1].rank - 1))
                rows[bend.rank].append(bend)
            edges.append([*lane[: source.rank - node.rank], node])
    for upper, lower in dict.fromkeys(pair for edge in edges for pair in pairwise(edge)):
        upper.below.append(lower)
        lower.above.append(upper)
    for sweep in range(2 * _SWEEPS + 1):
        for row in reversed(rows) if sweep % 2 else rows:
            _place(row, from_above=bool(sweep % 2))
    return _svg(rows, edges)


def _place(row: list[_Node], from_above: bool) -> None:
    """Each node goes to the middle of its neighbours. Those that then overlap stand side by side around their mean."""
    wanted = {node: fmean(other.x for other in (node.above if from_above else node.below) or [node]) for node in row}
    row.sort(key=wanted.__getitem__)
    offsets = [0.0]
    for left, right in pairwise(row):
        offsets.append(offsets[-1] + (left.width + right.width) / 2 + _GAP)
    groups: list[list[float]] = []
    for node, offset in zip(row, offsets):
        groups.append([wanted[node] - offset])
        while len(groups) > 1 and fmean(groups[-2]) > fmean(groups[-1]):
            groups[-2:] = [groups[-2] + groups[-1]]
    for node, offset, start in zip(row, offsets, (mean for group in groups for mean in [fmean(group)] * len(group))):
        node.x = start + offset


def _svg(rows: list[list[_Node]], edges: list[list[_Node]]) -> str:
    left = min(row[0].x - row[0].width / 2 for row in rows) - _GAP
    width = max(row[-1].x + row[-1].width / 2 for row in rows) + _GAP - left

    def corner(node: _Node) -> tuple[int, int]:
        return round(node.x - left), (len(rows) - 1 - node.rank) * _RANK + _GAP

    parts = []
    for first, *bends, last in edges:
        (x, y), end = corner(first), corner(last)
        through = "".join(f"L{x},{y}v{_HEIGHT}" for x, y in map(corner, bends))
        start = round(x + max(-first.width / 3, min(first.width / 3, (corner([*bends, last][0])[0] - x) / 2)))
        x_from = corner(bends[-1])[0] if bends else start
        x_to = round(end[0] + max(-last.width / 3, min(last.width / 3, (x_from - end[0]) / 2)))
        parts.append(f'<path d="M{start},{y + _HEIGHT}{through}L{x_to},{end[1]}"/>')
    for node in (node for row in rows for node in row if node.label):
        (x, y), (name, what) = corner(node), map(html.escape, node.label)
        parts.append(
            f'<rect x="{x - node.width / 2:.0f}" y="{y}" width="{node.width:.0f}" height="{_HEIGHT}" rx="4"/>'
            f'<text x="{x}" y="{y + 13}">{name}<tspan x="{x}" dy="13">{what}</tspan></text>'
        )
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width:.0f}" height="{len(rows) * _RANK + 6}"'
        f' style="background:#fff"><style>{_STYLE}</style><marker id="a" refX="5" refY="3" markerWidth="6"'
        f' markerHeight="6" orient="auto"><polygon points="0,0 6,3 0,6" fill="#8793a1"/></marker>{"".join(parts)}</svg>'
    )


def _cut(text: str) -> str:
    printable = "".join(c if c.isprintable() else " " for c in text[: _LONGEST_LABEL + 1])
    return printable if len(printable) <= _LONGEST_LABEL else f"{printable[: _LONGEST_LABEL - 1]}…"
