"""The first document that the viewer reads: what was compiled, and which stages and kernels there are."""

from __future__ import annotations

import platform
from typing import NotRequired, TypedDict

from explorer.base import units
from explorer.base.results import Result, optional
from explorer.hlo.ir import count_instructions
from explorer.hlo.ops import OPS
from explorer.record.extent import extent_of
from explorer.record.partitioning import partitioning_of
from explorer.record.record import Kernel, Record
from explorer.record.stage import Stage, StageKind
from explorer.view.lineages import LineageInfo
from explorer.view.measured import Duration, duration
from explorer.view.questions import Request
from explorer.view.tabs.communication import has_collectives

_TITLES = {
    "python": "Python",
    "stablehlo": "StableHLO",
    "input": "Input",
    "import": "As XLA imported it",
    "fusion": "Fused",
    "buffers": "Buffers",
    "loops": "Loops",
    "vectorised": "Vectorised",
    "pallas": "Pallas",
    "mlir": "MLIR",
    "llvm": "LLVM IR",
    "llvm-linked": "LLVM IR with libdevice",
    "llvm-optimised": "Optimised LLVM IR",
    "ptx": "PTX",
    "sass": "SASS",
    "asm": "x86" if platform.machine().lower() in ("x86_64", "amd64") else "Assembly",
}
_AROUND_PARTITIONER = ("Sharded", "Before partitioning"), ("Partitioned", "After partitioning")
_ASSEMBLY = {"cpu:avx2": "x86 (AVX2)", "cpu:avx512": "x86 (AVX-512)", "cpu:aarch64": "AArch64"}


class StageInfo(Result):
    name: str
    title: str
    kind: StageKind
    target: str | None
    drawable: bool
    took: Duration | None  # the time of its pass, where that was measured
    step: str | None = optional()  # its label in the strip, for a pass that has a step of its own


class KernelInfo(Result):
    name: str
    lineage: int
    flops: str  # this and the next are for one launch
    bytes: str
    launches: int | None  # in one run; None where the data decides
    note: str  # why a cost or the number of launches is not known
    schedules: dict[str, str]
    library: str  # the one that runs it, if it is a call with no IR


class DecisionInfo(Result):
    topic: str
    subject: int
    choice: str
    reason: str
    target: str | None
    byHost: bool  # on this GPU target, the op goes by way of the host


class Overview(TypedDict):
    name: str
    compiler: str
    reasonsWait: bool  # XLA's reasons for not fusing are slow to get, so they wait until the user asks
    isFirstLook: bool  # it has only the input of a large module, which is compiled once its graph is up
    canSwitch: bool  # the same input can be given to the other compiler
    cannotRun: str  # why Run has nothing to run; empty if it has
    lacksHlo: NotRequired[str]  # why there are no stages, and how to get them; empty if there are some
    canSimulate: NotRequired[bool]  # older outputs lack it
    hasTimeline: NotRequired[bool]  # it has a profile's events
    extent: NotRequired[str]  # whether the kernels' figures are for one device; empty if there is only one
    hasCollectives: NotRequired[bool]
    tab: str | None  # the one that the view opens on; older outputs may have none
    programs: NotRequired[int]  # how many its dump, profile or watched run has
    module: str | None  # the one of them that is shown
    instructions: int
    targets: list[str]
    hasResources: bool  # there is a GPU target whose registers can be asked for
    stages: list[StageInfo]
    kernels: list[KernelInfo]
    decisions: list[DecisionInfo]
    lineages: list[LineageInfo]
    help: dict[str, str]  # by opcode
    problems: list[str]
    notes: list[str]


def overview(request: Request) -> Overview:
    exploration, record, number = request.exploration, request.record, request.number
    lineages = request.lineages.entries[: request.lineages.in_overview]
    opcodes = {entry.get("opcode") for entry in lineages}
    steps = dict(zip(partitioning_of(record) or (), _AROUND_PARTITIONER))
    return {
        "name": record.module.name,
        "compiler": record.compiler,
        "reasonsWait": exploration.reasons_wait,
        "isFirstLook": exploration.whole is not None,
        "canSwitch": exploration.other is not None,
        "cannotRun": f"No Run: {why.cause}" if (why := exploration.compilation.why_no_run) else "",
        "lacksHlo": f"{why.cause}. {why.hint}" if (why := record.why_no_hlo) else "",
        "canSimulate": exploration.compilation.can_simulate and any(stage.kind == "ptx" for stage in record.stages),
        "hasTimeline": bool(exploration.recorded and exploration.recorded.recording.devices),
        "extent": extent_of(record, exploration.measurements.get("timing")).words,
        "hasCollectives": has_collectives(request),
        "tab": exploration.tab or ("Time" if record.lacks_hlo else "Summary"),
        "programs": record.programs.count if record.programs else 0,
        "module": record.programs.module if record.programs else None,
        "instructions": count_instructions(record.module),
        "targets": record.targets,
        "hasResources": bool(record.resources),
        "stages": [_stage_info(stage, record, steps.get(stage) if stage.is_lazy else None) for stage in record.stages],
        "kernels": [_kernel_info(kernel, number(kernel.lineage)) for kernel in record.kernels],
        "decisions": [
            DecisionInfo(d.topic, number(d.subject), d.choice, d.reason, d.target, d.by_host) for d in record.decisions
        ],
        "lineages": lineages,
        "help": {opcode: op.help for opcode, op in OPS.items() if opcode in opcodes},
        "problems": [str(problem) for problem in record.problems],
        "notes": [*record.module.notes, *record.notes],
    }


def _stage_info(stage: Stage, record: Record, own_step: tuple[str, str] | None) -> StageInfo:
    title = _TITLES.get(stage.name, f"After {stage.name}" if stage.kind == "hlo" else stage.name)
    if stage.kind == "asm" and stage.target in _ASSEMBLY:
        title = _ASSEMBLY[stage.target]
    elif stage.kind == "asm" and record.traits.is_read_from_dumps:  # which another kind of machine may have made
        title = "Assembly"
    step, title = own_step or (None, title)
    took = None if stage.seconds is None else duration(stage.seconds)
    return StageInfo(stage.name, title, stage.kind, stage.target, drawable=stage.kind == "hlo", took=took, step=step)


def _kernel_info(kernel: Kernel, lineage: int) -> KernelInfo:
    costs = units.flops(kernel.flops), units.size(kernel.bytes), kernel.launches, kernel.total.note
    return KernelInfo(kernel.name, lineage, *costs, dict(kernel.schedules), kernel.library)
