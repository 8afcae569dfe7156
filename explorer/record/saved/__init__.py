"""A record as one JSON file. docs/reference/traces.md describes the format.

Users keep these files, so every later release must read them: a field that is added needs a default, and any other
change needs a new version and a step that migrates the old one.
"""

from __future__ import annotations

import json
import math
from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import accumulate
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import cattrs

from explorer.base import files
from explorer.base.errors import HloError, Source
from explorer.base.provenance import Rewrite
from explorer.base.symbolic import variables
from explorer.base.units import show_bytes
from explorer.hlo.costs import Costs
from explorer.hlo.ir import Module, PassedArguments
from explorer.hlo.linking import empty_module
from explorer.hlo.parser import parse
from explorer.hlo.queries import left_out_constants
from explorer.hlo.verifier import verify
from explorer.record.circumstances import Circumstances
from explorer.record.llvm_passes import LlvmPasses
from explorer.record.measurements import Measurements, recorded_times
from explorer.record.memory import MemoryTimeline
from explorer.record.programs import ListedProgram, ProgramList, Programs
from explorer.record.python.source import mark_files, with_places
from explorer.record.record import (
    HOW_TO_GET_HLO,
    Decision,
    Kernel,
    KernelResources,
    LaunchSize,
    PassRun,
    Record,
    Unfused,
)
from explorer.record.recorded_program import RecordedProgram
from explorer.record.saved import soundness
from explorer.record.saved.codec import Codec
from explorer.record.saved.recording import read_recording, saved_recording
from explorer.record.sharing import Gate
from explorer.record.stage import Line, Stage, StageKind, hlo_stage
from explorer.system.collector import collector_paused

FORMAT, VERSION = "hlo-explorer-trace", 3
BASELINE_FORMAT = "hlo-explorer-baseline"
_FEW_KERNELS = 4
_MOST_DIGITS = 80
_DAMAGE = (cattrs.BaseValidationError, ArithmeticError, LookupError, RecursionError, TypeError, ValueError)
_LISTINGS = ("stages", "llvm_passes")  # they are long, and are the shared record's own lines
_WITHOUT_VALUES = (
    "This trace was saved without the data of its constants, which shows as {...}. If it is compiled again or its"
    " values are examined, that data is made up, and the results are not the program's. To keep it, save with"
    " values=True."
)
_T = TypeVar("_T")


@dataclass
class _OnRequest(Generic[_T]):
    """What a record makes on request, or why the file lacks it."""

    value: _T | None = None
    missing: str = ""

    def get(self) -> _T:
        if self.value is None:
            raise HloError(self.missing)
        return self.value


@dataclass
class _Stage:
    name: str
    kind: StageKind
    target: str | None
    seconds: float | None
    is_lazy: bool
    rewrites: list[Rewrite]
    lines: _OnRequest[list[Line]]


@dataclass
class _Body:
    compiler: str
    targets: list[str]
    circumstances: Circumstances
    problems: list[str]
    notes: list[str]
    stages: list[_Stage]
    kernels: list[Kernel]
    decisions: list[Decision]
    unfused: _OnRequest[list[Unfused]]
    passes: list[PassRun]
    llvm_passes: dict[str, dict[str, _OnRequest[LlvmPasses]]]
    memory: dict[str, _OnRequest[MemoryTimeline]]
    launches: dict[str, _OnRequest[list[LaunchSize]]]
    resources: dict[str, _OnRequest[list[KernelResources]]]
    copies: list[Kernel] = field(default_factory=list)
    cell_numbers: dict[str, int | None] = field(default_factory=dict)
    name: str = ""  # of a program that has no HLO to tell it
    lacks_hlo: str = ""
    programs: list[ListedProgram] = field(default_factory=list)
    module: str = ""  # which of those it is
    recompiled_without_values: dict[str, str | None] = field(default_factory=dict)  # for when it is shared in turn
    meshes: list[dict[str, int]] = field(default_factory=list)
    device_ids: list[int] = field(default_factory=list)
    passed: PassedArguments | None = None


class SavedTrace(NamedTuple):
    record: Record
    taken: Measurements  # so far
    recorded: RecordedProgram | None


def save(
    trace: SavedTrace,
    path: Path,
    with_reasons: bool,
    source: bool | None = None,
    values: bool = False,
    paths: bool = False,
    private_numbers: Collection[float] = (),
) -> None:
    """XLA's reasons for not fusing can take minutes to get."""
    record, taken, recorded = trace
    with files.replacing(path) as file:
        gate, codec = Gate(_with_captured_arrays(record), source, paths, values, private_numbers), Codec()
        shared = gate.record
        if len(left_out_constants(shared.module)) > len(left_out_constants(record.module)):
            if (own := record.module.read_from) and own.exists() and path.exists() and own.samefile(path):
                cause = f"saving over {path.name} would lose the data of its constants"
                raise HloError(cause, hint="Give values=True, or another name.")
            shared.notes = [*shared.notes, _WITHOUT_VALUES]
        opened = {(target, kernel) for target, kernel in taken.get("llvm_passes", ())}
        body = codec.converter.unstructure(_body(shared, opened, with_reasons, gate.message))
        body = {key: part if key in _LISTINGS else gate.document(part) for key, part in body.items()}
        body["taken"] = gate.measurements(taken)
        if recorded:
            body["recording"] = saved_recording(gate.recorded(recorded))
        whole = {"format": FORMAT, "version": _version_for(record, taken), **body, "lineages": codec.lineage_rows()}
        data = json.dumps(whole, separators=(",", ":")).encode()
        if len(data) > files.MAX_BYTES:
            size, limit = show_bytes(len(data)), show_bytes(files.MAX_BYTES)
            advice = "Save it without values=True" if values else "Explore a part of the program, or fewer targets"
            raise HloError(f"the trace takes {size}, and the limit for opening one is {limit}", hint=f"{advice}.")
        file.write(data)


