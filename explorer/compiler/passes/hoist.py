"""Compute before a loop what is the same in each of its steps, and pass it in as more state."""

from __future__ import annotations

from explorer.compiler.passes.driver import Pass
from explorer.compiler.passes.effects import Effects
from explorer.hlo.builder import Builder
from explorer.hlo.ir import Computation, Instruction
from explorer.hlo.ops import OPS
from explorer.hlo.shapes import ArrayShape, Shape

_RULE = "hoist_invariants"
# These fuse into their users for nothing, and would take more memory outside the loop than their operands do.
_LEFT_INSIDE = frozenset({"broadcast", "reshape", "iota", "constant", "tuple"})
_NEVER_MOVED = frozenset({"parameter", "custom-call", "after-all", "while", "conditional", "opt-barrier"})
_COSTLY = 4  # FLOPs an element

hoist = Pass("hoist")


@hoist.rule("while")
def hoist_invariants(b: Builder, loop: Instruction) -> Instruction | None:
    body, first = loop["body"], loop.operands[0]
    if first.opcode != "tuple" or body.root.opcode != "tuple" or not only_unpacks(body, loop["condition"]):
        return None
    invariant = _invariants(body)
    hoisted = _worth_hoisting(body, invariant)
    if not hoisted:
        return None
    needed, outside = set(hoisted), dict[Instruction, Instruction]()
    for op in reversed(body.instructions):
        if op in needed:
            needed.update(op.operands)
    for op in body.instructions:
        if op in needed and op in invariant:
            is_state = op.operands[:1] == (body.parameters[0],)
            outside[op] = first.operands[op["index"]] if is_state else b.copy(op, [outside[x] for x in op.operands])
    state = b.tuple(*first.operands, *(outside[op] for op in hoisted))
    test, step = _widened(loop["condition"], state.shape, []), _widened(body, state.shape, hoisted)
    wider = b.add("while", state, condition=test, body=step)
    return b.tuple(*(b.element(wider, k) for k in range(len(first.operands))))


def only_unpacks(*computations: Computation) -> bool:
    users = (op for each in computations for op in each.instructions if each.parameters[0] in op.operands)
    return all(op.opcode == "get-tuple-element" for op in users)


def _invariants(body: Computation) -> dict[Instruction, bool]:
    """Each instruction whose value never changes, and whether computing it is costly."""
    found: dict[Instruction, bool] = {}
    effects, following = Effects(), body.root.operands
    for op in body.instructions:
        if op.operands[:1] == (body.parameters[0],):
            passed = following[op["index"]]
            if passed.operands[:1] == op.operands and passed["index"] == op["index"]:
                found[op] = False
        elif op.opcode not in _NEVER_MOVED and all(x in found for x in op.operands) and not effects.varies(op):
            row = OPS[op.opcode]
            is_costly = row.category in ("reduction", "contraction", "library") or row.cost >= _COSTLY
            found[op] = is_costly or any(found[x] for x in op.operands)
    return found


def _worth_hoisting(body: Computation, invariant: dict[Instruction, bool]) -> list[Instruction]:
    wanted = {x for op in body.instructions if op not in invariant or op is body.root for x in op.operands}
    hoisted = []
    for op in reversed(body.instructions):
        if op in wanted and invariant.get(op) and op is not body.root:
            if op.opcode in _LEFT_INSIDE or not isinstance(op.shape, ArrayShape):
                wanted.update(op.operands)
            else:
                hoisted.append(op)
    return hoisted[::-1]


def _widened(old: Computation, state: Shape, hoisted: list[Instruction]) -> Computation:
    """The computation on the wider state, from which it takes what was hoisted."""
    b, (parameter,) = Builder(old.name), old.parameters
    with b.deriving(_RULE, parameter):
        new = {parameter: b.parameter(state)}
    for op in old.instructions:
        if op in hoisted:
            with b.deriving(_RULE, op):
                slot = len(old.root.operands) + hoisted.index(op)
                new[op] = b.add("get-tuple-element", new[parameter], name=op.name, index=slot)
        elif op is old.root and hoisted:
            with b.deriving(_RULE, op):
                new[op] = b.tuple(*(new[x] for x in (*op.operands, *hoisted)))
        elif op is not parameter:
            new[op] = b.copy(op, [new[x] for x in op.operands])
    return b.finish(new[old.root])
