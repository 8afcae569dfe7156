"""Whatever aborts or overflows, the process lives on and the next call works."""

import ctypes
import gc
import os
import signal
import subprocess
import sys
import textwrap

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import explorer
from explorer import HloError
from explorer.base.targets import CPU
from explorer.compiler.llvm import cache, compiler
from explorer.runtime.cuda import toolkit
from explorer.xla import remote
from tests.alive.processes import ROOT, alone, children, command_of, only_linux, soon
from tests.programs import module

pytestmark = pytest.mark.slow

X = np.eye(4, dtype="f")
CALL = module("x = f32[] parameter(0)", 'ROOT y = f32[] custom-call(x), custom_call_target="f"')


def test_stablehlo_that_overflows_xlas_stack():
    endless = "%y = call @main(%x) : (tensor<f32>) -> tensor<f32>"
    function = "func.func @main(%x: tensor<f32>) -> tensor<f32> {{\n{}\nreturn %y : tensor<f32>\n}}"
    with pytest.raises(HloError, match="XLA crashed while it converted this StableHLO"):
        explorer.load(function.format(endless))
    assert explorer.load(function.format("%y = stablehlo.abs %x : tensor<f32>")).entry.root.opcode == "abs"


@pytest.mark.parametrize("calls_back", [False, True])
def test_a_needed_pass_switched_off_for_a_jax_function(calls_back):
    def scattered(x):
        return (jax.pure_callback(np.abs, x, x) if calls_back else x).at[jnp.array([1, 2])].add(1)

    shown = repr(explorer.explore(scattered, X, xla_enable_hlo_passes_only="dce"))
    if jax.__version__ == "0.12.1":
        assert "XLA crashed while it compiled" in shown and "Check failed" in shown
    else:
        assert "XLA c" in shown and "scatter" in shown.partition("\n")[2]  # it cannot compile, or crashed


def test_small_sharded_and_calling_functions_on_which_xla_crashes_with_no_option_given():
    """The flag, on which the workers abort, stands in for a fault of XLA's."""
    printed = alone(
        """
        import os, jax, numpy as np, explorer
        from explorer.base.targets import CPU
        from explorer.xla import compiling, remote
        jax.config.update("jax_num_cpu_devices", 2)
        mesh = jax.sharding.Mesh(np.array(jax.devices()), ["d"])
        halves = jax.device_put(x := np.arange(4, dtype="f"), jax.NamedSharding(mesh, jax.P("d")))
        sharded = explorer.explore(lambda x: x * x.sum(), halves)
        assert "all-reduce" in [kernel.name for kernel in sharded.kernels]
        assert "func.func" in next(stage.text for stage in sharded.stages if stage.name == "mlir")
        assert (sharded._compilation.executable(CPU)(x) == 6 * x).all()

        remote._workers.clear()
        os.environ["XLA_FLAGS"] = "--xla_no_such_flag"
        compiling.build_lowered = lambda *_: os.abort()
        print(explorer.explore(jax.random.key_data, jax.random.key(0)))
        print(explorer.explore(lambda x: jax.pure_callback(abs, x, x), halves))
        """
    )
    assert printed.count("XLA crashed while it compiled") == 2


def test_a_crash_while_xla_dumps_mlir_gets_a_second_try(monkeypatch):
    trace, real = explorer.explore(jnp.tanh, X), remote._Worker.ask
    crashes = [remote._Crash("XLA crashed")]

    def ask(worker, *request):
        reply = real(worker, *request)
        if crashes:
            raise crashes.pop()
        return reply

    monkeypatch.setattr(remote._Worker, "ask", ask)
    assert "math.tanh" in next(stage.text for stage in trace.stages if stage.name == "mlir")
    assert not crashes


def test_the_worker_has_lapack_and_what_a_function_closed_over():
    weights = jnp.arange(4096.0).reshape(1024, 4)
    trace = explorer.explore(lambda x: weights @ jnp.linalg.inv(x), X)
    np.testing.assert_allclose(trace._compilation.executable(CPU)(2 * X), weights / 2)


