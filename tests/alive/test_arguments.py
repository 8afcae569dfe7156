"""Arrays as people have them. Each follows a plain call, after which a program takes a shorter way."""

import sys
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import explorer
from tests.programs import module
from tests.simulator.test_input import SCALE

X = np.arange(24, dtype="f").reshape(4, 6)


def negation(type="f32", target="cpu"):
    return explorer.compile(module(f"x = {type}[4,6] parameter(0)", "ROOT y = negate(x)"), target)


@pytest.mark.parametrize("target", ["cpu", "sim", "interpreter"])
def test_numpy_arrays(target):
    program, unaligned = negation(target=target), np.frombuffer(b"?" + X.tobytes(), "f", offset=1).reshape(4, 6)
    read_only = np.frombuffer(X.tobytes(), "f").reshape(4, 6)
    for x in (
        X,
        np.asfortranarray(X),
        X[::-1, ::-1],
        X.astype(">f"),
        unaligned,
        read_only,
        np.broadcast_to(X[1], (4, 6)),
    ):
        np.testing.assert_array_equal(program(x), -x)
    for wrong in ((X, X), (X.reshape(6, 4),), (X.view("i"),)):
        with pytest.raises(explorer.HloError, match=r"x(, is|:) f32\[4,6\]"):
            program(*wrong)


def test_generated_code_is_never_given_an_unaligned_array(monkeypatch):
    """Most instructions of x86 would not mind, so the result cannot tell."""
    program, aligned = negation(), []
    run = (runner := type(program._executable.runner)).run
    monkeypatch.setattr(
        runner, "run", lambda self, xs, *rest: aligned.append(xs[0].flags.aligned) or run(self, xs, *rest)
    )
    for x in (X, np.frombuffer(b"?" + X.tobytes(), "f", offset=1).reshape(4, 6)):
        program(x)
    assert aligned == [True, True]


def test_jax_arrays_and_keys():
    jax = pytest.importorskip("jax")
    np.testing.assert_array_equal(negation("bf16")(jax.numpy.asarray(X, "bfloat16")), -X)
    key = jax.random.key(5)
    np.testing.assert_array_equal(
        explorer.compile("k = u32[2] parameter(0)\ny = not(k)")(key), ~jax.random.key_data(key)
    )


def test_a_custom_call_may_give_any_byte_order():
    text = module("x = f32[4,6] parameter(0)", 'ROOT y = f32[4,6] custom-call(x), custom_call_target="f"')
    np.testing.assert_array_equal(explorer.compile(text, custom_calls={"f": lambda x: x.astype(">f")})(X), X)


def through_the_other_doors(x, wanted):
    np.testing.assert_array_equal(explorer.simulate(SCALE, x, 2, 0).arrays[0], wanted)
    head = "x = f32[4,6] parameter(0)\ny = sort(x), dimensions={1}, to_apply={ a = f32[] parameter(0)"
    trace = explorer.explore(f"{head} b = f32[] parameter(1) c = compare(a, b), direction=GT }}", x, target="cpu")
    assert trace.reads("y", (0, 0)).elements["x"] == [(0, 5)]
    if "jax" in sys.modules:
        (kept,) = explorer.explore(lambda x: -x, x, compiler="explorer", target="interpreter")._exploration.arguments
        np.testing.assert_array_equal(negation(target="interpreter")(kept), -wanted)


def test_a_byte_swapped_array_goes_through_the_other_doors():
    pytest.importorskip("jax")
    through_the_other_doors(X.astype(">f"), X)
    with pytest.raises(explorer.HloError, match=r"the argument is f64\[4,6\]"):
        negation()(X.astype(">d"))


class Tensor:
    """For where torch is not installed. Like a tensor with a gradient, it gives NumPy nothing until it is detached."""

    dtype, shape = "torch.float32", X.shape

    def __array__(self, *_, **__):
        raise RuntimeError("Can't call numpy() on Tensor that requires grad")

    def detach(self):
        same = dict.fromkeys(["cpu", "to_dense", "resolve_conj", "resolve_neg"], lambda: detached)
        return (detached := SimpleNamespace(dtype=self.dtype, numpy=lambda: X, **same))


def test_a_stand_in_for_a_tensor(monkeypatch):
    pytest.importorskip("jax")
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=Tensor))
    np.testing.assert_array_equal(negation()(Tensor()), -X)
    through_the_other_doors(Tensor(), X)
    with pytest.raises(explorer.HloError, match=r"x\.to\(torch\.int32\)"):
        negation("s32")(Tensor())


def test_torch_tensors():
    torch = pytest.importorskip("torch")
    x = torch.tensor(X)
    for type, given, wanted in [
        ("f32", torch.nn.Parameter(x.T.contiguous()).T, X),
        ("f32", x.to_sparse(), X),
        ("bf16", x.T.contiguous().T.bfloat16().requires_grad_(), X),
        ("f8e4m3fn", x.to(torch.float8_e4m3fn), X.astype(ml_dtypes.float8_e4m3fn)),
        ("c64", (1j * x).conj(), -1j * X),
    ]:
        np.testing.assert_array_equal(negation(type)(given), -wanted)
    through_the_other_doors(torch.nn.Parameter(x), X)
    for wrong in (x.bfloat16(), x.T, x.to("meta")):
        with pytest.raises(explorer.HloError, match="parameter 0, x"):
            negation()(wrong)
