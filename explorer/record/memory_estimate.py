"""Lifetimes for a module that has no buffer plan, from the order of its own instructions."""

from __future__ import annotations

import re
from collections.abc import Container, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from explorer.hlo import layouts
from explorer.hlo.asynchronous import held_operands
from explorer.hlo.ir import Computation, Instruction, Module
from explorer.hlo.shapes import ArrayShape, TupleShape, leaves
from explorer.hlo.sharding import shardings_of
from explorer.record.memory import AssumedSizes, Home, LiveBuffer, MemoryStep, MemoryTimeline, over_steps

_MOST_WALKED = 300_000  # calls of calls can multiply. Past this, a call is one step
_RENAMING = ("tuple", "bitcast", "opt-barrier", "add-dependency", "domain")
_UPDATES = ("dynamic-update-slice", "scatter")
_NEEDING_MEMORY = ("tuple", "while", "call", "conditional", "custom-call", "dot", "convolution", *_UPDATES)
_ANNOTATIONS = ("Sharding", "xla.sdy.FuncResultSharding", "annotate_device_placement")
_DONATED = re.compile(r"\(\s*([0-9]{1,9})\s*,\s*\{")


@dataclass(eq=False)
class _Array:
    op: Instruction
    name: str
    shape: ArrayShape
    role: Home
    first: int
    last: int
    replaced_at: int | None = None  # by an update in place, if nothing reads it later


_Arrays: TypeAlias = list[_Array]
_Walk: TypeAlias = Generator[tuple[Computation, Sequence[_Arrays]], _Arrays, _Arrays]
"""Yields each computation to enter, with its arguments, and is sent that one's result."""


def estimate_memory(module: Module, known: Mapping[str, int] | None = None) -> MemoryTimeline:
    is_scheduled = layouts.is_scheduled(module)
    walker, entry = _Walker(is_scheduled), module.entry
    arguments = [walker.make(op, "argument") for op in entry.parameters]
    results = walker.run(entry, arguments)
    end = len(walker.steps)
    donated = set(map(int, _DONATED.findall(str(module.attributes.get("input_output_alias", "")))))
    for array in [*results, *(array for k, arrays in enumerate(arguments) if k not in donated for array in arrays)]:
        array.last = end
    for array in results:
        array.role = "result" if array.role == "temporary" else array.role

    sizes, buffers, on_tpu = AssumedSizes(known), [], layouts.has_tiles(module)
    counted = [a for a in walker.arrays if layouts.is_in_main_memory(layouts.memory_space(a.shape), on_tpu)]
    for a in counted:
        size = sizes.of(layouts.stored_bytes(a.shape, is_scheduled))
        first, last = (0, end) if a.role == "constant" else (a.first, a.last - (a.replaced_at == a.last))
        buffers.append(LiveBuffer(a.name, a.op.lineage, str(a.shape), size, a.role, first, last))
    notes = ["Each array is taken to live from its instruction to its last reader, in the order of the text."]
    if on_tpu:
        notes.append("Sizes include the padding of the TPU's tiles.")
    if len(counted) < len(walker.arrays):
        notes.append(f"Arrays in the host's memory{' or in one on the chip' * on_tpu} are left out.")
    if not is_scheduled:
        notes.append("A compiler would fuse many of them away, and choose its own order.")
        if any(each and each.is_cut for op in entry.instructions for each in shardings_of(op, module)):
            notes.append("Sizes are the shapes as written, whatever their sharding.")
    steps = walker.steps or [MemoryStep(entry.root.name, entry.root.lineage)]
    return over_steps(dict(enumerate(steps)), buffers, None, [*notes, *sizes.notes()], is_estimated=True)


