"""A copy of a module, less what is private. Whatever is computed from the copy can then tell nothing of that."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from explorer.hlo.attributes import Text
from explorer.hlo.ir import Computation, Instruction, Module
from explorer.hlo.order import callees, needs_first


def stripped(
    module: Module,
    is_data: Callable[[Instruction], bool],
    edit_metadata: Callable[[str], str],
    edit_text: Callable[[str, str], str],
) -> Module:
    """`edit_text` takes the name and the text of an attribute. A module with nothing to change is not copied."""
    edit_metadata, edit_text = cache(edit_metadata), cache(edit_text)
    changes: dict[Instruction, tuple[str, dict[str, Any]]] = {}
    for op in module.instructions:
        changed: dict[str, Any] = {"literal": None} if is_data(op) else {}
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
            attributes = {name: _with_copies(value, copies) for name, value in op.attributes.items()} | changed
            operands = tuple(copies.get(operand, operand) for operand in op.operands)
            copies[op] = Instruction(op.name, op.opcode, op.shape, operands, attributes, op.lineage, None, metadata)
        copies[computation] = replace(
            computation,
            instructions=[copies[op] for op in computation.instructions],
            root=copies[computation.root],
            parameters=[copies[op] for op in computation.parameters],
        )
    return replace(module, computations=[copies[each] for each in module.computations], entry=copies[module.entry])


def _with_copies(value: Any, copies: dict[Any, Any]) -> Any:
    if type(value) is tuple and value and isinstance(value[0], Computation):
        return tuple(copies[callee] for callee in value)
    return copies[value] if isinstance(value, Computation) else value
