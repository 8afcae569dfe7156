"""A copy of a module, less what is private. Whatever is computed from the copy can then tell nothing of that."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from explorer.hlo.attributes import Text
from explorer.hlo.builder import relinked
from explorer.hlo.ir import Instruction, Module
from explorer.hlo.order import callees, needs_first


def stripped(
    module: Module,
    is_data: Callable[[Instruction], bool],
    edit_metadata: Callable[[str], str],
    edit_text: Callable[[str, str], str],
) -> Module:
    """`edit_text` takes the name and the text of an attribute. A module with nothing to change is not copied."""
    edit_metadata, edit_text = cache(edit_metadata), cache(edit_text)
    changes: dict[Instruction, tuple[str, dict[str, str | None]]] = {}
    for op in module.instructions:
        changed: dict[str, str | None] = {"literal": None} if is_data(op) else {}
        for name, value in op.attributes.items():
            if type(value) in (str, Text) and edit_text(name, value) != value:
                changed[name] = type(value)(edit_text(name, value))
        if changed or edit_metadata(op.metadata) != op.metadata:
            changes[op] = edit_metadata(op.metadata), changed
    if not changes:
        return module
    copies: dict[Any, Any] = {}
    for computation in needs_first([*module.computations, module.entry], callees):
        for op in computation.instructions:
            metadata, changed = changes.get(op, (op.metadata, {}))
            attributes = op.attributes | relinked(op, copies) | changed
            operands = tuple(copies.get(operand, operand) for operand in op.operands)
            copies[op] = Instruction(op.name, op.opcode, op.shape, operands, attributes, op.lineage, None, metadata)
        copies[computation] = replace(
            computation,
            instructions=[copies[op] for op in computation.instructions],
            root=copies[computation.root],
            parameters=[copies[op] for op in computation.parameters],
        )
    return replace(module, computations=[copies[each] for each in module.computations], entry=copies[module.entry])
