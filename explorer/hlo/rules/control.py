"""Shape rules of tuples, tokens, calls and control flow."""

from __future__ import annotations

from explorer.base.dtypes import PRED, S32, TOKEN
from explorer.base.units import counted
from explorer.hlo.rules.check import Check
from explorer.hlo.shapes import ArrayShape, Shape, TupleShape

TOKEN_SHAPE = ArrayShape(TOKEN)


def as_operand(check: Check) -> Shape:
    return check.operands[0].shape


def tuple_(check: Check) -> Shape:
    return TupleShape(tuple(operand.shape for operand in check.operands))


def get_tuple_element(check: Check) -> Shape:
    shape, index = check.operands[0].shape, int(check["index"])
    if not isinstance(shape, TupleShape):
        raise check.needs("a tuple", 0)
    if not 0 <= index < len(shape.elements):
        has = f"{check.operands[0].name} has {counted(len(shape.elements), 'element')}"
        raise check.fault(f"cannot take element {index}: {has}", "index", "Elements count from 0.")
    return shape.elements[index]


def require_token(check: Check, k: int) -> None:
    if check.operands[k].shape != TOKEN_SHAPE:
        raise check.needs("a token", k, "Make one with: token[] after-all()")


def after_all(check: Check) -> Shape:
    for k in range(len(check.operands)):
        require_token(check, k)
    return TOKEN_SHAPE


def call(check: Check) -> Shape:
    return check.call("to_apply", [operand.shape for operand in check.operands])


def fusion(check: Check) -> Shape:
    return check.call("calls", [operand.shape for operand in check.operands])


def while_(check: Check) -> Shape:
    state = check.operands[0].shape
    check.call("condition", [state], ArrayShape(PRED))
    check.call("body", [state], state)
    return state


def conditional(check: Check) -> Shape:
    selector = check.operands[0].shape
    if selector == ArrayShape(PRED):
        branches = [(name, check[name]) for name in ("true_computation", "false_computation") if check[name]]
        if len(branches) != 2 or check["branch_computations"]:
            raise check.fault("on a pred needs true_computation= and false_computation=")
    elif selector == ArrayShape(S32):
        branches = [("branch_computations", callee) for callee in check["branch_computations"]]
        if not branches or check["true_computation"] or check["false_computation"]:
            raise check.fault("on an s32 needs branch_computations={...}")
    else:
        raise check.needs("a pred[] or an s32[] to choose by", 0)
    if len(check.operands) != len(branches) + 1:
        raise check.fault(f"needs an operand for each of its {len(branches)} branches, after the one that chooses")
    result: Shape = branches[0][1].root.shape
    for (attribute, callee), operand in zip(branches, check.operands[1:]):
        check.call(attribute, [operand.shape], result, callee)
    return result
