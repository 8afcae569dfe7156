"""What XLA:CPU cannot judge, held to values worked out another way."""

from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from explorer import reference
from explorer.base.errors import HloError
from explorer.sources.loading import load
from tests.cases import CASES


def run(name):
    case = next(case for case in CASES if case.name == name)
    return reference.evaluate(load(case.text), case.inputs), *case.inputs


@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32", "f64"])
def test_subnormals_are_kept(dtype):
    (total, _, _, _, _, sign, *_), x, _ = run(f"subnormal_{dtype}")
    assert (float(total[0]), sign.tolist()) == (2 * float(x[0]), [1, -1, 1, 0, 1])


def test_convert_rounds_once():
    (bf16, f16, from_integer), *_ = run("convert_rounds_once")
    assert bf16.tolist() == [1 + 2**-7, 1, 1 + 2**-7]
    assert f16[1] == 1 + 2**-10
    assert from_integer.tolist() == [2**30 + 2**23, -(2**30) - 2**23]


@pytest.mark.parametrize(("name", "dtype"), [("bf16", ml_dtypes.bfloat16), ("f32", np.float32), ("f64", np.float64)])
def test_fma_gives_the_exact_error_of_a_product(name, dtype):
    a, b = np.random.default_rng(0).standard_normal((2, 99)).astype(dtype)
    module = load(
        f"a = {name}[99] parameter(0)\nb = {name}[99] parameter(1)\nc = {name}[99] parameter(2)\nr = fma(a, b, c)"
    )
    exact = [Fraction(x) * Fraction(y) - Fraction(p) for x, y, p in zip(a.tolist(), b.tolist(), (a * b).tolist())]
    assert reference.evaluate(module, [a, b, -(a * b)]).tolist() == exact


def test_fma_has_no_overflow_in_between():
    module = load("a = f64[] parameter(0)\nb = f64[] parameter(1)\nc = f64[] parameter(2)\nr = fma(a, b, c)")
    assert reference.evaluate(module, [np.array(x) for x in (2.0**1023, 2.0, -(2.0**1023))]) == 2.0**1023


def test_bitcast_follows_both_layouts():
    got, x = run("bitcast_transpose")
    assert np.array_equal(got, x.transpose(2, 0, 1))
    got, x = run("bitcast_both_layouts")
    assert np.array_equal(got.ravel("F"), x.transpose(1, 2, 0).ravel())


def test_starts_as_one_vector():
    (part, updated), x, u, _ = run("dynamic_slices_vector_start")
    assert np.array_equal(part, x[3:, 2:5])
    assert np.array_equal(updated[3:, 2:4], u)


def test_smallest_k_and_fusion():
    (_, indices), x = run("topk_smallest")
    assert np.array_equal(indices, np.argsort(x, kind="stable")[:, :4])
    (_, magnitude), x, y = run("fusion")
    assert np.array_equal(magnitude, abs(x + y))


def test_results_alias_nothing():
    (first, same, second), x = run("same_result_twice")
    assert not np.shares_memory(first, second)
    assert not np.shares_memory(same, x)


def test_one_instruction():
    root = load("x = s32[2] parameter(0)\ny = negate(x)").entry.root
    assert reference.evaluate_instruction(root, [np.array([1, 2], np.int32)]).tolist() == [-1, -2]


@pytest.mark.parametrize(
    ("line", "message"), [("y = f32[2] constant({...})", "leaves out"), ("y = f32[] mystery()", "mystery")]
)
def test_what_cannot_run_is_refused_by_line(line, message):
    with pytest.raises(HloError, match=f"line 2: .*{message}"):
        reference.evaluate(load(f"\n{line}"), [])
