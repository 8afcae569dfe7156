"""What one compilation leaves behind."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypedDict

from explorer.base.errors import HloError
from explorer.base.provenance import Lineage
from explorer.base.symbolic import Dim, Var
from explorer.hlo.costs import ONCE, Cost, Costs, Frequency
from explorer.hlo.costs.custom_calls import declared, estimated_operations
from explorer.hlo.ir import Instruction, Module
from explorer.record.circumstances import Circumstances
from explorer.record.llvm_passes import LlvmPasses
from explorer.record.memory import MemoryTimeline
from explorer.record.stage import Stage
from explorer.record.stores import StoreSite
from explorer.record.traits import Traits, traits_of

if TYPE_CHECKING:
    from explorer.record.programs import ProgramList

HOW_TO_GET_HLO = (
    "The .xplane.pb that the profiler wrote usually holds it, and jax must be installed to read that. Or give the "
    "function or XLA's dump to explore, with times= for the profile."
)


@dataclass(frozen=True, slots=True)
class ListedOp:
    """What a profile's events tell of an op whose HLO is not at hand. What they do not tell is empty."""

    opcode: str
    shape: str
    scope: str  # its op_name
    source: str  # such as "model.py:14"


@dataclass(frozen=True, eq=False)
class Kernel:
    """One unit of generated code, named after its instruction in the fused module. Costs are counted, not measured."""

    name: str
    """Such as `fusion.1`."""
    lineage: Lineage = field(repr=False)
    flops: Dim | None
    """The arithmetic operations of one launch."""
    bytes: Dim | None
    """The bytes that one launch reads and writes."""
    schedules: Mapping[str, str] = field(repr=False)  # target -> its schedule, in a few words
    library: str = ""  # the library that runs it, if it is a call with no IR
    note: str = field(default="", repr=False)  # why a cost is None, or else what was assumed
    frequency: Frequency = field(default=ONCE, repr=False)
    footprint: Dim | None = field(default=None, repr=False)  # if it holds a loop: the bytes that its steps go over
    listed: ListedOp | None = field(default=None, repr=False)  # in a record that lacks the HLO

    @property
    def launches(self) -> int | None:
        """How often one run launches it, or None if that depends on the data."""
        return self.frequency.exact

    @property
    def total(self) -> Cost:
        """The cost of all its launches in one run."""
        return Cost(self.flops, self.bytes, self.note).times(self.frequency.counted, self.frequency.reason)

    @property
    def origins(self) -> frozenset[str]:
        """The names of the input module's instructions that it was made from."""
        return self.lineage.origins


def counted_kernel(op: Instruction, costs: Costs, schedules: Mapping[str, str], library: str = "") -> Kernel:
    flops, moved, note = costs.of(op)
    frequency, footprint = costs.frequency(op), costs.footprint(op)
    kernel = Kernel(op.name, op.lineage, flops, moved, schedules, library, note, frequency, footprint)
    return as_estimated(kernel, declared(op))


def as_estimated(kernel: Kernel, estimate: Mapping[str, int]) -> Kernel:
    """`estimate` has the figures of a Pallas kernel's CostEstimate, if it has one."""
    if not estimate:
        return kernel
    flops, moved = estimated_operations(estimate), estimate.get("bytes_accessed") or kernel.bytes
    kinds = {target: f"{kind}, with its author's estimate of cost" for target, kind in kernel.schedules.items()}
    return replace(kernel, flops=flops, bytes=moved, schedules=kinds, note="as the kernel's author estimated it")


def in_one_run(kernels: Iterable[Kernel]) -> Cost:
    return Cost.total(kernel.total for kernel in kernels)


@dataclass(frozen=True, slots=True)
class Decision:
    """One choice that the compiler made about an instruction, and why."""

    topic: str  # "fusion", "schedule" or "buffers"
    subject: Lineage
    choice: str
    reason: str
    target: str | None = None
    by_host: bool = False  # the op leaves the GPU, and runs on the host


class LaunchSize(TypedDict):
    """One function of a kernel. None stands for what is not known, and a string for a count that needs the sizes."""

    kernel: str
    function: str
    lanes: int | None  # of its widest vector
    tasks: int | str | None  # that the CPU's threads share; on a GPU, blocks
    threads: int | None  # in a block; None on a CPU
    reason: str


@dataclass(frozen=True, slots=True)
class KernelResources:
    """What ptxas reports for a kernel's function. Sizes are bytes: `shared` for a block, the others for a thread."""

    kernel: str
    function: str
    threads: int | None  # in a block
    registers: int
    shared: int | None  # with the dynamic shared memory that its launch asks for
    stack: int
    spill_stores: int
    spill_loads: int
    occupancy: float | None  # the share of a multiprocessor's warps that it can hold: calculated, not measured
    limited_by: str  # "warps", "blocks", "registers" or "shared memory", or why the occupancy is None


