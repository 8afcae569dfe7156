from dataclasses import replace
from functools import partial

import ml_dtypes
import numpy as np
import pytest

import explorer
from explorer.answers.agreement import compare_values
from explorer.answers.values import referee
from explorer.answers.values.arithmetic import Arithmetic
from explorer.answers.values.bound_module import bind_module
from explorer.answers.values.referee import ReferenceRuns, against_reference
from explorer.base.targets import Target
from tests.answers.values.modules import SUM, interpreted, loop

BF16 = ml_dtypes.bfloat16


def normal(*shape, seed=0, dtype="float32"):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def verdict_on(got, text, *arguments, device=None):
    case = bind_module(interpreted(text)._exploration.compilation, arguments)
    runs = ReferenceRuns(replace(case, arithmetic=Arithmetic.of_xla(Target.recorded(device))) if device else case)
    return compare_values(got, runs.reference, referee=partial(against_reference, runs, got)).verdict


def product(dtype="f32", attributes="", then="copy(d)"):
    return f"""a = {dtype}[128,128] parameter(0)  b = {dtype}[128,128] parameter(1)
    d = dot(a, b), lhs_contracting_dims={{1}}, rhs_contracting_dims={{0}}{attributes}
    y = {then}"""


def cut_to(bits, x):
    return (x.view("u4") >> 24 - bits << 24 - bits).view("f4")


@pytest.mark.parametrize("shift", [0, 3])
@pytest.mark.parametrize(
    ("device", "attributes", "bits", "verdict"),
    [
        ("cuda:sm_80", "", 11, "noise"),
        ("cuda", ", operand_precision={high,high}", 11, "noise"),
        ("cuda:sm_90", ", operand_precision={highest,highest}", 11, "departs"),
        ("cuda:sm_90", ", algorithm=dot_bf16_bf16_f32", 8, "noise"),
        ("cuda:sm_90", ", algorithm=dot_tf32_tf32_f32_x3", 11, "departs"),
        ("cuda:sm_90", "", 6, "departs"),
        ("cuda:sm_75", "", 11, "departs"),
        ("tpu", "", 8, "noise"),
        ("tpu", ", operand_precision={high,high}", 8, "departs"),
        ("cpu", "", 11, "departs"),
        (None, "", 11, "departs"),
    ],
)
def test_a_product_is_judged_by_the_devices_precision(device, attributes, bits, verdict, shift):
    a, b = normal(128, 128) + shift, normal(128, 128, seed=1) + shift
    got = cut_to(bits, a) @ cut_to(bits, b)
    assert verdict_on(got, product(attributes=attributes), a, b, device=device) == verdict


def test_a_narrow_product_may_keep_more_digits_but_not_be_scaled():
    a, b = normal(128, 128, dtype=BF16), normal(128, 128, seed=1, dtype=BF16)
    text, unrounded = product("bf16", then="f32[128,128] convert(d)"), a.astype("f4") @ b.astype("f4")
    assert verdict_on(unrounded, text, a, b) == "noise"
    assert verdict_on(unrounded * np.float32(1.02), text, a, b) == "departs"


@pytest.mark.parametrize("then", ["round-nearest-even(d)", "floor(d)", "s32[128,128] convert(d)"])
def test_only_an_element_at_a_step_may_fall_on_its_other_side(then):
    a, b = normal(128, 128) * 30, normal(128, 128, seed=1)
    text, exact = product(then=then), a.astype("f8") @ b.astype("f8")
    want = explorer.compile(text, "interpreter")(a, b)
    step = np.floor(exact) + 0.5 if then.startswith("round") else np.round(exact)
    for at, verdict in [(np.abs(exact - step).argmin(), "noise"), (np.abs(exact - step).argmax(), "departs")]:
        got = want.copy()
        got.flat[at] += 1 if exact.flat[at] < step.flat[at] else -1
        assert verdict_on(got, text, a, b) == verdict


