"""Finding ops by name, op, shape, scope or source line. extension/src/graph/search.ts reads a query alike."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Annotated

from explorer.answers.exploration import Exploration
from explorer.answers.facts import facts_of, scope_of
from explorer.base.errors import HloError, did_you_mean
from explorer.base.results import HIDDEN, Result, Rows, SymbolicBytes, SymbolicFlops, optional
from explorer.hlo.ir import Computation, Instruction, Module
from explorer.hlo.ops import OPS, OTHER_NAMES, suggest
from explorer.record.extent import Extent
from explorer.record.partitioning import stage_meant
from explorer.record.python.user_lines import user_lines
from explorer.record.record import Record

_FIELDS = ("name", "op", "shape", "scope", "line")
_WORD = re.compile(rf"%?(?:({'|'.join(_FIELDS)}):)?(.*)")
# "cell 7:3" is one word, and so is "model.py (2):3".
_WORDS = re.compile(r"(?:\S| \([0-9]+\):|(?<=cell)(?<![\w./]cell) (?=[0-9]))+")
_CELL = re.compile(r"cell [0-9]+")
_LIKE_A_FIELD = re.compile(r"(?!cell:)([a-z_]+):.*")
_LINE = re.compile(r".*:[0-9]+")
_Word = tuple[str, str]  # its field, if it names one, and its text


class FoundOp(Result):
    """One instruction. Its costs are counted from the shapes, for one execution, and are None where they cannot be."""

    name: str
    """Its name in the module."""
    op: str
    """Its opcode."""
    shape: str
    """The shape of its result, as the module writes it."""
    computation: Annotated[str, HIDDEN]
    """The name of the computation that holds it."""
    scope: Annotated[str, HIDDEN]
    """The scope in its `op_name`, such as "jit(f)/layer_3/mlp", or ""."""
    source: str
    """The line of your Python that it comes from, such as "model.py:14", or ""."""
    operands: tuple[str, ...]
    """The names of its operands."""
    flops: SymbolicFlops | None
    """Its arithmetic."""
    bytes: SymbolicBytes | None
    """What it would read and write as a kernel of its own."""
    sentence: Annotated[str, HIDDEN]
    """What it does, in words."""
    distance: Annotated[int, lambda edges: str(edges or "")]
    """For `neighbours`, the number of edges between it and the instruction that you named."""
    sources: Annotated[tuple[str, ...], HIDDEN]
    """For an op of a jitted helper that is not inlined yet, the line of each call. `source` is the one that you
    searched for, or else the first."""
    runs: Annotated[int | None, HIDDEN]
    """How often one run executes it, or None where the data decides."""
    devices: Annotated[int | None, HIDDEN] = optional()
    """For a program of several devices: how many each have these figures, or 1 if they are for the whole program."""
    is_shard: Annotated[bool | None, HIDDEN] = optional()
    """True, in place of `devices`, inside a `shard_map` that leaves some axes to XLA. The figures are one shard's."""

    @classmethod
    def caption(cls, rows: Sequence[FoundOp]) -> str:
        extents = {Extent(row.devices, bool(row.is_shard)) for row in rows}
        first, *others = sorted(extents, key=lambda extent: extent.devices != 1)
        in_shard_map = [extent.sentence("Inside a shard_map they") for extent in others]
        return " ".join([first.sentence("Shapes and costs"), *in_shard_map])

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(tuple(self.values()))


def find(exploration: Exploration, query: str = "", stage: str = "input") -> Rows[FoundOp]:
    """The instructions of an HLO stage that match every word of the query, such as "dot bf16 model.py:14".

    A word matches a part of a name, op, shape, scope or source line. With name:, op:, shape:, scope: or line:
    before it, it matches only that. An op or a field that does not exist raises HloError.
    """
    if not isinstance(query, str):
        raise HloError(f'a query is text, such as "dot f32[8,128]", not {query!r}')
    return Rows(_finder(exploration, stage).find(query))


def neighbours(exploration: Exploration, name: str, radius: int = 1, stage: str = "input") -> Rows[FoundOp]:
    """The instruction of this name and all within `radius` edges of it in its computation, nearest first."""
    if not isinstance(name, str):
        raise HloError(f"an instruction's name is text, not {name!r}", hint="Of what find gives, take .name.")
    if type(radius) is not int or radius < 0:
        raise HloError(f"radius must be a number of edges, 0 or more, not {radius!r}")
    return Rows(_finder(exploration, stage).neighbours(name.strip().removeprefix("%"), radius))


def _finder(exploration: Exploration, name: str) -> _Finder:
    compilation = exploration.compilation
    record = (compilation.preview() if name == "input" else compilation).record  # which need not compile for it
    stages = {stage.name: stage for stage in record.stages if stage.kind == "hlo"}
    name = stage_meant(record, name)
    if not isinstance(name, str) or name not in stages or not (found := stages[name].module):
        hint = did_you_mean(str(name), stages) or f"The HLO stages are: {', '.join(stages)}."
        raise HloError(f"there is no HLO stage {name!r}", hint=hint)
    return _Finder(found, record)