def _with_captured_arrays(record: Record) -> Record:
    """A trace is opened from its input, so that must be the module which holds the arrays."""
    if record.lacks_hlo:
        return record
    at = next(n for n, stage in enumerate(record.stages) if stage.name == "input")
    if (lowered := record.stages[at]).module is record.module:
        return record
    imported = Stage("import", "hlo", None, lowered.make_lines, lowered.module)
    stages = [*record.stages[:at], hlo_stage("input", record.module), imported, *record.stages[at + 1 :]]
    return replace(record, stages=stages, passes=[PassRun("import", "import", None), *record.passes])


def _version_for(record: Record, taken: Measurements) -> int:
    """The earliest that can hold it, so that earlier releases open what they can."""
    if record.lacks_hlo or recorded_times(taken):  # an earlier release would take those for a run of its own
        return 3
    return 2 if any(cost is None for kernel in record.kernels for cost in (kernel.flops, kernel.bytes)) else 1


@collector_paused()
def read(path: Path) -> SavedTrace:
    whole = _read_json(path)
    try:
        codec = Codec(whole["lineages"])
        inputs = [stage for stage in whole["stages"] if stage["name"] == "input"]
        if whole.get("lacks_hlo"):
            has_content = "timing" in whole["taken"] or "programs" in whole
            soundness.require(not whole["stages"] and has_content, "it has neither HLO nor times")
            name, why = (codec.converter.structure(whole[key], str) for key in ("name", "lacks_hlo"))
            module = empty_module(name, HloError(why, hint=HOW_TO_GET_HLO))
        else:
            soundness.require(inputs, "it has no input")
            module = _module(codec.converter.structure(inputs[0], _Stage), path)
        module.read_from = path.absolute()
        codec.use_sizes_of(module)
        record = _record(codec.converter.structure(whole, _Body), module, path)
        taken = codec.converter.structure(whole["taken"], Measurements)
        costs = [cost for kernel in record.kernels for cost in (kernel.flops, kernel.bytes) if cost is not None]
        soundness.require(all(k.note or None not in (k.flops, k.bytes) for k in record.kernels), "a kernel has no cost")
        fused = record.fused
        if fused and not fused.problems and not any("frequency" in kernel for kernel in whole["kernels"]):
            record.kernels = _with_frequencies(record.kernels, fused)
        soundness.check_measurements(taken, {size.name for cost in costs for size in variables(cost)})
        recorded = read_recording(whole["recording"], codec.converter) if "recording" in whole else None
        return SavedTrace(record, taken, recorded)
    except _DAMAGE as error:
        hint = cattrs.transform_error(error)[0] if isinstance(error, cattrs.BaseValidationError) else _why(error)
        raise HloError(f"the trace in {path.name} is damaged", hint=hint) from None


def _why(error: Exception) -> str:
    return f"It lacks {error}." if isinstance(error, KeyError) else str(error)[:200]


def _read_json(path: Path) -> dict[str, Any]:
    if not (text := files.read_text(path)):
        raise HloError(f"{path.name} is empty")
    try:
        whole = json.loads(text, parse_int=_integer, parse_float=_finite, parse_constant=_finite)
    except (ValueError, RecursionError) as error:
        raise HloError(f"{path.name} is not JSON, or has been cut off", hint=str(error)) from None
    if isinstance(whole, dict) and whole.get("format") == BASELINE_FORMAT:
        raise HloError(f"{path.name} is a baseline, which holds no program", hint="Check a program against it.")
    if not isinstance(whole, dict) or whole.get("format") != FORMAT or type(whole.get("version")) not in (int, float):
        raise HloError(f"{path.name} is not a saved trace", hint='trace.save("x.json") writes one.')
    if (version := whole["version"]) > VERSION:
        cause = f"{path.name} has version {version} of the trace format, and this release reads up to {VERSION}"
        raise HloError(cause, hint="Upgrade hlo-explorer to open it.")
    return whole


def _integer(digits: str) -> int | None:
    """A number that no arithmetic could use becomes None, which only a few fields take."""
    return int(digits) if len(digits) <= _MOST_DIGITS else None


def _finite(text: str) -> float | None:
    return number if math.isfinite(number := float(text)) else None


