"""Tells apart the runs of a folder that was dumped into more than once.

Each process numbers its modules from 0, and overwrites only the files whose names it needs. The files' times tell the
rest apart, unless a copy has lost them. Then the metadata does: no pass adds a place in the source.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise
from statistics import median

from explorer.base.errors import HloError
from explorer.xla.dump.catalogue import DumpedModule
from explorer.xla.dump.files import File

_PLACE = re.compile(rb" line=([0-9]+) (?:end_line=[0-9]+ )?column=([0-9]+)")
_OP = re.compile(rb'op_name="[^"]*/([^"/]*)"(?: source_file="[^"]*" source_line=([0-9]+))?')
_LEAST_PAUSE = 0.25  # seconds. No process that compiles starts faster
_ZIP_TICK = 2  # seconds
_PAUSE_OVER_PACE = 20  # a slow copy pauses between all its files alike

MIXED = (
    "This folder was dumped into more than once. This is the latest run, and the files of earlier ones are left out."
)
_UNCLEAR = (
    "This folder was dumped into more than once, and its files have lost their times. This is the latest run, without "
    "the passes and reasons that may be an earlier one's. Dump into an empty folder to see them all."
)


def mark_earlier_runs(modules: Sequence[DumpedModule]) -> None:
    """A run starts where, after a pause, the modules' numbers start again."""
    by_folder = defaultdict(list)
    for module in sorted(modules, key=lambda module: (module.hlo_files[0].modified, module.number)):
        by_folder[module.hlo_files[0].folder].append(module)
    for in_order in by_folder.values():
        if any(each.first and each.last and _is_pause(each.last.modified, each.first.modified) for each in in_order):
            continue  # copied in no order: XLA writes a module's input first
        start, quiet_since = 0, 0.0
        for k, (previous, module) in enumerate(pairwise(in_order), 1):
            quiet_since = max(quiet_since, *(file.modified for file in previous.hlo_files))
            if module.number <= previous.number and _is_pause(quiet_since, module.hlo_files[0].modified):
                start = k
        for module in in_order[:start]:
            module.is_of_earlier_run = True


def has_rivals(modules: Sequence[DumpedModule]) -> bool:
    """Whether two modules of what seems one run have one number, which XLA never gives."""
    numbers = [(each.first.folder, each.number) for each in modules if each.first and not each.is_of_earlier_run]
    return len(set(numbers)) < len(numbers)


def latest_run_of(module: DumpedModule) -> tuple[DumpedModule, str]:
    """Without the files that earlier runs left under its number and name, and a note if there were any."""
    if not (first := module.first):
        return module, ""
    marks = cache(_marks)

    def adds_to_first(file: File, mark: re.Pattern[bytes]) -> bool:
        return bool(marks(first, mark)) and not marks(file, mark) <= marks(first, mark)

    def is_foreign(file: File) -> bool:
        return adds_to_first(file, _PLACE) or adds_to_first(file, _OP)

    def is_old(file: File) -> bool:
        return _is_pause(file.modified, first.modified)

    later = module.hlo_files[1:]
    is_mixed = bool(_repeated_steps(module)) or any(adds_to_first(file, _PLACE) for file in {*later[:1], *later[-2:]})
    if old := sorted(filter(is_old, module.files), key=lambda file: file.modified):
        fresh = _only(module, lambda file: not is_old(file))
        is_in_order = all(a.modified <= b.modified for a, b in pairwise(fresh.hlo_files))
        pace = median([b.modified - a.modified for a, b in pairwise(old)] or [0])
        stands_apart = len(fresh.hlo_files) > 1 and first.modified - old[-1].modified > _PAUSE_OVER_PACE * pace
        is_other = is_mixed or any(map(is_foreign, [file for file in later if is_old(file)][-1:]))
        # A copy in the order of the names puts all the passes before the input.
        splits_well = len(fresh.passes) > 0 or all(is_foreign(each.file) for each in module.passes[:1])
        if is_in_order and not _repeated_steps(fresh) and (stands_apart or (is_other and splits_well)):
            latest, note = latest_run_of(fresh)  # a zip's times are too coarse to tell all
            return latest, note or MIXED
    if not is_mixed:
        return module, ""
    own = replace(module, passes=[each for each in module.passes if not is_foreign(each.file)], may_hold_strays=True)
    if own.last and adds_to_first(own.last, _PLACE):  # the latest compilation did not end
        own = replace(own, last=None, others={}, fusion_logs=[])
    if (options := own.others.get("debug_options")) and b"xla_dump_emitter_re" not in options.read():
        own = replace(own, others=own.matching(r".*\.txt"))  # the latest run dumped no code
    repeated = _repeated_steps(own)
    sure = [each for each in own.passes if not repeated or each.number < min(repeated)]
    return replace(own, passes=sure, fusion_logs=[]), _UNCLEAR if repeated or own.fusion_logs else MIXED


def _is_pause(start: float, end: float) -> bool:
    return end - start > (_ZIP_TICK if start % 1 == end % 1 == 0 else _LEAST_PAUSE)


def _repeated_steps(module: DumpedModule) -> list[int]:
    return [number for number, count in Counter(each.number for each in module.passes).items() if count > 1]


def _marks(file: File, mark: re.Pattern[bytes]) -> set[tuple[bytes, bytes]]:
    try:
        return set(mark.findall(file.read()))
    except HloError:  # it says so when its stage is opened
        return set()


def _only(module: DumpedModule, keeps: Callable[[File], bool]) -> DumpedModule:
    return replace(
        module,
        last=module.last if module.last and keeps(module.last) else None,
        passes=[each for each in module.passes if keeps(each.file)],
        others={name: file for name, file in module.others.items() if keeps(file)},
        fusion_logs=list(filter(keeps, module.fusion_logs)),
    )