@pytest.mark.parametrize("masking", ["select(real, s, lows)", "add(s, offsets)"])
@pytest.mark.parametrize("factor", [-1, 1.01])
def test_a_mask_hides_no_wrong_score(masking, factor):
    text = f"""s = f32[64,64] parameter(0)  real = pred[64,64] parameter(1)  offsets = f32[64,64] parameter(2)
    low = f32[] constant(-1e9)  lows = f32[64,64] broadcast(low), dimensions={{}}
    y = {masking}"""
    scores, real = 100 * normal(64, 64), np.broadcast_to(np.arange(64) < 2, (64, 64))
    rest = real, np.where(real, 0, -1e9).astype("f4")
    got = explorer.compile(text, "interpreter")(scores * np.float32(factor), *rest)
    assert verdict_on(got, text, scores, *rest) == "departs"


def test_a_sum_that_is_zero_in_exact_arithmetic_holds_only_rounding():
    text = f"""{SUM} ENTRY e {{ x = f32[4,512] parameter(0)  z = f32[] constant(0)
      ROOT s = reduce(x, z), dimensions={{1}}, to_apply=plus }}"""
    x = np.concatenate([normal(4, 256), -normal(4, 256)], 1)
    assert verdict_on(np.cumsum(x, 1)[:, -1], text, x) == "noise"
    assert verdict_on(np.full(4, 0.01, "f4"), text, x) == "departs"
    assert verdict_on(np.full(4, 1e-6, "f4"), text, np.round(x)) == "departs"


def test_a_chaotic_result_is_not_checked():
    body = (
        "r = f32[] constant(3.9)  c = f32[] constant(1)  d = subtract(c, x)  p = multiply(x, d)  next = multiply(r, p)"
    )
    assert verdict_on(np.float32(0.1), loop("f32[]", "constant(0.3)", body, 100)) == "unchecked"
    assert verdict_on(np.float32(0.1), loop("f32[]", "constant(0.3)", body, 5)) == "departs"


def test_a_loop_that_waits_for_its_last_bit_ends():
    text = """
    moves { s = (f32[], f32[]) parameter(0)  a = get-tuple-element(s), index=0  b = get-tuple-element(s), index=1
      ROOT c = compare(a, b), direction=NE }
    step { s = (f32[], f32[]) parameter(0)  x = get-tuple-element(s), index=0  c = f32[] constant(0.9)
      y = multiply(x, c)  z = add(y, c)  ROOT t = tuple(z, x) }
    ENTRY e { x = f32[] parameter(0)  n = negate(x)  s = tuple(x, n)  w = while(s), condition=moves, body=step
      ROOT y = get-tuple-element(w), index=0 }"""
    assert verdict_on(np.float32(0.9), text, np.float32(0.5)) == "departs"


@pytest.mark.parametrize(("dtype", "unit"), [("f64", 2.0**-53), ("c64", 2.0**-24), ("f16", 2.0**-11)])
def test_cancellation_in_other_types(dtype, unit):
    text = f"""x = {dtype}[64] parameter(0)  y = {dtype}[64] parameter(1)
    p = multiply(x, y)  q = divide(p, y)  d = subtract(q, x)"""
    x, y = (1 + abs(normal(64, seed=k, dtype=dtype.replace("f", "float").replace("c", "complex"))) for k in (0, 1))
    x, y = (array.astype("complex64") if dtype == "c64" else array for array in (x, y))
    assert verdict_on((x * unit).astype(x.dtype), text, x, y) in ("agrees", "noise")
    assert verdict_on((x * 200 * unit).astype(x.dtype), text, x, y) == "departs"


def test_a_nan_that_rounding_can_make_gets_neither_tick_nor_cross():
    text = "x = f32[2] parameter(0)  p = multiply(x, x)  q = multiply(x, x)  d = subtract(p, q)  y = sqrt(d)"
    assert verdict_on(np.float32([0, np.nan]), text, np.float32([0.1, 0.3])) == "unchecked"
    assert verdict_on(np.float32([0, np.nan]), text.replace("subtract", "add"), np.float32([0, 0.3])) == "departs"


@pytest.mark.parametrize(
    ("values", "is_made_up", "agrees"),
    [
        ([np.nan] * 3, False, None),
        ([np.nan, np.nan, 1], False, True),
        ([np.nan, np.nan, 1], True, None),
        ([np.inf] * 3, False, True),
        ([np.inf] * 3, True, None),
    ],
)
def test_nan_agrees_with_nothing(values, is_made_up, agrees):
    result = np.int32(1), np.float32(values)
    assert compare_values(result, result, is_made_up=is_made_up).agrees is agrees


