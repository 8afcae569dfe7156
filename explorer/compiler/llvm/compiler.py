"""Hand LLVM IR to worker processes. Ordinary mistakes make LLVM abort, and that must not end the notebook."""

from __future__ import annotations

import hashlib
import heapq
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast

import llvmlite

from explorer.base.errors import HloError
from explorer.compiler.llvm import cache
from explorer.compiler.loops.machine import Machine
from explorer.system.forking import new_lock
from explorer.system.interrupts import GLANCE
from explorer.system.processor import usable_cores
from explorer.system.workers import Died, Worker

_SCRIPT = Path(__file__).with_name("worker.py")
_VERSIONS = llvmlite.__version__.encode() + _SCRIPT.read_bytes()
_MOST_WORKERS = 8
_JOBS_PER_WORKER = 500  # llvmlite frees no pass manager, which loses up to 70 KiB a job
_TEXT_PER_WORKER = 20_000  # less than this compiles in the time that a worker takes to start
Output = Literal["object", "text", "slice", "passes"]
"""Object code; the optimised IR, the assembly and, if there are slices, the linked IR; a slice of libdevice;
or a log of the passes, which is large and holds measurements, and so is not cached."""


class Job(NamedTuple):
    text: str
    triple: str
    processor: str
    features: str
    level: str | int
    output: Output
    slices: tuple[str, ...] = ()  # of libdevice, to link with

    @classmethod
    def of(cls, text: str, machine: Machine, level: str | int, output: Output, slices: tuple[str, ...] = ()) -> Job:
        return cls(text, machine.triple, machine.processor, machine.features, level, output, slices)

    @property
    def key(self) -> str:
        return hashlib.sha256(_VERSIONS + repr(self[1:]).encode() + self.text.encode()).hexdigest()


class _LlvmWorker(Worker):
    jobs = 0

    def __init__(self) -> None:
        super().__init__([sys.executable, "-P", str(_SCRIPT)], {"PYTHONPATH": str(Path(llvmlite.__file__).parents[1])})

    def send(self, request: Any) -> None:
        self.jobs += 1
        with _explaining_death():
            super().send(tuple(request))

    def receive(self, timeout: float | None = None) -> tuple[bytes, ...]:
        with _explaining_death():
            reply: tuple[bytes, ...] | str = super().receive(timeout)
        if isinstance(reply, str):
            raise HloError(f"LLVM refused the IR: {reply.strip()}")
        return reply


@contextmanager
def _explaining_death() -> Iterator[None]:
    try:
        yield
    except Died as death:
        cause = f"LLVM stopped while it compiled: {death.how}. Only its own process ended."
        raise HloError(cause, hint=death.said[:2000]) from None


_idle: list[_LlvmWorker] = []
_lock = new_lock()


def start_worker() -> None:
    """Have a worker start up while the caller is still busy with the passes."""
    with _lock:
        _idle[:] = [worker for worker in _idle if worker.is_alive]
        if not _idle:
            _idle.append(_LlvmWorker())


class Batch:
    """Jobs that compile side by side, and while their caller makes more. Equal ones compile once."""

    def __init__(self) -> None:
        self._outputs: dict[Job, tuple[bytes, ...] | None] = {}
        self._waiting: list[tuple[int, int, Job]] = []  # a heap, with the longest text on top
        self._busy: dict[Any, Job] = {}
        self._characters = 0

    def __enter__(self) -> Batch:
        return self

    def __exit__(self, *_: object) -> None:
        """After an error or an interrupt, nobody will read what the workers are making."""
        for worker in self._busy:
            worker.close()

    def add(self, job: Job) -> None:
        if job not in self._outputs:
            self._outputs[job] = found = cache.fetch(job.key)
            if found is None:
                self._characters += len(job.text)
                heapq.heappush(self._waiting, (-len(job.text), len(self._outputs), job))
        if self._waiting:
            self._advance(timeout=0)

    def finish(self) -> dict[Job, tuple[bytes, ...]]:
        while self._busy:
            self._advance(timeout=GLANCE)
        return cast(dict[Job, tuple[bytes, ...]], self._outputs)

    def _advance(self, timeout: float) -> None:
        """Take the replies that are in, and give out what waits."""
        answered = []
        for ready in wait(list(self._busy), timeout) if self._busy else ():
            answered.append((self._busy[ready], cast(_LlvmWorker, ready).receive()))
            del self._busy[ready]
            _put_back(cast(_LlvmWorker, ready))
        worth_starting = 1 + self._characters // _TEXT_PER_WORKER
        workers = min(usable_cores(), _MOST_WORKERS, max(worth_starting, len(self._busy) + len(_idle)))
        while self._waiting and len(self._busy) < workers:
            worker = _take_worker()
            self._busy[worker] = heapq.heappop(self._waiting)[-1]
            worker.send(self._busy[worker])
        for job, output in answered:
            self._outputs[job] = output
            if job.output != "passes":
                cache.store(job.key, output)


def compile_all(jobs: Sequence[Job]) -> list[tuple[bytes, ...]]:
    """Each job's output."""
    with Batch() as batch:
        for job in sorted(jobs, key=lambda job: -len(job.text)):
            batch.add(job)
        outputs = batch.finish()
    return [outputs[job] for job in jobs]


def _put_back(worker: _LlvmWorker) -> None:
    if worker.jobs >= _JOBS_PER_WORKER:
        worker.close()
        return
    with _lock:
        _idle.append(worker)


def _take_worker() -> _LlvmWorker:
    with _lock:
        while _idle:
            worker = _idle.pop()
            if worker.is_alive:
                return worker
    return _LlvmWorker()
