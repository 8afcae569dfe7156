"""Drop the nodes that no effect depends on."""

from __future__ import annotations

from explorer.compiler.loops import ir

_EFFECTS = (ir.Store, ir.Atomic, ir.Prefetch, ir.Barrier, ir.Call, ir.Launch, ir.While)


def remove_dead_code(function: ir.Function) -> None:
    _sweep(function.body, set())


def _sweep(block: ir.Block, live: set[ir.Node]) -> None:
    live.update(block.yields)
    kept = []
    for node in reversed(block.nodes):
        if node in live or _is_needed(node, live):
            for inner in reversed(node.blocks):
                _sweep(inner, live)
            live.update(node.args)
            kept.append(node)
    block.nodes = kept[::-1]


def _is_needed(node: ir.Node, live: set[ir.Node]) -> bool:
    if isinstance(node, _EFFECTS):
        return True
    if not isinstance(node, ir.Control):
        return False
    inside = (inner for block in node.blocks for inner in ir.walk(block))
    return any(result in live for result in node.results) or any(isinstance(inner, _EFFECTS) for inner in inside)
