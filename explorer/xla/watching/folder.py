"""The layout of a watched run's folder, as docs/reference/watch.md describes it. No two processes write one file."""

from __future__ import annotations

import json
import os
import re
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from explorer.base.errors import HloError

VERSION = 1
LOG = "log.jsonl"
PROFILE = "profile"
_NAME = r"[0-9]{8}-[0-9]{6}-[0-9a-f]{8}"
START = re.compile(rf"watch-({_NAME})\.json")
JOB = re.compile(rf"job-{_NAME}")
PROCESS = re.compile(r"process-[0-9]{1,9}")


class WatchRequest(NamedTuple):
    folder: str  # absolute, since the script may change its directory
    name: str  # of its start
    profile: bool
    passes: bool


@dataclass(frozen=True)
class WatchStart:
    """One use of the command or of `explorer.watch`."""

    version: int
    time: float


@dataclass(frozen=True)
class LogHead:
    """The first line of a process's log."""

    version: int
    time: float
    watch: str  # the name of the start that it belongs to
    process: int
    processes: int  # in its job
    jax: str
    profile: bool  # whether one was asked for


@dataclass(frozen=True)
class CompileBegun:
    """Written first, so that a compilation that kills the process is on record."""

    number: int
    time: float
    name: str
    module: str
    source: str | None
    file: str | None
    line: int | None
    recompiled: str | None
    recompiled_without_values: str | None
    eager: bool
    weak: dict[str, str] | None  # the names of the weakly typed arrays, by their positions among the call's arrays
    call: str  # a digest of the arguments' types, equal in the processes of a job
    meshes: list[dict[str, int]] | None = None  # the sizes of their axes
    device_ids: list[int] | None = None  # JAX's, in the order of the partitions


@dataclass(frozen=True)
class CompileEnded:
    number: int
    seconds: float
    cached: bool
    failure: str | None
    program_id: str | None


@dataclass(frozen=True)
class LogNote:
    subject: str
    text: str


LogEntry = LogHead | CompileBegun | CompileEnded | LogNote
KINDS: dict[str, type[LogEntry]] = {"head": LogHead, "begun": CompileBegun, "ended": CompileEnded, "note": LogNote}


def new_name() -> str:
    """Random without `random`, whose state is the script's."""
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{os.urandom(4).hex()}"


def dump_folder(process: Path, number: int) -> Path:
    return process / f"{number:04}"


def profile_file(process: Path) -> Path:
    return process.parent / PROFILE / f"{process.name}.xplane.pb"


def is_watched_run(path: str | os.PathLike[str]) -> bool:
    """Whether it is the folder that a watch was given, or that of one job inside it."""
    try:
        folder = Path(path).resolve()
        return _has_start(folder) or (bool(JOB.fullmatch(folder.name)) and any(folder.glob(f"process-*/{LOG}")))
    except (OSError, ValueError, RuntimeError):
        return False


def _has_start(folder: Path) -> bool:
    with os.scandir(folder) as entries:
        return any(START.fullmatch(entry.name) for entry in entries)


def start_in(folder: Path) -> str:
    """Marks the start of a watch, beside any earlier ones, and gives its name."""
    name = new_name()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(not each.startswith(".") for each in os.listdir(folder)) and not _has_start(folder):
            raise HloError(f"{folder} holds files that are not a watched run's", hint="Name a new or an empty folder.")
        (folder / f"watch-{name}.json").write_text(json.dumps(vars(WatchStart(VERSION, time.time()))), encoding="utf-8")
    except FileExistsError:
        raise HloError(f"{folder} is a file", hint="Name a new or an empty folder.") from None
    except (OSError, ValueError) as error:
        raise HloError(f"cannot record in {folder}: {getattr(error, 'strerror', None) or error}") from None
    return name


def append(process: Path, entry: LogEntry) -> None:
    """In one write, and with no file left open for the script to close or a child to inherit."""
    kind = next(name for name, each in KINDS.items() if isinstance(entry, each))
    with open(process / LOG, "ab") as log:
        log.write(f"{json.dumps({'kind': kind, **vars(entry)})}\n".encode())
