"""What can go wrong on a GPU, staged on the stand-in driver. They run in order in one process, which the last ruins."""

import gc
import itertools
import os
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import explorer
from explorer import HloError
from explorer.runtime.cuda.device import KernelCall
from explorer.runtime.cuda.drivers import open_device
from explorer.runtime.cuda.work import LONGEST_GRAPH
from tests.runtime.cuda.programs import PTX
from tests.runtime.cuda.whole_programs import X, loop, on_gpu

DOUBLE = "x = f32[n,32] parameter(0)\nROOT y = add(x, x)"


def on_another_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result(60)


def an_interrupt_after_each_call_of_the_driver(stand_in):
    program = explorer.compile(DOUBLE, "cuda")
    program(X)
    for calls in itertools.count(1):
        stand_in.calls_to_interrupt.value = calls
        try:
            program(X)
            break
        except KeyboardInterrupt:
            assert not stand_in.contexts()
            assert np.array_equal(on_another_thread(lambda: program(X)), X + X)
    stand_in.calls_to_interrupt.value = 0
    assert calls > 10


def an_interrupt_during_a_long_kernel(stand_in):
    program = explorer.compile(DOUBLE, "cuda")
    with program._executable.runner.call(*program._executable.bind([X])) as call:
        call.upload()
        stand_in.is_busy = True
        call.execute()
        stand_in.calls_to_interrupt.value = 20
        with pytest.raises(KeyboardInterrupt):
            call.download()
    del program, call
    gc.collect()  # The kernel that is still queued needs its memory and its module.
    stand_in.is_busy = False
    open_device().synchronise()
    assert not stand_in.memory.used


def a_long_loop_queues_little(stand_in):
    def launcher(*_):
        return lambda: None

    program, stand_in.launcher, stand_in.longest_queue = explorer.compile(loop(2500), "cuda"), launcher, 0
    program(X, 0)
    del stand_in.launcher
    assert LONGEST_GRAPH < stand_in.longest_queue <= 4 * LONGEST_GRAPH


def a_full_gpu(stand_in):
    first, second = explorer.compile(DOUBLE, "cuda"), explorer.compile(DOUBLE, "cuda")
    gc.collect()
    open_device().synchronise()
    usual, stand_in.capacity = stand_in.capacity, 3 * X.nbytes
    for program in (first, second):  # Each has room only once the other has given up what it keeps.
        assert np.array_equal(program(X), X + X)
    with pytest.raises(HloError, match=r"(?s)allocate 4 KiB for .*GPU has 1\.999 KiB free, of 6 KiB.*JAX") as kept:
        first(np.concatenate([X, X]))
    assert kept.traceback and not stand_in.memory.used
    stand_in.capacity = usual


def arrays_of_other_libraries(stand_in):
    program, (given, _) = explorer.compile(DOUBLE, "cuda"), on_gpu(0 * X, None)
    interface = given.__cuda_array_interface__
    interface["stream"] = 77
    stand_in.others[77] = lambda: np.copyto(stand_in.memory.view(interface["data"][0], X.nbytes).view("f4"), X.ravel())
    assert np.array_equal(program(given), X + X)
    interface.update(data=(X.ctypes.data, False), stream=None)
    with pytest.raises(HloError, match="on another GPU"):
        program(given)


def ptx_for_a_newer_gpu(stand_in):
    with pytest.raises(HloError, match="PTX for sm_100 cannot run on this GPU, which is sm_90"):
        open_device().load_module(PTX.replace("sm_80", "sm_100"))


def a_finaliser_and_a_fork_during_another_threads_call(stand_in):
    program, device = explorer.compile(DOUBLE, "cuda"), open_device()
    program(X)
    address, entered, done = device.allocate(8), threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        holder = pool.submit(device._call, "wait", lambda: (entered.set(), done.wait(20))[1])
        entered.wait()
        device.free(address)
        if not (child := os.fork()):
            signal.alarm(20)
            try:
                for attempt in (lambda: program(X), lambda: explorer.compile(DOUBLE, "cuda")):
                    with pytest.raises(HloError, match=r"(?s)forked.*spawn"):
                        attempt()
                os._exit(0)
            finally:
                os._exit(1)
        done.set()
        assert holder.result(), "freeing waited for the call"
    assert os.waitpid(child, 0)[1] == 0
    assert np.array_equal(program(X), X + X)


def a_kernel_that_faults(stand_in):
    program, device, unraisable = explorer.compile(DOUBLE, "cuda"), open_device(), []
    program(X)
    device.launch(KernelCall(device.load_module(PTX)["reverse"], 1, 64, [device.allocate(8)]))
    for attempt in (device.synchronise, lambda: program(X), lambda: explorer.compile(DOUBLE, "cuda")):
        with pytest.raises(HloError, match=r"(?s)ILLEGAL_ADDRESS.*until Python restarts"):
            on_another_thread(attempt)
    sys.unraisablehook, program = unraisable.append, None
    gc.collect()
    assert not unraisable
    assert np.array_equal(explorer.compile(DOUBLE, "sim")(X), X + X)


ALL = (
    an_interrupt_during_a_long_kernel,
    an_interrupt_after_each_call_of_the_driver,
    a_long_loop_queues_little,
    a_full_gpu,
    arrays_of_other_libraries,
    ptx_for_a_newer_gpu,
    a_finaliser_and_a_fork_during_another_threads_call,
    a_kernel_that_faults,
)