class _Finder:
    """In one of a record's modules."""

    def __init__(self, module: Module, record: Record) -> None:
        self._facts = facts_of(record, module)
        self._lines = user_lines(record)
        self._computations = [module.entry, *(c for c in reversed(module.computations) if c is not module.entry)]

    def find(self, query: str) -> list[FoundOp]:
        """An op whose name is the query comes first."""
        words = [_WORD.findall(word)[0] for word in _WORDS.findall(re.sub(r",\s+", ",", query.lower()))]
        for word in words:
            self._check(*word)
        matching = ((op, home) for op, home in self._ops() if all(self._matches(op, *word) for word in words))
        found = [self._found(op, home, words=words) for op, home in matching]
        return sorted(found, key=lambda op: [("", op.name.lower())] != words)

    def neighbours(self, name: str, radius: int) -> list[FoundOp]:
        named = next(((op, home) for op, home in self._ops() if op.name == name), None)
        if not named:
            hint = did_you_mean(name, [op.name for op, _ in self._ops()])
            raise HloError(f"no instruction is named {name}", hint=hint)
        centre, home = named
        users: defaultdict[Instruction, list[Instruction]] = defaultdict(list)
        for op in home.instructions:
            for operand in op.operands:
                users[operand].append(op)
        distances, reached = {centre: 0}, [centre]
        for op in reached:
            # A constant that two ops share does not make them neighbours.
            if distances[op] < radius and (op is centre or op.opcode != "constant"):
                new = dict.fromkeys((n for n in (*op.operands, *users[op]) if n not in distances), distances[op] + 1)
                distances |= new
                reached += new
        return [self._found(op, home, distance) for op, distance in distances.items()]

    def _ops(self) -> Iterator[tuple[Instruction, Computation]]:
        return ((op, computation) for computation in self._computations for op in computation.instructions)

    def _check(self, field: str, text: str) -> None:
        """A word that could match in no module is a slip. One that merely does not match here is an answer."""
        like_a_field = None if field else _LIKE_A_FIELD.fullmatch(text)
        is_suspect = like_a_field or (field == "op" and text not in OPS)
        if not is_suspect or any(self._matches(op, field, text) for op, _ in self._ops()):
            return
        if like_a_field:
            known = [f"{each}:" for each in _FIELDS]
            hint = f"{did_you_mean(f'{like_a_field[1]}:', known)} The fields are {', '.join(known)}"
            raise HloError(f"a search has no field {like_a_field[1]}:", hint=hint.strip())
        here = sorted({op.opcode for op, _ in self._ops()})
        spelled, known = text.replace("_", "-"), [*OPS, *here]
        meant = spelled if spelled in known else spelled.partition("-")[0]  # as in JAX's reduce_sum
        close = did_you_mean(spelled, known, 0.9) or did_you_mean(meant, known, 1)
        close = suggest(text) if text in OTHER_NAMES or not close else close
        hint = close or f"This stage has {', '.join(here)}."
        raise HloError(f"HLO has no op {text!r}", hint=hint)

    def _matches(self, op: Instruction, field: str, text: str) -> bool:
        if field == "op":
            return op.opcode == text
        if any(_is_at(place, field, text) for place in self._lines.of(op.lineage).places):
            return True
        texts = {"name": op.name, "shape": self._facts.work(op).shape, "scope": f"/{'/'.join(scope_of(op))}/"}
        target = str(op.attributes.get("custom_call_target", ""))
        searched = [texts.get(field, "")] if field else [*texts.values(), op.opcode, target]
        return any(text in whole.lower() for whole in searched)

    def _found(self, op: Instruction, home: Computation, distance: int = 0, words: Sequence[_Word] = ()) -> FoundOp:
        work, sources = self._facts.work(op), self._lines.of(op.lineage).sources
        source = max(sources, key=lambda place: sum(_is_at(place, *word) for word in words), default="")
        where = home.name, "/".join(scope_of(op)), source
        operands = tuple(operand.name for operand in op.operands)
        cost, runs = (work.flops, work.bytes), self._facts.costs.frequency(op).exact
        found = FoundOp(op.name, op.opcode, work.shape, *where, operands, *cost, work.sentence, distance, sources, runs)
        extent = self._facts.extent.of(op)
        found.devices, found.is_shard = extent.devices, extent.is_shard or None
        return found


def _is_at(place: str, field: str, text: str) -> bool:
    if field not in ("", "line"):
        return False
    line = f":{text}" if field and text.isdigit() else text
    if _CELL.fullmatch(text):
        return place.startswith(f"{text}:")
    if text.startswith("cell:"):  # any cell
        place = _CELL.sub("cell", place)
    return place.lower().endswith(line) if _LINE.fullmatch(line) else text in place.lower()
