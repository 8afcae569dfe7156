"""How fast this machine can copy and multiply at best, measured with native code on all cores."""

from __future__ import annotations

import ctypes
import itertools
import time
from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

import numpy as np

from explorer.compiler.cpu.threads import runtime_symbols
from explorer.compiler.llvm.compiler import Job, compile_all
from explorer.compiler.llvm.emit import PARALLEL
from explorer.compiler.llvm.native import Library, host_machine
from explorer.record.measurements import Peak
from explorer.runtime.cpu.memory import address_of, aligned
from explorer.runtime.timer import Budget, Timer, seconds_of
from explorer.system.processor import thread_count

_TRAFFIC = [1 << bits for bits in range(16, 29, 2)]  # bytes read and written: from the nearest cache to memory
_PIECE = 1 << 25  # the traffic of one timing: brief enough that a busy system leaves some of them alone
_BUDGET = Budget(0.08, fewest_runs=16, most_runs=100_000)  # of each figure
_CHAINS = 12  # as in peak.ll: enough to hide the latency, and few enough for sixteen registers
_STEPS = 1 << 18
_QUIET = 0.7  # the share of the cores' time that a measurement must have had
_FASTER = 1.15  # a machine that has become so much faster was slowed by something when it was measured
_LIFETIME = 300.0  # seconds; other work can take the memory's bandwidth and leave no sign
_LINE = 256  # bytes of one step of the copy

T = TypeVar("T")
_Parallel = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)


class PeakKeeper:
    """Other work on the machine can only lower a figure. So the best of each is kept, and the machine is measured
    again whenever it may give better ones.
    """

    def __init__(self, measure: Callable[[], Peak], probe: Callable[[], tuple[float, bool]]) -> None:
        """`probe` is brief. It gives the FLOPs a second, and whether it was disturbed."""
        self._measure, self._probe = measure, probe
        self._best: Peak | None = None
        self._measured_at = 0.0

    def __call__(self) -> Peak:
        if self._best is None or self._may_be_beaten(self._best):
            self._best = _better(self._measure(), self._best)
            self._measured_at = time.monotonic()
        return self._best

    def _may_be_beaten(self, best: Peak) -> bool:
        flops, is_disturbed = self._probe()
        is_old = time.monotonic() - self._measured_at > _LIFETIME
        return flops > _FASTER * (best["flops"] or 0) or (not is_disturbed and (best["disturbed"] or is_old))


def _better(new: Peak, old: Peak | None) -> Peak:
    if old is None:
        return new
    flops, copies = max(new["flops"] or 0, old["flops"] or 0), list(map(max, new["copies"], old["copies"]))
    return Peak(flops=flops, copies=copies, measured=True, disturbed=new["disturbed"] and old["disturbed"])


def _measure() -> Peak:
    """Each figure is the best of many short timings."""
    source, target = (aligned(_TRAFFIC[-1] // 2) for _ in range(2))
    for array in (source, target):
        array.fill(1)  # pages that were never written are all one page of zeros
    addresses = address_of(source), address_of(target)
    flops, while_multiplying = _multiply_rate()
    rates, while_copying = _watched(lambda: [_copy_rate(traffic, *addresses, thread_count()) for traffic in _TRAFFIC])
    # What a large copy can do, a smaller one can.
    copies = [[traffic, max(rates[k:])] for k, traffic in enumerate(_TRAFFIC)]
    return Peak(flops=flops, copies=copies, measured=True, disturbed=while_multiplying or while_copying)


def _multiply_rate() -> tuple[float, bool]:
    threads, lanes, operands = thread_count(), host_machine().vector_bytes // 4, aligned(_CHAINS * _LINE)
    operands.fill(1)
    _library()  # compiling it would look like a disturbance
    seconds, is_disturbed = _watched(lambda: _best("multiply", threads, [(address_of(operands), 0, _STEPS, 0)]))
    return 2 * lanes * _CHAINS * _STEPS * threads / seconds, is_disturbed


def _watched(work: Callable[[], T]) -> tuple[T, bool]:
    """The outcome of work that keeps all threads busy, and whether other processes took the cores from it."""
    wall, busy = time.perf_counter(), time.process_time()
    outcome = work()
    return outcome, time.process_time() - busy < _QUIET * thread_count() * (time.perf_counter() - wall)


cpu_peak = PeakKeeper(_measure, _multiply_rate)


@cache
def seconds_per_tick() -> float:
    """Of the counter that generated code reads around its kernels, which runs at a constant rate."""
    read = ctypes.PYFUNCTYPE(ctypes.c_uint64)(_library().addresses["ticks"])

    def both_clocks() -> tuple[float, int]:
        tries = [(time.perf_counter(), read(), time.perf_counter()) for _ in range(20)]
        return min(tries, key=lambda each: each[2] - each[0])[:2]

    began, first = both_clocks()
    time.sleep(0.01)
    ended, last = both_clocks()
    return (ended - began) / (last - first)


def _copy_rate(traffic: int, source: int, target: int, threads: int) -> float:
    """A small copy is repeated within one timing, and a large one is timed piece by piece."""
    steps, rounds = max(1, min(traffic, _PIECE) // 2 // threads // _LINE), max(1, _PIECE // traffic)
    pieces = [(source + start, target + start, steps, rounds) for start in range(0, traffic // 2, _PIECE // 2)]
    return 2 * threads * steps * _LINE * rounds / _best("copy", threads, pieces)


def _best(function: str, tasks: int, pieces: Sequence[tuple[int, ...]]) -> float:
    """Goes round the pieces' arguments. The first round only faults pages in and fills the caches."""
    parallel: Callable[..., None] = _Parallel(runtime_symbols()[PARALLEL])
    address, arguments = _library().addresses[function], [np.array(piece, np.uint64) for piece in pieces]
    calls = [partial(parallel, address, address_of(piece), tasks) for piece in arguments]
    for call in calls:
        call()
    turns = itertools.cycle(calls)
    return min(Timer(has_run=True).repeat(lambda: seconds_of(next(turns)), _BUDGET))


@cache
def _library() -> Library:
    machine = host_machine()
    text = Path(__file__).with_name("peak.ll").read_text(encoding="utf-8")
    text = text.replace("$LINE", str(_LINE // 4)).replace("$WIDE", str(machine.vector_bytes))
    (code,) = compile_all([Job.of(f'target triple = "{machine.triple}"\n{text}', machine, "short", "object")])
    return Library(code, {}, ["copy", "multiply", "ticks"])
