"""Writes one watch's part of the folder, for this process."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import itertools
import os
import shutil
import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from explorer.system.forking import new_lock
from explorer.xla import jaxlib_api
from explorer.xla.watching import folder as layout
from explorer.xla.watching.calls import TracedCall
from explorer.xla.watching.folder import CompileBegun, LogHead, LogNote, WatchRequest
from explorer.xla.watching.history import Recompile

_LEAST_FREE_BYTES = 128 << 20  # the rest is left for the script's own files
_lock = new_lock()
_jobs_joined = Counter[str]()


class CallingLine(NamedTuple):
    source: str | None = None  # such as "train.py:14"
    file: str | None = None
    line: int | None = None


class RunRecorder:
    """Nothing here raises: a watch that fails says so once, and stops."""

    def __init__(self, request: WatchRequest, since: int) -> None:
        self.request, self.since, self.has_failed = request, since, False
        self._pid, self._part, self._numbers = 0, Path(), itertools.count(1)
        self._profile: jaxlib_api.WatchProfile | None = None

    @contextlib.contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self.has_failed:
                self.has_failed = True
                cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
                with contextlib.suppress(Exception):
                    print(f"hlo-explorer: stopped recording in {self.request.folder}: {cause}", file=sys.stderr)
                with contextlib.suppress(OSError):
                    self._note(f"Recording stopped early, so later compilations are missing: {cause}", "failure")

    def open(self) -> Path:
        """Once JAX has started, since only then does a process know its job. A forked child opens its own."""
        with _lock:
            if self._pid != os.getpid():
                is_forked, (process, processes) = bool(self._pid), jaxlib_api.place_in_job()
                part = Path(
                    self.request.folder, self._job(is_shared=processes > 1 and not is_forked), f"process-{process}"
                )
                part.mkdir(parents=True)
                self._pid, self._part, self._numbers = os.getpid(), part, itertools.count(1)
                is_profiled, version = self.request.profile and not is_forked, jaxlib_api.jax().__version__
                head = LogHead(layout.VERSION, time.time(), self.request.name, process, processes, version, is_profiled)
                layout.append(part, head)
                if is_profiled:
                    self._start_profile()
            return self._part

    def _job(self, is_shared: bool) -> str:
        """The processes of a job agree on a name for their n-th watch of a folder: the one that was offered first."""
        name = f"job-{layout.new_name()}"
        if not is_shared:
            return name
        _jobs_joined[folder := os.path.basename(self.request.folder)] += 1
        agreed = jaxlib_api.first_offered(f"hlo-explorer/watch/{_jobs_joined[folder]}/{folder}", name)
        return agreed if layout.JOB.fullmatch(agreed) else name

    def begin(self, call: TracedCall, module: str, line: CallingLine, recompile: Recompile) -> tuple[Path, int]:
        """This process's folder, and the compilation's number in it."""
        part = self.open()
        if shutil.disk_usage(part).free < _LEAST_FREE_BYTES:
            raise OSError(errno.ENOSPC, f"the disk has less than {_LEAST_FREE_BYTES >> 20} MiB free")
        types = hashlib.sha256(repr([each.type for each in call.signature.arguments]).encode()).hexdigest()[:16]
        weak = {str(k): each.name for k, each in enumerate(call.signature.arguments) if each.is_weak}
        weak_if_known = weak if call.signature.arguments else None
        number, is_eager = next(self._numbers), call.definition is None
        begun = CompileBegun(number, time.time(), call.name, module, *line, *recompile, is_eager, weak_if_known, types)
        layout.append(part, replace(begun, meshes=list(call.meshes), device_ids=list(call.device_ids)))
        return part, number

    def _note(self, text: str, subject: str) -> None:
        if self._pid == os.getpid():
            layout.append(self._part, LogNote(subject, text))

    def _start_profile(self) -> None:
        self._profile = jaxlib_api.start_watch_profile()
        if not self._profile:
            self._note("No profile was taken, since the script's own profiler was running.", layout.PROFILE)

    def give_way(self) -> None:
        """Only one profiler can run."""
        if self._profile and self._pid == os.getpid():
            with self.guarded():
                self._note("The profile ends early, where another profiler was started.", layout.PROFILE)
            self.end_profile(wait=False)

    def end_profile(self, wait: bool) -> None:
        with self.guarded():
            if self._profile and self._pid == os.getpid():
                profile, self._profile = self._profile, None
                data, file = profile.stop(wait), layout.profile_file(self._part)
                file.parent.mkdir(exist_ok=True)
                unfinished = self._part / "profile.unfinished"
                try:
                    unfinished.write_bytes(data)
                    unfinished.replace(file)
                finally:
                    unfinished.unlink(missing_ok=True)
