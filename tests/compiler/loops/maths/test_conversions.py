from dataclasses import replace

import numpy as np
import pytest

from explorer.base.dtypes import BF16, F8E4M3FN, F8E5M2, F16, F32, F64, S8, S16, S32, S64, U8, U16, U32, U64
from explorer.compiler.llvm.native import host_machine
from tests.compiler.loops import native

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
each_narrow = pytest.mark.parametrize("narrow", [F16, BF16, F8E4M3FN, F8E5M2], ids=str)


@pytest.fixture(params=["as it is", "without native floats"])
def machine(request, monkeypatch):
    if request.param != "as it is":
        monkeypatch.setattr(native, "host_machine", lambda: replace(host_machine(), native_floats=frozenset()))


def converted(x, given, wanted):
    return native.elementwise(lambda b, value: b.convert(value, wanted), [given], wanted, len(x))(x)


def every(narrow):
    return np.arange(1 << narrow.bits, dtype=f"u{narrow.bytes}").view(narrow.numpy)


def assert_same(got, want):
    got, want = got.astype(np.float64), want.astype(np.float64)
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(np.signbit(got)[want == 0], np.signbit(want)[want == 0])


def ties(narrow):
    """Each positive finite value, and the point halfway to the next, which for the last is where overflow starts."""
    values = every(narrow).astype(np.float64)
    values = values[np.isfinite(values) & ~np.signbit(values)]
    steps = np.diff(values)
    return values, values + np.append(steps, steps[-1]) / 2


@each_narrow
def test_every_narrow_float_widens_exactly(narrow, machine):
    assert_same(converted(every(narrow), narrow, F32), every(narrow))


@each_narrow
def test_f32_rounds_as_ml_dtypes_does_at_every_tie(narrow, machine):
    points = np.concatenate(ties(narrow)).astype(np.float32).view(np.uint32)
    special = np.array([0x7F800000, 0x7F800001, 0x7FFFFFFF, 0x7F7FFFFF], np.uint32)
    bits = np.concatenate([points - 1, points, points + 1, special, np.arange(0, 1 << 31, 40_961, np.uint32)])
    x = np.concatenate([bits, bits | 1 << 31]).view(np.float32)
    assert_same(converted(x, F32, narrow), x.astype(narrow.numpy))


@each_narrow
def test_f64_rounds_once(narrow):
    below, tie = ties(narrow)
    above = (tie * 2 - below).astype(np.float32).astype(narrow.numpy)
    x = np.concatenate([np.nextafter(tie, 0), tie, np.nextafter(tie, np.inf), [1e300, 5e-324, np.nan]])
    exact = [below, tie.astype(np.float32), above, np.array([np.inf, 0, np.nan], np.float32)]
    want = np.concatenate([part.astype(narrow.numpy).astype(np.float64) for part in exact])
    assert_same(converted(np.concatenate([x, -x]), F64, narrow), np.concatenate([want, -want]))


@pytest.mark.parametrize("dtype", [S32, U32, S64, U64], ids=str)
def test_wide_integers_round_once_to_bf16(dtype):
    cases = []
    for shift in range(1, dtype.bits - 9):
        low, tie, high, next_tie, even = (k << shift for k in range(256, 261))
        cases += [(tie - 1, low), (tie, low), (tie + 1, high), (next_tie - 1, high), (next_tie, even)]
    if dtype.is_signed:
        cases += [(-x, -want) for x, want in cases]
    x, want = zip(*cases)
    assert_same(converted(np.array(x, dtype.numpy), dtype, BF16), np.array(want, np.float64))


@pytest.mark.parametrize("wanted", [S8, U8, S16, U16, S32, U32, S64, U64], ids=str)
@pytest.mark.parametrize("given", [F32, F64], ids=str)
def test_floats_saturate_on_the_way_to_integers(given, wanted):
    edges = np.array([0, 0.9, 3.9, np.inf, *(2.0**k for k in (7, 8, 15, 16, 31, 32, 63, 64))], given.numpy)
    x = np.concatenate([edges, np.nextafter(edges, 0), edges + 1])
    x = np.concatenate([x, -x, np.array([np.nan], given.numpy)])
    limits = np.iinfo(wanted.numpy)
    want = [0 if value != value else int(min(max(value, limits.min), limits.max)) for value in x.tolist()]
    assert converted(x, given, wanted).tolist() == want
