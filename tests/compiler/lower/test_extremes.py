"""Folds of `maximum` and `minimum` take a path of their own, which must keep NaN and the sign of zero."""

import itertools

import numpy as np
import pytest

import explorer
from tests.programs import workload

EDGES = np.float32([0, -0.0, 1, -1, 1e-45, -1e-45, np.inf, -np.inf, np.nan, -np.nan])


def same(ours, wanted):
    return np.all((np.isnan(ours) & np.isnan(wanted)) | (ours.view(np.uint32) == wanted.view(np.uint32)))


@pytest.mark.parametrize(
    ("op", "first"), [("maximum", "-inf"), ("minimum", "inf"), ("maximum", "-0"), ("minimum", "1")]
)
def test_every_three_edge_values(op, first):
    threes = np.float32(list(itertools.product(EDGES, repeat=3)))
    text = f"""
        f {{ a = f32[] parameter(0) b = f32[] parameter(1) ROOT r = {op}(a, b) }}
        ENTRY main {{
          x = f32[1000,384] parameter(0)
          y = f32[3,1000] parameter(1)
          first = f32[] constant({first})
          rows = reduce(x, first), dimensions={{1}}, to_apply=f
          pooled = reduce-window(y, first), window={{size=3x1 pad=1_1x0_0}}, to_apply=f
          ROOT r = tuple(rows, pooled)
        }}"""
    arguments = np.repeat(threes, 128, 1), threes.T.copy()
    ours, wanted = (explorer.compile(text, target)(*arguments) for target in ("cpu", "interpreter"))
    assert all(map(same, ours, wanted))


def test_bf16_arithmetic_keeps_every_nan_and_rounds_each_op():
    text = """
        x = bf16[65536] parameter(0)
        y = bf16[65536] parameter(1)
        z = bf16[65536] convert(f32[65536] parameter(2))
        ROOT r = f32[65536] convert(add(multiply(x, y), divide(z, x)))
    """
    bf16, codes = explorer.load(text).entry.parameters[0].dtype.numpy, np.arange(65536, dtype=np.uint16)
    wide = (codes[::-1].astype(np.uint32) << 16 | codes % 2 * 0xFFFF).view(np.float32)
    arguments = codes.view(bf16), np.random.default_rng(0).permutation(codes).view(bf16), wide
    assert same(*(explorer.compile(text, target)(*arguments) for target in ("cpu", "interpreter")))


@pytest.mark.parametrize("dims", ["40,125", "2,70001"])
def test_an_argmax_in_bundles_takes_the_first_of_equals_and_of_nans(dims):
    rows, length = dims.split(",")
    text = workload("argmax").read_text().replace("4096", rows).replace("1024", length)
    random = np.random.default_rng(0)
    x = random.integers(0, 30, (int(rows), int(length))).astype(np.float32)
    x[::2][x[::2] == 0] = np.nan
    np.testing.assert_array_equal(explorer.compile(text)(x), x.argmax(1))
