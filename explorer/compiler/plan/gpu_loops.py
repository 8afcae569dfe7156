"""How many elements a GPU thread takes, and how wide its accesses are."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass

from explorer.base.symbolic import Dim, Var, ceil_div, delinearise, product, variables
from explorer.base.symbolic.expr import terms_of
from explorer.base.units import counted
from explorer.compiler.plan.accesses import Place, borders, needs, results_at
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.indexing import replace
from explorer.compiler.plan.nests import BLOCK, Nest
from explorer.compiler.plan.roles import cost
from explorer.compiler.plan.schedule import Schedule
from explorer.compiler.plan.sizes import elements, power_of_two_above
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import leaves

WIDEST_ACCESS = 16  # bytes
SECTOR = 32  # bytes: what the memory system moves at the least
MULTIPROCESSORS = 128  # about what a large GPU has
BUSY = MULTIPROCESSORS * BLOCK  # threads; with fewer, more threads gain more than wider accesses do
_LARGE = 1 << 24  # what a run-time size is taken to be, since only a large one makes the choice matter
_HEAVY = 100  # in the units of `cost`: arithmetic then hides the wait for memory
_MOST_STEPS = 4
_MOST_SIDE_BY_SIDE = 8


@dataclass(frozen=True, slots=True)
class Grid(Nest):
    """A thread takes `steps` vectors, a block's width apart. What fills no vector is taken one by one."""

    threads: int = BLOCK
    steps: int = 1

    @property
    def blocks(self) -> Dim:
        return ceil_div(product(self.dims), self.threads * self.steps * self.lanes)

    @property
    def launch(self) -> str:
        taken = (
            counted(self.steps, "element") if self.lanes == 1 else f"{counted(self.steps, 'vector')} of {self.lanes}"
        )
        return f"{launch_size(self.blocks, self.threads)}, {taken} a thread"


@dataclass(kw_only=True)
class GpuLoopSchedule(Schedule):
    grid: Grid


@dataclass(kw_only=True)
class SideBySideSchedule(GpuLoopSchedule):
    """A concatenation. The grid is over one operand."""


def launch_size(blocks: Dim, threads: int) -> str:
    return f"{counted(blocks, 'block')} of {counted(threads, 'thread')}"


def or_large(size: Dim) -> int:
    return size if isinstance(size, int) else _LARGE


def is_heavy(fusion: Fusion, apart_from: Collection[Instruction] = ()) -> bool:
    steps = (op for op in fusion.body.instructions if op.operands and op not in apart_from)
    return sum(map(cost, steps)) > _HEAVY


def streamed_bytes(fusion: Fusion) -> int:
    """The widest element among the largest arrays in memory. A type that lives only in registers does not count."""
    arrays = [leaf for op in (*fusion.body.parameters, *fusion.outputs) for leaf in leaves(op.shape)]
    largest = max(elements(array.dims) for array in arrays)
    return max(array.dtype.bytes for array in arrays if elements(array.dims) == largest)


