"""Compiled programs on `target="cuda"`. They run on the stand-in driver, and on a GPU where there is one."""

from types import SimpleNamespace

import numpy as np
import pytest

import explorer
from explorer.answers.agreement import compare_values
from explorer.runtime.cuda.drivers import open_device
from explorer.runtime.cuda.timing import time_on_gpu
from tests.runtime.cuda.test_device_array import OnGpu

ADD = "plus { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = add(a, b) }\n"
X = np.random.default_rng(0).standard_normal((16, 32), np.float32)

SEVERAL_KERNELS = f"""{ADD}
ENTRY main {{
  x = f32[16,32] parameter(0)
  zero = f32[] constant(0)
  t = tanh(x)
  columns = reduce(t, zero), dimensions={{0}}, to_apply=plus
  wide = f32[16,32] broadcast(columns), dimensions={{1}}
  y = subtract(x, wide)
  ROOT r = tuple(y, columns)
}}"""

BRANCHES = """
low { x = f32[16,32] parameter(0)  ROOT y = negate(x) }
middle { x = f32[16,32] parameter(0)  ROOT y = exponential(x) }
high { x = f32[16,32] parameter(0)  ROOT y = add(x, x) }
ENTRY main {
  k = s32[] parameter(0)
  x = f32[16,32] parameter(1)
  ROOT y = conditional(k, x, x, x), branch_computations={low, middle, high}
}"""

THROUGH_THE_HOST = """
x = f32[16,32] parameter(0)
start = token[] after-all()
fed = (f32[16,32], token[]) infeed(start)
data = get-tuple-element(fed), index=0
after = get-tuple-element(fed), index=1
sum = add(x, data)
called = f32[16,32] custom-call(sum), custom_call_target="flip"
doubled = add(called, called)
sent = token[] outfeed(doubled, after), outfeed_shape=f32[16,32]
spectrum = c64[16,17] fft(doubled), fft_type=RFFT, fft_length={32}
ROOT size = abs(spectrum)
"""

REPLICATED = f"""{ADD}
ENTRY main {{
  x = f32[32] parameter(0)
  square = multiply(x, x)
  ROOT sum = all-reduce(square), replica_groups={{}}, to_apply=plus
}}"""


def loop(trips=None, shape="f32[16,32]"):
    """Adds 1 in each step. With no `trips`, the second parameter says how often."""
    state = f"(s32[], s32[], {shape})"
    limit = "get-tuple-element(s), index=1" if trips is None else f"s32[] constant({trips})"
    return f"""
test {{
  s = {state} parameter(0)
  i = get-tuple-element(s), index=0
  n = {limit}
  ROOT more = compare(i, n), direction=LT
}}
step {{
  s = {state} parameter(0)
  i = get-tuple-element(s), index=0
  n = get-tuple-element(s), index=1
  x = get-tuple-element(s), index=2
  one = s32[] constant(1)
  unit = f32[] constant(1)
  ones = {shape} broadcast(unit), dimensions={{}}
  j = add(i, one)
  y = add(x, ones)
  ROOT next = tuple(j, n, y)
}}
ENTRY main {{
  x = {shape} parameter(0)
  n = s32[] parameter(1)
  zero = s32[] constant(0)
  first = tuple(zero, n, x)
  last = while(first), condition=test, body=step
  ROOT y = get-tuple-element(last), index=2
}}"""


def agree(text, driver, *calls, **options):
    ours, reference = (explorer.compile(text, target, driver=driver, **options) for target in ("cuda", "interpreter"))
    for arguments in calls:
        agreement = compare_values(ours(*arguments), reference(*arguments))
        assert agreement.agrees, agreement.summary
    return ours


def on_gpu(array, driver):
    """The same memory through each of the two protocols."""
    device = open_device(driver)
    address = device.allocate(array.nbytes)
    device.copy_to_device(address, array)
    interface = {"shape": array.shape, "typestr": array.dtype.str, "data": (address, False), "version": 3}
    never_read_here = np.asarray(SimpleNamespace(__array_interface__=interface))
    return SimpleNamespace(__cuda_array_interface__=interface), OnGpu(never_read_here)


def several_kernels(driver):
    assert len(agree(SEVERAL_KERNELS, driver, [X], [2 * X]).trace.kernels) > 1


def loops(driver):
    agree(loop(600), driver, [X, 0])
    agree(loop(), driver, [X, 3], [X, 0], [X, 5])


def branches(driver):
    agree(BRANCHES, driver, *([k, X] for k in (0, 1, 2, -1, 7, 0)))


def ops_on_the_host(driver):
    program, sent = explorer.compile(THROUGH_THE_HOST, "cuda", driver=driver, custom_calls={"flip": np.flip}), []
    for fed in (X, 3 * X):
        result = program(X, infeed=[fed], outfeed=sent.append)
        assert np.array_equal(sent.pop(), 2 * np.flip(X + fed))
        np.testing.assert_allclose(result, np.abs(np.fft.rfft(2 * np.flip(X + fed))), 1e-4, 1e-4)


def replicas(driver):
    agree(REPLICATED, driver, [X[:3]], [X[3:6]], replicas=3)


def run_time_sizes(driver):
    agree(SEVERAL_KERNELS.replace("[16,", "[n,"), driver, [X], [X[:5]], [X[:0]], [X])


def arguments_on_the_gpu(driver):
    program = explorer.compile(SEVERAL_KERNELS, "cuda", driver=driver)
    for x in (X, 2 * X):
        for given in on_gpu(x, driver):
            assert np.array_equal(program(given)[0], program(x)[0])
    unaligned, _ = on_gpu(np.concatenate([X[0, :1], X.ravel()]), driver)
    interface = unaligned.__cuda_array_interface__
    interface.update(shape=X.shape, data=(interface["data"][0] + 4, False))
    assert np.array_equal(program(unaligned)[0], program(X)[0])
    strided, _ = on_gpu(X.T, driver)
    interface = strided.__cuda_array_interface__
    interface.update(shape=X.shape, strides=(4, -64), data=(interface["data"][0] + 31 * 64, False))
    assert np.array_equal(program(strided)[0], program(X[:, ::-1])[0])
    with pytest.raises(explorer.HloError, match="float64"):
        program(on_gpu(X.astype(np.float64), driver)[0])


def timed(text, driver, *arguments, cold=False):
    return time_on_gpu(explorer.compile(text, "cuda", driver=driver)._executable, arguments, cold)


def timing(driver):
    result, seconds, times = timed(SEVERAL_KERNELS, driver, X, cold=True)
    assert compare_values(result, explorer.compile(SEVERAL_KERNELS, "interpreter")(X)).agrees
    assert min(*seconds, times.upload, times.download) >= 0 and np.median(seconds) > 0
    assert len(times.kernels) > 1
    assert all(k.launches == 1 and k.bytes >= X.nbytes and k.fraction_of_peak > 0 for k in times.kernels)
    for text in (loop(7), loop()):
        assert 7 in {kernel.launches for kernel in timed(text, driver, X, 7)[2].kernels}


ALL = (several_kernels, loops, branches, ops_on_the_host, replicas, run_time_sizes, arguments_on_the_gpu, timing)
