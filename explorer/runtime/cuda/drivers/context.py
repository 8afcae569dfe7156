"""The first GPU's primary context, which JAX and torch share: taking turns in it, waiting, releasing, and its end."""

from __future__ import annotations

import atexit
import contextlib
import os
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

from explorer.base.dtypes import Array
from explorer.base.errors import HloError
from explorer.runtime.cuda.device import Command
from explorer.runtime.cuda.drivers.libcuda import AFTER_A_FORK, SPAWN, DriverError

T = TypeVar("T")
Dim3 = tuple[int, int, int]
_SPIN, _LONGEST_NAP = 0.002, 0.01  # seconds
_RESTART = (
    "CUDA cannot be used again in this process, by JAX or torch either, until Python restarts. The other targets "
    'still work, and target="sim" names the line and the thread of a fault.'
)


class PreparedLaunch(NamedTuple):
    function: Any
    grid: Dim3
    block: Dim3
    parameters: bytes
    shared: int


class Driver(Protocol):
    """A package's binding of the driver. Its calls raise `error`.

    All work goes to one stream of our own. To wait for the whole context, to use a default stream or to capture a
    stream would break a graph that another library is capturing at that moment, or be broken by that library.
    """

    error: type[Exception]

    def close(self) -> None: ...
    def name(self) -> str: ...
    def attribute(self, name: str) -> int: ...
    def free(self, address: int) -> None: ...
    def copy_to_device(self, address: int, data: Array) -> None: ...
    def copy_to_host(self, data: Array, address: int) -> None: ...
    def copy_on_device(self, destination: int, source: int, size: int) -> None: ...
    def fill(self, address: int, byte: int, size: int) -> None: ...
    def load_module(self, image: bytes) -> Any: ...
    def unload_module(self, module: Any) -> None: ...
    def function(self, module: Any, name: str) -> Any: ...
    def allow_shared(self, function: Any, size: int) -> None: ...
    def launch(self, launch: PreparedLaunch) -> None: ...
    def is_idle(self) -> bool: ...
    def create_event(self) -> Any: ...
    def record_event(self, event: Any) -> None: ...
    def has_happened(self, event: Any) -> bool: ...
    def milliseconds_between(self, start: Any, end: Any) -> float: ...

    def allocate(self, size: int) -> int:
        """0 if there is no room."""

    def in_context(self, work: Callable[[], T]) -> T:
        """No Python function stands between `try` or `finally` and the driver, so no interrupt comes between them."""

    def graph(self, launches: Sequence[PreparedLaunch]) -> tuple[Command, Command]:
        """Functions that do the launches in order, and that release what this needs."""


class Context:
    """It is current only during a call, so JAX, torch and other threads never see it change."""

    def __init__(self, driver: Driver) -> None:
        self._driver, self._errors = driver, (driver.error, DriverError)
        self._lock = threading.RLock()
        self._is_in_call = False
        self._end: tuple[str, str] | None = None  # why no call can be made any more, and a hint
        self.releases: list[Command] = []
        """What was let go of. The driver need not wait for queued work that uses it, so it is kept until idle."""
        atexit.register(self._close)
        os.register_at_fork(after_in_child=self._disown)

    def call(self, action: str, work: Callable[[], T]) -> T:
        """Not a context manager, since an interrupt can leave one of those entered."""
        with self._lock:
            if self._end:
                raise HloError(f"cannot {action}: {self._end[0]}", hint=self._end[1])
            was_in_call, self._is_in_call = self._is_in_call, True
            try:
                return self._driver.in_context(partial(self._then_release, work))
            except self._errors as error:
                raise HloError(f"the CUDA driver failed to {action}: {error}", hint=self._outlook()) from None
            finally:
                self._is_in_call = was_in_call

    def release_soon(self, release: Command) -> None:
        """For finalisers, which run on any thread and at any point. So it neither waits nor raises."""
        self.releases.append(release)
        if self._lock.acquire(blocking=False):
            try:
                if not self._is_in_call:
                    with contextlib.suppress(HloError):  # the next call reports it
                        self.call("free memory", lambda: None)
            finally:
                self._lock.release()

    def _then_release(self, work: Callable[[], T]) -> T:
        result = work()
        while self.releases and self._driver.is_idle():
            self.releases.pop()()
        return result

    def _outlook(self) -> str:
        """After a kernel's fault, every call fails."""
        try:
            self._driver.in_context(self._driver.is_idle)
        except self._errors as error:
            self._end = f"the GPU has failed in this process ({error})", _RESTART
            return _RESTART
        return ""

    def _disown(self) -> None:
        self._lock, self._end = threading.RLock(), (AFTER_A_FORK, SPAWN)

    def _close(self) -> None:
        with self._lock:
            self._end = "Python is shutting down", ""
            self._driver.close()


def wait_until(is_done: Callable[[], bool]) -> None:
    """The driver's own waits hear no interrupt. Each nap is a small part of the time waited so far."""
    began = time.perf_counter()
    while not is_done():
        if (waited := time.perf_counter() - began) > _SPIN:
            time.sleep(min(waited / 32, _LONGEST_NAP))
