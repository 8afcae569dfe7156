"""Which results of a module are new values of its arguments, as an updated cache is and an activation is not."""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from explorer.hlo.ir import Instruction, Module
from explorer.hlo.metadata import op_name
from explorer.hlo.name_stack import position
from explorer.hlo.queries import ANNOTATION_TARGETS, branches
from explorer.hlo.shapes import ArrayShape, TupleShape

_MOST_VISITS = 2000  # for one result
_SMALL_STEP = 0.3  # a rate or a time step is below this, and the weight of a residual branch above
_CARRYING = frozenset(
    {"copy", "convert", "bitcast", "reshape", "slice", "dynamic-slice", "pad", "opt-barrier", "reduce-precision"}
)
_ONE_SIDED = ("divide", "remainder")
_OF_SHARD_MAP = ("xla.sdy.", "SPMD")


class UpdateKind(IntEnum):
    """How surely the way from an argument to a result is an update."""

    NONE = 0
    SCALED = 1  # or bounded, by one number
    BLENDED = 2  # something is added to it or chosen over it, as in a residual block
    STEPPED = 3  # as by an optimiser, a moving average or an integrator
    WRITTEN = 4  # some elements are replaced


class Update(NamedTuple):
    change: UpdateKind
    op: Instruction | None  # that makes it
    is_stacked: bool = False  # the result is put together from slices, as a scan's is


class _Call(NamedTuple):
    operands: tuple[Instruction, ...]  # that the parameters of the callee stand for
    outer: _Call | None


class _Place(NamedTuple):
    op: Instruction
    path: tuple[int, ...]  # within its tuples
    call: _Call | None
    update: Update


def updates_in(module: Module, index: int, has_gradient: bool) -> dict[int, Update]:
    """By their numbers, the parameters whose elements reach this result in their own places."""
    root, found = module.entry.root, dict[int, Update]()
    pending = [
        _Place(root, (index,) if isinstance(root.shape, TupleShape) else (), None, Update(UpdateKind.NONE, None))
    ]
    seen: set[object] = set()
    while pending and len(seen) < _MOST_VISITS:
        op, path, call, update = place = pending.pop()
        if (key := (op, path, call, _rank(update))) in seen:
            continue
        seen.add(key)
        if op.opcode != "parameter":
            pending += _before(place, has_gradient)
        elif call:
            pending.append(_Place(call.operands[op["number"]], path, call.outer, update))
        elif op["number"] not in found or _rank(found[op["number"]]) < _rank(update):
            found[op["number"]] = update
    return found


def _rank(update: Update) -> tuple[UpdateKind, bool]:
    return update.change, not update.is_stacked


def _before(place: _Place, has_gradient: bool) -> Iterator[_Place]:
    op, path, call, update = place
    target = str(op.attributes.get("custom_call_target", ""))
    if op.opcode == "get-tuple-element":
        yield place._replace(op=op.operands[0], path=(op["index"], *path))
    elif op.opcode == "tuple" or target in ANNOTATION_TARGETS or target.startswith(_OF_SHARD_MAP):
        is_tuple = isinstance(op.shape, TupleShape) and bool(path)
        yield from (place._replace(op=x, path=path[is_tuple:]) for x in op.operands[path[0] if is_tuple else 0 :][:1])
    elif op.opcode in ("call", "fusion", "while"):
        body = op["body"] if op.opcode == "while" else op.called[0]
        yield place._replace(op=body.root, call=_Call(op.operands, call))
    elif op.opcode == "conditional":
        for branch, operand in zip(branches(op), op.operands[1:]):
            yield place._replace(op=branch.root, call=_Call((operand,), call))
    elif (phase := position(op_name(op)).phase) != "backward":  # a gradient has its argument's shape, and is no update
        for operand, change in _carried(op, has_gradient and phase == "other"):
            yield place._replace(
                op=operand, update=update._replace(change=change, op=op) if change > update.change else update
            )
        if op.opcode == "dynamic-update-slice" and call:
            yield place._replace(op=op.operands[1], update=update._replace(is_stacked=True))


def _carried(op: Instruction, follows_gradient: bool) -> Iterator[tuple[Instruction, UpdateKind]]:
    operands = op.operands
    if op.opcode in _CARRYING or (op.opcode == "broadcast" and op.array.size == operands[0].array.size):
        yield operands[0], UpdateKind.NONE
    elif op.opcode == "concatenate":
        yield from ((operand, UpdateKind.NONE) for operand in operands)
    elif op.opcode in ("dynamic-update-slice", "scatter") and isinstance(op.shape, ArrayShape):
        yield operands[0], UpdateKind.WRITTEN
    elif op.opcode in ("select", "clamp"):
        yield from ((operand, UpdateKind.BLENDED) for operand in operands[1:])
    elif op.opcode in ("add", "subtract"):
        for kept, added in [operands, operands[::-1]][: 2 if op.opcode == "add" else 1]:
            is_step = follows_gradient or _is_step(added, op.opcode == "subtract")
            yield kept, UpdateKind.STEPPED if is_step else UpdateKind.BLENDED
    elif op.opcode in ("multiply", "maximum", "minimum", *_ONE_SIDED):
        for kept, factor in [operands, operands[::-1]][: 1 if op.opcode in _ONE_SIDED else 2]:
            if _scalar(factor):
                yield kept, UpdateKind.SCALED


def _is_step(added: Instruction, is_taken_off: bool, depth: int = 3) -> bool:
    """Whether it is scaled by a rate. `a * x + y`, of two arguments and any `a`, is only arithmetic."""
    if added.opcode not in ("multiply", "divide", "convert", "negate") or not depth:
        return False
    for factor, other in [added.operands, added.operands[::-1]] if added.opcode == "multiply" else ():
        if scalar := _scalar(factor):
            if (value := scalar.attributes.get("literal")) is None:  # an argument, or a rate that was kept private
                return is_taken_off or other.opcode != "parameter" or scalar.opcode == "constant"
            if abs(np.asarray(value).item()) < (1 if is_taken_off else _SMALL_STEP):
                return True
    return any(_is_step(operand, is_taken_off, depth - 1) for operand in added.operands)


def _scalar(op: Instruction) -> Instruction | None:
    while op.opcode in ("broadcast", "convert"):
        op = op.operands[0]
    return op if isinstance(op.shape, ArrayShape) and not op.dims else None
