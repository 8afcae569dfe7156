"""Write out the steps of a loop, or the planes of a short dimension, where that saves trips through memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from explorer.base.provenance import Lineage
from explorer.base.symbolic import bounds
from explorer.compiler.passes import planes
from explorer.compiler.passes.driver import Pass
from explorer.compiler.passes.effects import Effects
from explorer.compiler.passes.fold import fold_constants
from explorer.compiler.passes.hoist import only_unpacks
from explorer.compiler.passes.trip_counts import slot_of, trip_count
from explorer.hlo.builder import Builder
from explorer.hlo.ir import Computation, Instruction
from explorer.hlo.ops import OPS
from explorer.hlo.shapes import ArrayShape

_LARGE = 1024  # elements
_MOST_STEPS = 16
_MOST_UNROLLED = 256  # ops on large arrays, in all steps together: they must fit one kernel
_MOST_IN_A_ROUND = 32  # the same, in a loop that stays
_STREAMED = 1 << 15  # elements: each pass over such a state leaves the first-level cache
_LONGEST_DOUBLED = 200  # instructions
_IN_PLACE = frozenset({"dynamic-update-slice", "scatter"})

State = Sequence[Instruction]

unroll = Pass("unroll")
unroll.rule("reduce")(planes.reduce_each_plane)
unroll.rule("reduce")(planes.combine_planes)


@unroll.rule("while")
def unroll_elementwise_loop(b: Builder, loop: Instruction) -> Instruction | None:
    """Its steps then fuse into one kernel, and the state stays in registers."""
    body, rule = loop["body"], "unroll_elementwise_loop"
    if not _is_plain(loop) or (trips := trip_count(loop)) is None or not (work := _elementwise_work(body, _LARGE)):
        return None
    state = loop.operands[0].operands
    if trips <= _MOST_STEPS and trips * work <= _MOST_UNROLLED:
        return b.tuple(*_steps(b, loop, state, trips, rule))
    steps = min(_MOST_STEPS // 2, _MOST_IN_A_ROUND // work, trips // 2)
    if steps < 2 or not _elementwise_work(body, _STREAMED):
        return None
    steps = max(range(2, steps + 1), key=lambda count: (trips % count == 0, count))
    first = _steps(b, loop, state, trips % steps, rule)
    return _in_rounds(b, loop, first, lambda inner, state: _steps(inner, loop, state, steps, rule), rule)


@unroll.rule("while")
def alternate_two_buffers(b: Builder, loop: Instruction) -> Instruction | None:
    """A new state that cannot be written over the old one is copied back. Two steps a round need no copy."""
    body, rule = loop["body"], "alternate_two_buffers"
    if not _is_plain(loop) or _length(body) > _LONGEST_DOUBLED:
        return None
    trips, first = trip_count(loop), loop.operands[0].operands
    copied = [k for k in range(len(first)) if _is_copied(body, k)]
    if not copied or (trips is not None and trips < 4):
        return None

    def twice(inner: Builder, state: State) -> State:
        state = _splice(inner, loop, body, state, rule)
        # Fused into one kernel, the two steps would need the copy again.
        state = [inner.add("opt-barrier", x) if k in copied else x for k, x in enumerate(state)]
        return _step_if_due(inner, loop, state, rule) if trips is None else _splice(inner, loop, body, state, rule)

    return _in_rounds(b, loop, _steps(b, loop, first, (trips or 0) % 2, rule), twice, rule)


def _length(computation: Computation) -> int:
    """With its loops and branches, whose code is doubled along with it."""
    pending, length = [computation], 0
    while pending and length <= _LONGEST_DOUBLED:
        instructions = pending.pop().instructions
        length += len(instructions)
        pending += (callee for op in instructions if op.opcode in ("while", "conditional") for callee in op.called)
    return length


def _elementwise_work(body: Computation, least: int) -> int:
    """How many ops of a step work on arrays so large, or 0 unless all of those are elementwise."""
    free = ("get-tuple-element", "broadcast", "iota")
    work = [op for op in body.instructions if _size(op) >= least and op.opcode not in free]
    if not work or any(op.called for op in body.instructions):
        return 0
    is_elementwise = all(OPS[op.opcode].category == "elementwise" for op in work)
    return max(len(work), len(body.instructions) // 4) if is_elementwise else 0  # scalars are written out too


def _steps(b: Builder, loop: Instruction, state: State, count: int, rule: str) -> State:
    for _ in range(count):
        state = _splice(b, loop, loop["body"], state, rule)
    return state


def _in_rounds(
    b: Builder, loop: Instruction, first: State, one_round: Callable[[Builder, State], State], rule: str
) -> Instruction:
    """The loop with another body, and its test as it was."""
    inner = Builder(loop["body"].name)
    with inner.deriving(rule, loop):
        body = inner.finish(inner.tuple(*one_round(inner, _unpack(inner, inner.parameter(loop.shape), len(first)))))
    return b.tuple(*_unpack(b, b.add("while", b.tuple(*first), condition=loop["condition"], body=body), len(first)))


def _size(op: Instruction) -> float:
    return bounds(op.shape.size)[1] if isinstance(op.shape, ArrayShape) else 0


def _is_plain(loop: Instruction) -> bool:
    """Whether its state is a tuple that is only taken apart and put together, and it has no effects."""
    body = loop["body"]
    is_packed = loop.operands[0].opcode == body.root.opcode == "tuple"
    return is_packed and only_unpacks(body, loop["condition"]) and not Effects().varies(loop)


def _is_copied(body: Computation, slot: int) -> bool:
    """Whether a large part of the state is another's old value, or is made from its own at other elements."""
    following = body.root.operands[slot]
    if _size(following) < _STREAMED:
        return False
    if slot_of(following, body) is not None:
        return slot_of(following, body) != slot
    here, elsewhere, nearby = {following}, set[Instruction](), set[Instruction]()
    for op in reversed(body.instructions):
        category = OPS[op.opcode].category
        if slot_of(op, body) == slot and (op in elsewhere or op in nearby):
            return True
        if op.opcode in _IN_PLACE:
            continue
        if op in nearby and category == "movement":  # all that an op with loops of its own takes into its kernel
            nearby.update(op.operands)
        if op in here or op in elsewhere:
            if category == "elementwise" or op.opcode == "reshape":
                (elsewhere if op in elsewhere else here).update(op.operands)
            elif category == "movement" or op.opcode == "reduce-window":
                elsewhere.update(op.operands)
            elif category in ("contraction", "reduction"):
                nearby.update(op.operands)
    return False


