"""A copy of a module, less what is private. Whatever is computed from the copy can then tell nothing of that."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache

from explorer.hlo.attributes import Text
from explorer.hlo.builder import copy_computations
from explorer.hlo.ir import Instruction, Module


def stripped(
    module: Module,
    is_data: Callable[[Instruction], bool],
    edit_metadata: Callable[[str], str],
    edit_text: Callable[[str, str], str],
) -> Module:
    """`edit_text` takes the name and the text of an attribute. A module with nothing to change is not copied."""
    edit_metadata, edit_text = cache(edit_metadata), cache(edit_text)
    changes: dict[Instruction, Instruction] = {}
    for op in module.instructions:
        changed: dict[str, str | None] = {"literal": None} if is_data(op) else {}
        for name, value in op.attributes.items():
            if type(value) in (str, Text) and edit_text(name, value) != value:
                changed[name] = type(value)(edit_text(name, value))
        if changed or edit_metadata(op.metadata) != op.metadata:
            changes[op] = replace(op, attributes=op.attributes | changed, metadata=edit_metadata(op.metadata))
    if not changes:
        return module
    copies = copy_computations([*module.computations, module.entry], lambda op: replace(changes.get(op, op), span=None))
    return replace(module, computations=[copies[each] for each in module.computations], entry=copies[module.entry])
