"""Hands text to XLA in a worker process. Text can make XLA abort, and that must not end the notebook."""

from __future__ import annotations

import itertools
import os
import weakref
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

from explorer.base.dtypes import Array
from explorer.base.errors import HloError
from explorer.base.targets import CPU, CUDA, Target
from explorer.system.forking import new_lock
from explorer.system.scratch import Scratch
from explorer.system.workers import Died, Worker
from explorer.xla import jaxlib_api
from explorer.xla.compiling import Built, CompileJob
from explorer.xla.pallas.config import EncodedKernel
from explorer.xla.pallas.decoding import KernelLine
from explorer.xla.passes import PassTime
from explorer.xla.running import XlaProgram
from explorer.xla.sites import HOST, AtHand, Site

_DOING = {
    "build": "compiled this module",
    "dump": "compiled this module",
    "convert": "converted this StableHLO",
    "decode": "decoded this kernel",
    "print": "read this bytecode",
    "gpus": "opened the GPU",
}
_MOST_FOR_MESHES = 4  # workers with several devices. A sweep may ask for dozens, and each takes 200 MB or more
_numbers = itertools.count()
_lock = new_lock()


class _Crash(HloError):
    pass


class _Worker:
    def __init__(self, platforms: str, isa: str, devices: int) -> None:
        self.programs: set[int] = set()
        self.dropped: list[int] = []
        environment = {
            "LLVM_DISABLE_SYMBOLIZATION": "1",  # the GPU compiler takes stack traces, and naming them may take minutes
            "JAX_PLATFORMS": platforms,
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",  # the user's own JAX may hold most of the GPU
        }
        if devices > 1:
            environment["JAX_NUM_CPU_DEVICES"] = str(devices)
        if isa:
            environment["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} --xla_cpu_max_isa={isa}".strip()
        self.process = Worker.of_module("explorer.xla.worker", environment)

    def ask(self, number: int, action: str, *arguments: Any) -> Any:
        dropped = [self.dropped.pop() for _ in range(len(self.dropped))]
        self.programs.difference_update(dropped)
        try:
            return self.process.ask((dropped, number, action, arguments))
        except Died as death:
            cause = f"XLA crashed while it {_DOING.get(action, 'ran this module')}: {death.how}"
            raise _Crash(f"{cause}. Only its own process ended.", hint=death.last_words) from None


_workers: dict[tuple[Site, str, int, bool], _Worker] = {}


def _worker(site: Site = HOST, isa: str = "", devices: int = 1, on_one_core: bool = False) -> _Worker:
    """One for each site, so that a GPU's slow compile or its crash costs the others nothing.

    One for each `xla_cpu_max_isa` and number of devices too, which XLA heeds only as its process starts.
    """
    site = HOST if site.target.on_cpu else site
    key = site, isa, devices, on_one_core
    if key not in _workers or not _workers[key].process.is_alive:
        _workers[key] = _Worker((site.target if isinstance(site, AtHand) else CPU).kind, isa, devices)
    _workers[key] = _workers.pop(key)  # the last is the one that was last used
    for old in [each for each in _workers if each[2] > 1][:-_MOST_FOR_MESHES]:
        _workers.pop(old).process.close()
    return _workers[key]


def _needs(job: CompileJob) -> tuple[str, int]:
    """The ISA and the number of devices with which its worker must have started."""
    return str(job.options.get("xla_cpu_max_isa", "")), jaxlib_api.partitions_of(job.text) if job.site == HOST else 1


def start_worker(devices: int = 1) -> None:
    """So that it imports jax while this process traces a function."""
    with _lock:
        _worker(devices=devices)


def gpus_of_worker() -> list[Target]:
    """The architecture of each NVIDIA GPU that JAX can open. Its plugin may lack CUDA's libraries."""
    with _lock:
        return cast(list[Target], _worker(AtHand(CUDA)).ask(0, "gpus"))


class _Remote:
    """A program in the worker. If that has crashed since, the next one compiles it again."""

    def __init__(self, job: CompileJob, constants: Sequence[Array]) -> None:
        self._number, self._job, self._constants = next(_numbers), job, constants
        self._worker = partial(_worker, job.site, *_needs(job))

    def build(self, folder: str | None) -> tuple[str | None, list[PassTime]]:
        """Gives the name of its device, or None if that is not there."""
        with _lock:
            worker = self._worker()
            device, passes = worker.ask(self._number, "build", self._job, folder)
            worker.programs.add(self._number)
            weakref.finalize(self, worker.dropped.append, self._number)
            return device, passes

    def ask(self, action: str, arrays: Sequence[Array], *arguments: Any) -> Any:
        with _lock:
            if self._number not in self._worker().programs:
                self.build(None)
            return self._worker().ask(self._number, action, [*self._constants, *arrays], *arguments)


def build_in_worker(job: CompileJob, folder: str, constants: Sequence[Array] = ()) -> Built:
    """`constants` are the first arguments of every run."""
    program = _Remote(job, constants)
    device, passes = program.build(folder)
    return Built(None if device is None else XlaProgram(program.ask, device), passes)


def dump_in_worker(job: CompileJob, folder: str, on_one_core: bool) -> None:
    def dump() -> None:
        worker = _worker(job.site, *_needs(job), on_one_core)
        worker.ask(0, "dump", job, folder, on_one_core)

    with _lock:
        try:
            dump()
        except _Crash:
            if not on_one_core:
                raise
            for file in Path(folder).iterdir():
                file.unlink()
            dump()  # one core makes the race for the heap rare, and a new process has a sound one


def convert_in_worker(stablehlo: str) -> str:
    jaxlib_api.check_installed()
    with _lock:
        return cast(str, _worker().ask(0, "convert", stablehlo))


def decode_in_worker(kernel: EncodedKernel) -> list[KernelLine]:
    jaxlib_api.check_installed()
    with _lock:
        return cast(list[KernelLine], _worker().ask(0, "decode", kernel))


def print_in_worker(bytecode: bytes) -> str:
    jaxlib_api.check_installed()
    with _lock:
        return cast(str, _worker().ask(0, "print", bytecode))


def rehearse(job: CompileJob) -> None:
    """Raises if XLA crashes on this. Any other fault may be due to what the worker lacks."""
    try:
        with Scratch() as folder:
            dump_in_worker(job, folder, on_one_core=False)
    except HloError as error:
        if isinstance(error, _Crash):
            raise