def _unpack(b: Builder, state: Instruction, count: int) -> list[Instruction]:
    return [b.element(state, k) for k in range(count)]


def _splice(b: Builder, loop: Instruction, computation: Computation, state: State, rule: str) -> State:
    """One run of the loop's body or test on this state. What is constant by now, such as the counter, is folded."""
    new: dict[Instruction, Instruction] = {}
    root = computation.root
    for op in computation.instructions:
        if (slot := slot_of(op, computation)) is not None:
            new[op] = state[slot]
        elif op.opcode != "parameter" and not (op is root and op.opcode == "tuple"):
            new[op] = copy = b.copy(op, [new[x] for x in op.operands])
            copy.lineage = Lineage(copy.name, (op.lineage, loop.lineage), rule)
            if OPS[op.opcode].category in ("elementwise", "movement"):
                with b.deriving(rule, copy):
                    new[op] = fold_constants(b, copy) or copy
    return tuple(new[x] for x in (root.operands if root.opcode == "tuple" else [root]))


def _step_if_due(b: Builder, loop: Instruction, state: State, rule: str) -> State:
    """Only what changes comes out of the branch, since the rest would be copied."""
    body = loop["body"]
    changing = [k for k, op in enumerate(body.root.operands) if slot_of(op, body) != k]

    def side(name: str, is_due: bool) -> Computation:
        inner = Builder(f"{body.name}.{name}")
        with inner.deriving(rule, loop):
            given = _unpack(inner, inner.parameter(loop.shape), len(state))
            made = _splice(inner, loop, body, given, rule) if is_due else given
            return inner.finish(inner.tuple(*(made[k] for k in changing)))

    (is_due,), packed = _splice(b, loop, loop["condition"], state, rule), b.tuple(*state)
    sides = {"true_computation": side("again", True), "false_computation": side("done", False)}
    branch = b.add("conditional", is_due, packed, packed, name=f"{loop.name}.again", shape=None, **sides)
    return tuple(b.element(branch, changing.index(k)) if k in changing else old for k, old in enumerate(state))
