from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import explorer
from tests.alive.processes import alone, only_linux
from tests.programs import module


@pytest.mark.parametrize("target", ["cpu", "sim", "interpreter"])
def test_threads_compile_and_call_at_once(target):
    shared = explorer.compile(module("x = s32[N] parameter(0)", "ROOT y = multiply(x, x)"), target)

    def work(k):
        own = explorer.compile(module(f"x = s32[{k}] parameter(0)", "ROOT y = negate(x)"), target)
        return all((own(shared(np.full(k, n, "i"))) == -n * n).all() for n in range(10))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(101, 107)))


def test_calls_of_one_program_at_once_share_no_buffer():
    """Each of its kernels is long enough for another thread to begin a call."""
    steps = [f"x{k + 1} = reverse(add(x{k}, x0)), dimensions={{0}}" for k in range(4)]
    program = explorer.compile(module("x0 = s32[200000] parameter(0)", *steps), fusion=False)

    def work(k):
        x = np.full(200_000, k, "i")
        return all((program(x) == 5 * k).all() for _ in range(60))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(1, 5)))


@only_linux
def test_a_child_has_its_pool_though_other_threads_were_compiling_and_running():
    script = """
        import os, signal, threading, numpy as np, explorer
        from explorer.system import interrupts
        from explorer.compiler.llvm import compiler
        from explorer.compiler.compilation import ExplorerCompilation
        from explorer.compiler.cpu import threads

        def make(rows):
            return explorer.compile(f"x = f32[{rows},4000] parameter(0)\\ny = tanh(x)")

        program, x = make(300), np.ones((300, 4000), "f")
        wanted, holding, done = program(x), threading.Event(), threading.Event()

        def hold(_):
            with compiler._lock, threads._lock, interrupts._sizing:
                holding.set()
                done.wait()

        def call():
            while not done.is_set():
                program(x)

        own = program._compilation
        stuck = type("Stuck", (ExplorerCompilation,), {"_check": hold})(own.module, own.targets, own.options)
        threading.Thread(target=call, daemon=True).start()
        threading.Thread(target=lambda: stuck.passes, daemon=True).start()
        holding.wait()
        if not (child := os.fork()):
            signal.alarm(100)
            is_right = (program(x) == wanted).all() and (make(7)(x[:7]) == wanted[:7]).all()
            os._exit(0 if is_right and len(os.listdir("/proc/self/task")) >= 4 else 1)
        assert os.waitpid(child, 0)[1] == 0
        done.set()
        assert (make(9)(x[:9]) == wanted[:9]).all()
    """
    alone(script, HLO_EXPLORER_THREADS="4")
