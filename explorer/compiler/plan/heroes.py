"""The heroes: ops that shape a kernel of their own, and what each lets fusion do."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

from explorer.base.symbolic import product
from explorer.compiler.plan import indexing
from explorer.compiler.plan.sizes import volume
from explorer.hlo.ir import Instruction

# Up to these, a dot is a few more instructions in the kernel that reads it.
_SHALLOW = 4
_TINY = 512  # products

_SHORTEST_SCAN = 3  # below this, each element may as well fold its own window
_FEW_READS = 3  # of each element, on average: computing it that often still beats a trip through memory
_MOST_SIDE_BY_SIDE = 4


class Access(Enum):
    """How a hero reads an operand, which decides what may be fused into it."""

    ONCE = auto()  # each element once: any elemental op
    MANY = auto()  # over and over: only ops that cost nothing
    IN_PLACE = auto()  # none, since its buffer is that of the result; such operands come first, in order


class Hero(NamedTuple):
    access: Callable[[Instruction, int], Access]  # to the operand of that number
    applies: Callable[[Instruction], bool] = lambda op: True  # where it does not, the op is elemental
    has_epilogue: bool = False  # elementwise ops that follow may run in its kernel
    ends_elemental: bool = False  # its last launch can give any element, so a slice or the like may follow too


def is_interleaved(op: Instruction) -> bool:
    """Whether it is a concatenation of a few blocks of one shape, which are then made together."""
    if op.opcode != "concatenate" or len(op.operands) > _MOST_SIDE_BY_SIDE:
        return False
    return all(x.dims == op.operands[0].dims for x in op.operands)


def scan_axis(op: Instruction) -> int | None:
    """A reduce-window whose windows all reach back to the start of one axis, or on to its end, is a running fold."""
    windows = op["window"]
    wide = [d for d, w in enumerate(windows) if (w.size, w.low, w.high) != (1, 0, 0)]
    if len(wide) != 1 or any((w.stride, w.base_dilation, w.window_dilation) != (1, 1, 1) for w in windows):
        return None
    w, length = windows[wide[0]], op.operands[0].dims[wide[0]]
    is_scan = isinstance(length, int) and _SHORTEST_SCAN <= length <= w.size and {w.low, w.high} == {0, w.size - 1}
    return wide[0] if is_scan else None


def window_reads(op: Instruction) -> int:
    """How many elements the windows of a select-and-scatter look at."""
    return volume(op.operands[1].dims) * volume(w.size for w in op["window"])


def _is_worth_a_kernel(op: Instruction) -> bool:
    depth = indexing.contracted_dims(op)
    return volume(depth) > _SHALLOW and volume((*op.dims, *depth)) > _TINY


def _scatter_access(op: Instruction, k: int) -> Access:
    arrays = len(op.operands) // 2
    if k < arrays:
        return Access.IN_PLACE
    window = product(op.operands[-1].dims[d] for d in op["update_window_dims"])
    return Access.MANY if k == arrays and window != 1 else Access.ONCE


def _selection_access(op: Instruction, k: int) -> Access:
    return Access.MANY if k == 0 and window_reads(op) > _FEW_READS * volume(op.dims) else Access.ONCE


HEROES = {
    "cholesky": Hero(lambda op, k: Access.MANY),
    "concatenate": Hero(lambda op, k: Access.ONCE),
    "convolution": Hero(lambda op, k: Access.MANY, has_epilogue=True),
    "dot": Hero(lambda op, k: Access.MANY, _is_worth_a_kernel, has_epilogue=True),
    "dynamic-update-slice": Hero(lambda op, k: Access.ONCE if k else Access.IN_PLACE),
    "reduce-window": Hero(lambda op, k: Access.ONCE, lambda op: scan_axis(op) is not None, has_epilogue=True),
    "scatter": Hero(_scatter_access),
    "select-and-scatter": Hero(_selection_access, has_epilogue=True, ends_elemental=True),
    "sort": Hero(lambda op, k: Access.MANY),
    "topk": Hero(lambda op, k: Access.MANY),
    "triangular-solve": Hero(lambda op, k: Access.ONCE if k else Access.MANY),
}


def hero_of(op: Instruction) -> Hero | None:
    hero = HEROES.get(op.opcode)
    return hero if hero and hero.applies(op) else None
