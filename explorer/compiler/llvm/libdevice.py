"""Calls of NVIDIA's maths library, and the slices of it that a kernel is linked with."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from explorer.base.dtypes import F32
from explorer.compiler.llvm.compiler import Job, compile_all
from explorer.compiler.loops.ir import Type
from explorer.compiler.loops.machine import Machine

_DECLARED = re.compile(r"^declare \w+ @(__nv_\w+)", re.MULTILINE)


def symbol(op: str, type: Type) -> str:
    """The maths Prims have the C library's names."""
    return f"__nv_{op}{'f' * (type.dtype is F32)}"


def slices_for(texts: Sequence[str], library: Path, machine: Machine) -> list[tuple[str, ...]]:
    """For each module, a small one for each function that it calls. They are cached, since cutting one is slow."""
    wanted = [_DECLARED.findall(text) for text in texts]
    names = sorted({name for own in wanted for name in own})
    status = library.stat()
    jobs = [Job.of(f"{name} {status.st_size} {status.st_mtime_ns} {library}", machine, 2, "slice") for name in names]
    slices = {name: output[0].decode() for name, output in zip(names, compile_all(jobs))}
    return [tuple(slices[name] for name in own) for own in wanted]
