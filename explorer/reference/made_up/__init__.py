"""Seeded data for a run whose user gave none, chosen to suit the ops that read them.

Floats are standard normal and integers small, unless an op needs otherwise: what reaches a logarithm is positive, an
index is spread over its array, and weights are scaled so that a chain of products does not overflow.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from explorer.base import units
from explorer.base.arrays import Value, map_arrays
from explorer.base.errors import HloError
from explorer.base.options import MOST_REPLICAS
from explorer.base.symbolic import Var, evaluate, variables
from explorer.hlo.devices import partition_count
from explorer.hlo.ir import Instruction, Module
from explorer.hlo.shapes import Shape, TupleShape, leaves
from explorer.reference.made_up.drawing import draw
from explorer.reference.made_up.needs import Need, needs_of
from explorer.system.free_memory import check_memory

SEED = 0
_MOST_FOR_A_CLUSTER = 256 * 10**6  # bytes
_USUAL_SIZE = 12  # small, and divisible by what reshapes commonly split off


class Partner(NamedTuple):
    """Another module that will run on some of the same data."""

    module: Module
    numbers: Mapping[int, int]  # for the numbers of its parameters, those of the parameters that they share data with


class MadeUpData:
    """The data of one module. A value does not depend on which others are asked for."""

    def __init__(self, module: Module, sizes: Mapping[Var, int] | None = None, partner: Partner | None = None) -> None:
        self._module, self._partner = module, partner
        self._sizes = {**made_up_sizes(op.shape for op in module.entry.parameters), **(sizes or {})}

    def arguments(self, parameters: Sequence[Instruction], seed: int = SEED) -> list[Value]:
        _check_room([op.shape for op in parameters], self._sizes, self._module)
        return [self._value(op, [seed, op["number"]]) for op in parameters]

    def constant(self, op: Instruction, number: int) -> Value:
        """For a constant that the text leaves out, by its number among those."""
        _check_room([op.shape], self._sizes)
        return self._value(op, [SEED, number, 1])

    @cached_property
    def _needs(self) -> dict[tuple[Instruction, int], Need]:
        needs = needs_of(self._module, self._sizes)
        if partner := self._partner:
            theirs = MadeUpData(partner.module, self._sizes)._needs
            for their_number, number in partner.numbers.items():
                op, their_op = self._module.entry.parameters[number], partner.module.entry.parameters[their_number]
                for k, leaf in enumerate(leaves(op.shape)):
                    other = theirs.get((their_op, k), Need())
                    needs[op, k] = needs.get((op, k), Need()).with_other(other, leaf.dtype.is_integer)
        return needs

    def _value(self, op: Instruction, seed: list[int]) -> Value:
        needs = (self._needs.get((op, leaf), Need()) for leaf in count())
        return _drawn(op.shape, needs, np.random.default_rng(seed), self._sizes)


def made_up_arguments(module: Module, seed: int = SEED, sizes: Mapping[Var, int] | None = None) -> list[Value]:
    """One value for each parameter of the entry computation. Run-time sizes are small and agree with each other."""
    return MadeUpData(module, sizes).arguments(module.entry.parameters, seed)


def complete_arguments(
    module: Module, given: Sequence[Any], replicas: int = 1, partner: Partner | None = None
) -> list[Any]:
    """The given arguments, with made-up ones for each that is None and for the parameters after them.

    Run-time sizes are those of the given arrays. Several replicas get different data, along a leading dimension.
    """
    parameters = module.entry.parameters
    arguments = [*given, *[None] * (len(parameters) - len(given))]
    missing = [op for op, argument in zip(parameters, arguments) if argument is None]
    if not missing:
        return arguments
    sizes: dict[Var, int] = {}
    for op, argument in zip(parameters, given):
        sizes = dict(_sizes_in(op.shape, argument)) | sizes
    data = MadeUpData(module, sizes, partner)
    for op, values in zip(missing, zip(*(data.arguments(missing, SEED + k) for k in range(replicas)))):
        arguments[op["number"]] = values[0] if replicas == 1 else map_arrays(lambda *each: np.stack(each), *values)
    return arguments


def make_up(shape: Shape) -> Value:
    """For an array of static shape whose readers are not known."""
    _check_room([shape], {})
    return _drawn(shape, (Need() for _ in count()), np.random.default_rng(SEED), {})


def made_up_sizes(shapes: Iterable[Shape]) -> dict[Var, int]:
    unknown = {var for shape in shapes for leaf in leaves(shape) for dim in leaf.dims for var in variables(dim)}
    return {var: int(min(max(_USUAL_SIZE, var.low), var.high)) for var in unknown}


def _sizes_in(shape: Shape, value: Any) -> Iterator[tuple[Var, int]]:
    if not isinstance(shape, TupleShape):
        for dim, size in zip(reversed(shape.dims), reversed(getattr(value, "shape", ()))):
            if len(unknown := list(variables(dim))) == 1 and evaluate(dim, {unknown[0]: size}) == size:
                yield unknown[0], size
    elif isinstance(value, tuple | list):
        for element, part in zip(shape.elements, value):
            yield from _sizes_in(element, part)


def _check_room(shapes: Iterable[Shape], sizes: Mapping[Var, int], module: Module | None = None) -> None:
    """A cluster's arrays may fit in this machine, but nobody who saw one device's figures expects them here."""
    needed = sum(evaluate(leaf.bytes, sizes) for shape in shapes for leaf in leaves(shape))
    if module and needed > _MOST_FOR_A_CLUSTER and (devices := partition_count(module)) > MOST_REPLICAS:
        cause = f"this is for {devices:,} devices, and their arguments would take {units.size(needed)} on this machine"
        raise HloError(cause, hint="Explore it with smaller shapes, or pass the arrays yourself.")
    check_memory(needed, "making up the data")


def _drawn(shape: Shape, needs: Iterator[Need], random: np.random.Generator, sizes: Mapping[Var, int]) -> Value:
    if isinstance(shape, TupleShape):
        return tuple(_drawn(element, needs, random, sizes) for element in shape.elements)
    return draw(shape.dtype, tuple(evaluate(dim, sizes) for dim in shape.dims), next(needs), random)
