"""One structured SSA form for kernels and for the host program.

Lowering writes the body of a vector loop for one lane, as it writes that of a thread loop for one thread. The
vectoriser then gives the values their lanes.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol, TypeAlias

import numpy as np

from explorer.base.dtypes import Array, DType
from explorer.base.provenance import Lineage
from explorer.base.symbolic import Dim, Var

POINTER = DType("pointer", "opaque", 64, np.dtype(np.uint64))
Operand: TypeAlias = "Value | bool | int | float"
LoopKind = Literal["serial", "unrolled", "vector", "task", "block", "thread"]
Space = Literal["global", "stack", "shared", "constant"]


class Type(NamedTuple):
    dtype: DType
    lanes: int = 1

    def __str__(self) -> str:
        return f"{self.dtype}x{self.lanes}" if self.lanes > 1 else str(self.dtype)


class PrimBuilder(Protocol):
    """As much of the builder as a value's operators need."""

    def prim(self, op: str, *operands: Operand) -> Value: ...


@dataclass(slots=True, eq=False, repr=False)
class Block:
    builder: PrimBuilder
    depth: int
    nodes: list[Node] = field(default_factory=list)
    yields: list[Value] = field(default_factory=list)
    is_open: bool = True  # while it is, the builder may still use its values


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """The builder fills in where a node stands and which instruction it was made for."""

    args: tuple[Value, ...] = field(init=False, default=())
    block: Block = field(init=False)
    lineage: Lineage | None = field(init=False, default=None)
    name: str = field(init=False, default="")

    @property
    def blocks(self) -> tuple[Block, ...]:
        return ()


@dataclass(slots=True, eq=False, repr=False)
class Value(Node):
    """A node with a result. Operators build Prims; `==` stays identity, so write `b.prim("eq", x, y)`."""

    type: Type

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    def _prim(self, op: str, *operands: Operand) -> Value:
        return self.block.builder.prim(op, *operands)

    def __add__(self, other: Operand) -> Value:
        return self._prim("add", self, other)

    def __radd__(self, other: Operand) -> Value:
        return self._prim("add", self, other)

    def __sub__(self, other: Operand) -> Value:
        return self._prim("sub", self, other)

    def __rsub__(self, other: Operand) -> Value:
        return self._prim("sub", other, self)

    def __mul__(self, other: Operand) -> Value:
        return self._prim("mul", self, other)

    def __rmul__(self, other: Operand) -> Value:
        return self._prim("mul", self, other)

    def __truediv__(self, other: Operand) -> Value:
        return self._prim("div", self, other)

    def __rtruediv__(self, other: Operand) -> Value:
        return self._prim("div", other, self)

    def __neg__(self) -> Value:
        return self._prim("neg", self)

    def __abs__(self) -> Value:
        return self._prim("abs", self)

    def __invert__(self) -> Value:
        return self._prim("not", self)

    def __and__(self, other: Operand) -> Value:
        return self._prim("and", self, other)

    def __or__(self, other: Operand) -> Value:
        return self._prim("or", self, other)

    def __xor__(self, other: Operand) -> Value:
        return self._prim("xor", self, other)

    def __lshift__(self, other: Operand) -> Value:
        return self._prim("shl", self, other)

    def __rshift__(self, other: Operand) -> Value:
        return self._prim("shr", self, other)

    def __lt__(self, other: Operand) -> Value:
        return self._prim("lt", self, other)

    def __le__(self, other: Operand) -> Value:
        return self._prim("le", self, other)

    def __gt__(self, other: Operand) -> Value:
        return self._prim("gt", self, other)

    def __ge__(self, other: Operand) -> Value:
        return self._prim("ge", self, other)


@dataclass(slots=True, eq=False, repr=False)
class Const(Value):
    """One NumPy scalar for all lanes, or an array with one for each."""

    value: Array


@dataclass(slots=True, eq=False, repr=False)
class Variable(Value):
    """A value that a function or a control node defines: a size, a loop's counter, a carried value, a result."""


@dataclass(slots=True, eq=False, repr=False)
class Index(Value):
    """An integer expression. `args` are the values of `variables`, in that order."""

    expr: Dim
    variables: tuple[Var, ...]


