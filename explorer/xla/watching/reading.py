"""A watched run's folder as one list of compilations."""

from __future__ import annotations

import json
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import NamedTuple, TypeVar, get_type_hints

from explorer.base.errors import HloError
from explorer.xla.watching import folder as layout
from explorer.xla.watching.folder import CompileBegun, CompileEnded, LogHead, LogNote, WatchStart

_LONGEST_LINE = 1 << 20
_UNFINISHED = "It had not finished when the record ends: the process was killed, or is still compiling."
_CACHED = (
    "Programs that came from JAX's persistent cache have only their last HLO, with the lines of the run that made it. "
    "To record their memory and code too, run with JAX_ENABLE_COMPILATION_CACHE=false."
)
_Entry = TypeVar("_Entry")


class WatchedCompilation(NamedTuple):
    """What several processes of one job compiled alike is one compilation."""

    name: str  # the function's, such as "step"
    module: str  # XLA's, such as "jit_step". A function that was compiled again has the same
    dump: Path | None  # a folder with this compilation alone, for `open_dump`. None if nothing was written
    compile_seconds: float | None  # of the slowest process. None if it never ended
    source: str | None  # the user's line that led to it, such as "train.py:14"
    file: str | None  # that line's whole path
    line: int | None
    time: float  # at which it began, as time.time() gives it
    recompiled: str | None  # why, unless it is the function's first
    recompiled_without_values: str | None  # the same, without the static values that count as data
    weak_arguments: Mapping[int, str] | None  # as `Record` has them
    is_eager: bool  # one of JAX's own ops, called outside any jit
    is_cached: bool  # loaded from the persistent cache, so that the dump has only the last HLO
    failure: str | None
    program_ids: Mapping[int, str | None]  # for each process that compiled it, its id in that process's profile
    profile: Path | None  # its job's folder of profiles, which has process-N.xplane.pb for each process
    meshes: Sequence[Mapping[str, int]] = ()  # these two as `Module` has them
    device_ids: Sequence[int] = ()


class WatchedRun(NamedTuple):
    compilations: list[WatchedCompilation]  # in the order in which they began
    profile: Path | None  # of the first job that has one. Only a script with child processes has several jobs
    notes: list[str]


@dataclass
class _ProcessLog:
    folder: Path
    head: LogHead
    begun: list[CompileBegun] = field(default_factory=list)
    ended: dict[int, CompileEnded] = field(default_factory=dict)
    notes: list[LogNote] = field(default_factory=list)


def read_run(path: str | os.PathLike[str]) -> WatchedRun:
    """The latest run in the folder, or the one job that the path names."""
    top = Path(path).resolve()
    if not layout.is_watched_run(top):
        raise HloError(f"{os.fspath(path)} is not a watched run", hint="Record one with: hlo-explorer watch -o FOLDER")
    notes: list[str] = []
    try:
        names = sorted(os.listdir(top))
        starts = {start[1]: _started(top / name) for name in names if (start := layout.START.fullmatch(name))}
        folders = [top / name for name in names if layout.JOB.fullmatch(name)] if starts else [top]
        jobs = [logs for folder in folders if (logs := list(_logs_of(folder, notes)))]
        latest = _latest_run(starts, jobs) if starts else jobs
        if earlier := [logs for logs in jobs if not any(logs is each for each in latest)]:
            example = f"{top.name}/{max(earlier, key=_time_of)[0].folder.parent.name}"
            notes.append(f"This is the latest run in the folder. Open an earlier one by its own, such as {example}.")
        latest.sort(key=_time_of)
        found = sorted((each for logs in latest for each in _merged(logs)), key=lambda each: each.time)
        notes += (note for logs in latest for note in _notes_on(logs))
        profile = next(filter(None, map(_profile_of, latest)), None)
    except OSError as error:
        raise HloError(f"cannot read {error.filename or top}: {error.strerror}") from None
    if any(each.is_cached for each in found):
        notes.append(_CACHED)
    return WatchedRun(found, profile, list(dict.fromkeys(notes)))


def _started(file: Path) -> float:
    """An empty file is one that a full disk cut short."""
    line = next(_lines(file), b"")
    start = _parsed(_fields(line, file), WatchStart)
    return start.time if start else file.stat().st_mtime


def _lines(file: Path) -> Iterator[bytes]:
    if file.is_file():
        with file.open("rb") as stream:
            yield from iter(lambda: stream.readline(_LONGEST_LINE), b"")


def _fields(line: bytes, file: Path) -> dict[str, object]:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError):
        return {}
    if not isinstance(fields, dict):
        return {}
    if isinstance(version := fields.get("version"), int) and version > layout.VERSION:
        cause = f"{file} is of version {version}, and this HLO Explorer reads watched runs of version {layout.VERSION}"
        raise HloError(cause, hint="Upgrade it with: pip install -U hlo-explorer")
    return fields


_types_of: Callable[[type], Mapping[str, type]] = cache(get_type_hints)


def _parsed(fields: Mapping[str, object], kind: type[_Entry]) -> _Entry | None:
    """None if a field is missing or of another type. Fields that we do not know are passed over."""
    values = {name: fields.get(name) for name in _types_of(kind)}
    for name, wanted in _types_of(kind).items():
        value = values[name]
        if wanted is float and isinstance(value, int | float):
            if not 0 <= value < math.ldexp(1, 63):
                return None
        elif name in _COMPOUND:
            if not (value is None or _COMPOUND[name](value)):
                return None
        elif not isinstance(value, wanted):
            return None
    return kind(**values)


