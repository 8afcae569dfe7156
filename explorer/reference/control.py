"""Tuples, tokens, calls, branches and loops."""

from __future__ import annotations

from explorer.base.dtypes import Array
from explorer.hlo.ir import Instruction
from explorer.reference.host_io import Value, token
from explorer.reference.machine import Machine, semantics


@semantics("tuple")
def make_tuple(machine: Machine, op: Instruction, *values: Value) -> Value:
    return values


@semantics("get-tuple-element")
def get_tuple_element(machine: Machine, op: Instruction, operand: tuple[Value, ...]) -> Value:
    index: int = op["index"]
    return operand[index]


@semantics("copy", "opt-barrier", "add-dependency")
def identity(machine: Machine, op: Instruction, operand: Value, *after: Value) -> Value:
    return operand


@semantics("after-all")
def after_all(machine: Machine, op: Instruction, *tokens: Value) -> Value:
    return token()


@semantics("call", "fusion")
def call(machine: Machine, op: Instruction, *arguments: Value) -> Value:
    return machine.call(op.called[0], arguments)


@semantics("conditional")
def conditional(machine: Machine, op: Instruction, selector: Array, *arguments: Value) -> Value:
    """True picks the first branch. An index out of range picks the last."""
    branches = op.attributes.get("branch_computations") or (op["true_computation"], op["false_computation"])
    index = int(not selector) if selector.dtype == bool else int(selector)
    chosen = index if 0 <= index < len(branches) else -1
    return machine.call(branches[chosen], [arguments[chosen]])


@semantics("while")
def while_loop(machine: Machine, op: Instruction, state: Value) -> Value:
    while machine.call(op["condition"], [state]):
        state = machine.call(op["body"], [state])
    return state