@dataclass(frozen=True, slots=True)
class Unfused:
    """An edge between two kernels, and why the compiler left it."""

    producer: Lineage
    consumer: Lineage
    reason: str  # in the compiler's own words
    meaning: str  # the same in plain words
    bytes: int  # written and read again because of it


@dataclass(frozen=True, slots=True)
class PassRun:
    """One run of an HLO pass."""

    name: str
    stage: str | None  # the name of the stage that it made, or None if it changed nothing
    seconds: float | None  # where it was measured


@dataclass(eq=False, repr=False)
class Record:
    """Stages stand in pipeline order: "input", each HLO pass that changed something, "fusion", then for each target
    "buffers", "loops", "vectorised", "llvm", "llvm-optimised", and "asm" or "ptx". A GPU target also has
    "llvm-linked" where libdevice is used, and "sass" where ptxas and nvdisasm are installed.

    A module that cannot be compiled has fewer stages, and `problems` says why.
    """

    module: Module
    targets: list[str]
    stages: list[Stage] = field(default_factory=list)
    kernels: list[Kernel] = field(default_factory=list)
    copies: list[Kernel] = field(default_factory=list)
    """Those that our planner puts in. They run and move data, but are no instructions of the fused module."""
    decisions: list[Decision] = field(default_factory=list)
    problems: list[HloError] = field(default_factory=list)
    resources: dict[str, Callable[[], list[KernelResources]]] = field(default_factory=dict)
    """For each GPU target. The first call runs ptxas, and may raise HloError."""
    compiler: str = "explorer"
    notes: list[str] = field(default_factory=list)  # what the view should say: stages left out, how far links reach
    programs: ProgramList | None = None  # of the dump, the profile or the watched run that it is from
    has_private_python: bool = False  # its Python is from files that its metadata names, and is shared only on request
    recorded_seconds: Mapping[str, float] = field(default_factory=dict)  # by kernel, to order an outline's words
    unfused: Callable[[], Sequence[Unfused]] = tuple
    passes: list[PassRun] = field(default_factory=list)
    llvm_passes: dict[str, Callable[[str], LlvmPasses]] = field(default_factory=dict)  # by target, then by kernel
    memory: dict[str, Callable[[], MemoryTimeline]] = field(default_factory=dict)  # by target
    memory_at: dict[str, Callable[[Mapping[str, int]], MemoryTimeline]] = field(default_factory=dict)
    """The same at given run-time sizes, where the compiler has planned for all sizes. It is not saved."""
    stores: dict[str, Callable[[str, int, Mapping[Var, int]], list[StoreSite]]] = field(default_factory=dict)
    """By target: where a kernel stores one of its results, at given run-time sizes. It is not saved."""
    launches: dict[str, Callable[[], list[LaunchSize]]] = field(default_factory=dict)  # by target
    options: dict[str, str] = field(default_factory=dict)  # those that differ from their defaults
    uses_jax: bool = False  # the jax that is installed had a part in it
    saved_in: Circumstances | None = None  # for a trace that was read from a file
    lacks_hlo: str = ""
    """Why there are no stages and `module` is only a name, as for some profiles. `kernels` still lists what ran."""
    _costs: dict[Module, Costs] = field(default_factory=dict, init=False)

    def costs_of(self, module: Module) -> Costs:
        """For the module of one of its stages. Each is counted once, for the kernels and all answers."""
        if module not in self._costs:
            self._costs[module] = Costs(module, dense=self.traits.stores_densely)
        return self._costs[module]

    @property
    def why_no_hlo(self) -> HloError | None:
        return HloError(self.lacks_hlo, hint=HOW_TO_GET_HLO) if self.lacks_hlo else None

    @property
    def traits(self) -> Traits:
        return traits_of(self.compiler)

    @property
    def fused(self) -> Module | None:
        """The compiler's last HLO, whose instructions are the kernels."""
        return next((stage.module for stage in self.stages if stage.name == "fusion"), None)

    @property
    def partitions(self) -> int:
        """How many devices the compiler split the program over. Its last HLO tells, whatever its input asked."""
        from explorer.hlo.devices import partition_count  # with the parser of shardings

        return partition_count(fused) if self.traits.partitions and self.kernels and (fused := self.fused) else 1

    @property
    def launched(self) -> list[Kernel]:
        return [*self.kernels, *self.copies]

    @property
    def circumstances(self) -> Circumstances:
        return self.saved_in or Circumstances.here(self.options, self.uses_jax)
