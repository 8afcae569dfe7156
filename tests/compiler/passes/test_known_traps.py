"""Programs on which a tempting rewrite goes wrong. The expected values come from NumPy or from C99."""

import itertools

import numpy as np
import pytest

import explorer
from explorer.base.dtypes import BY_NAME

each_target = pytest.mark.parametrize("target", ["interpreter", "cpu", "sim"])
INF, NAN = np.inf, np.nan
SUM = "to_apply={ a = s32[] parameter(0) b = s32[] parameter(1) ROOT c = add(a, b) }"


def check(target, parameters, expected, *arguments):
    """`expected` has a value for each expression. The sign of a zero counts."""
    lines = [f"r{k} = {text}" for k, text in enumerate(expected)]
    text = "\n".join([parameters, *lines, f"ROOT all = tuple({', '.join(f'r{k}' for k in range(len(lines)))})"])
    for (line, want), got in zip(expected.items(), explorer.compile(text, target)(*arguments), strict=True):
        want = np.asarray(want, got.dtype)
        np.testing.assert_array_equal(got, want, line, strict=True)
        np.testing.assert_array_equal(np.signbit(got[want == 0]), np.signbit(want[want == 0]), line)


@each_target
def test_nested_clamps_whose_ranges_miss_each_other_or_are_empty(target):
    x, ranges = np.array([-INF, -9, 0.5, 2.5, 4.5, 9, INF, NAN], np.float32), [(1, 2), (4, 5), (3, 1), (-INF, 7)]
    expected = {}
    for (a, b), (c, d) in itertools.product(ranges, ranges):
        inner = f"clamp(f32[] constant({a}), x, f32[] constant({b}))"
        once = np.minimum(np.maximum(x, a), b)
        expected[f"clamp(f32[] constant({c}), {inner}, f32[] constant({d}))"] = np.minimum(np.maximum(once, c), d)
    check(target, "x = f32[8] parameter(0)", expected, x)


@each_target
def test_each_of_two_dynamic_slices_clamps_its_own_start(target):
    parameters = "x = s32[10] parameter(0)\ni = s32[] parameter(1)\nj = s32[] parameter(2)"
    inner = "dynamic-slice(x, i), dynamic_slice_sizes={4}"
    expected = {"dynamic-slice(inner, j), dynamic_slice_sizes={2}": [6, 7]}
    check(target, f"{parameters}\ninner = {inner}", expected, np.arange(10, dtype=np.int32), 100, -100)


