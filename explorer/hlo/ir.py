"""Modules, computations and instructions. They hash by identity, and nothing changes one once it is built."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, SupportsIndex

from explorer.base.dtypes import DType
from explorer.base.errors import HloError, Source, Span
from explorer.base.provenance import Lineage
from explorer.base.symbolic import Dim
from explorer.hlo.shapes import ArrayShape, Shape, leaves


class Text(str):
    """The value of an attribute that is not understood, as it was written."""

    __slots__ = ()


class Undefined(Text):
    """The value of an attribute that names a computation which the text lacks."""

    name: str
    hint: str


@dataclass(frozen=True, slots=True)
class WindowDimension:
    size: int
    stride: int = 1
    low: int = 0
    high: int = 0
    base_dilation: int = 1
    window_dilation: int = 1
    reversed: bool = False


@dataclass(frozen=True, slots=True)
class ConvolutionDimensions:
    """What `dim_labels` says: which dimension of each array plays which part."""

    input_batch: int
    input_feature: int
    input_spatial: tuple[int, ...]
    kernel_input: int
    kernel_output: int
    kernel_spatial: tuple[int, ...]
    output_batch: int
    output_feature: int
    output_spatial: tuple[int, ...]


@dataclass(slots=True, eq=False, repr=False)
class Instruction:
    """One op. `op["name"]` gives an attribute under XLA's name for it, or its default in the op table.

    Values are typed: int, float, bool, str for an enum or a quoted string, tuple[int, ...] for `{0,1}`, Computation,
    tuple[Computation, ...]. `slice` is a tuple of (start, limit, stride), `padding` one of (low, high, interior),
    `window` one of WindowDimension, `dim_labels` a ConvolutionDimensions. A parameter has `number`. A constant has
    `literal`: a NumPy array, nested tuples of them, or None where the text left the data out. Any other attribute is
    a Text. Instructions share their dicts of attributes.
    """

    name: str
    opcode: str
    shape: Shape
    operands: tuple[Instruction, ...]
    attributes: dict[str, Any]
    lineage: Lineage
    span: Span | None = None
    metadata: str = ""  # what stands in `metadata={...}`; metadata.py reads it

    @property
    def array(self) -> ArrayShape:
        assert isinstance(self.shape, ArrayShape), f"{self.name} is a tuple"
        return self.shape

    @property
    def dtype(self) -> DType:
        return self.array.dtype

    @property
    def dims(self) -> tuple[Dim, ...]:
        return self.array.dims

    @property
    def called(self) -> list[Computation]:
        """The computations that the attributes name."""
        found = []
        for value in self.attributes.values():
            if isinstance(value, Computation):
                found.append(value)
            elif type(value) is tuple and value and isinstance(value[0], Computation):
                found += value
        return found

    def __getitem__(self, attribute: str) -> Any:
        if attribute in self.attributes:
            return self.attributes[attribute]
        from explorer.hlo.ops import default_of  # the op table is built on these classes

        return default_of(self.opcode, attribute)

    def __repr__(self) -> str:
        return f"<{self.name} = {self.shape} {self.opcode}>"


@dataclass(slots=True, eq=False, repr=False)
class Computation:
    """Instructions in an order in which each follows its operands."""

    name: str
    instructions: list[Instruction]
    root: Instruction
    parameters: list[Instruction]  # by number
    attributes: dict[str, Any] = field(default_factory=dict)
    in_module: bool = False  # once it is, its name is settled

    def __repr__(self) -> str:
        return f"<computation {self.name}>"


@dataclass(slots=True, eq=False, repr=False)
class Module:
    """Computations in an order in which each follows those that it calls."""

    name: str
    computations: list[Computation]
    entry: Computation
    attributes: dict[str, Any] = field(default_factory=dict)
    problems: list[HloError] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # worth telling the user, but no fault
    choices: list[str] = field(default_factory=list)  # the names of the source's modules, if it has several
    choice: int = 0  # which of them this one is
    read_from: Path | None = None  # the file or the dump, so that nothing is saved over it
    lone_elements: tuple[float, ...] = ()  # of its StableHLO's arrays of one element, which HLO shows as scalars

    def __str__(self) -> str:
        from explorer.hlo.printer import module_lines  # the printer is built on these classes

        return "".join(f"{line}\n" for line, _ in module_lines(self))

    def __repr__(self) -> str:
        return f"<module {self.name}>"

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """Run-time sizes and their conditions hash each other in a circle, so a copy of those goes through text."""
        if all(isinstance(dim, int) for op in self.entry.parameters for leaf in leaves(op.shape) for dim in leaf.dims):
            return object.__reduce_ex__(self, protocol)
        names = ("problems", "notes", "choices", "choice", "read_from", "lone_elements")
        kept = {name: getattr(self, name) for name in names}
        return _from_text, (str(self),), (None, kept)


def _from_text(text: str) -> Module:
    from explorer.hlo.parser import parse  # the parser is built on these classes
    from explorer.hlo.verifier import verify

    verify(module := parse(Source(text)))  # which gives the sizes their conditions
    return module


def count_instructions(module: Module) -> int:
    return sum(len(computation.instructions) for computation in module.computations)
