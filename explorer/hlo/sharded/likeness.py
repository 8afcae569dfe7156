"""Which devices are sure to hold the same value, so that it is computed once for them all."""

from __future__ import annotations

import functools
import operator
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from explorer.base.graphs import reachable
from explorer.hlo.devices import DeviceGrid, manual_computations
from explorer.hlo.ir import Computation, Instruction, Module
from explorer.hlo.queries import branches, is_annotation
from explorer.hlo.shapes import TupleShape, leaves
from explorer.hlo.sharded.transfers import Transfers, depends_on_device, is_border
from explorer.hlo.sharding.annotations import is_marked_manual

Classes = tuple[int, ...]
"""For each device, the first device that is in the same class."""
Likeness = tuple[Classes, ...]
"""Of a value: for each of its arrays, the classes of the devices that hold the same."""

CALLS = ("call", "fusion")
_DRAWS_OR_FEEDS = ("rng", "rng-get-and-update-state", "infeed", "outfeed")
_ON_NUMBERS = {"divide": operator.floordiv, "remainder": operator.mod}  # as JAX finds a device's index along an axis


def classes_by(keys: Iterable[Hashable]) -> Classes:
    first: dict[Hashable, int] = {}
    return tuple(first.setdefault(key, device) for device, key in enumerate(keys))


@dataclass(eq=False)
class Likenesses:
    """Of one computation, on arguments of one likeness."""

    of: dict[Instruction, Likeness] = field(default_factory=dict)
    copies: dict[Instruction, Classes] = field(default_factory=dict)  # the devices for which one copy of an op serves
    states: dict[Instruction, Likeness] = field(default_factory=dict)  # of each loop, in all its iterations
    teams: dict[Instruction, Classes] = field(default_factory=dict)  # those that go through a loop or branch together


class LikenessAnalysis:
    def __init__(self, module: Module, grid: DeviceGrid, is_per_device: bool) -> None:
        self.transfers = Transfers(module, grid)
        self.alike, self.apart = (0,) * grid.devices, tuple(range(grid.devices))
        self._is_per_device, self._manual = is_per_device, manual_computations(module)
        self.within = functools.cache(self._within)
        self._partners = functools.cache(self._partners_in)

    def common(self, *likenesses: Likeness) -> Classes:
        """The devices that hold the same of all these."""
        distinct = {classes for likeness in likenesses for classes in likeness} - {self.alike}
        return classes_by(zip(*distinct)) if len(distinct) > 1 else next(iter(distinct), self.alike)

    def _within(self, computation: Computation, arguments: tuple[Likeness, ...]) -> Likenesses:
        found = Likenesses(dict(zip(computation.parameters, arguments, strict=True)))
        numbers: dict[Instruction, list[int]] = {}  # each device's, where the device alone decides them
        for op in computation.instructions:
            operands = [found.of[x] for x in op.operands]
            if op.opcode == "parameter":
                likeness = found.of[op]
            elif (likeness := self._passed_on(op, operands, found)) is None:  # type: ignore[assignment]
                if (own := self._numbers(op, numbers)) is not None:
                    numbers[op], classes = own, classes_by(own)
                elif depends_on_device(op):
                    classes = self._by_roles(op, 0, self.common(*operands))
                else:
                    classes = self.apart if self._acts_on_each(op, computation) else self.common(*operands)
                likeness, found.copies[op] = (classes,) * len(leaves(op.shape)), classes
            found.of[op] = likeness
            found.copies.setdefault(op, self.common(likeness))
        return found

    def _passed_on(self, op: Instruction, operands: Sequence[Likeness], found: Likenesses) -> Likeness | None:
        """For an op whose arrays can differ in their likeness."""
        if op.opcode in ("tuple", "opt-barrier", "copy"):
            return tuple(classes for likeness in operands for classes in likeness)
        if op.opcode == "get-tuple-element":
            shape = op.operands[0].shape
            assert isinstance(shape, TupleShape)
            start = sum(len(leaves(element)) for element in shape.elements[: op["index"]])
            return operands[0][start : start + len(leaves(op.shape))]
        if is_border(op):
            return tuple(self._by_roles(op, k, self.common(likeness)) for k, likeness in enumerate(operands))
        if op.opcode in CALLS:
            return self._result(op.called[0], *operands)
        if op.opcode == "while":
            state, before = operands[0], None
            while state != before:
                before, state = state, self._either(state, self._result(op["body"], state))
            found.states[op], results, selector = state, [state], self._result(op["condition"], state)
        elif op.opcode == "conditional":
            results, selector = list(map(self._result, branches(op), operands[1:])), operands[0]
        else:
            return None
        teams = found.teams[op] = _linked([enumerate(selector[0]), *map(self._partners, op.called)], len(self.alike))
        return self._either(*results, (teams,) * len(results[0]))

    def _result(self, computation: Computation, *arguments: Likeness) -> Likeness:
        return self.within(computation, arguments).of[computation.root]

    def _either(self, *likenesses: Likeness) -> Likeness:
        return tuple(map(self.common, zip(*likenesses, strict=True)))

    def _by_roles(self, op: Instruction, k: int, held: Classes) -> Classes:
        return classes_by((role.position, *(held[d] for d in role.peers)) for role in self.transfers.roles(op)[k])

    def _numbers(self, op: Instruction, known: dict[Instruction, list[int]]) -> list[int] | None:
        if op.opcode in ("partition-id", "replica-id"):
            return [int(str(role.position)) for role in self.transfers.roles(op)[0]]
        if op.opcode not in _ON_NUMBERS or op.operands[0] not in known or op.operands[1].opcode != "constant":
            return None
        by = int(op.operands[1]["literal"] or 0)
        return [_ON_NUMBERS[op.opcode](number, by) for number in known[op.operands[0]]] if by else None

    def _acts_on_each(self, op: Instruction, home: Computation) -> bool:
        """Whether each device runs it itself, even on the same operands."""
        has_effect = op.opcode == "custom-call" and op["custom_call_has_side_effect"] and not is_annotation(op)
        is_manual = self._is_per_device or home in self._manual or is_marked_manual(op)
        return is_manual and (has_effect or op.opcode in _DRAWS_OR_FEEDS)

    def _partners_in(self, computation: Computation) -> set[tuple[int, int]]:
        """The pairs of devices of which one reads from the other."""
        pairs: set[tuple[int, int]] = set()
        for op in computation.instructions:
            for roles in self.transfers.roles(op) if depends_on_device(op) else ():
                pairs.update((device, peer) for device, role in enumerate(roles) for peer in role.peers)
            pairs.update(*map(self._partners, op.called))
        return pairs


def _linked(links: Iterable[Iterable[tuple[int, int]]], count: int) -> Classes:
    """The classes of devices between which a chain of these pairs runs."""
    neighbours: list[set[int]] = [set() for _ in range(count)]
    for one, other in (pair for pairs in links for pair in pairs):
        neighbours[one].add(other)
        neighbours[other].add(one)
    first: dict[int, int] = {}
    for device in range(count):
        if device not in first:
            first |= dict.fromkeys(reachable([device], neighbours.__getitem__), device)
    return tuple(first[device] for device in range(count))
