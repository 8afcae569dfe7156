"""What each of LLVM's passes did to one kernel."""

from __future__ import annotations

from dataclasses import dataclass

from explorer.base.provenance import Lineage
from explorer.record.stage import Line


@dataclass(frozen=True)
class LlvmRun:
    """One run of a pass. `before` and `after` are places in `LlvmPasses.versions`, and equal if it changed nothing."""

    name: str
    function: str
    unit: str  # the loop or the helper that it ran on, if not on the function
    seconds: float | None
    before: int
    after: int


@dataclass(frozen=True)
class Version:
    """A function between two passes: LLVM IR or, after instruction selection, machine IR."""

    lines: tuple[int, ...]  # places in `LlvmPasses.lines`
    instructions: int


@dataclass(frozen=True)
class Remark:
    message: str
    run: int  # the place in `LlvmPasses.runs` of the pass that made it
    location: int  # the debug line that it is about, or 0
    lineage: Lineage | None


@dataclass(frozen=True)
class LlvmPasses:
    lines: tuple[Line, ...] = ()  # each once, since most outlive many passes
    versions: tuple[Version, ...] = ()
    runs: tuple[LlvmRun, ...] = ()
    remarks: tuple[Remark, ...] = ()
    level: str = ""  # llvm_level

    def text(self, version: int) -> list[Line]:
        return [self.lines[number] for number in self.versions[version].lines]