def test_a_crash_of_ptxas_is_named(tmp_path, monkeypatch):
    (broken := tmp_path / "ptxas").write_text("#!/bin/sh\nkill -SEGV $$\n")
    broken.chmod(0o755)
    monkeypatch.setattr(toolkit, "find_program", lambda name: broken)
    with pytest.raises(HloError, match="ptxas crashed: Segmentation fault"):
        toolkit.assemble("", "sm_90")


@pytest.mark.parametrize("target", ["cpu", "sim", "interpreter"])
def test_custom_calls_that_raise_exit_or_never_stop_recursing(target):
    ways = [lambda x: x + 1, lambda x: program(x), lambda x: sys.exit(3), lambda x: 1 // 0]
    program = explorer.compile(CALL, target, custom_calls={"f": lambda x: ways[-1](x)})
    gc.collect()  # a finaliser of an earlier test's garbage would fail if it ran at the limit of recursion
    for name in ("ZeroDivisionError", "SystemExit", "(RecursionError|too deeply)"):
        with pytest.raises(HloError, match=f"(?s)custom call 'f' raised.*{name}"):
            program(1)
        ways.pop()
    assert program(1) == 2


@pytest.mark.parametrize("target", ["cpu", "sim", "interpreter"])
def test_an_exception_behind_a_c_pointer(target):
    divisors = [2, 0]

    @ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_float), ctypes.c_void_p)
    def pointer(out, _):
        out[0] = 1 / divisors.pop()

    program = explorer.compile(CALL, target, custom_calls={"f": pointer})
    with pytest.raises(HloError, match="a custom call raised ZeroDivisionError"):
        program(1)
    assert program(1) == 0.5


def test_a_thread_with_less_stack_than_a_kernel_takes():
    alone("""
        import threading, numpy as np, explorer
        from tests.programs import module
        less = "less { a = f32[] parameter(0) b = f32[] parameter(1) ROOT r = compare(a, b), direction=LT }"
        sort = "ROOT y = sort(x), dimensions={1}, to_apply=less"
        threading.stack_size(64 << 10)
        program = explorer.compile(module("x = f32[8,15000] parameter(0)", sort, computations=less))
        assert program._executable.runner._stack_bytes > 64 << 10
        x, results = np.random.default_rng(0).random((8, 15000), "f"), []
        thread = threading.Thread(target=lambda: results.extend(program(x) for _ in range(3)))
        thread.start()
        thread.join()
        assert (results[2] == np.sort(x)).all()
    """)


def test_a_worker_that_was_killed_while_idle_is_replaced():
    compiler.start_worker()
    for worker in compiler._idle:
        worker.process.kill()
        worker.process.wait()
    assert explorer.compile("x = u8[7,2,7] parameter(0)\ny = not(x)")(np.zeros((7, 2, 7), "B")).all()


@only_linux
def test_a_busy_worker_and_its_children_end_with_a_killed_parent_that_has_forked():
    script = """
        import os, sys
        from explorer.system.workers import Worker
        worker = Worker(["sh", "-c", "sleep 600; sleep 600"])
        if os.fork():
            print(worker.process.pid, flush=True)
        sys.stdin.read()
    """
    command, pipe = [sys.executable, "-c", textwrap.dedent(script)], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=ROOT) as parent:
        worker = int(parent.stdout.readline())
        (grandchild,) = soon(lambda: children(worker))
        os.kill(parent.pid, signal.SIGKILL)
        assert soon(lambda: not command_of(worker) and not command_of(grandchild))


@pytest.mark.parametrize("damage", [lambda code: b"", lambda code: code[:-9], lambda code: code[:99] + code[:98:-1]])
def test_a_program_whose_cache_is_damaged_is_rebuilt(tmp_path, monkeypatch, damage):
    monkeypatch.setenv("HLO_EXPLORER_CACHE", str(tmp_path))
    text = module("x = f32[4,4] parameter(0)", "ROOT y = negate(x)")
    explorer.compile(text)
    damaged = {entry: damage(entry.read_bytes()) for entry in cache.folder().iterdir()}
    for entry, content in damaged.items():
        entry.write_bytes(content)
    np.testing.assert_array_equal(explorer.compile(text)(X), -X)
    assert any(entry.read_bytes() != content for entry, content in damaged.items())
