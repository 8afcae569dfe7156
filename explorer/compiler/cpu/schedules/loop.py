"""Loop kernels, whose elements do not depend on each other."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from explorer.base.symbolic import Index, estimate, linearise, reshape_index, substitute
from explorer.compiler.cpu.tasks import STREAMED, registers_for_picks, share, spread
from explorer.compiler.loops.machine import Machine
from explorer.compiler.lower.kernel import KernelFunction, Nest, over
from explorer.compiler.lower.schedule import Schedule, takes
from explorer.compiler.plan.facts import Fusion
from explorer.compiler.plan.indexing import rearranged
from explorer.compiler.plan.roles import WITH_LOOPS
from explorer.compiler.plan.sizes import volume
from explorer.hlo.ir import Instruction

_LONG_CHAIN = 24  # in the units of `roles.cost`
_LONG_CODE = 160
_LONG_RUN = 512  # bytes
_MANY_ROWS = 64
_WITH_BRANCHES = {"pad", "concatenate", "gather", *WITH_LOOPS}
_MOST_SEAMS = 4  # each is one more copy of the kernel's code


@takes("loop")
def loop(fusion: Fusion, machine: Machine) -> Schedule:
    dims = fusion.merged(fusion.group.loops)
    # A long chain of arithmetic needs more of them in flight, unless its code is long already.
    registers = 4 if _LONG_CHAIN < fusion.group.work / max(1, volume(dims)) < _LONG_CODE else 2
    nest = spread(machine, dims, fusion.widest, registers_for_picks(fusion, machine) or registers, fusion.group.work)
    if joined := _with_rows_joined(fusion, machine, dims, nest.lanes):
        reason = f"its rows are too short to fill a vector, so each holds {joined.lanes // estimate(dims[-1])} of them"
        return _schedule(joined, reason)
    merged = f"; {len(fusion.dims)} loops became {len(dims)}" if len(dims) < len(fusion.dims) else ""
    reason = f"its elements do not depend on each other{merged}"
    seams, is_whole = fusion.seams(), nest.chunk is None or nest.split < len(nest.dims) - 1
    if 0 < len(seams) <= _MOST_SEAMS and is_whole and dims[-1] == fusion.dims[-1]:
        nest = replace(nest, seams=tuple(seams))
        reason += f"; the last loop is cut at {', '.join(map(str, seams))}, so that its lanes need no masks"
    if ahead := [op for op in fusion.body.instructions if _skips(op) and op in fusion.whole]:
        reason += "; it reads parts of rows, which the processor does not foresee, so later rows are fetched ahead"
    return _schedule(nest, reason, ahead)


def _schedule(nest: Nest, reason: str, ahead: Sequence[Instruction] = ()) -> Schedule:
    """`ahead` has the slices whose next row is fetched into the cache."""

    def visit(g: KernelFunction, index: Index) -> None:
        for op in ahead:
            x, at = op.operands[0], rearranged(op, reshape_index(index, nest.dims, op.dims))
            g.prefetch(x, linearise(at, x.dims) + x.dims[-1], op)
        g.write_outputs(index, nest.dims)

    return Schedule(f"loop: {nest.describe()}", reason, over(nest, visit))


def _with_rows_joined(fusion: Fusion, machine: Machine, dims: Index, lanes: int) -> Nest | None:
    """The last two loops as one, if every array is read in order, or once a row, or the same for all rows."""
    row, one = dims[-1] if len(dims) > 1 else None, machine.lanes(fusion.widest)
    lanes = max(lanes, machine.lanes(fusion.widest, 4))
    if not isinstance(row, int) or row % one == 0 or 2 * row > lanes or estimate(dims[-2]) < _MANY_ROWS:
        return None
    if row != fusion.dims[-1] or any(op.opcode in _WITH_BRANCHES for op in fusion.body.instructions):
        return None
    outer, inner = fusion.group.loops[-2:]
    for position in fusion.positions:
        steps = tuple(substitute(position, {var: var.expr + 1}) - position for var in (outer, inner))
        if steps not in ((row, 1), (1, 0), (0, 1), (0, 0)):
            return None
    rows = max(range(lanes // row // 2 + 1, lanes // row + 1), key=lambda count: count * row / -(-count * row // one))
    return share((*dims[:-2], dims[-2] * row), rows * row, fusion.group.work)


def _skips(op: Instruction) -> bool:
    """Whether it takes a long run, but at most half, of each row of a large array."""
    if op.opcode != "slice" or len(op.dims) < 2 or op.operands[0].opcode != "parameter" or op["slice"][-1][2] != 1:
        return False
    run, x = estimate(op.dims[-1]), op.operands[0]
    return run * op.dtype.bytes >= _LONG_RUN and 2 * run <= estimate(x.dims[-1]) and volume(x.dims) >= STREAMED
