"""Python sees an interrupt only between its own steps, in its main thread. So long work gets a thread of its own."""

from __future__ import annotations

import contextvars
import ctypes
import functools
import threading
import time
from collections.abc import Callable, Iterable
from typing import Generic, ParamSpec, TypeVar

from explorer.system.forking import new_lock

T = TypeVar("T")
P = ParamSpec("P")

STACK_BYTES = 16 << 20
"""Of each thread that runs kernels, whatever the user or the system has chosen for others."""

GLANCE = 0.05
"""Seconds. A wait is woken neither by a signal that another thread took, nor by `stop`, so none is longer."""

_PATIENCE = 0.5  # seconds
_raise_in = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_ulong, ctypes.py_object)(
    ("PyThreadState_SetAsyncExc", ctypes.pythonapi)
)
_sizing = new_lock()
_depth = contextvars.ContextVar("depth", default=0)  # of threads that wait for one another
_DEEPEST = 3  # a subshell's work, a replica, and a run whose custom call runs another program


class Beside(Generic[T]):
    """Work on another thread, in the context of the one that made it."""

    def __init__(self, work: Callable[[], T]) -> None:
        self._work: Callable[[], T] | None = work
        self._results: list[T] = []
        self._errors: list[BaseException] = []
        self._gate, self._unfinished = threading.Lock(), threading.Lock()
        self._thread: int | None = None  # set while it is safe to raise in it
        self._is_stopped = self._is_done = False

    def start(self) -> None:
        thread = threading.Thread(target=contextvars.copy_context().run, args=(self._run,), daemon=True)
        self._unfinished.acquire()
        with _sizing:
            usual = threading.stack_size(STACK_BYTES)
            try:
                thread.start()
            finally:
                threading.stack_size(usual)

    def _run(self) -> None:
        _depth.set(_depth.get() + 1)
        try:
            try:
                with self._gate:
                    self._thread = threading.get_ident()
                if self._work and not self._is_stopped:
                    self._results.append(self._work())
            finally:
                with self._gate:
                    self._thread = None
        except BaseException as error:
            self._errors.append(error)
        self._work, self._is_done = None, True
        self._unfinished.release()

    def wait(self, seconds: float = GLANCE) -> bool:
        """Whether it is done."""
        return self._is_done or self._unfinished.acquire(timeout=max(0, seconds))

    def result(self) -> T:
        while not self.wait():
            pass
        if self._errors:
            raise self._errors.pop()
        return self._results.pop()

    def interrupt(self) -> None:
        """It gets a KeyboardInterrupt at its next step in Python."""
        with self._gate:
            if self._thread is not None and not self._is_stopped:
                _raise_in(self._thread, KeyboardInterrupt)
            self._is_stopped = True


def should_step_aside() -> bool:
    """Whether long work needs another thread, since an interrupt can reach this one.

    Each thread has a new count of frames, so a custom call that calls its own program must come to stay on one.
    """
    return threading.current_thread() is threading.main_thread() or 0 < _depth.get() <= _DEEPEST


def stop(works: Iterable[Beside[T]]) -> None:
    """One that is stuck in a library's function is left to end when that returns."""
    works, deadline = list(works), time.monotonic() + _PATIENCE
    for work in works:
        work.interrupt()
    for work in works:
        work.wait(deadline - time.monotonic())


def interruptibly(work: Callable[[], T], cancel: Callable[[], object] = lambda: None) -> T:
    """`cancel` makes native code return. It is called if the wait ends with an exception."""
    beside = Beside(work)
    try:
        beside.start()
        return beside.result()
    except BaseException:
        cancel()
        stop([beside])
        raise


def public_call(function: Callable[P, T]) -> Callable[P, T]:
    """For what users call: an interrupt leaves it without our frames. IPython takes a second to print those."""

    @functools.wraps(function)
    def entered(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except KeyboardInterrupt as interrupt:
            raise interrupt.with_traceback(None) from None

    return entered
