"""NVIDIA's libdevice, ptxas and nvdisasm, from its wheels or a toolkit. None of them needs a GPU."""

from __future__ import annotations

import re
import signal
import subprocess
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple

from explorer.base.errors import HloError, Source, Span
from explorer.system.scratch import Scratch
from explorer.system.workers import Worker

_PTX_TEXT = ".nv_debug_ptx_txt"


@cache
def find_libdevice() -> Path | None:
    try:
        from cuda.pathfinder import BitcodeLibNotFoundError, find_bitcode_lib
    except ImportError:
        return None
    try:
        return Path(find_bitcode_lib("device"))
    except BitcodeLibNotFoundError:
        return None


@cache
def find_program(name: str) -> Path | None:
    """`name` is "ptxas" or "nvdisasm"."""
    try:
        from cuda.pathfinder import find_nvidia_binary_utility
    except ImportError:
        return None
    path = find_nvidia_binary_utility(name)
    return Path(path) if path else None


def _run(name: str, arguments: list[str], folder: str) -> subprocess.CompletedProcess[str]:
    program = find_program(name)
    if program is None:
        raise HloError(f"{name} is not installed", hint="Install hlo-explorer[cuda], on Linux or Windows.")
    status, *printed = Worker([str(program), *arguments], folder=folder).finish()
    if status < 0:
        raise HloError(f"{name} crashed: {signal.strsignal(-status)}. Only its own process ended.")
    return subprocess.CompletedProcess(name, status, *(text.decode(errors="replace") for text in printed))


@dataclass(frozen=True, slots=True)
class Resources:
    """What ptxas reports for one kernel. Sizes are bytes: `shared` for a block, the others for a thread."""

    registers: int
    shared: int
    stack: int
    spill_stores: int
    spill_loads: int


@dataclass(frozen=True, slots=True)
class Assembly:
    cubin: bytes = field(repr=False)
    kernels: dict[str, Resources]


def assemble(ptx: str, arch: str) -> Assembly:
    """`arch` is such as "sm_90". The cubin has line information."""
    with Scratch() as folder:
        Path(folder, "in.ptx").write_bytes(f"{ptx}\n".encode())  # with no last newline, -lineinfo can abort
        done = _run("ptxas", [f"--gpu-name={arch}", "-lineinfo", "-v", "in.ptx", "-o", "out.cubin"], folder)
        if done.returncode:
            raise _refusal(ptx, done.stderr)
        cubin = Path(folder, "out.cubin").read_bytes()
    reports = re.split(r"Compiling entry function '([^']+)'", done.stdout + done.stderr)
    return Assembly(cubin, {name: _resources(report) for name, report in zip(reports[1::2], reports[2::2])})


def _resources(report: str) -> Resources:
    def figure(unit: str) -> int:
        found = re.search(rf"(\d+) {unit}", report)
        return int(found[1]) if found else 0

    stack = max(figure("bytes stack frame"), figure("bytes cumulative stack size"))
    spills = figure("bytes spill stores"), figure("bytes spill loads")
    return Resources(figure("registers"), figure("bytes smem"), stack, *spills)


def _refusal(ptx: str, log: str) -> HloError:
    found = re.search(r"line (\d+); (?:error|fatal)\s*: (.*)", log)
    lines = ptx.split("\n")
    if not found or not 0 < int(found[1]) <= len(lines):
        return HloError(f"ptxas refuses the PTX: {' '.join(log.split())}")
    *before, line = lines[: int(found[1])]
    end = sum(len(text) + 1 for text in before) + len(line)
    return HloError(f"ptxas refuses the PTX: {found[2]}", Span(Source(ptx, "PTX"), end - len(line.lstrip()), end))


@dataclass(frozen=True, slots=True)
class SassLine:
    """An instruction or a label. Labels, and the slow paths that ptxas adds, come from no line."""

    text: str
    kernel: str
    address: int | None = None
    source_line: int | None = None
    """The line of the `.loc` in force."""
    ptx_line: int | None = None


