"""A kernel while it grows from its outputs toward its inputs, and the reads that it makes on the way."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from explorer.base.symbolic import Dim, Index, Var, estimate, linearise, product, variables
from explorer.compiler.plan import indexing
from explorer.compiler.plan.reductions import reduced_dimensions, reduced_dims
from explorer.compiler.plan.roles import cost
from explorer.compiler.plan.sizes import dims_of, squeezed, volume
from explorer.hlo.ir import Instruction
from explorer.hlo.ops import OPS

Kind = Literal["loop", "rows", "split", "hero"]


class ReadContext(NamedTuple):
    """A branch or an inner loop of one instruction. What is computed inside it cannot be used outside."""

    op: Instruction
    part: int = 0
    is_loop: bool = False


class Read(NamedTuple):
    """One place in a kernel's code that needs an element of an instruction."""

    at: Index
    loops: tuple[Var, ...]  # around that place, outermost first
    contexts: tuple[ReadContext, ...] = ()
    depth: int = 0  # how many ops that are not elementwise lie between it and an output

    def trips(self, may_hoist: bool) -> int:
        """About how often the element is computed."""
        used = frozenset().union(*map(variables, self.at))
        loops = self.loops
        if may_hoist and not self.contexts and used.issubset(loops):
            loops = loops[: max(map(loops.index, used), default=-1) + 1]
        return volume(extent(var) for var in loops)


def extent(var: Var) -> Dim:
    assert var.below is not None
    return var.below


def counters(dims: Sequence[Dim], name: str = "k") -> tuple[Var, ...]:
    return tuple(Var(f"{name}{d}", below=dim) for d, dim in enumerate(dims))


def coordinates(loops: Sequence[Var], dims: Sequence[Dim]) -> Index:
    """An index into `dims`, from one variable for each dimension that is not 1."""
    remaining = iter(loops)
    return tuple(0 if dim == 1 else next(remaining).expr for dim in dims)


@dataclass(eq=False)
class Group:
    position: float  # in the computation's order: that of its last instruction, unless it waits for another kernel
    dims: Index  # of its loops, without those of 1
    kind: Kind = "loop"
    outputs: list[Instruction] = field(default_factory=list)
    members: set[Instruction] = field(default_factory=set)
    heroes: list[Instruction] = field(default_factory=list)  # the reductions of "rows" and "split", or the one hero
    row_rank: int = 0  # for "rows": how many of the loops count rows
    reads: dict[Instruction, list[Read]] = field(default_factory=dict)  # of members and of inputs
    work: int = 0
    turns: bool = False  # whether it holds a large transpose
    name: str = ""

    def __post_init__(self) -> None:
        self.loops = counters(self.dims, "d")
        self._columns = {(d, extent(var)): var for d, var in enumerate(self.loops)}

    def columns(self, dims: Sequence[Dim]) -> tuple[Var, ...]:
        """The loops along a row. Equal ones are shared by all phases, so that one value can serve several."""
        first = self.row_rank if self.kind == "rows" else len(self.loops)
        keys = [(d, dim) for d, dim in enumerate(squeezed(dims), first)]
        return tuple(self._columns.setdefault(key, Var(f"c{key[0]}", below=key[1])) for key in keys)

    def row_rank_of(self, op: Instruction, read: Read) -> int | None:
        """How many loops count the rows, if this read is of the reduction's result for the row at hand."""
        rows, position = product(dims_of(op)), linearise(read.at, dims_of(op))
        for rank in range(len(self.dims) + 1):
            if product(self.dims[:rank]) == rows:
                own = linearise([var.expr for var in self.loops[:rank]], self.dims[:rank])
                return rank if position == own and not read.contexts else None
        return None

    def whole_read(self, dims: Index) -> Read | None:
        """The read that visits each element of an array once, if the kernel's loops can."""
        wide = squeezed(dims)
        if self.kind != "rows":
            return Read(coordinates(self.loops, dims), self.loops) if wide == self.dims else None
        if wide[: self.row_rank] != self.dims[: self.row_rank]:
            return None
        loops = (*self.loops[: self.row_rank], *self.columns(wide[self.row_rank :]))
        return Read(coordinates(loops, dims), loops)

    def is_whole(self, op: Instruction, reads: Sequence[Read]) -> bool:
        """Whether the only read is that one."""
        whole = self.whole_read(dims_of(op))
        return whole is not None and all(read.at == whole.at and not read.contexts for read in reads)

    def is_near(self, op: Instruction, reads: Sequence[Read], budget: int) -> bool:
        """Whether elementwise ops of so little cost make it from elements that the kernel reads anyway."""
        pending, places = [op], {(read.at, read.contexts) for read in reads}
        for x in pending:
            if x is not op and places <= {(read.at, read.contexts) for read in self.reads.get(x, ())}:
                continue
            if x.opcode == "broadcast" and volume(x.operands[0].dims) < max(2, volume(dims_of(op))):
                continue
            budget -= max(1, cost(x))
            if budget < 0 or OPS[x.opcode].category != "elementwise" or x.operands[0].dims != x.dims:
                return False
            pending += x.operands
        return True

    def reads_along_row(self, op: Instruction, read: Read) -> Iterator[tuple[Instruction, Read]]:
        """What a reduction reads as a phase of this kernel."""
        columns = self.columns(reduced_dims(op))
        at = indexing.interleave(read.at, coordinates(columns, reduced_dims(op)), reduced_dimensions(op))
        rows = self.loops[: self.row_rank] if self.kind == "rows" else self.loops
        inputs = len(op.operands) // 2
        # The partial results of a split reduction are made in a launch of their own.
        contexts = (ReadContext(self.heroes[0]),) if self.kind == "split" else ()
        for operand in op.operands[:inputs]:
            yield operand, Read(at, (*rows, *columns), contexts, read.depth + 1)
        for operand in op.operands[inputs:]:
            yield operand, Read((), rows, (), read.depth + 1)