def _is_by_position(value: object) -> bool:
    return isinstance(value, dict) and all(re.fullmatch("[0-9]{1,9}", k) and type(v) is str for k, v in value.items())


def _are_ids(value: object) -> bool:
    return isinstance(value, list) and all(type(each) is int for each in value)


def _are_meshes(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(each, dict) and _are_ids([*each.values()]) for each in value)


_COMPOUND = {"weak": _is_by_position, "meshes": _are_meshes, "device_ids": _are_ids}


def _logs_of(job: Path, notes: list[str]) -> Iterator[_ProcessLog]:
    for name in sorted(os.listdir(job) if job.is_dir() else (), key=lambda name: (len(name), name)):
        if not layout.PROCESS.fullmatch(name):
            continue
        if log := _read_log(job / name):
            yield log
        else:
            notes.append(f"{job.name}/{name} is left out, since its {layout.LOG} is missing or damaged.")


def _read_log(process: Path) -> _ProcessLog | None:
    file = process / layout.LOG
    lines = (_fields(line, file) for line in _lines(file) if line.strip())
    if not (head := _parsed(next(lines, {}), LogHead)):
        return None
    log, damaged = _ProcessLog(process, head), 0
    for fields in lines:
        kind = layout.KINDS.get(str(fields.get("kind")))
        match _parsed(fields, kind) if kind else None:
            case CompileBegun() as begun:
                log.begun.append(begun)
            case CompileEnded() as ended:
                log.ended[ended.number] = ended
            case LogNote() as note:
                log.notes.append(note)
            case _:
                damaged += 1
    if damaged:
        log.notes.append(
            LogNote("damage", f"{process.name}/{layout.LOG} is cut off or damaged in {damaged:,} of its lines.")
        )
    return log


def _time_of(job: Sequence[_ProcessLog]) -> float:
    return min(log.head.time for log in job)


def _latest_run(starts: Mapping[str, float], jobs: Sequence[list[_ProcessLog]]) -> list[list[_ProcessLog]]:
    """A job ties together the watches of its processes, and a watch the jobs of a script's child processes."""
    times = [(time, name) for name, time in starts.items()]
    watches = {max(times + [(log.head.time, log.head.watch) for logs in jobs for log in logs])[1]}
    while True:
        found = [logs for logs in jobs if any(log.head.watch in watches for log in logs)]
        if watches >= (tied := {log.head.watch for logs in found for log in logs}):
            return found
        watches |= tied


def _profile_of(job: Sequence[_ProcessLog]) -> Path | None:
    return next((file.parent for log in job if (file := layout.profile_file(log.folder)).is_file()), None)


def _merged(job: Sequence[_ProcessLog]) -> Iterator[WatchedCompilation]:
    """The n-th compilation of one function for one kind of call is the same in each process."""
    alike: defaultdict[tuple[object, ...], list[tuple[_ProcessLog, CompileBegun]]] = defaultdict(list)
    for log in job:
        seen = Counter[tuple[object, ...]]()
        for begun in log.begun:
            seen[key := (begun.module, begun.source, begun.call)] += 1
            alike[*key, seen[key]].append((log, begun))
    profile = _profile_of(job)
    for copies in alike.values():
        first = copies[0][1]
        ends = {log.head.process: log.ended.get(begun.number) for log, begun in copies}
        ended = [end for end in ends.values() if end]
        best_first = sorted(copies, key=lambda copy: _rank(ends[copy[0].head.process]))
        dumps = (layout.dump_folder(log.folder, begun.number) for log, begun in best_first)
        yield WatchedCompilation(
            first.name,
            first.module,
            next((dump for dump in dumps if dump.is_dir() and os.listdir(dump)), None),
            max((end.seconds for end in ended), default=None),
            first.source,
            first.file,
            first.line,
            first.time,
            first.recompiled,
            first.recompiled_without_values,
            None if first.weak is None else {int(position): name for position, name in first.weak.items()},
            first.eager,
            bool(ended) and all(end.cached for end in ended),
            next((end.failure for end in ended if end.failure), None) if ended else _UNFINISHED,
            {process: end.program_id if end else None for process, end in ends.items()},
            profile,
            first.meshes or (),
            first.device_ids or (),
        )


def _rank(end: CompileEnded | None) -> tuple[bool, bool]:
    """Lowest for the process whose dump has most."""
    return (bool(end.failure), end.cached) if end else (True, True)


def _notes_on(job: Sequence[_ProcessLog]) -> Iterator[str]:
    if len(job) < (count := job[0].head.processes):
        yield f"The folder has the parts of only {len(job)} of the job's {count} processes."
    for log in job:
        yield from (note.text for note in log.notes)
        is_explained = any(note.subject in (layout.PROFILE, "failure") for note in log.notes)
        if log.head.profile and not is_explained and not layout.profile_file(log.folder).is_file():
            who = f"Process {log.head.process}" if count > 1 else "A process"
            yield f"{who} wrote no profile. That is written last, so it ended abruptly or is still running."