def disassemble(cubin: bytes) -> list[SassLine]:
    with Scratch() as folder:
        Path(folder, "in.cubin").write_bytes(cubin)
        done = _run("nvdisasm", ["-c", "-g", "-gp", "in.cubin"], folder)
    if done.returncode:
        raise HloError(f"nvdisasm refuses the cubin: {' '.join(done.stderr.split())}")
    lines: list[SassLine] = []
    kernel, source_line, ptx_line = "", None, None
    for text in map(str.strip, done.stdout.splitlines()):
        if section := re.match(r"\.section\s+\.text\.([^,]+)", text):
            kernel, source_line, ptx_line = section[1], None, None
        elif place := re.match(r'//## File "(.*?)", line (\d+)', text):
            if place[1].startswith(_PTX_TEXT):
                ptx_line = int(place[2])
            else:
                source_line = int(place[2]) or None
        elif instruction := re.match(r"/\*([0-9a-f]+)\*/\s*(.*)", text):
            lines.append(
                SassLine(" ".join(instruction[2].split()), kernel, int(instruction[1], 16), source_line, ptx_line)
            )
        elif text.endswith(":") and not text.startswith((".text.", "//")):
            if not text.startswith(".L"):  # A new function: nvdisasm would let a slow path inherit the last line.
                source_line = ptx_line = None
            lines.append(SassLine(text, kernel))
    return lines


class _Multiprocessor(NamedTuple):
    warps: int
    blocks: int
    shared_kib: int


_MULTIPROCESSORS = {
    75: _Multiprocessor(32, 16, 64),
    80: _Multiprocessor(64, 32, 164),
    87: _Multiprocessor(48, 16, 164),
    89: _Multiprocessor(48, 24, 100),
    110: _Multiprocessor(48, 24, 228),
    **dict.fromkeys((86, 88), _Multiprocessor(48, 16, 100)),
    **dict.fromkeys((90, 100, 103), _Multiprocessor(64, 32, 228)),
    **dict.fromkeys((120, 121), _Multiprocessor(48, 24, 100)),
}
_PARTITIONS, _PARTITION_REGISTERS, _REGISTER_UNIT = 4, 16384, 256


@dataclass(frozen=True, slots=True)
class Occupancy:
    """How much of a kernel one multiprocessor can hold at once. It is calculated, not measured."""

    blocks: int
    warps: int
    max_warps: int
    limited_by: str
    """One of "warps", "blocks", "registers" and "shared memory"."""

    @property
    def fraction(self) -> float:
        return self.warps / self.max_warps


def occupancy(arch: str, registers: int, shared: int, block: int) -> Occupancy:
    """For `registers` a thread, and `shared` bytes and `block` threads a block."""
    found = re.fullmatch(r"sm_(\d+)[af]?", arch)
    version = int(found[1]) if found else 0
    if version not in _MULTIPROCESSORS:
        known = ", ".join(f"sm_{number}" for number in sorted(_MULTIPROCESSORS))
        raise HloError(f"the limits of {arch} are not known", hint=f"Known are {known}.")
    if not 1 <= block <= 1024:
        raise HloError(f"a block has 1 to 1,024 threads, not {block:,}")
    machine, warps = _MULTIPROCESSORS[version], _round_up(block, 32) // 32
    warp_registers = _round_up(32 * max(registers, 1), _REGISTER_UNIT)
    block_shared = _round_up(shared + 1024, 128) if version >= 80 else _round_up(shared, 256)  # The driver takes 1 KiB.
    limits = {
        "warps": machine.warps // warps,
        "blocks": machine.blocks,
        "registers": _PARTITIONS * (_PARTITION_REGISTERS // warp_registers) // warps,
        "shared memory": 1024 * machine.shared_kib // max(block_shared, 1),
    }
    limit = min(limits, key=limits.__getitem__)
    return Occupancy(limits[limit], limits[limit] * warps, machine.warps, limit)


def _round_up(value: int, unit: int) -> int:
    return -(-value // unit) * unit
