import numpy as np
import pytest

from explorer.answers.agreement import compare_values
from explorer.base.arrays import describe
from explorer.reference.made_up import made_up_arguments
from explorer.sources.loading import load

MODULE = "a = f32[n,3] parameter(0)\nb = (s32[2*n], pred[], c64[<=5], token[]) parameter(1)\nc = bf16[] parameter(2)"


def test_made_up_arguments_fit_and_repeat():
    first, again, other = (tuple(made_up_arguments(load(MODULE), seed)) for seed in (0, 0, 1))
    assert describe(first) == "(f32[12,3], (s32[24], pred[], c64[5], token[]), bf16[])"
    assert compare_values(first, again).summary == "agrees with the reference exactly"
    assert not compare_values(first, other).agrees
    assert first[1][0].min() >= 0


def test_rounding_agrees_and_nan_equals_nan():
    want = np.array([1, np.nan, -np.inf, 1], np.float32)
    agreement = compare_values(want * np.float32(1 + 2**-21), want)
    assert (agreement.agrees, agreement.summary) == (True, "agrees with the reference (largest error 2.4e-7)")


@pytest.mark.parametrize(
    ("got", "want", "message"),
    [
        ([1.0, 2.5], [1.0, 2.0], "in 1 of 2 elements: result at [1] is 2.5, not 2.0"),
        (np.nan, 1.0, "result is nan, not 1.0"),
        ([1.0], [np.inf], "is 1.0, not inf"),
        ([2**62], [2**62 + 1], "differs"),
        ([1e300, 1.0, 1.0, 2.0], [1e300, 1.0, 1.0, 1.0], "at [3]"),
        ([1.0], [1], "the shape is f64[1], not s64[1]"),
    ],
)
def test_differences(got, want, message):
    agreement = compare_values(np.array(got), np.array(want))
    assert not agreement.agrees
    assert message in agreement.summary
