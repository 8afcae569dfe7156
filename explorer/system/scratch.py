"""Temporary folders that do not outlive their process, however it ends. A dump in one holds the user's constants.

They all lie in one folder for each process. A small shell removes that once the process is gone. If the shell is killed
too, as when a container stops, the next process to need a folder removes those whose lock nobody holds.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import subprocess
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from explorer.base.errors import HloError

_PREFIX, _LOCK = "hlo-explorer-", "in-use"
_REMOVE_AT_END_OF_INPUT = 'read line; rm -rf -- "$0" || { sleep 1; rm -rf -- "$0"; }'  # a worker may still be writing
_PROBE_BYTES = 1 << 16
_homes: weakref.WeakValueDictionary[tuple[int, str], _Home] = weakref.WeakValueDictionary()


class Scratch:
    """An empty folder at `path`. It stays until this object is dropped, or its `with` block ends."""

    def __init__(self) -> None:
        with _using_temporary_folder():
            key = os.getpid(), tempfile.gettempdir()
            home = _homes.get(key)
            if home is None or not os.path.isdir(home.path):  # a cleaner of /tmp may have been there
                home = _homes[key] = _Home(key[1])
            self.path = tempfile.mkdtemp(prefix="", dir=home.path)
        self.remove = weakref.finalize(self, home.remove, self.path)

    def check_room(self) -> None:
        """XLA carries on when it cannot write, and leaves its files empty or cut off."""
        with _using_temporary_folder(), tempfile.TemporaryFile(dir=self.path) as probe:
            probe.write(bytes(_PROBE_BYTES))

    def __enter__(self) -> str:
        return self.path

    def __exit__(self, _type: object, error: BaseException | None, _traceback: object) -> None:
        try:
            if isinstance(error, OSError | HloError):
                self.check_room()
        finally:
            self.remove()


def nameless_file() -> IO[bytes]:
    with _using_temporary_folder():
        return tempfile.TemporaryFile()


@contextlib.contextmanager
def _using_temporary_folder() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"cannot write to the temporary folder {tempfile.tempdir or ''}".rstrip()
        hint = "Make room there, or start again with TMPDIR set to another folder."
        raise HloError(f"{cause}: {error.strerror}", hint=hint) from None


class _Home:
    """The folder of one process. It goes with the last scratch folder in it."""

    def __init__(self, temporary: str) -> None:
        _remove_abandoned(temporary)
        self.path, self._owner = tempfile.mkdtemp(prefix=_PREFIX, dir=temporary), os.getpid()
        with contextlib.ExitStack() as held:
            held.callback(shutil.rmtree, self.path, ignore_errors=True)
            descriptor, draft = tempfile.mkstemp(dir=self.path)
            held.callback(os.close, descriptor)
            with contextlib.suppress(OSError):  # on a file system with no locks, nobody will take it for abandoned
                fcntl.flock(descriptor, fcntl.LOCK_EX)
                os.rename(draft, Path(self.path, _LOCK))
            shell = subprocess.Popen(
                ["/bin/sh", "-c", _REMOVE_AT_END_OF_INPUT, self.path],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={"PATH": os.defpath},
                start_new_session=True,
            )
            held.enter_context(shell)
            held.callback(shell.kill)
            held.callback(shutil.rmtree, self.path, ignore_errors=True)
            weakref.finalize(self, _release, held.pop_all(), self._owner)

    def remove(self, folder: str) -> None:
        if os.getpid() == self._owner:  # a forked child leaves its parent's folders alone
            shutil.rmtree(folder, ignore_errors=True)


def _release(held: contextlib.ExitStack, owner: int) -> None:
    if os.getpid() == owner:
        held.close()


def _remove_abandoned(temporary: str) -> None:
    for folder in Path(temporary).glob(f"{_PREFIX}*"):
        with contextlib.suppress(OSError):  # it is in use, or has no lock and so is not one of these
            if folder.lstat().st_uid == os.getuid() and not folder.is_symlink():
                with (folder / _LOCK).open("r+b") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(folder)
