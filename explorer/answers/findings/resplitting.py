"""Other ways to split a program's dimensions over the axes of its mesh: what must change, and what is then sent.

Arguments may not take more room on a device for it. That is what tells a mistake from FSDP, or from tensor, expert or
pipeline parallelism, which all send in order to keep their weights split.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cache
from itertools import islice, product
from typing import Literal, NamedTuple

from explorer.answers.findings.context import RuleContext
from explorer.answers.findings.dimensions import Dimensions, Labelled, Visit
from explorer.hlo.ir import Instruction
from explorer.hlo.metadata import op_name
from explorer.hlo.sharding import Mesh, Sharding, sharding_of

Split = tuple[tuple[str, ...], ...]
"""The axes that cut each dimension of an array."""
_Places = Mapping[int, tuple[str, ...]]  # the axes that are to cut each dimension
_Barred = Mapping[int, Set[str]]  # those that must leave it
_MOST_WAYS = 256
_SMALL = 2**16  # bytes of a vector, such as a bias, that may as well be replicated


@dataclass(frozen=True, eq=False)
class Given:
    """A sharding that the user wrote."""

    kind: Literal["argument", "constraint", "result"]
    op: Instruction
    array: Labelled
    dimensions: tuple[int, ...]
    split: Split
    open_dims: frozenset[int]


class Resplit(NamedTuple):
    changes: frozenset[tuple[Given, Split]]
    sent: float  # by one device in a run, that was not sent before


class Resplitter:
    def __init__(self, context: RuleContext, mesh: Mesh) -> None:
        self._context, self._mesh = context, mesh
        self.dimensions = Dimensions(context)
        self._given: defaultdict[int, list[Given]] = defaultdict(list)  # by each of its dimensions
        self._arguments: dict[tuple[int, ...], Given] = {}  # by its labels
        for given in self._all_given():
            self._arguments |= {given.array.labels: given} if given.kind == "argument" else {}
            for dimension in set(given.dimensions):
                self._given[dimension].append(given)
        self.used_axes = {axis for dimension in list(self._given) for axis in self._axes_on(dimension)}
        self.axes_on, self._beside, self._sent = cache(self._axes_on), cache(self._find_beside), cache(self._count_sent)

    def _all_given(self) -> Iterator[Given]:
        found: list[tuple[Literal["argument", "constraint", "result"], Instruction, Labelled]]
        found = [("argument", op, arrays[0]) for op, arrays in self.dimensions.arguments.items() if len(arrays) == 1]
        calls = self._context.input.ops("custom-call")
        marks = {op for op in calls if op["custom_call_target"] == "Sharding"}
        constraints = {op for op in marks if op_name(op).endswith(("sharding_constraint", "reshard"))}
        for op in calls:
            # On a mesh with explicit axes, JAX itself constrains every op and every result.
            is_result = op["custom_call_target"] == "xla.sdy.FuncResultSharding" and len(marks) == len(constraints)
            for visit in self.dimensions.visits.get(op, ()) if op in constraints or is_result else ():
                found.append(("result" if is_result else "constraint", op, visit.results[0]))
        for kind, op, array in found:
            if (written := sharding_of(op, self._context.input.module)) and (named := written.on(self._mesh)):
                cuts = (tuple(x for x in axes if x.size > 1) for axes in named.dims or ((),) * array.shape.rank)
                split = tuple(tuple(named.axis_names(axes)) for axes in cuts)
                if named.mesh.shape == self._mesh.shape and {x for axes in split for x in axes} <= {*self._mesh.names}:
                    yield Given(kind, op, array, tuple(self.dimensions.along(array)), split, named.open_dims)

    def spec(self, split: Split) -> str:
        by_name = dict(zip(self._mesh.names, self._mesh.axes))
        return Sharding(self._mesh, tuple(tuple(by_name[x] for x in axes) for axes in split)).spec(self._mesh)

    def parts(self, axes: Iterable[str]) -> int:
        return math.prod(self._mesh.shape[axis] for axis in axes)

    def _axes_on(self, dimension: int, kind: str = "") -> tuple[str, ...]:
        """Those that some given sharding puts on it."""
        given = (each for each in self._given[dimension] if kind in ("", each.kind))
        cuts = (axes for each in given for d, axes in zip(each.dimensions, each.split) if d == dimension)
        return tuple(dict.fromkeys(axis for axes in cuts for axis in axes))

    def axes_of(self, visit: Visit) -> list[str]:
        return list(dict.fromkeys(axis for d in self.dimensions.of(visit) for axis in self.axes_on(d)))

    def ways(self, visit: Visit, axes: Sequence[str]) -> Iterator[Resplit]:
        """Each way to put these axes on the op's dimensions, the same for all its arrays."""
        own, is_product = self.dimensions.of(visit), visit.op.opcode == "dot"
        for places, sent in self._placings(own, axes):
            changes = self._of_operands(visit, places, axes) if is_product else None
            if (changes := changes or self._everywhere(own, places, axes)) is not None:
                yield Resplit(frozenset(changes), sent)
        if is_product:
            yield from self._of_two_arguments(visit)

    def _placings(self, dimensions: Sequence[int], axes: Sequence[str]) -> Iterator[tuple[_Places, float]]:
        choices = [d for d in dimensions if any(self._fits(d, (x,)) for x in axes)]
        for chosen in islice(product([*choices, None], repeat=len(axes)), _MOST_WAYS):
            places = {d: self._order(d, axes, chosen) for d in chosen if d is not None}
            if places and all(self._fits(*place) for place in places.items()):
                yield places, sum(self._sent(d, axis) for d, axis in zip(chosen, axes) if d is not None)

    def _of_two_arguments(self, dot: Visit) -> Iterator[Resplit]:
        """One may take more room if the result takes that much less, and then nothing is sent."""
        operands = [given for array in dot.operands if (given := self._arguments.get(array.labels))]
        if len(operands) < 2:
            return
        kept, axes = self.dimensions.along(dot.results[0]), [x for x, size in self._mesh.shape.items() if size > 1]

        def room(changes: Mapping[Given, Split]) -> float:
            cuts = [(x, dict(zip(x.dimensions, changes.get(x, x.split)))) for x in operands]
            arrays = [(x.array, [axis for on in cut.values() for axis in on]) for x, cut in cuts]
            arrays.append((dot.results[0], [axis for _, cut in cuts for d in kept for axis in cut.get(d, ())]))
            return sum(self._context.number(array.shape.bytes) / self.parts(set(on)) for array, on in arrays)

        def devices(changes: Mapping[Given, Split]) -> int:
            return self.parts({axis for x in operands for cut in changes.get(x, x.split) for axis in cut})

        for places, sent in self._placings(kept, axes):
            changes = None if sent else self._everywhere(self.dimensions.of(dot), places, axes, operands)
            if changes and room(dict(changes)) <= room({}) and devices(dict(changes)) >= devices({}):
                yield Resplit(frozenset(changes), 0)

    def for_one_op(self, visit: Visit, axes: Sequence[str]) -> Split | None:
        """Of its first operand, with these axes on a dimension that it does not work along."""
        array = visit.operands[0]
        cuts = [tuple(x for x in self.axes_on(d) if x not in axes) for d in self.dimensions.along(array)]
        whole = {d for each, d in visit.whole if each is array}
        if len({x for cut in cuts for x in cut}) < sum(map(len, cuts)) or any(cuts[d] for d in whole):
            return None
        for d, size in enumerate(map(self._context.number, array.shape.dims)):
            if d not in whole and size % self.parts((*cuts[d], *axes)) == 0:
                return (*cuts[:d], (*cuts[d], *axes), *cuts[d + 1 :])
        return None

    def _fits(self, dimension: int, axes: Sequence[str]) -> bool:
        return self.dimensions.divides(dimension, self.parts(axes))

    def _order(self, dimension: int, axes: Sequence[str], chosen: Sequence[int | None]) -> tuple[str, ...]:
        """New axes come last, so that each device keeps a part of what it has."""
        wanted = [axis for axis, d in zip(axes, chosen) if d == dimension]
        kept = [axis for axis in self.axes_on(dimension) if axis in wanted or axis not in axes]
        return tuple(dict.fromkeys([*kept, *wanted]))

    def _everywhere(
        self, own: Sequence[int], places: _Places, axes: Sequence[str], may_grow: Sequence[Given] = ()
    ) -> list[tuple[Given, Split]] | None:
        # An axis may stay on a dimension that never meets its new one, as heads never meet a hidden layer.
        changes, barred = {}, {d: {*axes} for d in own}
        for place, cut in places.items():
            for dimension in self._beside(place):
                barred.setdefault(dimension, set()).update({*cut} & {*axes})
        for dimension in barred:
            for given in self._given[dimension]:
                if given not in changes and _disagrees(given, places, barred):
                    if (split := self._moved(given, places, barred, given in may_grow)) is None:
                        return None
                    changes[given] = split
        for result in (given for given in changes if given.kind == "result"):
            for other in self._given[result.dimensions[0]]:  # a state, which is to leave as it came
                is_state = (other.kind, other.dimensions, other.split) == ("argument", result.dimensions, result.split)
                if is_state and other not in changes:
                    return None
        return list(changes.items())

    def _of_operands(self, visit: Visit, places: _Places, axes: Sequence[str]) -> list[tuple[Given, Split]] | None:
        """A product's weight can change alone, whatever those of other layers do."""
        changes, barred = [], {d: {*axes} for d in self.dimensions.of(visit)}
        for array in visit.operands:
            if given := self._arguments.get(array.labels):
                if _disagrees(given, places, barred):
                    if (split := self._moved(given, places, barred)) is None:
                        return None
                    changes.append((given, split))
            elif any({*axes} & {*self.axes_on(d)} - {*places.get(d, ())} for d in self.dimensions.along(array)):
                return None
        return changes

    def _moved(self, given: Given, places: _Places, barred: _Barred, may_grow: bool = False) -> Split | None:
        """None if it would take more room, or would have an axis twice."""
        rest = (tuple(x for x in cut if x not in barred.get(d, ())) for d, cut in zip(given.dimensions, given.split))
        split = tuple(places.get(d, cut) for d, cut in zip(given.dimensions, rest))
        before, after = ([axis for cut in each for axis in cut] for each in (given.split, split))
        is_small = given.array.shape.rank == 1 and self._context.number(given.array.shape.bytes) <= _SMALL
        fits = len(set(after)) == len(after) and (may_grow or is_small or self.parts(after) >= self.parts(before))
        return split if fits else None

    def _find_beside(self, dimension: int) -> list[int]:
        """Those that some op has together with it, and that so cannot have the same axis."""
        return list(dict.fromkeys(d for visit in self.dimensions.uses[dimension] for d in self.dimensions.of(visit)))

    def _count_sent(self, dimension: int, axis: str) -> float:
        """If the axis cuts it throughout: an all-gather wherever it is needed whole, and an all-reduce for each sum."""
        same, size, sent = self.dimensions.same, self._mesh.shape[axis], 0.0
        for visit in self.dimensions.uses[dimension]:
            whole = [array for array, d in visit.whole if same(array.labels[d]) == dimension]
            whole += [array for array in visit.arrays if self.dimensions.along(array).count(dimension) > 1]
            sent += visit.runs * max((self._on_a_device(array, axis) for array in whole), default=0)
            summed = list(map(same, visit.summed))
            is_cut = any(axis in self.axes_on(d, "argument") for d in summed)
            if dimension in summed and not (is_cut and visit.is_backward):  # or else a gradient's, which is sent anyway
                sent += visit.runs * 2 * self._on_a_device(visit.results[0], axis)
        return sent * (size - 1) / size

    def _on_a_device(self, array: Labelled, but_for: str) -> float:
        """Its bytes. Each dimension is taken to keep the other axes that it has."""
        cuts = (self.axes_on(d) for d in self.dimensions.along(array))
        axes = {axis for cut in cuts for axis in cut} - {but_for}
        return self._context.number(array.shape.bytes) / self.parts(axes)


def _disagrees(given: Given, places: _Places, barred: _Barred) -> bool:
    """An argument may lack the last axes of a dimension, since a device can cut what it has."""
    for k, (dimension, cut) in enumerate(zip(given.dimensions, given.split)):
        if dimension not in places:
            if any(axis in barred.get(dimension, ()) for axis in cut):
                return True
        elif cut != places[dimension][: len(cut) if given.kind == "argument" or k in given.open_dims else None]:
            return True
    return False
