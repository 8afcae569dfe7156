"""A dot or a convolution seen as a batch of matrix products: result[row, column] = sum of left * right over a depth."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from explorer.base.dtypes import DType
from explorer.base.symbolic import Dim, Index, Var, ceil_div, delinearise, estimate, linearise, product, variables
from explorer.base.symbolic.expr import terms_of
from explorer.compiler.plan import indexing
from explorer.compiler.plan.reductions import product_dtype
from explorer.compiler.plan.sizes import volume
from explorer.hlo.ir import Instruction


class BorderCheck(NamedTuple):
    """The element is zero unless `position` is that of one of `size` elements, set `dilation` apart."""

    position: Dim
    size: Dim
    dilation: int


class GuardedIndex(NamedTuple):
    at: Index
    guards: Sequence[BorderCheck] = ()


class Padded(NamedTuple):
    """A copy of an operand in the scratch, with zeros around it."""

    dims: Index
    corner: tuple[int, ...]


@dataclass(frozen=True)
class Factor:
    operand: Instruction
    free: tuple[int, ...]  # the dimensions of the result that only this factor depends on
    place: Callable[[Index, Index], GuardedIndex]  # from an index into the result and one into the depth
    padded: Padded | None = None  # what `place` then leads into

    @property
    def source(self) -> Instruction:
        """What stands behind the free ops that were fused into the operand."""
        operand = self.operand
        while operand.opcode in indexing.REARRANGEMENTS or operand.opcode == "convert":
            operand = operand.operands[0]
        return operand

    def is_stored_as(self, dtype: DType) -> bool:
        """Whether the operand has this type, and nothing converts it on the way from its source."""
        operand = self.operand
        while operand.opcode in indexing.REARRANGEMENTS:
            operand = operand.operands[0]
        return operand is self.source and operand.dtype is dtype

    def offset(self, at: Index) -> Dim:
        """Into the array in memory."""
        if self.padded:
            return linearise(at, self.padded.dims)
        operand, source = self.operand, self.source
        while operand is not source:
            at = at if operand.opcode == "convert" else indexing.rearranged(operand, at)
            operand = operand.operands[0]
        return linearise(at, operand.dims)


class StridedRun(NamedTuple):
    """The last dimensions of an axis, as far as a factor's elements lie along them at one stride."""

    dimensions: int
    stride: int | None

    @property
    def is_dense(self) -> bool:
        return self.stride in (0, 1)


@dataclass(frozen=True)
class DotAxis:
    """Some dimensions, as a sequence of runs. Vectors lie along a run, and never span two."""

    dims: Index
    in_run: int  # how many of the dimensions make one run
    lanes: int = 1

    @property
    def runs(self) -> Dim:
        return product(self.dims[: len(self.dims) - self.in_run])

    @property
    def run(self) -> Dim:
        return product(self.dims[len(self.dims) - self.in_run :])

    @property
    def slots(self) -> Dim:
        """How many vectors cover it."""
        return self.runs * ceil_div(self.run, self.lanes)

    def locate(self, slot: Dim) -> tuple[Dim, Dim]:
        """The run that a vector lies in, and where in it the vector starts."""
        run, vector = delinearise(slot, (self.runs, ceil_div(self.run, self.lanes)))
        return run, vector * self.lanes

    def index(self, run: Dim, position: Dim) -> Index:
        outer = len(self.dims) - self.in_run
        return *delinearise(run, self.dims[:outer]), *delinearise(position, self.dims[outer:])


