"""How wide each of XLA's kernels runs, read from its code."""

from __future__ import annotations

import math
import re
from collections import defaultdict

from explorer.base.targets import Target
from explorer.hlo.ir import Instruction
from explorer.record.record import LaunchSize, Record

_PARTITIONS = re.compile(r"outer_dimension_partitions\W*:\s*\[([^\]]*)\]")
_ACCESS = re.compile(r"\b(?:load|store)\b[^<\n]*<(\d+) x ")
_PTX_ACCESS = re.compile(r"\b(?:ld|st)\.global\S*\.v(\d+)\.")
_PTX_THREADS = re.compile(r"\.(?:reqntid|maxntid)\s+([\d, ]+)")
_BLOCK_RANGE = re.compile(r"(?:range\(i32 0, (\d+)\) i32 )?@llvm\.nvvm\.read\.ptx\.sreg\.ctaid\.([xyz])\(\)(.*)")
# XLA logs no reason for a schedule, so these say what each kind of fusion stands for.
_KINDS = {
    "loop fusion": "every element of the result can be computed alone",
    "input fusion": "a reduction, a transpose or a scatter inside it shapes the loops",
    "output fusion": "a dot shapes the loops, and the ops after it use its results",
    "a Triton kernel": "each block computes one tile",
}


def read_launches(record: Record, target: str) -> list[LaunchSize]:
    """It needs only the record's listings, so it works for a saved trace too."""
    module = record.fused
    ops = {op.name: op for op in module.instructions} if module else {}
    llvm, ptx = _code(record, "llvm-optimised"), _code(record, "ptx")
    found = []
    for kernel in record.kernels:
        name = kernel.name
        code, why = llvm.get(name, ""), _KINDS.get(kernel.schedules.get(target, ""), "")
        if name in ptx:
            found.append(_on_gpu(name, ptx[name], code, llvm.get(None, ""), why))
        elif Target.recorded(target).on_cpu and not kernel.library:
            lanes = max(map(int, _ACCESS.findall(code)), default=1) if code else None
            tasks = _tasks(ops[name])
            found.append(LaunchSize(kernel=name, function=name, lanes=lanes, tasks=tasks, threads=None, reason=why))
    return found


def _code(record: Record, name: str) -> dict[str | None, str]:
    lines = defaultdict(list)
    for line in next((stage.lines for stage in record.stages if stage.name == name), ()):
        lines[line.kernel].append(line.text)
    return {kernel: "\n".join(texts) for kernel, texts in lines.items()}


def _tasks(op: Instruction) -> int | None:
    if partitions := _PARTITIONS.search(str(op.attributes.get("backend_config", ""))):
        return math.prod(map(int, re.findall(r"\d+", partitions[1])))
    return 1 if op.opcode == "fusion" else None  # other ops may share out their work as they run


def _on_gpu(name: str, ptx: str, llvm: str, common: str, why: str) -> LaunchSize:
    lanes = max(map(int, _PTX_ACCESS.findall(ptx)), default=1)
    sides = _PTX_THREADS.search(ptx)
    threads = math.prod(map(int, re.findall(r"\d+", sides[1]))) if sides else None
    return LaunchSize(kernel=name, function=name, lanes=lanes, tasks=_blocks(llvm, common), threads=threads, reason=why)


def _blocks(llvm: str, common: str) -> int | None:
    """XLA tells LLVM the range of a block's number, on the call or in metadata."""
    extents = {}
    for line in llvm.splitlines():
        if " call " not in line or not (read := _BLOCK_RANGE.search(line)):
            continue
        node = re.search(r"!range (!\d+)", read[3])
        told = node and re.search(rf"^{node[1]} = !{{i32 0, i32 (\d+)}}", f"{llvm}\n{common}", re.MULTILINE)
        if not (extent := told[1] if told else read[1]) or int(extent) == 2**31 - 1:  # which is LLVM's own bound
            return None
        extents[read[2]] = int(extent)
    return math.prod(extents.values()) if llvm else None  # a kernel that never asks is one block