class _Walker:
    def __init__(self, is_scheduled: bool) -> None:
        self.steps: list[MemoryStep] = []
        self.arrays: _Arrays = []
        self._is_scheduled, self._walked = is_scheduled, 0
        self._constants: dict[Instruction, _Arrays] = {}

    def make(self, op: Instruction, role: Home = "temporary", skip: Container[int] = ()) -> _Arrays:
        now, is_tuple = len(self.steps), isinstance(op.shape, TupleShape)
        shapes = [(k, shape) for k, shape in enumerate(leaves(op.shape)) if k not in skip]
        made = [_Array(op, f"{op.name}.{k}" if is_tuple else op.name, shape, role, now, now) for k, shape in shapes]
        self.arrays += made
        return made

    def run(self, entry: Computation, arguments: Sequence[_Arrays]) -> _Arrays:
        walks = [self._walk(entry, arguments)]
        result: _Arrays | None = None
        while walks:
            try:
                walks.append(self._walk(*(next(walks[-1]) if result is None else walks[-1].send(result))))
                result = None
            except StopIteration as done:
                result = done.value
                walks.pop()
        return result or []

    def _walk(self, computation: Computation, arguments: Sequence[_Arrays]) -> _Walk:
        self._walked += len(computation.instructions)
        known = dict(zip(computation.parameters, arguments))
        stored = {x for op in computation.instructions if op.opcode in _NEEDING_MEMORY for x in op.operands}
        stored.add(computation.root)
        for op in computation.instructions:
            if op in known:
                continue
            operands = [known.get(x, []) for x in op.operands]
            if op.opcode in ("call", "while", "conditional") and op.called and self._walked < _MOST_WALKED:
                known[op] = yield from self._enter(op, operands)
            elif op.opcode == "constant":
                known[op] = self._constants.get(op) or self._constants.setdefault(op, self.make(op, "constant"))
            elif (same := self._renamed(op, operands, op in stored)) is not None:
                known[op] = same
            else:
                known[op] = self._step(op, [array for arrays in operands for array in arrays])
        return known.get(computation.root, [])

    def _enter(self, op: Instruction, operands: list[_Arrays]) -> _Walk:
        if op.opcode == "call":
            return (yield op.called[0], operands)
        if op.opcode == "while":
            result: _Arrays = []
            for part in (op.attributes.get("condition"), op.attributes.get("body")):
                if isinstance(part, Computation):
                    result = yield part, operands
            for array in result:  # the next round reads it
                array.last = max(array.last, len(self.steps) - 1)
            return result
        for branch, operand in zip(op.called, operands[1:]):
            yield branch, [operand]
        return self._step(op, [])

    def _renamed(self, op: Instruction, operands: list[_Arrays], is_stored: bool) -> _Arrays | None:
        """The arrays of an op that writes none of its own."""
        flat = [array for arrays in operands for array in arrays]
        if op.opcode == "get-tuple-element" and operands and isinstance(whole := op.operands[0].shape, TupleShape):
            start = sum(len(leaves(element)) for element in whole.elements[: op.attributes.get("index", 0)])
            return flat[start : start + len(leaves(op.shape))]
        is_update = op.opcode.endswith("-update")  # of an asynchronous op
        if op.opcode in _RENAMING or is_update or op.attributes.get("custom_call_target") in _ANNOTATIONS:
            return flat[: len(leaves(op.shape))]
        if self._is_scheduled or len(flat) != 1:
            return None
        return flat if op.opcode == "reshape" or (op.opcode == "broadcast" and not is_stored) else None

    def _step(self, op: Instruction, read: _Arrays) -> _Arrays:
        now = len(self.steps)
        for array in read:
            array.last = now
        root = op.called[0].root if op.opcode == "fusion" and op.called else op
        if root.opcode in _UPDATES and (old := next((array for array in read if array.shape == op.shape), None)):
            old.replaced_at = now
        if held := held_operands(op):
            made = self.make(op, skip=held)
            made[held.start : held.start] = read[: len(held)]
        elif op.opcode.endswith("-done") and (started := [a for a in read if a.op is _start_of(op)]):
            made = started[: len(leaves(op.shape))]
        else:
            made = self.make(op)
        self.steps.append(MemoryStep(op.name, op.lineage))
        return made


def _start_of(done: Instruction) -> Instruction:
    op = done
    while op.opcode.endswith(("-done", "-update")) and op.operands:
        op = op.operands[0]
    return op
