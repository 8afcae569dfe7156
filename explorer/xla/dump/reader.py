"""From a dump to a record. Only the first and the last HLO are read at once."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import NamedTuple

from explorer.base.errors import HloError, Source
from explorer.base.provenance import Lineage
from explorer.base.targets import CPU, TPU, Target
from explorer.hlo.builder import Names
from explorer.hlo.ir import Instruction, Module, is_of_table, module_lines
from explorer.hlo.parser import Parser
from explorer.hlo.verifier import verify
from explorer.record.partitioning import PARTITIONER, PARTITIONERS_PIPELINE
from explorer.record.record import Record, Unfused, counted_kernel
from explorer.record.stage import Line, Stage
from explorer.system.collector import collector_paused
from explorer.xla.dump import kernels
from explorer.xla.dump.assembling import add_machine_code
from explorer.xla.dump.catalogue import DumpedModule, find_modules, note_on_choice, pick
from explorer.xla.dump.code import FORMS, DumpedCode, buffer_lines
from explorer.xla.dump.containers import contents_of, full_path
from explorer.xla.dump.containers.protos import BESIDE_TEXT, ProtoFile, assignment_files
from explorer.xla.dump.files import File
from explorer.xla.dump.flow import Flow
from explorer.xla.dump.fusion_log import FusionLog
from explorer.xla.dump.launches import read_launches
from explorer.xla.dump.linking import Link
from explorer.xla.dump.memory import read_memory
from explorer.xla.dump.optimised import target_in_text
from explorer.xla.dump.runs import MIXED, has_rivals, latest_run_of, mark_earlier_runs
from explorer.xla.dump.unfused import EdgesWithoutReasons, find_unfused

_HOW_TO_DUMP = (
    "A dump has files such as module_0001.jit_f.before_optimizations.txt. To make one, start the program with "
    'XLA_FLAGS="--xla_dump_to=FOLDER --xla_dump_hlo_as_text" and with no compilation cache.'
)
_OTHER_SOURCE = "It has {}. If you meant that, give the file itself, or unpack it."
_ENTRY = re.compile(r"\bENTRY\b")
_INSTRUCTION = re.compile(rb"^ +(?:ROOT )?%?[\w.\-]+ = ", re.MULTILINE)
_RESERVED = ("python", "stablehlo", "input", "fusion", "buffers", "sass", *(form.name for form in FORMS))


class Dump(NamedTuple):
    """One module of a dump."""

    record: Record
    files: DumpedModule
    captured: Sequence[Instruction] = ()  # constants of the input that XLA takes as its first parameters
    modules: Sequence[DumpedModule] = ()  # all of the dump's


def read_dump(
    path: str | os.PathLike[str], module: str | int | None = None, *, input_module: Module | None = None
) -> Record:
    return open_dump(path, module, input_module=input_module).record


@collector_paused()
def open_dump(
    path: str | os.PathLike[str],
    module: str | int | None = None,
    *,
    input_module: Module | None = None,
    namesake: str = "",
) -> Dump:
    """The files must stay for as long as the record is used.

    `module` is a module's number, or a part of its name. `input_module` is what was handed to XLA, and becomes the
    first stage: the dump is then of that one compilation. Without `module`, one that is called `namesake` is preferred.
    """
    modules, notes = dumped_modules(path)
    among = [each for each in modules if module is None and each.name == namesake] or modules
    chosen = pick(among, module)
    dumped, mixture = (chosen, "") if input_module else latest_run_of(chosen)
    _add_assignment_of_proto(dumped)
    reader = _Reader(dumped, read_module(dumped.hlo_files[0]), input_module)
    record = reader.record
    if not input_module:
        record.module.read_from = full_path(path)
        record.notes += filter(None, [note_on_choice(among, chosen) if module is None else "", *notes])
        record.notes += _runs(modules, chosen, mixture or (MIXED if reader.met_strays else ""))
    record.notes += [] if reader.last is record.module else reader.last.notes
    record.notes += _missing(dumped, record, has_input=input_module is not None)
    return Dump(record, dumped, reader.captured, modules)


def dumped_modules(path: str | os.PathLike[str]) -> tuple[list[DumpedModule], list[str]]:
    """With notes on what the search left out."""
    contents = contents_of(path)
    if not (modules := find_modules(contents.files)):
        other = [_OTHER_SOURCE.format(contents.other_source)] if contents.other_source else []
        hint = "\n".join([*contents.notes, *other, _HOW_TO_DUMP])
        raise HloError(f"{os.fspath(path)} holds no dump of XLA's", hint=hint)
    mark_earlier_runs(modules)
    return modules, contents.notes


def _add_assignment_of_proto(dumped: DumpedModule) -> None:
    """If the last HLO is a proto, any assignment as text is an earlier run's."""
    texts = dumped.matching(r".*(buffer-assignment|live-range)\.txt")
    beside = (file for name, file in dumped.others.items() if name.endswith(BESIDE_TEXT) and not texts)
    if isinstance(proto := next(beside, dumped.last), ProtoFile):
        with suppress(HloError):  # reading the module says so
            if files := dict(assignment_files(proto.texts.buffer_assignment)):
                dumped.others = {name: file for name, file in dumped.others.items() if name not in texts} | files


