"""How wide a thread's accesses can be."""

from __future__ import annotations

from collections.abc import Callable, Collection

from explorer.base.symbolic import Dim, Var, variables
from explorer.base.symbolic.expr import terms_of
from explorer.compiler.gpu.grids import WIDEST_ACCESS
from explorer.compiler.plan.accesses import Place, borders, needs
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.sizes import or_large, volume
from explorer.hlo.ir import Instruction
from explorer.hlo.shapes import leaves


def streamed_bytes(fusion: Fusion) -> int:
    """The widest element among the largest arrays in memory. A type that lives only in registers does not count."""
    arrays = [leaf for op in (*fusion.body.parameters, *fusion.outputs) for leaf in leaves(op.shape)]
    largest = max(volume(array.dims) for array in arrays)
    return max(array.dtype.bytes for array in arrays if volume(array.dims) == largest)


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
    lanes = min(most, WIDEST_ACCESS // streamed_bytes(fusion), 8 if fusion.is_heavy(known) else 16)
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
