"""An interrupt stops the work itself, and not only the wait for it."""

import signal
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import jax
import numpy as np
import pytest

import explorer
from explorer.base.targets import CPU
from explorer.compiler.llvm import compiler
from explorer.compiler.llvm.compiler import Job, compile_all
from explorer.compiler.llvm.native import host_machine
from explorer.reference import large
from explorer.runtime.cuda import toolkit
from explorer.system.forking import new_lock
from explorer.system.interrupts import interruptibly
from explorer.system.workers import _running
from tests.alive.processes import soon
from tests.programs import loop, module

pytestmark = pytest.mark.slow

ENDLESS = loop({"x": "s32[]"}, "x", steps="x").replace("constant(1)", "constant(0)")
SUM = "dimensions={%d}, to_apply=add_f32"
LONG_SUM = ("i = f32[100000000000000] iota(), iota_dimension=0", f"ROOT y = reduce(sine(i), x), {SUM % 0}")
PAIRS = module(
    "x = f32[N] parameter(0)",
    "a = f32[N,N] broadcast(x), dimensions={0}",
    "b = f32[N,N] broadcast(x), dimensions={1}",
    f"ROOT y = reduce(sine(multiply(a, b)), f32[] constant(0)), {SUM % 1}",
)


@contextmanager
def interrupted():
    """These would take hours. Afterwards no thread is left, and none is busy."""
    threads = threading.active_count()
    timer = threading.Timer(0.2, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT])
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            yield
    finally:
        timer.cancel()
    assert soon(lambda: threading.active_count() <= threads and is_idle())


def is_idle():
    before = time.process_time()
    time.sleep(0.05)
    return time.process_time() - before < 0.003


def test_a_kernel_whose_tasks_are_long():
    program = explorer.compile(module("x = f32[] parameter(0)", *LONG_SUM))
    with interrupted():
        program(0)


def test_a_convolution_of_small_arrays():
    text = module(
        "x = f32[1,3000,3000,1] parameter(0)",
        "k = f32[1500,1500,1,1] parameter(1)",
        "ROOT y = convolution(x, k), window={size=1500x1500}, dim_labels=b01f_01io->b01f",
    )
    program = explorer.compile(text)
    arguments = np.ones((1, 3000, 3000, 1), "f"), np.ones((1500, 1500, 1, 1), "f")
    with interrupted():
        program(*arguments)


def test_a_large_size_after_a_small_one_while_another_thread_calls_too():
    program, small, same = explorer.compile(PAIRS), np.linspace(0, 1, 700, dtype="f"), []
    wanted, done = program(small), threading.Event()

    def call():
        while not done.is_set():
            same.append(np.array_equal(program(small), wanted))

    with interrupted():
        threading.Thread(target=call).start()
        try:
            program(np.ones(5_000_000, "f"))
        finally:
            done.set()
    assert same and all(same)
    np.testing.assert_array_equal(program(small), wanted)


def test_a_branch_that_was_not_taken_before():
    branches = "short { ROOT x = f32[] parameter(0) }\nlong { x = f32[] parameter(0)\n" + "\n".join(LONG_SUM) + "}"
    choice = "ROOT y = conditional(p, x, x), true_computation=long, false_computation=short"
    program = explorer.compile(
        module("p = pred[] parameter(0)", "x = f32[] parameter(1)", choice, computations=branches)
    )
    assert program(False, 2) == program(False, 2) == 2
    with interrupted():
        program(True, 2)


@pytest.mark.parametrize("target", ["cpu", "sim", "interpreter"])
@pytest.mark.parametrize("replicas", [1, 3])
def test_an_endless_while(target, replicas):
    program, ones = explorer.compile(ENDLESS, target, replicas=replicas), np.ones((3,) * (replicas > 1), "i")
    with interrupted():
        program(ones)
    assert not np.any(program(np.zeros_like(ones)))


def test_the_traceback_of_an_interrupt_has_one_frame_of_ours():
    def press(x):
        raise KeyboardInterrupt

    text = module("x = f32[] parameter(0)", 'ROOT y = f32[] custom-call(x), custom_call_target="press"')
    program = explorer.compile(text, custom_calls={"press": press})
    for call in (lambda: program(1), program.trace.profile):
        with pytest.raises(KeyboardInterrupt) as caught:
            call()
        assert [frame.name for frame in caught.traceback if frame.path != Path(__file__)] == ["entered"]


def test_no_step_of_python_lies_between_a_lock_and_its_block():
    """An interrupt can fall on any such step, and the lock would stay held."""
    lock, steps = new_lock(), []
    sys.setprofile(lambda frame, event, _: event == "call" and steps.append(frame.f_code.co_name))
    with lock:
        pass
    sys.setprofile(None)
    assert steps == []


def test_an_endless_custom_call():
    def spin(x):
        while True:
            pass

    text = module("x = f32[] parameter(0)", 'ROOT y = f32[] custom-call(x), custom_call_target="spin"')
    program = explorer.compile(text, custom_calls={"spin": spin})
    with interrupted():
        program(1)


def test_a_large_dot_in_the_interpreter():
    dot = "ROOT y = dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}"
    program, x = (
        explorer.compile(module("x = s32[4000,4000] parameter(0)", dot), "interpreter"),
        np.ones((4000,) * 2, "i"),
    )
    with interrupted():
        program(x)


def test_the_interpreters_pieces_make_the_whole(monkeypatch):
    monkeypatch.setattr(large, "_PRODUCTS", 70)
    monkeypatch.setattr(large, "_BLOCK", 4)
    a, b = np.arange(3 * 7 * 5).reshape(3, 7, 5), np.arange(3 * 5 * 4).reshape(3, 5, 4)
    np.testing.assert_array_equal(large.product(a, b), a @ b)
    np.testing.assert_array_equal(large.by_blocks(np.clip, [a.T, np.array(9), a.T // 2], ""), a.T.clip(9, a.T // 2))


def test_llvm():
    steps = "\n".join(f"%x{k + 1} = udiv i1024 %x{k}, %y" for k in range(3000))
    job = Job.of(f"define i1024 @f(i1024 %x0, i1024 %y) {{\n{steps}\nret i1024 %x3000 }}", host_machine(), 3, "object")
    compile_all([job._replace(text="define void @started() { ret void }")])  # or the interrupt would find it starting
    with interrupted():
        compile_all([job])
    assert all(worker in compiler._idle for worker in _running if isinstance(worker, compiler._LlvmWorker))
    assert explorer.compile("x = s8[3,3,3] parameter(0)\ny = not(x)")(np.zeros((3, 3, 3), "b")).all()


def test_ptxas(tmp_path, monkeypatch):
    (slow := tmp_path / "ptxas").write_text("#!/bin/sh\nsleep 600\n")
    slow.chmod(0o755)
    monkeypatch.setattr(toolkit, "find_program", lambda name: slow)
    before = set(_running)
    with interrupted():
        toolkit.assemble("", "sm_90")
    assert _running <= before


def test_xla_in_the_endless_loop_of_a_jax_function():
    trace = explorer.explore(lambda x: jax.lax.while_loop(lambda x: x > 0, abs, x), np.float32(1))
    program = trace._compilation.executable(CPU)
    for call in (program, lambda x: interruptibly(lambda: program(x))):  # as on a subshell's thread
        assert call(-2) == -2
        with interrupted():
            call(1)