def operand_reads(op: Instruction, read: Read) -> list[tuple[Instruction, Read]]:
    """What an elemental op reads to compute one element."""
    found: list[tuple[Instruction, Read]] = []
    opcode, operands, at = op.opcode, op.operands, read.at

    def need(operand: Instruction, index: Index, context: ReadContext | None = None, loops: Sequence[Var] = ()) -> None:
        contexts = (*read.contexts, context) if context else read.contexts
        found.append((operand, Read(index, (*read.loops, *loops), contexts, read.depth + 1)))

    def start(indices: Instruction, index: Index, limit: Dim) -> Dim:
        need(indices, index)
        return Var("start", below=limit + 1).expr

    inner = ReadContext(op, is_loop=True)
    if opcode in indexing.REARRANGEMENTS:
        need(operands[0], indexing.rearranged(op, at))
    elif opcode == "pad":
        need(operands[0], indexing.unpadded(op, at), ReadContext(op))
        need(operands[1], ())
    elif opcode == "concatenate":
        (d,) = op["dimensions"]
        offset: Dim = 0
        for k, operand in enumerate(operands):
            need(operand, indexing.replace(at, d, at[d] - offset), ReadContext(op, k))
            offset += operand.dims[d]
    elif opcode == "dynamic-slice":
        corner = indexing.slice_starts(operands[1:], operands[0].dims, op.dims, start)
        need(operands[0], tuple(first + i for first, i in zip(corner, at)))
    elif opcode == "gather":
        need(operands[0], indexing.gathered(op, at, start))
    elif opcode == "dot":
        loops = counters(indexing.contracted_dims(op))
        for operand, index in zip(operands, indexing.dot_operands(op, at, [var.expr for var in loops])):
            need(operand, index, inner, loops)
    elif opcode in ("reduce", "reduce-window"):
        loops = counters(reduced_dims(op) if opcode == "reduce" else [w.size for w in op["window"]])
        steps = [var.expr for var in loops]
        if opcode == "reduce":
            index = indexing.interleave(at, steps, reduced_dimensions(op))
        else:
            index = indexing.undilated(op["window"], indexing.window_position(op["window"], at, steps))
        for k in range(len(operands) // 2):
            need(operands[k], index, inner, loops)
            need(operands[k + len(operands) // 2], ())
    elif opcode == "bitcast-convert" and len(op.dims) != len(operands[0].dims):
        loops = counters(operands[0].dims[len(at) :])
        need(operands[0], (*at, *(var.expr for var in loops))[: len(operands[0].dims)], inner, loops)
    elif opcode != "get-dimension-size":
        return [(operand, read._replace(at=indexing.same_element(operand, at))) for operand in operands]
    # An operand of which nothing is read, such as an empty vector of indices, needs its place in the kernel too.
    taken = {operand for operand, _ in found}
    for operand in operands:
        if operand not in taken:
            need(operand, (0,) * len(operand.dims))
    return found


def repeats(op: Instruction, reads: Sequence[Read], may_hoist: bool) -> float:
    """How many times over the reads compute the whole array."""
    return sum(read.trips(may_hoist) for read in reads) / max(1, estimate(product(dims_of(op))))
