"""How a nest of loops is cut into lanes and into tasks or blocks."""

from __future__ import annotations

from dataclasses import dataclass

from explorer.base.dtypes import DType
from explorer.base.symbolic import Dim, Index, ceil_div, estimate, product
from explorer.base.units import counted
from explorer.compiler.loops.machine import Machine
from explorer.compiler.plan.sizes import elements

# In the units of `roles.cost`, for one element. No choice here may depend on the number of cores: the order of a
# sum would then depend on it too.
TASK_WORK = 1 << 17  # about ten microseconds, well above what handing a task over takes
_MOST_TASKS = 128
BLOCK = 256  # threads
_WIDEST_GPU_ACCESS = 16  # bytes


@dataclass(frozen=True, slots=True)
class Nest:
    """Loops over `dims`, the last of them `lanes` at a time.

    A part of it takes one coordinate of each dimension before `split`, and `chunk` coordinates of that one.
    """

    dims: Index
    lanes: int = 1
    split: int = 0
    chunk: int | None = None
    seams: tuple[int, ...] = ()  # where the last loop ends and another begins, so that a branch is the same in each
    is_unrolled: bool = False  # for a short row, inside a loop whose lanes run across the rows
    bundle: int = 1  # vectors that are folded among themselves before they meet a reduction's total

    @property
    def chunks(self) -> Dim:
        return 1 if self.chunk is None else ceil_div(self.dims[self.split], self.chunk)

    @property
    def parts(self) -> Dim:
        return product(self.dims[: self.split]) * self.chunks

    @property
    def blocks(self) -> Dim:
        """On a GPU, where each thread takes `lanes` elements."""
        return ceil_div(product(self.dims) // self.lanes, BLOCK)

    def describe(self, machine: Machine) -> str:
        if machine.is_gpu:
            return f"{counted(self.blocks, 'block')} of {BLOCK} threads, {counted(self.lanes, 'element')} a thread"
        return f"{counted(self.parts, 'task')}, {counted(self.lanes, 'lane')}"


def lanes_for(machine: Machine, dims: Index, dtype: DType, registers: int = 1) -> int:
    """Several registers side by side hide the latency of each."""
    if not dims:
        return 1
    if not machine.is_gpu:
        return machine.lanes(dtype, registers)
    lanes = min(8, _WIDEST_GPU_ACCESS // dtype.bytes)
    while lanes > 1 and dims[-1] % lanes != 0:
        lanes //= 2
    return lanes


def cut(dims: Index, lanes: int, part_size: int) -> Nest:
    """A nest whose parts have about `part_size` elements."""
    dims = dims or (1,)
    if elements(dims) < 2 * part_size and isinstance(product(dims), int):
        return Nest(dims, lanes)
    split = next(d for d in range(len(dims)) if elements(dims[d + 1 :]) <= part_size)
    size, chunk = estimate(dims[split]), part_size // max(1, elements(dims[split + 1 :]))
    if isinstance(dims[split], int):
        chunk = -(-size // -(-size // chunk))  # as many chunks, but even ones
    return Nest(dims, lanes, split, -(-chunk // lanes) * lanes if split == len(dims) - 1 else chunk)


def share(machine: Machine, dims: Index, lanes: int, work: int) -> Nest:
    """A nest of independent elements that take `work` in all, shared out among the cores."""
    if machine.is_gpu:
        return Nest(dims or (1,), lanes)
    tasks = min(_MOST_TASKS, max(1, work // TASK_WORK))
    part_size = elements(dims) // tasks
    if not isinstance(product(dims), int):
        part_size = TASK_WORK * elements(dims) // max(1, work)
    return cut(dims, lanes, max(1, part_size))
