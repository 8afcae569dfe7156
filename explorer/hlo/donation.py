"""The arguments that a module's parameters belong to, and which of them give their buffers to results."""

from __future__ import annotations

import re
from collections import Counter, defaultdict, deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from explorer.hlo.argument_names import argument_name
from explorer.hlo.attributes import Text
from explorer.hlo.ir import Module
from explorer.hlo.metadata import op_name
from explorer.hlo.shapes import ArrayShape, Shape, TupleShape

_ALIASES, _DONORS = "input_output_alias", "buffer_donor"
_ALIAS = re.compile(r"\{\s*([0-9]{0,9})[0-9,\s]*\}\s*:\s*\(\s*([0-9]{1,9})\s*,")
_DONOR = re.compile(r"\(\s*([0-9]{1,9})\s*,")
_STEPS = re.compile(r"(\w*)(\[[^\]]*\])?")
_WRAPPERS = ("args", "flat_args", "dynamic_donate", "dynamic_nodonate")  # each holds several of the user's arguments


class FunctionArgument(NamedTuple):
    """What `jax.jit` donates as a whole: one array, or all those of a pytree."""

    name: str
    position: int | None  # among the function's arguments, where that is known
    parameters: Sequence[int]


def arguments_of(module: Module) -> list[FunctionArgument]:
    """A module that JAX did not name has one for each parameter."""
    parameters, passed = module.entry.parameters, module.passed
    steps = [_STEPS.match(argument_name(op)).groups("") for op in parameters]  # type: ignore[union-attr]
    positions: Sequence[int | None] = [None if op_name(op) else k for k, op in enumerate(parameters)]
    if passed and len(passed.positions) == len(parameters):
        positions = passed.positions
    sharing = Counter(root for root, _ in {(root, position) for (root, _), position in zip(steps, positions)})
    names: dict[int | str, str] = {}
    groups: defaultdict[int | str, list[int]] = defaultdict(list)
    for number, ((root, index), position) in enumerate(zip(steps, positions)):
        name = root + index * (root in _WRAPPERS or sharing[root] > 1)
        key = name if position is None or root.startswith("dynamic_") else position
        names.setdefault(key, name)
        groups[key].append(number)
    return [FunctionArgument(names[key], key if isinstance(key, int) else None, own) for key, own in groups.items()]


def aliases(module: Module) -> dict[int, int]:
    """By a parameter's number, that of the result which takes its buffer."""
    found = _ALIAS.findall(str(module.attributes.get(_ALIASES, "")))
    return {int(parameter): int(result or 0) for result, parameter in found}


def donated(module: Module) -> set[int]:
    """The parameters that the caller gives up, whether or not a result takes their buffers."""
    if module.passed:
        return set(module.passed.donated)
    return {*aliases(module), *map(int, _DONOR.findall(str(module.attributes.get(_DONORS, ""))))}


def result_shapes(module: Module) -> Sequence[Shape]:
    shape = module.entry.root.shape
    return shape.elements if isinstance(shape, TupleShape) else (shape,)


def paired_in_order(module: Module, donors: Collection[int], taken: Collection[int] = ()) -> dict[int, int]:
    """As JAX does it: each result that is not `taken` gets the first donor of its shape and type that is left."""
    waiting: defaultdict[object, deque[int]] = defaultdict(deque)
    for number, op in enumerate(module.entry.parameters):
        if number in donors and isinstance(op.shape, ArrayShape):
            waiting[op.dtype, op.dims].append(number)
    return {
        queue.popleft(): index
        for index, shape in enumerate(result_shapes(module))
        if index not in taken and isinstance(shape, ArrayShape) and (queue := waiting[shape.dtype, shape.dims])
    }


def donating(module: Module, donors: Collection[int], is_sharded: bool) -> Module:
    """With these parameters donated, and no others. Before partitioning, only XLA can tell which results fit."""
    before = donated(module)
    paired = {number: index for number, index in aliases(module).items() if number not in before}  # of a jax.Ref
    if not is_sharded:
        paired |= paired_in_order(module, set(donors) - set(paired), set(paired.values()))
    attributes = {name: value for name, value in module.attributes.items() if name not in (_ALIASES, _DONORS)}
    attributes = _attributes(paired, sorted(set(donors) - set(paired)), module.entry.root.shape) | attributes
    return replace(module, attributes=attributes, passed=module.passed and replace(module.passed, donated=[*donors]))


def _attributes(paired: Mapping[int, int], others: Sequence[int], result: Shape) -> dict[str, Text]:
    is_tuple = isinstance(result, TupleShape)
    entries = {
        _ALIASES: [f"{{{index if is_tuple else ''}}}: ({number}, {{}}, may-alias)" for number, index in paired.items()],
        _DONORS: [f"({number}, {{}})" for number in others],
    }
    return {name: Text(f"{{ {', '.join(parts)} }}") for name, parts in entries.items() if parts}