def _runs(modules: Sequence[DumpedModule], chosen: DumpedModule, mixture: str) -> Iterator[str]:
    if chosen.is_of_earlier_run:
        yield "This folder was dumped into more than once, and this module is not of the latest run."
    elif has_rivals(modules):
        yield "This folder was dumped into more than once, and its files' times do not tell which run is the latest."
    elif mixture or any(each.is_of_earlier_run for each in modules):
        yield mixture or MIXED


def read_optimised(module: Module) -> Dump:
    """A module that XLA has finished with is a dump of one file."""
    dump = dump_of_module(module, None)
    dump.record.notes.append(
        "This module is XLA's output, so these are XLA's kernels. A whole dump would add its passes and code. "
        'To compile and run it with our compiler, give compiler="explorer".'
    )
    return dump


@collector_paused()
def dump_of_module(module: Module, target: Target | None) -> Dump:
    text = File("", module.name, 0, io.BytesIO)  # it is parsed already, and never read
    others = dict(assignment_files(module.buffer_assignment))
    dumped = DumpedModule(0, module.name, module.name, last=text, others=others)
    return Dump(_Reader(dumped, module, None, target).record, dumped)


def read_module(file: File) -> Module:
    text = file.text()
    if not text.strip():
        raise HloError(f"{file.name} is empty")
    name, notes = (f"{file.name}, as text", file.texts.notes) if isinstance(file, ProtoFile) else (file.name, [])
    module = Parser(Source(text, name), 0, None).module()
    module.notes += notes
    if module.problems:  # XLA writes nothing of the kind, so the file was cut off or edited
        raise module.problems[0]
    if text.startswith("HloModule") and not _ENTRY.search(text):  # XLA writes it last
        raise HloError(f"{file.name} ends before its ENTRY computation", hint="Was XLA still writing it?")
    module.problems += verify(module)
    return module


class _Reader:
    def __init__(
        self, dumped: DumpedModule, first_module: Module, input_module: Module | None, target: Target | None = None
    ) -> None:
        self.dumped, self.met_strays = dumped, False
        first_file = dumped.hlo_files[0]
        first = last = Flow(first_module)
        self.record = record = Record(input_module or first.module, [], compiler="xla")
        way_in = Link(Flow(input_module), first) if input_module else None
        self.captured = way_in.captured_arrays if way_in else []
        if way_in and self.captured:  # shown as JAX lowered it, or a pass would seem to change them
            record.stages.append(_hlo_stage("input", first.module, way_in.inferred))
        else:
            record.stages.append(_hlo_stage("input", record.module))
            if way_in and any(found.by != "name" for found in way_in.matches.values()):
                record.stages.append(_hlo_stage("import", first.module, way_in.inferred))
        is_compiled = dumped.last is not None
        if dumped.last and dumped.last is not first_file:
            try:
                last = Flow(read_module(dumped.last))
            except HloError as problem:
                record.problems.append(problem)
                is_compiled = False
        self.link, self.last = Link(first, last), last.module
        self.passes = list(self._pass_stages())
        record.stages += self.passes
        record.targets.append(str(target or _target(dumped, last.module)))
        if is_compiled:
            self._add_kernels(last, record.targets[0])

    def _pass_stages(self) -> Iterator[Stage]:
        dumped, names = self.dumped, Names()
        names.taken.update(_RESERVED, ["import"])
        previous, is_in_partitioner = dumped.hlo_files[0], False
        for _, pipeline, name, file in dumped.passes:
            is_start = name == "pipeline-start"  # it differs where something outside a pipeline made a change
            is_final = is_start and dumped.last and file.is_like(dumped.last)
            ends_partitioner = is_in_partitioner and name.endswith(PARTITIONER)  # its own passes showed its change
            if ends_partitioner or not (file is previous or file.is_like(previous) or is_final):
                yield self._pass_stage(names.claim(f"start-of-{pipeline}" if is_start else name), file)
            previous, is_in_partitioner = file, pipeline == PARTITIONERS_PIPELINE

    def _pass_stage(self, name: str, file: File) -> Stage:
        @cache
        def read() -> tuple[Module, set[Instruction]]:
            module = read_module(file)
            return module, self.link.place(module)

        stage = Stage(name, "hlo", None, lambda: _hlo_lines(*read(), {}), lambda: read()[0])
        stage.count_instructions = cache(lambda: len(_INSTRUCTION.findall(file.read())))
        return stage

    def _add_kernels(self, last: Flow, target: str) -> None:
        record, dumped = self.record, self.dumped
        ops = kernels.find_kernels(last.module)
        code = DumpedCode(dumped, ops, target)
        self.met_strays = bool(code.strays)
        libraries = {op: kernels.library_of(op, Target.recorded(target)) for op in ops}
        costs = record.costs_of(last.module)
        for op, library in libraries.items():
            if op.opcode == "dot" and op in code.with_own_files:  # XLA writes the loops of a small one itself
                library = libraries[op] = ""
            record.kernels.append(counted_kernel(op, costs, {target: kernels.summary(op, library)}, library))

        @cache
        def kernel_of() -> dict[Instruction, str]:
            inner = {each: op.name for op in ops for callee in kernels.inside(op) for each in callee.instructions}
            return inner | {op: op.name for op in ops}

        lines = partial(_hlo_lines, last.module, self.link.inferred)
        record.stages.append(Stage("fusion", "hlo", None, lambda: lines(kernel_of()), last.module))
        if buffers := next(iter(dumped.matching(r".*buffer-assignment\.txt").values()), None):
            record.stages.append(
                Stage("buffers", "buffers", target, lambda: list(buffer_lines(buffers, last.named, kernel_of())))
            )
        record.stages += code.stages()
        add_machine_code(record, code)
        record.launches[target] = cache(partial(read_launches, record, target, code))
        record.memory[target] = cache(partial(read_memory, dumped, last))

        @cache
        def unfused() -> list[Unfused]:
            return find_unfused(FusionLog(dumped.fusion_logs), last, libraries, self._finder())

        record.unfused = unfused if dumped.fusion_logs else EdgesWithoutReasons(libraries)

    def _finder(self) -> Callable[[str], Lineage | None]:
        """Looks for a name in the modules around XLA's fusion passes, and reads no more of them than it must."""
        fusing = [k for k, stage in enumerate(self.passes) if "fusion" in stage.name]
        waiting = [self.passes[k] for k in sorted({j for k in fusing for j in (k - 1, k) if j >= 0}, reverse=True)]
        known = {name: op.lineage for name, op in self.link.earlier.named.items()}

        def find(name: str) -> Lineage | None:
            while name not in known and waiting and (module := waiting.pop().module):
                known.update((op.name, op.lineage) for op in module.instructions)
            return known.get(name)

        return find