def vector_lanes(
    fusion: Fusion,
    length: Dim,
    roots: Callable[[Dim], list[Place]],
    most: int,
    known: Collection[Instruction] = (),
    may_branch: bool = False,
) -> tuple[int, str]:
    """The most neighbours along `length` for which each access is one aligned instruction, and why no more.

    With `may_branch`, the kernel can take a border that falls between two vectors.
    """
    lanes = min(most, WIDEST_ACCESS // streamed_bytes(fusion), 8 if is_heavy(fusion, known) else 16)
    if any(leaf.dtype.is_complex for op in fusion.body.instructions for leaf in leaves(op.shape)):
        return 1, "complex numbers are pairs already"
    why = ""
    while lanes > 1:
        if or_large(length) >= lanes:
            vector, lane = Var("vector", below=length // lanes), Var("lane", below=lanes)
            graph = needs(roots(vector.expr * lanes + lane.expr), known)
            obstacles = (_obstacle(place, reads, lane, lanes, fusion, may_branch) for place, reads in graph.items())
            if not (obstacle := next(filter(None, obstacles), "")):
                break
            why = obstacle
        lanes //= 2
    return max(1, lanes), why


def _obstacle(place: Place, reads: list[Place], lane: Var, lanes: int, fusion: Fusion, may_branch: bool) -> str:
    op = place.op
    if any(lane in variables(border // lanes if may_branch else border) for border in borders(place)):
        return f"{op.name} would branch inside a vector"
    if op.opcode == "gather" and any(read.op is op.operands[1] and read.varies_with(lane) for read in reads):
        return f"{op.name} reads each element from a place of its own"
    if not (op.opcode == "parameter" or op in fusion.outputs) or lane not in variables(offset := place.offset):
        return ""
    if any(leaf.dtype.bytes * lanes > WIDEST_ACCESS for leaf in leaves(op.shape)):
        return f"more of {op.name} would not fit one access"
    for start in (offset - lane.expr, offset + lane.expr + 1):  # forwards, or backwards from a vector's end
        if lane not in variables(start) and all(coefficient % lanes == 0 for _, coefficient in terms_of(start)):
            return ""
    return f"a wider access to {op.name} would not be contiguous and aligned"


def schedule_loop(fusion: Fusion, block: int | None) -> GpuLoopSchedule:
    grid, why = _grid(fusion, product(fusion.dims), lambda position: results_at(fusion.outputs, position), block)
    return GpuLoopSchedule(
        summary=f"loop: {grid.launch}", reason=f"its elements do not depend on each other; {why}", grid=grid
    )


def side_by_side(op: Instruction, position: Dim) -> list[tuple[Place, Place]]:
    """One element of each operand of a concatenation, with its place in the result."""
    (d,), dims = op["dimensions"], op.operands[0].dims
    at = delinearise(position, dims)
    return [(Place(x, at), Place(op, replace(at, d, at[d] + k * dims[d]))) for k, x in enumerate(op.operands)]


def schedule_concatenate(fusion: Fusion, block: int | None) -> SideBySideSchedule | None:
    """For a few operands of one shape."""
    op = fusion.heroes[0]
    if len(op.operands) > _MOST_SIDE_BY_SIDE or any(x.dims != op.operands[0].dims for x in op.operands):
        return None

    def roots(position: Dim) -> list[Place]:
        return [place for pair in side_by_side(op, position) for place in pair]

    grid, why = _grid(fusion, product(op.operands[0].dims), roots, block, known=[op])
    return SideBySideSchedule(
        summary=f"concatenate: {grid.launch} of each operand",
        reason=f"the operands have one shape, so a thread makes a part of each and reads once what they share; {why}",
        grid=grid,
    )


def _grid(
    fusion: Fusion,
    total: Dim,
    roots: Callable[[Dim], list[Place]],
    block: int | None,
    known: Collection[Instruction] = (),
) -> tuple[Grid, str]:
    """With the reason for it."""
    size = or_large(total)
    most = power_of_two_above(size // BUSY + 1) // 2 or 1  # elements a thread
    if most == 1:
        threads = block or min(BLOCK, max(64, power_of_two_above(size // MULTIPROCESSORS)))
        return Grid((total,), threads=threads), "they are few, so each gets a thread"
    lanes, obstacle = vector_lanes(fusion, total, roots, most, known, may_branch=True)
    access = lanes * streamed_bytes(fusion)
    steps = 1 if is_heavy(fusion) else max(1, min(_MOST_STEPS, WIDEST_ACCESS // access, most // lanes))
    why = f"a thread moves {8 * access} bits at once"
    if obstacle or access < WIDEST_ACCESS:
        why += f", since {obstacle or 'more would leave the GPU short of threads or of registers'}"
    return Grid((total,), lanes, threads=block or BLOCK, steps=steps), why