@each_target
@pytest.mark.parametrize("name", ["s8", "u8", "u16", "u32", "s64", "u64"])
def test_indices_at_the_ends_of_their_type(target, name):
    """The array is longer than an s8 or a u8 can count, and a large unsigned index is not a negative one."""
    limits, x = np.iinfo(BY_NAME[name].numpy), np.arange(300, dtype=np.int32)
    places = [limits.min, 5, 126, limits.max // 2 + 1, limits.max]
    rows = [x[min(max(at, 0), 296) :][:4] for at in places]
    added, updated = x.copy(), x.copy()
    for at in places:
        added[at : at + 4] += 0 <= at <= 296
    updated[rows[-1]] = -1
    parameters = f"""x = s32[300] parameter(0)
        i = {name}[5] parameter(1)
        last = {name}[] constant({limits.max})
        ones = s32[5,4] broadcast(s32[] constant(1))"""
    scatter = "update_window_dims={1}, scatter_dims_to_operand_dims={0}, index_vector_dim=1"
    expected = {
        "gather(x, i), offset_dims={1}, start_index_map={0}, index_vector_dim=1, slice_sizes={4}": rows,
        f"scatter(x, i, ones), {scatter}, {SUM}": added,
        "dynamic-slice(x, last), dynamic_slice_sizes={4}": rows[-1],
        "dynamic-update-slice(x, s32[4] broadcast(s32[] constant(-1)), last)": updated,
    }
    check(target, parameters, expected, x, np.array(places, limits.dtype))


@each_target
def test_padding_does_not_bring_back_what_was_cropped(target):
    parameters = """x = s32[5] parameter(0)
        zero = s32[] constant(0)
        cropped = pad(x, zero), padding=-2_-1
        cut = slice(x), slice={[1:3]}
        spaced = pad(x, zero), padding=-1_-2_1"""
    expected = {
        "pad(cropped, zero), padding=2_1": [0, 0, 3, 4, 0],
        "pad(cut, zero), padding=1_2": [0, 2, 3, 0, 0],
        "pad(spaced, zero), padding=1_2": [0, 0, 2, 0, 3, 0, 4, 0, 0],
        f"reduce-window(cropped, zero), window={{size=2 pad=2_1}}, {SUM}": [0, 3, 7, 4],
    }
    check(target, parameters, expected, np.arange(1, 6, dtype=np.int32))


@each_target
def test_positions_past_32_bits_in_small_arrays(target):
    far = 2**32
    expected = {
        f"pad(x, zero), padding={far}_{-far}": [0, 0, 0],
        f"pad(x, zero), padding=0_{-2 * far}_{far}": [1, 0, 0],
        f"pad(x, zero), padding={-2 * far}_0_{far}": [0, 0, 3],
        f"slice(x), slice={{[1:3:{far}]}}": [2],
        f"reduce-window(x, zero), window={{size=2 pad=0_{far} rhs_dilate={far}}}, {SUM}": [1, 2, 3],
        f"reduce-window(x, zero), window={{size=1 stride={far} pad=0_{far}}}, {SUM}": [1, 0],
    }
    if target == "interpreter":  # it would pad the operand of a window in memory
        expected = {line: want for line, want in expected.items() if "window" not in line}
    check(target, "x = s32[3] parameter(0)\nzero = s32[] constant(0)", expected, np.array([1, 2, 3], np.int32))


@each_target
def test_empty_arrays_give_results_that_are_not(target):
    parameters = "x = s32[3,0] parameter(0)\ny = s32[3,1] parameter(1)\nseven = s32[] constant(7)"
    y, scatter = [[1], [2], [3]], "inserted_window_dims={0,1}, scatter_dims_to_operand_dims={0}, index_vector_dim=2"
    expected = {
        f"reduce(x, seven), dimensions={{1}}, {SUM}": [7] * 3,
        f"reduce-window(x, seven), window={{size=1x2 pad=0_0x1_1}}, {SUM}": [[7]] * 3,
        "pad(x, seven), padding=0_0x1_1_5": [[7, 7]] * 3,
        "dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}": np.zeros((3, 3)),
        "concatenate(x, y, x), dimensions={1}": y,
        "dynamic-update-slice(y, x, seven, seven)": y,
        f"scatter(y, x, x), {scatter}, {SUM}": y,
        "get-dimension-size(x), dimensions={0}": 3,
    }
    check(target, parameters, expected, np.zeros((3, 0), np.int32), np.array(y, np.int32))


@each_target
@pytest.mark.parametrize("name", ["f32", "f64"])
def test_power_log_and_atan2_at_zero_and_infinity(target, name):
    def of(number):
        return f"{name}[5] broadcast({name}[] constant({number}))"

    pi = np.pi
    expected = {
        "copy(x)": [0.0, -0.0, INF, -INF, NAN],
        f"power(x, {of(0)})": [1, 1, 1, 1, 1],
        f"power(x, {of(0.5)})": [0, 0, INF, INF, NAN],  # unlike sqrt
        f"power(x, {of(-0.5)})": [INF, INF, 0, 0, NAN],
        f"power(x, {of(-1)})": [INF, -INF, 0, -0.0, NAN],
        f"power(x, {of(3)})": [0, -0.0, INF, -INF, NAN],
        f"power({of(1)}, x)": [1, 1, 1, 1, 1],
        f"power({of(-1)}, x)": [1, 1, 1, 1, NAN],
        f"power({of(0)}, x)": [1, 1, 0, INF, NAN],
        f"power(power(x, {of(2)}), {of(0.5)})": [0, 0, INF, INF, NAN],
        f"power(exponential(x), {of(0)})": [1, 1, 1, 1, 1],
        "log(x)": [-INF, -INF, INF, NAN, NAN],
        "exponential(log(x))": [0, 0, INF, NAN, NAN],
        f"log(power(x, {of(0)}))": [0, 0, 0, 0, 0],  # not 0 * log(x)
        f"log(power(x, {of(2)}))": [-INF, -INF, INF, INF, NAN],
        "log(rsqrt(x))": [INF, NAN, -INF, NAN, NAN],
        f"atan2(x, {of(0)})": [0, -0.0, pi / 2, -pi / 2, NAN],
        f"atan2(x, {of('-0.0')})": [pi, -pi, pi / 2, -pi / 2, NAN],
        f"atan2({of(0)}, x)": [0, pi, 0, pi, NAN],
        "atan2(x, x)": [0, -pi, pi / 4, -3 * pi / 4, NAN],
        f"multiply(x, {of(0)})": [0, -0.0, NAN, NAN, NAN],
        "divide(x, x)": [NAN] * 5,
    }
    x = np.array(expected["copy(x)"], BY_NAME[name].numpy)
    check(target, f"x = {name}[5] parameter(0)", expected, x)
    check(target, f"x = {name}[5] constant({{0, -0.0, inf, -inf, nan}})", expected)
