"""Whether an array that is sent holds weights, activations or gradients, by where it comes from and where it goes."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from explorer.answers.communication.results import ArrayRole
from explorer.hlo.argument_names import argument_name
from explorer.hlo.asynchronous import is_waiting
from explorer.hlo.costs.arithmetic import is_elementwise
from explorer.hlo.devices import ENTERS_SHARD_MAP, LEAVES_SHARD_MAP
from explorer.hlo.ir import Computation, Instruction, Module
from explorer.hlo.metadata import op_name
from explorer.hlo.name_stack import position
from explorer.hlo.queries import MISREAD, branches, is_annotation
from explorer.hlo.replica_groups import COLLECTIVES
from explorer.hlo.shapes import ArrayShape, Shape, leaves

Node = tuple[Instruction, tuple[int, ...]]
"""An op, and the way into its tuple to one array."""

_MOVES_FIRST = frozenset(
    {"reshape", "transpose", "bitcast", "copy", "convert", "slice", "dynamic-slice", "pad", "reduce-precision"}
    | {"opt-barrier", "domain", "add-dependency"}
)
_HANDS_ON = ENTERS_SHARD_MAP | LEAVES_SHARD_MAP | {"MoveToHost", "MoveToDevice"}
_FURTHEST = 400  # ops of one walk, so that a deep model takes linear time
_WEIGHTS = re.compile(
    r"\b(?:w[qkvos]?|w[0-9_]\w*|\w*(?:weights?|params|kernel|bias)|embed\w*|mdl_vars|model|theta|p(?=\[))\b", re.I
)
_NO_WEIGHTS = re.compile(r"\b(?:opt\w*|mu|nu|mom\w*|velocit\w*|\w*cache|grads?)\b|^[mv]\[", re.I)


class ArrayContents(NamedTuple):
    role: ArrayRole | None = None
    argument: str | None = None
    words: str = "an array"


class ArrayFlow:
    """A module as a graph of arrays, which leads through tuples, calls, fusions and loops."""

    def __init__(self, module: Module, given: Module) -> None:
        """`given` is the input, whose parameters have the arguments' names."""
        own, named = module.entry.parameters, given.entry.parameters
        self._names = {op: _called(x) for op, x in zip(own, named if len(named) == len(own) else own)}
        self._module, self._given, self._homes = module, given, module.homes()
        self._callers: defaultdict[Computation, list[Instruction]] = defaultdict(list)
        for op in self._homes:
            for callee in op.called if op.attributes and not is_waiting(op) else ():
                self._callers[callee].append(op)
        self._moved: dict[Node, list[Node]] = {}  # the same elements, under another name or in another order
        self._inputs: dict[Node, list[Node]] = {}
        self._users: defaultdict[Node, list[Node]] = defaultdict(list)
        for node in ((op, path) for op in self._homes for path in _paths(op.shape)):
            try:
                self._moved[node] = self._moved_from(*node)
            except MISREAD:
                self._moved[node] = []
            self._inputs[node] = self._moved[node] or [(x, ()) for x in node[0].operands]
            for each in self._inputs[node]:
                self._users[each].append(node)

    def maker(self, op: Instruction) -> Instruction:
        """The nearest op that computed its elements, or the parameter that they are."""
        ends = COLLECTIVES - {"all-reduce"}  # a sum over two axes may be made in two steps
        walk = _walk((op, ()), lambda node: () if node[0].opcode in ends else self._moved.get(node, ()))
        return next((node[0] for node in walk if not self._moved.get(node)), op)

    def readers(self, node: Node) -> list[Instruction]:
        """The ops that take its elements, or a part of them."""

        def is_handed_on(each: Node) -> bool:
            return bool(self._moved.get(each)) and each[0].opcode not in ("slice", "dynamic-slice")

        walk = _walk(node, lambda each: self._users[each] if each == node or is_handed_on(each) else ())[1:]
        return [each[0] for each in walk if not is_handed_on(each) or each[0] is self._module.entry.root]

    def contents(self, op: Instruction) -> ArrayContents:
        node: Node = (op, ())
        if not isinstance(op.shape, ArrayShape) or node not in self._inputs:
            return ArrayContents()
        if argument := self.argument(node):
            if _are_weights(argument):
                return ArrayContents("weights", argument, f"the weights {argument}")
            return ArrayContents(None, argument, f"the argument {argument}")
        if op.shape.size == 1:
            return ArrayContents(words="a scalar")
        before = [each for each in _walk(node, self._like_it) if not self._moved.get(each)]
        arguments = [self._names[each] for each, _ in before if each in self._names]
        weights = list(filter(_are_weights, arguments))
        work = [each for each, _ in before if each.operands and each.opcode != "broadcast"]
        phases = [position(name).phase for each in work if (name := self._name_of(each))]
        is_updated = bool(weights) and "backward" in phases and phases[0] == "other"
        is_plain = all(is_elementwise(each) or self._multiplies_weights(each) for each in work)
        if is_updated or (weights and weights == arguments and is_plain):
            argument = weights[0] if len(weights) == 1 else None
            return ArrayContents("weights", argument, f"the {'updated ' * is_updated}weights {argument or ''}".strip())
        if is_plain and len(set(arguments)) == 1 and "backward" not in phases:  # such as token ids, wrapped around
            return ArrayContents(None, arguments[0], f"an array made from {arguments[0]}")
        if not phases:
            return ArrayContents()
        if phases[0] == "other" and "backward" in phases and len(arguments) == 1:  # such as an optimiser's moment
            return ArrayContents(None, arguments[0], f"the updated {arguments[0]}")
        if phases[0] == "backward" or (phases[0] == "other" and "backward" in phases):
            return self._gradient(node)
        if phases[0] == "other" and self._has_gradient:  # such as the norms that an optimiser clips by
            return ArrayContents()
        return ArrayContents("activations", None, "activations")

    def _gradient(self, node: Node) -> ArrayContents:
        """That of an activation goes on into the products and sums of the backward pass. That of a weight does not."""

        def is_passed(each: Node) -> bool:
            return each == node or bool(self._moved[each]) or is_elementwise(each[0])

        after = _walk(node, lambda each: self._users[each] if is_passed(each) else ())
        if any(self._is_backward(each[0]) for each in after if not is_passed(each)):
            return ArrayContents("activations", None, "the gradient of activations")
        beside = (x for each in after if is_elementwise(each[0]) for x in self._like_it(each))
        updated = {name for x in beside if (name := self.argument(x)) and not _NO_WEIGHTS.search(name)}
        returned = {name for each in after if (name := self._results.get(each))}
        names = set(filter(_are_weights, updated)) or updated or returned
        if len(names) == 1:
            return ArrayContents("gradients", min(names), f"the gradient of {min(names)}")
        return (
            ArrayContents("gradients", None, "gradients")
            if len(after) < _FURTHEST
            else ArrayContents(words="a gradient")
        )

    def _multiplies_weights(self, op: Instruction) -> bool:
        """As the two factors of an adapter."""
        return op.opcode == "dot" and all(_are_weights(self.argument((x, ())) or "") for x in op.operands)

    def argument(self, node: Node) -> str | None:
        """The one that it is, but for a conversion, a scale or a slice."""

        def earlier(each: Node) -> Sequence[Node]:
            op = each[0]
            return self._like_it(each) if op.opcode in ("multiply", "divide", "clamp") else self._moved.get(each, ())

        ends = [each[0] for each in _walk(node, earlier) if not earlier(each)]
        ends = [op for op in ends if op.opcode not in ("broadcast", "constant")]
        return self._names.get(ends[0]) if len(ends) == 1 else None

    def _like_it(self, node: Node) -> Sequence[Node]:
        """What it was made from element by element."""
        op = node[0]
        if self._moved.get(node) or not is_elementwise(op):
            return self._moved.get(node, ())
        return [(x, ()) for x in op.operands[op.opcode == "select" :] if x.shape == op.shape or op.opcode != "clamp"]

    @cached_property
    def _has_gradient(self) -> bool:
        return any(position(name).phase == "backward" for name in set(map(op_name, self._homes)))

    @cached_property
    def _results(self) -> Mapping[Node, str]:
        """`jax.grad` returns one array for each of the weights, in their order."""
        root, given = self._module.entry.root, self._given.entry
        weights = {op: name for op in given.parameters if _are_weights(name := _called(op))}
        shapes, results = [op.shape for op in weights], leaves(given.root.shape)
        starts = [k for k in range(len(results) - len(shapes) + 1) if results[k : k + len(shapes)] == shapes]
        paths = list(_paths(root.shape))[starts[0] :] if len(starts) == 1 else []
        return {(root, path): name for path, name in zip(paths, weights.values())}

    def _name_of(self, op: Instruction) -> str:
        """Until a call is inlined, the names of its ops lack the transformations around it."""
        name = "" if op_name(op) == op.name else op_name(op)
        while callers := self._callers[self._homes[op]]:
            op = callers[0]
            if op.opcode == "call" and name:
                name = f"{op_name(op)}/{name}"
            elif op.opcode == "fusion":
                name = name or op_name(op)
        return name

    def _is_backward(self, op: Instruction) -> bool:
        return position(self._name_of(op)).phase == "backward"

    def _moved_from(self, op: Instruction, path: tuple[int, ...]) -> list[Node]:
        if op.opcode == "get-tuple-element":
            return [(op.operands[0], (op["index"], *path))]
        if op.opcode == "parameter":
            home = self._homes[op]
            return [(x, path) for caller in self._callers[home] for x in _passed(caller, home, op["number"])]
        if op.opcode in ("call", "fusion", "conditional"):
            return [(callee.root, path) for callee in op.called]
        if op.opcode == "while":
            return [(op.operands[0], path), (op["body"].root, path)]
        if op.opcode in _MOVES_FIRST or is_annotation(op):
            return [(op.operands[0], path)]
        if op.opcode in ("concatenate", "dynamic-update-slice"):
            return [(x, ()) for x in op.operands[: None if op.opcode == "concatenate" else 2]]
        if op.opcode in ("broadcast", "reduce") and op.array.size == op.operands[0].array.size:
            return [(op.operands[0], ())]
        if op.opcode.endswith("-done"):
            while is_waiting(op):
                op = op.operands[0]
            if op.opcode == "async-start":
                return [(op.called[0].root, path)]
        is_start = op.opcode.removesuffix("-start") in (*COLLECTIVES, "copy")
        if is_start or op.opcode == "tuple" or op.attributes.get("custom_call_target") in _HANDS_ON:
            return [(op.operands[path[0] if path else 0], path[1:])]
        return []


def _called(parameter: Instruction) -> str:
    """Without metadata, only its number may tell it from the others."""
    return argument_name(parameter) if op_name(parameter) else parameter.name


def _passed(caller: Instruction, callee: Computation, number: int) -> list[Instruction]:
    if caller.opcode == "while":
        return [caller.operands[0], caller["body"].root]
    if caller.opcode == "conditional":
        return [caller.operands[1 + branches(caller).index(callee)]]
    return [caller.operands[number]] if caller.opcode in ("call", "fusion", "async-start") else []


def _paths(shape: Shape) -> Iterator[tuple[int, ...]]:
    if isinstance(shape, ArrayShape):
        yield ()
    else:
        yield from ((k, *path) for k, element in enumerate(shape.elements) for path in _paths(element))


def _walk(start: Node, neighbours: Callable[[Node], Sequence[Node]]) -> list[Node]:
    """The nearest first."""
    found, seen = [start], {start}
    for node in found:
        for neighbour in neighbours(node):
            if neighbour not in seen and len(found) < _FURTHEST:
                seen.add(neighbour)
                found.append(neighbour)
    return found


def _are_weights(argument: str) -> bool:
    return bool(_WEIGHTS.search(argument)) and not _NO_WEIGHTS.search(argument)