def _hlo_stage(name: str, module: Module, inferred: Container[Instruction] = ()) -> Stage:
    return Stage(name, "hlo", None, partial(_hlo_lines, module, inferred, {}), module)


def _hlo_lines(module: Module, inferred: Container[Instruction], kernel_of: Mapping[Instruction, str]) -> list[Line]:
    return [
        Line(text, op.lineage, kernel_of.get(op), inferred=op in inferred)
        if op
        else Line(text, noise=is_of_table(text))
        for text, op in module_lines(module)
    ]


def _target(dumped: DumpedModule, module: Module) -> Target:
    if capability := re.match(r"sm_([0-9]+)\.?([0-9]*)", dumped.back_end):
        return Target("cuda", f"sm_{capability[1]}{capability[2]}")
    for file in dumped.matching(r"(.*\.)?ptx").values():
        if named := re.search(r"\.target\s+(sm_[0-9]+)", file.text()):
            return Target("cuda", named[1])
    if dumped.back_end.startswith("gfx"):
        return Target("rocm", dumped.back_end.removesuffix("_gpu"))
    if dumped.back_end:
        return Target(dumped.back_end)
    return CPU if dumped.matching(r"(.*\.)?o") else target_in_text(module)


def _missing(dumped: DumpedModule, record: Record, *, has_input: bool) -> Iterator[str]:
    names, target = {stage.name for stage in record.stages}, Target.recorded(record.targets[0])
    if not (dumped.first or has_input):
        yield f"The dump lacks before_optimizations.txt, so the input shown is {dumped.hlo_files[0].name}."
    if not dumped.passes:
        yield "The dump has no HLO between the passes. --xla_dump_hlo_pass_re=.* would add it."
    if not dumped.last:
        yield (
            "The dump lacks after_optimizations.txt, so it shows no kernels. "
            "--xla_dump_hlo_as_text writes it, unless the compilation fails or comes from a cache."
        )
    if "fusion" not in names:
        return
    if "buffers" not in names:
        yield "The dump has no buffer assignment. --xla_dump_hlo_as_text would add it."
    if not dumped.fusion_logs:
        yield "The dump has no reasons for not fusing. --xla_dump_fusion_visualization would add them."
    if names & {form.name for form in FORMS}:
        yield "XLA's code has no debug lines. A line marked ≈ has its op inferred, and any other leads to its kernel."
    wanted = {"llvm": ("LLVM IR", "llvm")}
    if target.on_cpu:
        wanted |= {"asm": ("machine code", "llvm")}
    elif target.on_gpu:  # on a CPU, dumping MLIR corrupts the heap of the user's process
        wanted = {"mlir": ("MLIR", "mlir-fusion"), **wanted, "ptx": ("PTX", "ptx")}
    absent = [what for name, what in wanted.items() if name not in names]
    if absent and target != TPU and any(not kernel.library for kernel in record.kernels):
        titles, words = " or ".join(title for title, _ in absent), "|".join(dict.fromkeys(word for _, word in absent))
        yield f"The dump has no {titles}. --xla_dump_emitter_re='{words}' would add that, where XLA is new enough."
