"""cholesky and triangular-solve, compiled, against the interpreter."""

import itertools

import numpy as np
import pytest

import explorer
from explorer.base.dtypes import BY_NAME
from tests.cases.case import case, random

TARGETS = ("cpu", "sim")


def well_conditioned(dtype, *dims):
    """Positive definite in each triangle, with noise that tells the two apart."""

    def make(rng):
        wide = "c128" if dtype[0] == "c" else "f64"
        a, noise = (random(f"{wide}{list(dims)}")(rng) / dims[-1] for _ in range(2))
        return (a @ a.conj().swapaxes(-1, -2) + noise / 4 + 2 * np.eye(dims[-1])).astype(BY_NAME[dtype].numpy)

    return make


def check(example, target, text=None):
    got = explorer.compile(text or example.text, target)(*example.inputs)
    example.check(got, explorer.compile(example.text, "interpreter")(*example.inputs))
    return got


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("dtype", "dims"),
    [("f32", (37, 37)), ("f64", (2, 3, 5, 5)), ("c64", (2, 18, 18)), ("bf16", (9, 9)), ("f32", (1, 1))],
)
def test_cholesky(target, dtype, dims):
    lines = [f"cholesky(a), lower={lower}" for lower in ("true", "false")]
    check(case("cholesky", *lines, match="sum", a=well_conditioned(dtype, *dims)), target)


@pytest.mark.parametrize("target", TARGETS)
def test_only_the_matrix_without_a_factor_is_nan(target):
    def make(rng):
        a = well_conditioned("f32", 3, 6, 6)(rng)
        a[1, 2, 2] = -1
        return a

    got = check(case("indefinite", "cholesky(a), lower=true", match="sum", a=make), target)
    assert np.isnan(got).all(axis=(1, 2)).tolist() == np.isnan(got).any(axis=(1, 2)).tolist() == [False, True, False]


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("dtype", "sides"), [("f32", 35), ("c128", 3), ("f16", 1)])
def test_triangular_solve(target, dtype, sides):
    choices = itertools.product(("true", "false"), ("true", "false"), ("NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"))
    lines = [
        f"triangular-solve(a, {'x' if left == 'true' else 'y'}), left_side={left}, lower={lower}, "
        f"transpose_a={transpose}, unit_diagonal={'true' if k % 5 == 0 else 'false'}"
        for k, (left, lower, transpose) in enumerate(choices)
    ]
    inputs = {"x": random(f"{dtype}[2,7,{sides}]"), "y": random(f"{dtype}[2,{sides},7]")}
    check(case("solve", *lines, match="sum", a=well_conditioned(dtype, 2, 7, 7), **inputs), target)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("size", [0, 11])
def test_run_time_sizes(target, size):
    lines = ["l = cholesky(a), lower=true", "triangular-solve(l, x), left_side=true, lower=true"]
    example = case("sizes", *lines, match="sum", a=well_conditioned("f32", 2, size, size), x=random(f"f32[2,{size},5]"))
    check(example, target, example.text.replace(f"[2,{size},{size}]", "[m,n,n]").replace(f"[2,{size},5]", "[m,n,k]"))
