"""Finds the stages, kernels and runs of LLVM that a user names."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

from explorer.answers.exploration import Exploration
from explorer.base.errors import HloError
from explorer.base.targets import Target
from explorer.record.llvm_passes import LlvmPasses
from explorer.record.record import Record
from explorer.record.stage import Stage

_MOST_LISTED = 12


def hlo_stages(record: Record) -> list[Stage]:
    return [stage for stage in record.stages if stage.kind == "hlo"]


def kernels_with_ir(record: Record) -> list[str]:
    return [kernel.name for kernel in record.kernels if not kernel.library]


def check_kernel(record: Record, kernel: str) -> None:
    if kernel not in (kernels := kernels_with_ir(record)):
        raise not_found(f"there is no kernel named {kernel} with code of its own", kernel, kernels)


def stands_for(wanted: str | None, target: str) -> bool:
    """None stands for any target, and "cuda" for any GPU."""
    return wanted in (None, target, str(Target.recorded(target).at_hand))


def llvm_target(record: Record, target: str | None) -> str:
    """By default the first."""
    if not record.llvm_passes:
        if record.traits.is_read_from_dumps:
            hint = 'diff("llvm-optimised") shows what they did together.'
            raise HloError("XLA does not show LLVM's single passes or its remarks", hint=hint)
        raise HloError("this trace has no LLVM IR")
    fitting = [each for each in record.llvm_passes if stands_for(target, each)]
    if not fitting:
        raise not_found(f"this trace has no LLVM IR for {target}", target, record.llvm_passes)
    return target if target in fitting else fitting[0]


def open_llvm_passes(exploration: Exploration, target: str | None, kernel: str) -> LlvmPasses:
    """Notes the kernel, so that reports and saved traces keep its passes."""
    record = exploration.compilation.record
    target = llvm_target(record, target)
    check_kernel(record, kernel)
    found = record.llvm_passes[target](kernel)
    if [target, kernel] not in (opened := exploration.measurements.setdefault("llvm_passes", [])):
        opened.append([target, kernel])
    return found


def not_found(cause: str, wanted: object, known: Iterable[str]) -> HloError:
    names = list(dict.fromkeys(known))
    if len(names) <= _MOST_LISTED:
        return HloError(cause, hint=f"There are: {', '.join(names)}." if names else "There are none.")
    close = difflib.get_close_matches(str(wanted), names) or names[:_MOST_LISTED]
    return HloError(cause, hint=f"Among the {len(names):,} are: {', '.join(close)}.")
