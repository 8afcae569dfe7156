"""What does not fit is refused before it is allocated, and nothing grows with use."""

import json
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import explorer
from explorer import HloError
from explorer.base.targets import CPU
from explorer.reference.made_up import made_up_arguments
from explorer.system import free_memory
from tests.alive.processes import alone, only_linux
from tests.programs import module
from tests.runs import kernel_times

MIB = 1 << 20
FILL = module("x = f32[] parameter(0)", "ROOT y = f32[25,1024,1024] broadcast(x)")


@pytest.fixture(params=[1, 2])
def container(request, tmp_path, monkeypatch):
    """Sets the MiB that are left. The limit is that of the group above the process's own."""
    line, folder, (limit, usage, caches) = {
        1: ("4:memory:/pod/own", tmp_path / "memory/pod", free_memory._VERSION_1),
        2: ("0::/pod/own", tmp_path / "pod", free_memory._VERSION_2),
    }[request.param]
    (folder / "own").mkdir(parents=True)
    (tmp_path / "self").mkdir()
    (tmp_path / "self/cgroup").write_text(f"1:cpu:/\n{line}\n")
    (folder / "own" / limit).write_text("max\n")
    (folder / limit).write_text(f"{1024 * MIB}\n")
    (folder / "memory.stat").write_text(f"anon 5\n{caches[0]} {10 * MIB}\n")
    monkeypatch.setattr(free_memory, "_PROC", tmp_path)
    monkeypatch.setattr(free_memory, "_CGROUPS", tmp_path)
    return lambda left: (folder / usage).write_text(f"{(1034 - left) * MIB}\n")


def refusal(work):
    tracemalloc.start()
    try:
        with pytest.raises(HloError) as caught:
            work()
        assert tracemalloc.get_traced_memory()[1] < 20 * MIB
    finally:
        tracemalloc.stop()
    return str(caught.value)


@pytest.mark.parametrize(("target", "size"), [("cpu", 100), ("sim", 300), ("interpreter", 100)])
def test_a_run_within_a_container(container, target, size):
    program = explorer.compile(FILL, target)
    container(60)
    message = refusal(lambda: program(1))
    assert f"needs {size} MiB of memory, but only 60 MiB is free within this container's limit of 1 GiB" in message


def test_made_up_arguments_count_together(container):
    parameters = [f"x{k} = f32[10,1024,1024] parameter({k})" for k in range(2)]
    container(60)
    assert "needs 80 MiB" in refusal(lambda: made_up_arguments(explorer.load(module(*parameters, "y = add(x0, x1)"))))


@pytest.mark.parametrize("step", ["sine(wide)", "concatenate(wide, wide), dimensions={0}"])
def test_a_temporary_of_the_interpreter(container, step):
    lines = "x = f32[] parameter(0)", "wide = f32[30000000] broadcast(x)", f"big = {step}"
    program = explorer.compile(module(*lines, "ROOT y = slice(big), slice={[0:1]}"), "interpreter")
    container(60)
    assert "the interpreter, for big, needs" in refusal(lambda: program(1))


def test_each_call_asks_again_unless_it_reuses_a_dropped_result(container):
    program = explorer.compile(FILL)
    container(500)
    held = program(1)
    container(60)
    assert "needs 100 MiB" in refusal(lambda: program(2))
    address = held.ctypes.data
    del held
    assert program(3).ctypes.data == address
    refusal(lambda: explorer.compile(FILL)(1))
    assert not program._executable.runner._recyclers[0].has(100 * MIB)  # given up for the other program


@pytest.mark.parametrize("calls_back", [False, True])
def test_a_run_of_xlas(calls_back):
    def function(x):
        return jnp.full((1 << 20, 1 << 20), jax.pure_callback(np.abs, x, x) if calls_back else x)

    trace = explorer.explore(function, np.float32(1))
    executable = trace._compilation.executable(CPU)
    for run in (lambda: executable(1), lambda: executable.time([1]), lambda: kernel_times(trace)):
        assert "XLA's run needs 8192 GiB of memory" in refusal(run)


def test_folding_has_a_budget():
    lines = [f"c{k + 1} = concatenate(c{k}, c{k}), dimensions={{0}}" for k in range(20)]
    trace = explorer.explore(module("c0 = f32[2] constant({1, 2})", *lines), target="cpu")
    ops = [op for each in trace._compilation.fused.module.computations for op in each.instructions]
    assert 2 < max(np.size(op["literal"]) for op in ops if op.opcode == "constant") <= 4096


@only_linux
def test_compiles_and_runs_leave_the_process_flat():
    before, after = json.loads(alone("from tests.alive.endurance import main; main(40, 1000)"))
    assert (after["threads"], after["descriptors"]) == (before["threads"], before["descriptors"])
    assert after["objects"] < before["objects"] + 40  # not one for each program
    assert after["mappings"] <= before["mappings"] + 20
    assert after["resident KiB"] <= before["resident KiB"] + 4096


@only_linux
def test_the_linker_does_not_grow_with_the_libraries_that_are_dropped():
    grown = alone("""
        from explorer.compiler.llvm.compiler import Job, compile_all
        from explorer.compiler.llvm.native import Library, host_machine
        from tests.alive.endurance import holdings
        (code,) = compile_all([Job.of("define i32 @f() { ret i32 42 }", host_machine(), "short", "object")])
        resident = [all(Library(code, {}, ["f"]) for _ in range(n)) and holdings()["resident KiB"] for n in (100, 600)]
        print(resident[1] - resident[0])
    """)
    assert int(grown) < 2000  # one linker for all keeps 9 KiB of each
