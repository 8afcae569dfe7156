"""Ops that reach outside the program: feeds, custom calls and collectives."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from explorer.base.dtypes import Array
from explorer.hlo.ir import Instruction
from explorer.hlo.ops import topk_of
from explorer.hlo.replica_groups import replica_groups, replica_sources
from explorer.hlo.shapes import TupleShape
from explorer.reference.host_io import Value, arrays_of, token
from explorer.reference.machine import Machine, semantics
from explorer.reference.reduction import one_or_all


@semantics("infeed")
def infeed(machine: Machine, op: Instruction, *after: Value) -> Value:
    assert isinstance(op.shape, TupleShape)
    return machine.outside.infeed(machine.blank(op.shape.elements[0])), token()


@semantics("outfeed")
def outfeed(machine: Machine, op: Instruction, value: Value, *after: Value) -> Value:
    machine.outside.outfeed(value)
    return token()


@semantics("custom-call")
def custom_call(machine: Machine, op: Instruction, *operands: Value) -> Value:
    if op["custom_call_target"] not in machine.outside.custom_calls and (k := topk_of(op)) is not None:
        return machine.execute(replace(op, opcode="topk", attributes={"k": k, "largest": True}), operands)
    return machine.outside.custom_call(op["custom_call_target"], operands, machine.blank(op.shape))


@semantics("replica-id")
def replica_id(machine: Machine, op: Instruction) -> Array:
    return np.array(machine.outside.replica, op.dtype.numpy)


@semantics("partition-id")
def partition_id(machine: Machine, op: Instruction) -> Array:
    return np.zeros((), op.dtype.numpy)


def _meet(machine: Machine, op: Instruction, operands: tuple[Array, ...]) -> tuple[int, list[tuple[Array, ...]]]:
    """This replica's position in its group, and for each operand the values of the group's members."""
    outside = machine.outside
    group = next(group for group in replica_groups(op, outside.replicas) if outside.replica in group)
    everyone = outside.exchange(operands)
    return group.index(outside.replica), list(zip(*(arrays_of(everyone[member]) for member in group)))


def _reduced(machine: Machine, op: Instruction, values: tuple[Array, ...]) -> Array:
    return functools.reduce(lambda left, right: machine.apply(op["to_apply"], [left, right])[0], values)


@semantics("all-reduce")
def all_reduce(machine: Machine, op: Instruction, *operands: Array) -> Any:
    return one_or_all(op, [_reduced(machine, op, values) for values in _meet(machine, op, operands)[1]])


@semantics("all-gather")
def all_gather(machine: Machine, op: Instruction, *operands: Array) -> Any:
    return one_or_all(op, [np.concatenate(values, op["dimensions"][0]) for values in _meet(machine, op, operands)[1]])


@semantics("reduce-scatter")
def reduce_scatter(machine: Machine, op: Instruction, *operands: Array) -> Any:
    position, met = _meet(machine, op, operands)
    (axis,) = op["dimensions"]
    return one_or_all(op, [np.split(_reduced(machine, op, values), len(values), axis)[position] for values in met])


@semantics("all-to-all")
def all_to_all(machine: Machine, op: Instruction, *operands: Array) -> Any:
    """Each member sends its kth piece, or without a dimension its kth operand, to the kth member."""
    position, met = _meet(machine, op, operands)
    if not op.attributes.get("dimensions"):
        return one_or_all(op, met[position])
    (axis,) = op["dimensions"]
    return np.concatenate([np.split(value, len(met[0]), axis)[position] for value in met[0]], axis)


@semantics("collective-permute")
def collective_permute(machine: Machine, op: Instruction, *operands: Array) -> Any:
    """A replica that nobody sends to gets zeros."""
    source = replica_sources(op, machine.outside.replicas)[machine.outside.replica]
    everyone = machine.outside.exchange(operands)
    return one_or_all(op, [np.zeros_like(x) for x in operands] if source is None else arrays_of(everyone[source]))
