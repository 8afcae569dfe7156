"""Tuples, tokens, calls, branches and loops."""

from __future__ import annotations

from explorer.base.arrays import Value, token
from explorer.base.dtypes import Array
from explorer.hlo.ir import Instruction
from explorer.reference.evaluator import Evaluator, semantics


@semantics("tuple")
def make_tuple(evaluator: Evaluator, op: Instruction, *values: Value) -> Value:
    return values


@semantics("get-tuple-element")
def get_tuple_element(evaluator: Evaluator, op: Instruction, operand: tuple[Value, ...]) -> Value:
    index: int = op["index"]
    return operand[index]


@semantics("copy", "opt-barrier", "add-dependency")
def identity(evaluator: Evaluator, op: Instruction, operand: Value, *after: Value) -> Value:
    return operand


@semantics("after-all")
def after_all(evaluator: Evaluator, op: Instruction, *tokens: Value) -> Value:
    return token()


@semantics("call", "fusion")
def call(evaluator: Evaluator, op: Instruction, *arguments: Value) -> Value:
    return evaluator.call(op.called[0], arguments)


@semantics("conditional")
def conditional(evaluator: Evaluator, op: Instruction, selector: Array, *arguments: Value) -> Value:
    """True picks the first branch. An index out of range picks the last."""
    branches = op.attributes.get("branch_computations") or (op["true_computation"], op["false_computation"])
    index = int(not selector) if selector.dtype == bool else int(selector)
    chosen = index if 0 <= index < len(branches) else -1
    return evaluator.call(branches[chosen], [arguments[chosen]])


@semantics("while")
def while_loop(evaluator: Evaluator, op: Instruction, state: Value) -> Value:
    while evaluator.call(op["condition"], [state]):
        state = evaluator.call(op["body"], [state])
    return state
