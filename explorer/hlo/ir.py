"""Modules, computations and instructions, and their text as XLA reads it.

They hash by identity, and nothing changes one once it is built.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from explorer.base.dtypes import DType
from explorer.base.errors import HloError, Span
from explorer.base.provenance import Lineage
from explorer.base.symbolic import Dim
from explorer.hlo.attributes import Text, name_text
from explorer.hlo.literals import literal_text
from explorer.hlo.ops import default_of, kind_of
from explorer.hlo.shape_syntax import shape_text
from explorer.hlo.shapes import ArrayShape, Shape

TABLES = ("FileNames", "FunctionNames", "FileLocations", "StackFrames")
"""A module keeps these among its attributes, each as a dict from a row's number to its text."""
_OF_TABLE = re.compile(rf"(?:{'|'.join(TABLES)})$|[0-9]+ ")
_BARE_ZERO = re.compile(r"[\s({,]-0(?![\w.])")
_POINTED_ZERO = re.compile(r"-0\.0(?![0-9])")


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


@dataclass(frozen=True)
class PassedArguments:
    """What JAX told of the call that it made a module for, and HLO does not show."""

    positions: list[int | None]  # for each parameter, that of the argument which holds it. None for a keyword
    counts_static: bool  # the positions are those that `jax.jit` takes. A Lowered has forgotten its static arguments
    donated: list[int]  # parameters, also those that no result fits


@dataclass(slots=True, eq=False, repr=False)
class Module:
    """A parsed HLO module. `str(module)` gives text that XLA reads."""

    name: str
    computations: list[Computation]  # each follows those that it calls
    entry: Computation
    attributes: dict[str, Any] = field(default_factory=dict)
    problems: list[HloError] = field(default_factory=list)
    """Faults that let the module open, but not compile."""
    notes: list[str] = field(default_factory=list)  # worth telling the user, but no fault
    choices: list[str] = field(default_factory=list)
    """The names of the source's modules, if it has several."""
    choice: int = 0  # which of them this one is
    read_from: Path | None = None  # the file or the dump, so that nothing is saved over it
    lone_elements: tuple[float, ...] = ()  # of its StableHLO's arrays of one element, which HLO shows as scalars
    buffer_assignment: str = ""  # XLA's, as it dumps one, if the module came from a proto that has it
    # By the file names of its stacks. Each is noted when it is first shown, since the cell may run again.
    cell_numbers: dict[str, int | None] = field(default_factory=dict)
    # HLO does not show them. Where JAX told us: their names, by their positions among the function's arrays.
    weak_arguments: Mapping[int, str] | None = None
    passed: PassedArguments | None = None
    callbacks: Sequence[Callable[..., Any]] = ()  # the Python that it calls, which only a function's own module has
    meshes: Sequence[Mapping[str, int]] = ()  # the sizes of their axes, where JAX told us. The text may name none
    device_ids: Sequence[int] = ()  # JAX's id of each partition's device, where it told us

    @property
    def instructions(self) -> list[Instruction]:
        """Of all its computations."""
        return [op for each in self.computations for op in each.instructions]

    def homes(self) -> dict[Instruction, Computation]:
        """The computation in which each instruction stands."""
        return {op: computation for computation in self.computations for op in computation.instructions}

    def __str__(self) -> str:
        return "".join(f"{line}\n" for line, _ in module_lines(self))

    def __repr__(self) -> str:
        return f"<module {self.name}>"


def count_instructions(module: Module) -> int:
    return sum(len(computation.instructions) for computation in module.computations)


_Line = tuple[str, Instruction | None]


def module_lines(module: Module, metadata: bool = True) -> list[_Line]:
    """Each line with the instruction on it."""
    header = {name: value for name, value in module.attributes.items() if name not in TABLES}
    lines: list[_Line] = [(f"HloModule {name_text(module.name)}{_plain_attributes(header)}", None)]
    for table in TABLES:
        if metadata and table in module.attributes:
            rows = [f"{number} {row}" for number, row in module.attributes[table].items()]
            lines += [(text, None) for text in ("", table, *rows)]
    printer = _ModulePrinter(metadata)
    for computation in module.computations:
        lines.append(("", None))
        lines += printer.lines(computation, computation is module.entry)
    return lines


def is_of_table(line: str) -> bool:
    """Whether a line from `module_lines` is the heading or a row of one of the tables of stack frames."""
    return _OF_TABLE.match(line) is not None


class _ModulePrinter:
    """Equal shapes and equal attributes are mostly one object, which is spelt once."""

    def __init__(self, metadata: bool) -> None:
        self._metadata = metadata
        self._name = cache(name_text)
        self._shapes: dict[int, str] = {}
        self._literals: dict[tuple[int, int], str] = {}
        self._attributes: dict[tuple[str, int], str] = {}

    def lines(self, computation: Computation, is_entry: bool) -> list[_Line]:
        lines: list[_Line] = [(f"{'ENTRY ' if is_entry else ''}{name_text(computation.name)} {{", None)]
        earlier: set[str] = set()
        for op in computation.instructions:
            text = self._text(op, earlier)
            lines.append((f"  ROOT {text}" if op is computation.root else f"  {text}", op))
            earlier.add(op.name)
        return [*lines, (f"}}{_plain_attributes(computation.attributes)}", None)]

    def _text(self, op: Instruction, earlier: Container[str]) -> str:
        if (shape := self._shapes.get(id(op.shape))) is None:
            shape = self._shapes[id(op.shape)] = shape_text(op.shape)
        if op.opcode == "parameter":
            inside = str(op.attributes["number"])
        elif op.opcode == "constant":
            inside = self._literal(op)
        else:
            inside = ", ".join([self._name(operand.name) for operand in op.operands])
        key = op.opcode, id(op.attributes)
        if key not in self._attributes or "control-predecessors" in op.attributes:
            self._attributes[key] = _attributes_text(op, earlier)
        text = f"{self._name(op.name)} = {shape} {op.opcode}({inside}){self._attributes[key]}"
        return f"{text}, metadata={{{op.metadata}}}" if self._metadata and op.metadata else text

    def _literal(self, op: Instruction) -> str:
        if (key := (id(op.attributes), id(op.shape))) not in self._literals:
            self._literals[key] = literal_text(op.attributes.get("literal"), op.shape)
        text = self._literals[key]
        # XLA prints a negative zero as -0 but reads that as +0, so only the text's own spelling means the same to it.
        if "-0.0" in text and op.span and _BARE_ZERO.search(op.span.source.text, op.span.start, op.span.end):
            return _POINTED_ZERO.sub("-0", text)
        return text


def _attributes_text(op: Instruction, earlier: Container[str]) -> str:
    attributes = dict(op.attributes)
    attributes.pop({"parameter": "number", "constant": "literal"}.get(op.opcode, ""), None)
    if op.opcode == "fusion":
        attributes = {"kind": op["kind"], **attributes}
    if "control-predecessors" in attributes:  # a pass may have taken some away
        attributes["control-predecessors"] = [name for name in op["control-predecessors"] if name in earlier] or None
    text = ""
    for name, value in attributes.items():
        written = value if value is None or isinstance(value, Text) else kind_of(op.opcode, name).write(value)
        if written:
            text += f", {name}={written}"
    return text


def _plain_attributes(attributes: Mapping[str, Any]) -> str:
    return "".join(f", {name}={value}" for name, value in attributes.items())
