"""`compile` and its programs, as a user calls them."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
import numpy as np
import pytest

import explorer
from benchmarks.xla_peer import compile_hlo
from explorer.answers.agreement import compare_values
from explorer.reference.made_up import made_up_arguments
from tests.programs import SPINE, loop, module, workload

DOUBLE = module("x = f32[300,400] parameter(0)", "ROOT y = add(x, x)")
X = np.arange(120_000, dtype=np.float32).reshape(300, 400)


def python(code, **environment):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("name", SPINE)
def test_workloads_agree_with_xla(name):
    arguments = made_up_arguments(explorer.load(workload(name)))
    agreement = compare_values(
        explorer.compile(workload(name))(*arguments), compile_hlo(workload(name).read_text())(*arguments)
    )
    assert agreement.agrees, agreement.summary


def test_compiling_needs_nothing_heavy():
    code = f"import explorer, sys; explorer.compile({DOUBLE!r}); print(*sys.modules)"
    assert not {"jax", "IPython", "scipy", "cuda", "ipywidgets", "graphviz"} & set(python(code).split())


def unaligned(x):
    return np.frombuffer(b"?" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


@pytest.mark.parametrize(
    "form",
    [np.asfortranarray, lambda x: np.repeat(x, 2, 1)[:, ::2], lambda x: x.astype(">f4"), unaligned, np.ndarray.tolist],
)
def test_arrays_of_any_form(form):
    np.testing.assert_array_equal(explorer.compile(DOUBLE)(form(X)), 2 * X)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), r"takes 1 argument \(x: f32\[300,400\]\), not 0"),
        ((X.T,), r"parameter 0, x, is f32\[300,400\], but the argument has the shape \[400, 300\]"),
        ((X.astype(np.float64),), r"x, is f32\[300,400\], but the argument is f64\[300,400\]"),
        ((X.astype(ml_dtypes.bfloat16),), "the argument is bf16"),
        (("text",), "the argument is a str"),
        ((None,), "the argument is None"),
    ],
)
def test_wrong_arguments_name_the_parameter(arguments, message):
    with pytest.raises(explorer.HloError, match=message):
        explorer.compile(DOUBLE)(*arguments)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"fastmath": True}, "Did you mean fast_math"), ({"fusion": "no"}, "True or False"), ({"target": "cpy"}, "'cpu'")],
)
def test_wrong_options(options, message):
    with pytest.raises(explorer.HloError, match=message):
        explorer.compile(DOUBLE, **options)


def test_no_call_overwrites_what_the_user_still_has():
    program = explorer.compile(DOUBLE)
    whole, view = program(X), program(X)[7:9].T
    for _ in range(5):
        program(-X)
    np.testing.assert_array_equal(whole, 2 * X)
    np.testing.assert_array_equal(view, 2 * X[7:9].T)


def test_memory_that_the_user_has_dropped_is_used_again():
    program = explorer.compile(DOUBLE)
    assert len({program(X).ctypes.data for _ in range(4)}) == 1


def test_results_are_the_same_bits_for_any_number_of_threads():
    code = f"""if True:
        import explorer, hashlib, pathlib
        from explorer.reference.made_up import made_up_arguments
        for path in {[str(workload(name)) for name in ("norm", "column_sum", "softmax")]}:
            module = explorer.load(pathlib.Path(path))
            print(hashlib.sha256(explorer.compile(module)(*made_up_arguments(module)).tobytes()).hexdigest())
    """
    assert python(code, HLO_EXPLORER_THREADS="1") == python(code, HLO_EXPLORER_THREADS="5")


def test_calls_from_several_threads():
    program = explorer.compile(module("x = f32[300,4000] parameter(0)", "ROOT y = add(negate(x), x)"), fusion=False)
    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(lambda k: program(np.full((300, 4000), k, np.float32)).any(), range(60)))


def test_an_interrupt_stops_an_endless_loop():
    program = explorer.compile(loop({"x": "s32[]"}, "x", steps="x").replace("constant(1)", "constant(0)"))
    threading.Timer(0.2, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        program(1)
    assert program(0) == (0, 0)


def test_a_run_too_large_for_memory_is_refused():
    program = explorer.compile(module("x = f32[] parameter(0)", "ROOT y = f32[1000000,1000000] broadcast(x)"))
    with pytest.raises(explorer.HloError, match="needs 3725 GiB"):
        program(1)


def test_profile_counts_cycles_for_each_kernel():
    program = explorer.compile(
        module("x = f32[300,400] parameter(0)", "ROOT y = abs(sine(x))"), fusion=False, profile=True
    )
    program(X)
    assert program.cycles.keys() == {kernel.name for kernel in program.trace.kernels}
    assert all(cycles > 0 for cycles in program.cycles.values())


@pytest.mark.parametrize("level", [0, 3])
def test_llvm_levels(level):
    np.testing.assert_array_equal(explorer.compile(DOUBLE, llvm_level=level)(X), 2 * X)


def test_left_out_constants_run_only_when_asked_to_be_made_up():
    text = module("x = f32[300,400] parameter(0)", "w = f32[300,400] constant({...})", "ROOT y = add(x, w)")
    ours, reference = explorer.compile(text), explorer.compile(text, "interpreter")
    with pytest.raises(explorer.HloError, match="leaves out the data of w"):
        ours(X)
    np.testing.assert_array_equal(ours(X, made_up_constants=True), reference(X, made_up_constants=True))


def test_an_interrupt_is_not_lost_in_a_callback():
    text = module("x = f32[] parameter(0)", 'ROOT y = f32[] custom-call(x), custom_call_target="wait"')
    released = threading.Event()

    def wait(x):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        released.wait()
        return x

    with pytest.raises(KeyboardInterrupt):
        explorer.compile(text, custom_calls={"wait": wait})(1)
    released.set()


def test_three_narrowed_bytes_compile_for_aarch64():
    program = explorer.compile("x = s64[67] parameter(0)\ny = u8[67] convert(x)", "cpu:aarch64")
    assert "xtn" in program.trace.stages[-1].text
