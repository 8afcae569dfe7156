"""What did LLVM say about this kernel?"""

from __future__ import annotations

from explorer.answers.exploration import Exploration
from explorer.answers.passes.lookup import kernels_with_ir, llvm_target, open_llvm_passes
from explorer.base.results import Result, Rows


class KernelRemark(Result):
    """One of LLVM's optimisation remarks."""

    kernel: str
    """The kernel that it is about."""
    pass_: str
    """The pass of LLVM that made it."""
    message: str
    """LLVM's own words."""
    origins: list[str]
    """The instructions of the input that the line of code was made from."""


def remarks(exploration: Exploration, kernel: str | None = None, target: str | None = None) -> Rows[KernelRemark]:
    """LLVM's remarks on one kernel or on all, for `target`, by default the first.

    LLVM says most at `llvm_level=2` or `3`. XLA does not show its remarks.
    """
    record = exploration.compilation.record
    target = llvm_target(record, target)
    rows: Rows[KernelRemark] = Rows()
    for name in kernels_with_ir(record) if kernel is None else [kernel]:
        found = open_llvm_passes(exploration, target, name)
        for remark in found.remarks:
            origins = sorted(remark.lineage.origins) if remark.lineage else []
            rows.append(KernelRemark(name, found.runs[remark.run].name, remark.message, origins))
    return rows