def test_without_a_referee_only_a_gross_difference_counts():
    want = normal(100)
    assert compare_values(want * np.float32(1.001), want).agrees is None
    assert compare_values(-want, want).agrees is False
    assert compare_values((want, want * 1e-9), (want, -want * 1e-9)).agrees is None


def test_two_programs_may_differ_as_far_as_both_round():
    narrow = "x = f32[999] parameter(0)  n = bf16[999] convert(x)  e = exponential(n)  y = f32[999] convert(e)"
    wide = "x = f32[999] parameter(0)  y = exponential(x)"

    def compared(a, b):
        return explorer.compare(*(explorer.explore(text, normal(999), target="cpu") for text in (a, b))).results()

    for pair in (narrow, wide), (wide, narrow):
        assert compared(*pair)["agrees"] and "only by rounding" in compared(*pair)["summary"]
    assert compared(narrow, wide.replace("exponential", "exponential-minus-one"))["agrees"] is False


def test_departure_checks_nothing_on_nan():
    text = "x = f32[4] parameter(0)\na = abs(x)\nn = negate(a)\ny = log(n)"
    found = explorer.explore(text, target="cpu").first_departure()
    assert (found["verdict"], found["agrees"], found["departure"]) == ("unchecked", None, None)


@pytest.mark.parametrize("dtype", ["bf16", "f8e4m3fn"])
def test_a_wrong_scale_is_no_rounding_in_any_type(dtype):
    def scaled(factor):
        text = f"""x = f32[999] parameter(0)  n = {dtype}[999] convert(x)  w = f32[999] convert(n)
        c = f32[] constant({factor})  cs = f32[999] broadcast(c), dimensions={{}}  y = multiply(w, cs)"""
        return explorer.explore(text, normal(999), target="cpu")

    assert explorer.compare(scaled(1), scaled(1.005)).results()["agrees"] is False


def test_results_of_two_float_types_are_compared():
    wide, narrow = (
        "x = f32[99] parameter(0)  y = tanh(x)",
        "x = f32[99] parameter(0)  n = bf16[99] convert(x)  y = tanh(n)",
    )
    found = explorer.compare(*(explorer.explore(text, target="cpu") for text in (wide, narrow))).results()
    assert found["agrees"] and "b gives bf16[99] where a gives f32[99]" in found["summary"]


def test_a_large_product_needs_no_referee_but_for_a_wrong_element(monkeypatch):
    monkeypatch.setattr(referee, "_MANY_ELEMENTS", 0)
    a, b = normal(128, 128), normal(128, 128, seed=1)
    got = np.einsum("ik,kj->ij", a, b)
    wrong = got.copy()
    wrong.flat[np.abs(got).argmin()] += 1e-3
    assert verdict_on(wrong, product(), a, b) == "departs"
    monkeypatch.delattr(ReferenceRuns, "shaken")
    assert verdict_on(got, product(), a, b) == "agrees"


@pytest.mark.parametrize("dtype", ["float32", BF16])
def test_without_a_referee_a_mask_hides_nothing_either(dtype):
    def masked(scores):
        return np.where(np.arange(256) < 200, -1e9, scores).astype(dtype)

    assert compare_values(masked(-normal(64, 256)), masked(normal(64, 256))).agrees is False


@pytest.mark.parametrize(
    ("keys", "stable", "device", "verdict"),
    [
        ([1, 1], "false", "cpu", "unchecked"),
        ([1, 1], "true", "cpu", "departs"),
        ([1, 2], "false", "cpu", "departs"),
        ([1, 1], "false", None, "departs"),
    ],
)
def test_xla_may_order_the_ties_of_an_unstable_sort(keys, stable, device, verdict):
    text = f"""less {{ a = s32[] parameter(0)  b = s32[] parameter(1)  c = s32[] parameter(2)  d = s32[] parameter(3)
      ROOT l = compare(a, b), direction=LT }}
    ENTRY e {{ k = s32[2] parameter(0)  i = s32[2] iota(), iota_dimension=0
      ROOT s = sort(k, i), dimensions={{0}}, is_stable={stable}, to_apply=less }}"""
    assert verdict_on((np.int32(keys), np.int32([1, 0])), text, np.int32(keys), device=device) == verdict
