"""The text of each stage below HLO, with the instruction that each line came from."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from explorer.base.provenance import Lineage
from explorer.base.units import show_bytes
from explorer.compiler.llvm.emit import Emitted
from explorer.compiler.llvm.joining import join_llvm
from explorer.compiler.loops.ir import Function
from explorer.compiler.loops.printer import function_lines
from explorer.compiler.plan.buffers import Allocation, BufferPlan
from explorer.compiler.plan.sequence import Branch, Copy, Loop, PlanStep, RunKernel
from explorer.record.stage import Line

_ATTACHED = re.compile(r" !dbg (![0-9]+)")
_LOCATION = re.compile(r"\n(![0-9]+) = (?:distinct )?!DILocation\(line: ([0-9]+),")
_REGISTER = re.compile(r"%[a-z]+[0-9]+|(?<=\b[xyz])mm[0-9]+|(?<=\b[re])(?:[a-d]x|[sd]i|bp)\b|\b[rxvk][0-9]+")
_LLVM_NOISE = ("!", "attributes ", "target ", "source_filename", "; ", "declare ")
_PTX_DECLARATIONS = (".visible", ".entry", ".param", ".func", ".shared", ".local", ".reqntid")


def loop_lines(functions: Mapping[Function, str | None]) -> Iterator[Line]:
    """`functions` gives each the kernel that it is part of."""
    for function, kernel in functions.items():
        yield from (Line(text, lineage, kernel) for text, lineage in function_lines(function))
        yield Line("", None, kernel)


def llvm_lines(texts: Sequence[str], sources: Sequence[tuple[Emitted, str | None]]) -> Iterator[Line]:
    """Each text is what was emitted for a kernel, or what LLVM made of it."""
    for text, lines, (emitted, kernel) in zip(texts, join_llvm(texts), sources):
        origins = {name: _located(emitted, int(number)) for name, number in _LOCATION.findall(text)}
        first = _located(emitted, 1)
        for line, original in lines:
            attached = _ATTACHED.search(original) if " !dbg " in original else None
            lineage = origins.get(attached[1], first) if attached else None
            yield Line(line, lineage, kernel, line.startswith(_LLVM_NOISE))


def assembly_lines(text: str, emitted: Emitted, kernel: str | None) -> Iterator[Line]:
    """For a CPU's assembly and for PTX, where a `.loc` holds for the instructions after it.

    LLVM gives no line to what it hoists or makes up, mostly constants. Those take the origin of their first use.
    """
    lines: list[Line] = []
    lost: dict[str, list[int]] = defaultdict(list)  # by register: the lines with no origin that wrote it
    number = 1
    for line in text.expandtabs(8).splitlines():
        word = line.strip()
        if word.startswith(".loc "):
            number = int(word.split()[2])
        is_label = word.endswith(":")
        if is_label:
            is_noise = word.startswith((".Ltmp", ".Lfunc", ".LCPI", "$L__tmp", "$L__func", "Ltmp", "Lfunc", "LCPI"))
        else:
            is_noise = not word or (word.startswith((".", "//", "#")) and not word.startswith(_PTX_DECLARATIONS))
        is_instruction = not (is_noise or is_label) and word[0] not in ".{})"
        lineage = _located(emitted, number) if is_instruction else None
        if is_instruction and (registers := _REGISTER.findall(word.split(None, 1)[-1])):
            feeders = [k for register in registers for k in lost.pop(register, ())]
            if lineage:
                for k in feeders:
                    lines[k] = lines[k]._replace(lineage=lineage, inferred=True)
            else:
                lost[registers[0]] = [*feeders, len(lines)]
        lines.append(Line(line, lineage, kernel, is_noise))
    return iter([*lines, Line("", None, kernel)])


def _located(emitted: Emitted, number: int) -> Lineage | None:
    return emitted.locations[number - 1] if 0 < number <= len(emitted.locations) else None


def buffer_lines(plan: BufferPlan) -> Iterator[Line]:
    titles = {
        "argument": "arguments",
        "constant": "constants",
        "result": "results",
        "temporary": f"arena: {show_bytes(plan.arena_bytes)}",
    }
    for home, title in titles.items():
        places = [place for place in plan.allocations if place.home == home and place.bytes != 0]
        if places or home == "temporary":
            yield Line(title)
            yield from (Line(f"  {_describe(place)}", place.first.lineage) for place in places)
            yield Line("")
    yield Line("steps")
    yield from _step_lines(plan, plan.program.steps, "  ")


def _describe(place: Allocation) -> str:
    names = " = ".join(dict.fromkeys(tensor.name for tensor in place.tensors))
    text = f"{names}  {place.first.shape}  {show_bytes(place.bytes)}"
    if place.home != "temporary":
        return text
    reuse = f", after {place.reuses.first.name}" if place.reuses else ""
    return f"at {place.offset}: {text}, steps {place.steps[0]} to {place.steps[1]}{reuse}"


def _step_lines(plan: BufferPlan, steps: Sequence[PlanStep], indent: str) -> Iterator[Line]:
    for step in steps:
        if plan.is_needless(step):
            continue
        head, lineage = f"{indent}{plan.time[step]}: ", step.op.lineage
        reads, writes = (", ".join(tensor.name for tensor in side) for side in (step.reads, step.writes))
        if isinstance(step, Loop):
            yield Line(f"{head}while {reads}" if step.trips is None else f"{head}repeat {step.trips} times", lineage)
            yield from _step_lines(plan, [*step.test, *step.body], indent + "  ")
        elif isinstance(step, Branch):
            for k, branch in enumerate(step.branches):
                yield Line(f"{head}branch {k} on {reads}", lineage)
                yield from _step_lines(plan, branch, indent + "  ")
        elif isinstance(step, Copy):
            yield Line(f"{head}{writes} = copy({reads})", step.reads[0].lineage)
        else:
            kernel = step.op.name if isinstance(step, RunKernel) else None
            yield Line(f"{head}{writes} = {kernel or step.op.opcode}({reads})", lineage, kernel)
