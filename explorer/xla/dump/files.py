"""The files of a folder or a zip, read one by one when asked for. A zip is never extracted."""

from __future__ import annotations

import io
import os
import re
import time
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from explorer.base.errors import HloError

MAX_BYTES = 512 << 20  # for all that one stage reads
MAX_FILES = 500_000
MAX_UNPACKED = 64 << 30  # for a whole zip
_DEEPEST_FOLDER = 2
_ZIP_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError)
_MODULE_FILE = re.compile(r"module_[0-9]")
_Guard = Callable[[], AbstractContextManager[None]]


@dataclass(frozen=True, eq=False)
class File:
    folder: str  # below the top of the dump
    name: str
    size: int
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    known_checksum: int | None = None
    modified: float = 0  # in seconds

    def read(self) -> bytes:
        check_size([self])
        with _reading(self.name), self.open() as stream:
            return stream.read(self.size)  # a zip's member expands no further than it claims to

    def text(self) -> str:
        text = io.TextIOWrapper(io.BytesIO(self.read()), encoding="utf-8-sig", errors="replace").read()
        if "\0" in text:
            raise HloError(f"{self.name} is binary, or text in another encoding", hint="Save it as UTF-8.")
        return text

    def is_like(self, other: File) -> bool:
        """Whether the two have one content. Mostly their sizes tell."""
        return self.size == other.size <= MAX_BYTES and self._checksum() == other._checksum()

    def _checksum(self) -> int:
        return zlib.crc32(self.read()) if self.known_checksum is None else self.known_checksum


def check_size(files: Iterable[File]) -> None:
    total = 0
    for file in files:
        total += file.size
        if total > MAX_BYTES:
            raise HloError(f"with {file.name}, this stage is larger than the limit of {MAX_BYTES >> 20} MiB")


def is_dump(path: object) -> bool:
    """Whether this names a folder or a zip. `read_dump` says so if there is no dump in it."""
    if not isinstance(path, str | os.PathLike):
        return False
    name = _full(path)
    return os.path.isdir(name) or (os.path.isfile(name) and (name.lower().endswith(".zip") or zipfile.is_zipfile(name)))


def list_files(path: str | os.PathLike[str]) -> list[File]:
    name = _full(path)
    with _reading(name):
        if os.path.isdir(name):
            return _in_folder(full_path(path))
        archive = _Archive(name)
        return _in_zip(zipfile.ZipFile(archive), partial(_unchanged, archive, os.fstat(archive.fileno())))


def files_inside(archive: File) -> list[File]:
    with _reading(archive.name):
        return _in_zip(zipfile.ZipFile(io.BytesIO(_counted(archive.read()))), nullcontext)


def full_path(path: str | os.PathLike[str]) -> Path:
    return Path(_full(path)).absolute()


def _full(path: str | os.PathLike[str]) -> str:
    return os.path.expanduser(path.strip() if isinstance(path, str) else path)


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except (OSError, *_ZIP_FAULTS) as error:
        hint = "Is it empty, or cut off?" if isinstance(error, zipfile.BadZipFile | EOFError) else ""
        raise HloError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}", hint=hint) from None


def _in_folder(top: Path) -> list[File]:
    """A dump is flat, but unpacking one often puts it a folder or two further down."""
    level, seen = [top], 0
    for _ in range(_DEEPEST_FOLDER + 1):
        found, below = [], []
        for folder in level:
            place = "" if folder is top else folder.relative_to(top).as_posix()
            _check_count(seen := seen + len(os.listdir(folder)))
            with os.scandir(folder) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False) and os.access(entry, os.R_OK | os.X_OK):
                        below.append(Path(entry))
                    elif _MODULE_FILE.search(entry.name) and entry.is_file():
                        listed = entry.stat()
                        opener = partial(_open, entry.path, listed)
                        found.append(File(place, entry.name, listed.st_size, opener, None, listed.st_mtime))
        if found:
            return found
        level = below
    return []


@contextmanager
def _open(path: str, listed: os.stat_result) -> Iterator[IO[bytes]]:
    with open(path, "rb") as file, _unchanged(file, listed):
        yield file


@contextmanager
def _unchanged(file: IO[bytes], listed: os.stat_result) -> Iterator[None]:
    """A later run writes another program under the same names, perhaps during the read. So the check comes after it."""
    try:
        yield
    finally:
        now = os.fstat(file.fileno())
        if (now.st_size, now.st_mtime_ns) != (listed.st_size, listed.st_mtime_ns):
            cause = f"{os.path.basename(file.name)} has changed since the dump was opened"
            raise HloError(cause, hint="Explore the dump again. To keep each run, give it a folder of its own.")


class _Archive(io.FileIO):
    """zipfile reads the list of files in one piece, and would take seconds over one that is too long."""

    def read(self, size: int | None = -1, /) -> bytes:
        return _counted(super().read(size))

    def __del__(self) -> None:
        self.close()


def _counted(data: bytes) -> bytes:
    _check_count(data.count(b"PK\1\2"))  # each entry of the list starts so
    return data


def _in_zip(archive: zipfile.ZipFile, guard: _Guard) -> list[File]:
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
        cause = f"the zip unpacks to more than the limit of {MAX_UNPACKED >> 30} GiB"
        raise HloError(cause, hint="Copy out one module's files.")
    found = []
    for member in archive.infolist():
        folder, _, name = member.filename.replace("\\", "/").rpartition("/")
        if name:
            opener, modified = partial(_open_member, archive, member, guard), time.mktime((*member.date_time, 0, 0, -1))
            found.append(File(folder, name, member.file_size, opener, member.CRC, modified))
    return found


@contextmanager
def _open_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo, guard: _Guard) -> Iterator[IO[bytes]]:
    # zipfile cannot bound how far its other methods expand.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or member.flag_bits & 1:
        cause = f"{member.filename} is encrypted, or packed by another method than deflate"
        raise HloError(cause, hint="Unpack the zip, and give the folder.")
    with guard(), archive.open(member) as stream:
        yield stream


def _check_count(count: int) -> None:
    if count > MAX_FILES:
        raise HloError(f"there are more files than the limit of {MAX_FILES:,}", hint="Copy out one module's files.")