@dataclass(slots=True, eq=False, repr=False)
class Prim(Value):
    """A pure operation from the table in `prims.py`."""

    op: str


@dataclass(slots=True, eq=False, repr=False)
class Permute(Value):
    """Lanes picked from the one or two arguments, laid end to end. Of a scalar it makes a splat."""

    picks: tuple[int, ...]


@dataclass(slots=True, eq=False, repr=False)
class Combine(Value):
    """The lanes of a vector made one value by a Prim, or by "first"."""

    op: str


@dataclass(slots=True, eq=False, repr=False)
class Shuffle(Value):
    """The argument as the lane `distance` away, by exclusive or, has it: in a vector loop, or else in the warp."""

    distance: int


@dataclass(slots=True, eq=False, repr=False)
class Buffer(Value):
    """A pointer to elements. As it stands, a function's parameter; with arguments, a view at a byte offset."""

    element: DType
    alignment: int
    readonly: bool = False
    space: Space = "global"


@dataclass(slots=True, eq=False, repr=False)
class Alloc(Buffer):
    """Memory of the function's own. In a vector loop, each lane has its own."""

    count: int = 0
    data: Array | None = None


@dataclass(slots=True, eq=False, repr=False)
class Load(Value):
    """args: buffer, offset in elements, and perhaps a mask. A scalar offset with lanes reads neighbours."""

    volatile: bool = False


@dataclass(slots=True, eq=False, repr=False)
class Store(Node):
    """args: buffer, offset, value, and perhaps a mask."""


@dataclass(slots=True, eq=False, repr=False)
class Atomic(Value):
    """args: buffer, offset, value; for "swap_if" the expected value and then the new one. Gives the old content."""

    op: str


@dataclass(slots=True, eq=False, repr=False)
class Prefetch(Node):
    """args: buffer, offset. A hint that the element will be needed. It may lie outside the buffer."""


@dataclass(slots=True, eq=False, repr=False)
class Barrier(Node):
    """All threads of a block meet."""


@dataclass(slots=True, eq=False, repr=False)
class Control(Node):
    results: list[Variable] = field(init=False, default_factory=list)


@dataclass(slots=True, eq=False, repr=False)
class For(Control):
    """args: the extent, then the first values of what is carried. It counts up from 0 by 1.

    The steps of a vector, task, block or thread loop run side by side, so they carry nothing. A vector loop may
    yield values that all its lanes agree on.
    """

    kind: LoopKind
    var: Var
    counter: Variable
    carried: list[Variable]
    body: Block

    @property
    def extent(self) -> Dim:
        assert self.var.below is not None
        return self.var.below

    @property
    def blocks(self) -> tuple[Block, ...]:
        return (self.body,)


@dataclass(slots=True, eq=False, repr=False)
class While(Control):
    """args: the first values of what is carried. `test` yields whether `body` runs once more."""

    carried: list[Variable]
    test: Block
    body: Block

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.test, self.body


@dataclass(slots=True, eq=False, repr=False)
class If(Control):
    """args: the condition. Only the side that is taken touches memory."""

    then: Block
    otherwise: Block

    @property
    def blocks(self) -> tuple[Block, ...]:
        return self.then, self.otherwise


@dataclass(slots=True, eq=False, repr=False)
class Call(Control):
    """A call of a symbol outside the program or, where `callee` is None, of the pointer in the first argument."""

    callee: str | None


@dataclass(slots=True, eq=False, repr=False)
class Launch(Node):
    """args: how many tasks or blocks, then the function's arguments. It ends when all of them have."""

    function: Function


@dataclass(slots=True, eq=False, repr=False)
class Function:
    name: str
    parameters: list[Value]
    body: Block
    index_dtype: DType
    lineage: Lineage | None
    sizes: dict[Var, Value]  # the parameters that are run-time sizes

    def extent(self, *kinds: LoopKind) -> Dim | None:
        """The extent of the function's one task, block or thread loop."""
        return next((n.extent for n in walk(self.body) if isinstance(n, For) and n.kind in kinds), None)


def walk(block: Block) -> Iterator[Node]:
    """All nodes, each before those inside it."""
    for node in block.nodes:
        yield node
        for inner in node.blocks:
            yield from walk(inner)
