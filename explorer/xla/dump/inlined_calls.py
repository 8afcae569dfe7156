"""Which call of a function each op was inlined from. That call is what stands on the user's line."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Set
from typing import NamedTuple

from explorer.hlo.ir import Computation, Instruction
from explorer.xla.dump.flow import PLUMBING, STRUCTURE, Flow, Stack, best_of

_MOST_ALIKE = 4
_FURTHEST = 64


class Clues(NamedTuple):
    """What the graph tells of a later op, in terms of the earlier module."""

    read: Set[Instruction]  # what its operands were
    support: Counter[Instruction]  # how many of its operands each op reads


class InlinedCalls:
    """`originals` has the earlier op that each later one is a copy of."""

    def __init__(
        self,
        earlier: Flow,
        later: Flow,
        originals: Mapping[Instruction, Instruction],
        clues: Callable[[Instruction], Clues],
    ) -> None:
        self._earlier, self._later, self._originals, self._clues = earlier, later, originals, clues
        self._by_label: dict[tuple[str, Computation], list[Instruction]] = {}
        self._makers: dict[Instruction, set[Instruction]] = {}
        self._paired = self._pair_updates()

    def of(self, op: Instruction) -> list[Instruction]:
        """Innermost first. Calls that nothing tells apart are all given, if they stand on one line."""
        earlier, found = self._earlier, list[Instruction]()
        home = earlier.home[self._originals[op]]
        while op.opcode != "parameter" and (callers := earlier.callers[home]):
            if len(callers) == 1 and callers[0].opcode in ("while", "conditional"):
                home = earlier.home[callers[0]]
                continue
            calls = [self._paired[op]] if op in self._paired and not found else self._candidates(op, home)
            if len({earlier.label(call) for call in calls}) != 1:
                break
            found += calls[:_MOST_ALIKE]
            home = earlier.home[calls[0]]
        return found

    def _candidates(self, op: Instruction, callee: Computation) -> list[Instruction]:
        if (key := (op.metadata, callee)) not in self._by_label:
            earlier, (name, stack) = self._earlier, self._later.label(op)
            gone = [x for x in earlier.callers[callee] if x.opcode == "call" and x.name not in self._later.named]
            # Inlining puts the call's op_name in front of the op's, and the call's stack behind.
            self._by_label[key] = best_of(
                gone, lambda call: (earlier.label(call)[0] in name, _holds(stack, earlier.label(call)[1]))
            )
        if len(calls := self._by_label[key]) < 2:
            return calls
        read, support = self._clues(op)
        return best_of(calls, lambda x: (len(read & set(x.operands)), len(read & self._makers_for(x)), support[x]))

    def _makers_for(self, call: Instruction) -> set[Instruction]:
        if call not in self._makers:
            self._makers[call] = set(map(_maker, call.operands))
        return self._makers[call]

    def _pair_updates(self) -> dict[Instruction, Instruction]:
        """A scan fills its arrays by calls that look alike. XLA keeps their order in the loop's state."""
        taken: set[Instruction] = set()
        tied: defaultdict[tuple[Instruction, ...], list[Instruction]] = defaultdict(list)
        for op, original in self._originals.items():
            if op.opcode == original.opcode == "dynamic-update-slice" and op.operands:
                calls = self._candidates(op, self._earlier.home[original])
                if len(calls) > 1:
                    tied[tuple(calls)].append(op)
                else:
                    taken.update(calls)
        paired: dict[Instruction, Instruction] = {}
        for alike, ops in tied.items():
            if len(free := [call for call in alike if call not in taken]) == len(ops):
                paired.update(zip(_in_state_order(ops, self._later), _in_state_order(free, self._earlier)))
        return paired


def _holds(stack: Stack, part: Stack) -> bool:
    """Whether the part's frames follow each other in the stack, as far as that goes."""
    starts = (n for n, frame in enumerate(stack) if part and frame == part[0])
    return any(stack[n : n + len(part)] == part[: len(stack) - n] for n in starts)


def _maker(op: Instruction) -> Instruction:
    """The op that computes a value, behind the calls that return it and what only rearranges it."""
    for _ in range(_FURTHEST):
        read, index = op.operands[0] if op.operands else None, op.attributes.get("index")
        root = read.called[0].root if read and read.opcode == "call" and read.called else None
        if op.opcode == "get-tuple-element" and root and isinstance(index, int) and 0 <= index < len(root.operands):
            op = root.operands[index]
        elif op.opcode == "call" and op.called:
            op = op.called[0].root
        elif read and op.opcode in PLUMBING - STRUCTURE:
            op = read
        else:
            break
    return op


def _in_state_order(updates: list[Instruction], flow: Flow) -> list[Instruction]:
    loops: dict[Computation, int] = {}

    def place(update: Instruction) -> tuple[int, int]:
        array = update.operands[0] if update.operands else update
        while array.opcode in PLUMBING - {"get-tuple-element"} and flow.inputs[array]:
            array = flow.inputs[array][0]
        index = array.attributes.get("index")
        return loops.setdefault(flow.home[array], len(loops)), index if isinstance(index, int) else 0

    return sorted(updates, key=place)