@dataclass(frozen=True)
class Contraction:
    op: Instruction
    dims: Index  # of the result; a convolution has more of them than its op, for groups and phases
    batch: tuple[int, ...]
    depth: Index
    left: Factor
    right: Factor
    # Where `dims` overhang the op's result: from an index into them to one into that.
    result: Callable[[Index], GuardedIndex] | None = None
    # Where the depth overhangs: from the same two indices as a factor's place, what a step of any use satisfies.
    useful: Callable[[Index, Index], Sequence[BorderCheck]] = lambda index, step: ()

    @property
    def dtype(self) -> DType:
        return product_dtype(self.op)

    @property
    def batches(self) -> Dim:
        return product(self.dims[d] for d in self.batch)

    @property
    def rows(self) -> Dim:
        return product(self.extents(self.left))

    @property
    def columns(self) -> Dim:
        return product(self.extents(self.right))

    @property
    def work(self) -> int:
        return volume((*self.dims, *self.depth))

    def extents(self, factor: Factor) -> Index:
        return tuple(self.dims[d] for d in factor.free)

    def swapped(self) -> Contraction:
        return replace(self, left=self.right, right=self.left)

    def oriented(self) -> Contraction:
        """With the columns along the result's last dimension, if a factor has that to itself."""
        last = max((d for d, size in enumerate(self.dims) if size != 1), default=-1)
        return self.swapped() if last in self.left.free else self

    def index(self, batch: Dim, row: Index = (), column: Index = ()) -> Index:
        """Into the result. A factor is read without the other's coordinates."""
        in_batch = delinearise(batch, [self.dims[d] for d in self.batch])
        given = dict([*zip(self.batch, in_batch), *zip(self.left.free, row), *zip(self.right.free, column)])
        return tuple(given.get(d, 0) for d in range(len(self.dims)))

    def index_for(self, factor: Factor, batch: Dim, position: Dim) -> Index:
        """For reading a factor at one of its rows or columns."""
        own = delinearise(position, self.extents(factor))
        return self.index(batch, row=own) if factor is self.left else self.index(batch, column=own)

    def is_plain(self, factor: Factor) -> bool:
        """Whether reading an element takes no more than a load: no test for a border, and no conversion."""
        index, step = ([Var(f"i{d}", below=n).expr for d, n in enumerate(dims)] for dims in (self.dims, self.depth))
        is_as_stored = bool(factor.padded) or factor.is_stored_as(self.dtype)
        return is_as_stored and not factor.place(tuple(index), tuple(step)).guards

    def lies_along_depth(self, factor: Factor, lanes: int) -> bool:
        free, deep = self.free_run(factor, lanes), self.depth_run(factor, lanes)
        if deep.is_dense and free.is_dense:
            lengths = DotAxis(self.depth, deep.dimensions).run, DotAxis(self.extents(factor), free.dimensions).run
            return estimate(lengths[0]) > estimate(lengths[1])
        return deep.is_dense

    def free_run(self, factor: Factor, lanes: int) -> StridedRun:
        def place(own: Index) -> GuardedIndex:
            given = dict(zip(factor.free, own))
            return factor.place(tuple(given.get(d, 0) for d in range(len(self.dims))), (0,) * len(self.depth))

        # A run lies in one piece in the result too.
        others = [d for d, size in enumerate(self.dims) if size != 1 and d not in factor.free]
        in_a_row = [d for d in factor.free if not any(d < other < factor.free[-1] for other in others)]
        return _longest_run(factor, self.extents(factor), place, lanes, len(in_a_row))

    def depth_run(self, factor: Factor, lanes: int) -> StridedRun:
        return _longest_run(factor, self.depth, partial(factor.place, (0,) * len(self.dims)), lanes, len(self.depth))


def stride_of(offset: Dim, var: Var) -> Dim | None:
    """By how much the offset grows with each step of the variable, if always by the same."""
    stride: Dim = 0
    for monomial, coefficient in terms_of(offset):
        involved = [atom for atom in monomial if var in atom.variables]
        if involved == [var]:
            stride += coefficient * product(atom.expr for atom in monomial if atom is not var)
        elif involved:
            return None
    return stride


def _longest_run(
    factor: Factor, dims: Sequence[Dim], place: Callable[[Index], GuardedIndex], lanes: int, most: int
) -> StridedRun:
    shortest = next((count for count in range(1, len(dims) + 1) if dims[-count] != 1), len(dims))
    for count in range(max(most, shortest), shortest - 1, -1):
        axis, is_last = DotAxis(tuple(dims), count), count == shortest
        if is_last and lanes > 1 and axis.run % lanes == 0:  # a fused reshape may leave only each vector in one piece
            step = Var("lane", below=lanes)
            position = Var("vector", below=axis.run // lanes).expr * lanes + step.expr
        else:
            step = Var("step", below=axis.run)
            position = step.expr
        at, guards = place(axis.index(0, position))
        stride = stride_of(factor.offset(at), step)
        if is_last or (stride == 1 and not any(step in variables(guard.position) for guard in guards)):
            return StridedRun(count, stride if isinstance(stride, int) else None)
    raise AssertionError("the last dimension alone is always a run")