def _body(
    record: Record, opened: Collection[tuple[str, str]], with_reasons: bool, message: Callable[[HloError], str]
) -> _Body:
    def part(make: Callable[[], _T]) -> _OnRequest[_T]:
        try:
            return _OnRequest(make())
        except HloError as error:
            return _OnRequest(missing=message(error))

    def llvm_passes(target: str) -> dict[str, _OnRequest[LlvmPasses]]:
        names = [k.name for k in record.kernels if len(record.kernels) <= _FEW_KERNELS or (target, k.name) in opened]
        return {name: part(partial(record.llvm_passes[target], name)) for name in names}

    def stage(each: Stage) -> _Stage:
        lines = part(lambda: list(each.lines))
        return _Stage(each.name, each.kind, each.target, each.seconds, each.is_lazy, list(each.rewrites), lines)

    unasked = "The saved trace lacks XLA's reasons for not fusing. To keep them, ask for them before you save."
    return _Body(
        record.compiler,
        record.targets,
        record.circumstances,
        list(map(str, record.problems)),
        [*record.module.notes, *record.notes],
        list(map(stage, record.stages)),
        record.kernels,
        record.decisions,
        part(lambda: list(record.unfused())) if with_reasons else _OnRequest(missing=unasked),
        record.passes,
        {target: llvm_passes(target) for target in record.llvm_passes},
        {target: part(make) for target, make in record.memory.items()},
        {target: part(make) for target, make in record.launches.items()},
        {target: part(make) for target, make in record.resources.items()},
        record.copies,
        record.module.cell_numbers,
        record.module.name if record.lacks_hlo else "",
        record.lacks_hlo,
        list(record.programs.rows()) if record.programs else [],
        record.programs.module if record.programs else "",
        {str(label): why for label, why in record.programs.without_values.items()} if record.programs else {},
        list(map(dict, record.module.meshes)),
        list(record.module.device_ids),
        record.module.passed,
    )


def _record(body: _Body, module: Module, path: Path) -> Record:
    def stage(saved: _Stage) -> Stage:
        if saved.kind == "python" and (lines := saved.lines.value):
            if not any(line.place for line in lines):
                lines = saved.lines.value = list(with_places(lines))
            mark_files(module, lines)
        read = cache(partial(_module, saved, path))
        own = module if saved.name == "input" else None if saved.kind != "hlo" else read if saved.is_lazy else read()
        return Stage(saved.name, saved.kind, saved.target, saved.lines.get, own, saved.rewrites, saved.seconds)

    def llvm_passes(target: str, kernel: str) -> LlvmPasses:
        unopened = f"The saved trace has LLVM's passes only for kernels that had been opened, and {kernel} had not."
        return body.llvm_passes[target].get(kernel, _OnRequest(missing=unopened)).get()

    module.meshes, module.device_ids, module.passed = body.meshes, body.device_ids, body.passed
    module.cell_numbers, rows = body.cell_numbers, Programs(body.programs)
    causes: dict[str | int, str | None] = dict(body.recompiled_without_values.items())
    hlo = {saved.name for saved in body.stages if saved.kind == "hlo"}
    soundness.require(hlo.issuperset(filter(None, (run.stage for run in body.passes))), "a stage of HLO is missing")
    soundness.require("input" in hlo or body.lacks_hlo, "a stage of HLO is missing")
    for memory in (part.value for part in body.memory.values() if part.value):
        soundness.check_memory(memory)
    for passes in (part.value for parts in body.llvm_passes.values() for part in parts.values() if part.value):
        soundness.check_llvm_passes(passes)
    return Record(
        module,
        body.targets,
        stages=list(map(stage, body.stages)),
        kernels=body.kernels,
        copies=body.copies,
        decisions=body.decisions,
        problems=list(map(HloError, body.problems)),
        resources={target: part.get for target, part in body.resources.items()},
        compiler=body.compiler,
        notes=body.notes,
        programs=ProgramList(body.module, len(rows), lambda: rows, causes) if rows else None,
        unfused=body.unfused.get,
        passes=body.passes,
        llvm_passes={target: partial(llvm_passes, target) for target in body.llvm_passes},
        memory={target: part.get for target, part in body.memory.items()},
        launches={target: part.get for target, part in body.launches.items()},
        options=body.circumstances.options,
        saved_in=body.circumstances,
        lacks_hlo=body.lacks_hlo,
    )


def _module(stage: _Stage, path: Path) -> Module:
    """Each instruction takes the lineage of the line on which it stands."""
    lines = stage.lines.get()
    module = parse(Source("".join(f"{line.text}\n" for line in lines), f"{path.name}, stage {stage.name}"))
    module.problems += verify(module)
    ends = list(accumulate(len(line.text) + 1 for line in lines))
    for computation in module.computations:
        for op in computation.instructions:
            if op.span and (lineage := lines[bisect_right(ends, op.span.start)].lineage):
                op.lineage = lineage
    return module


def _with_frequencies(kernels: Sequence[Kernel], fused: Module) -> list[Kernel]:
    """For the kernels of a trace that was saved before their launches were counted."""
    costs = Costs(fused)
    ops = {op.name: op for op in fused.instructions}
    return [replace(k, frequency=costs.frequency(ops[k.name])) if k.name in ops else k for k in kernels]
