import numpy as np
import pytest

import explorer
from explorer.runtime import fourier


def test_this_scipy_can_write_into_the_result():
    assert fourier._engine() is not None


@pytest.mark.parametrize("piece", [1, 1500])
@pytest.mark.parametrize("has_engine", [True, False])
@pytest.mark.parametrize(
    ("kind", "given", "made", "lengths"),
    [
        ("FFT", "c64[3,5,12]", "c64[3,5,12]", "5,12"),
        ("IFFT", "c128[3,5,12]", "c128[3,5,12]", "12"),
        ("RFFT", "f32[3,5,12]", "c64[3,5,7]", "3,5,12"),
        ("IRFFT", "c64[3,5,12]", "f32[3,5,23]", "5,23"),
        ("IRFFT", "c64[3,5,12]", "f32[3,5,22]", "3,5,22"),
        ("IFFT", "c64[3,5,12]", "c64[3,5,12]", "3,5,12"),
    ],
)
def test_a_transform_leaves_its_argument_alone(monkeypatch, piece, has_engine, kind, given, made, lengths):
    monkeypatch.setattr(fourier, "_LARGEST_PIECE", piece)
    if not has_engine:
        monkeypatch.setattr(fourier, "_engine", lambda: None)
    text = f"x = {given} parameter(0)\ny = {made} fft(x), fft_type={kind}, fft_length={{{lengths}}}"
    real, imag = np.random.default_rng(0).standard_normal((2, 3, 5, 12))
    x = (real if kind == "RFFT" else real + 1j * imag).astype(explorer.load(text).entry.parameters[0].dtype.numpy)
    before = x.copy()
    x.flags.writeable = False
    np.testing.assert_allclose(explorer.compile(text)(x), explorer.compile(text, "interpreter")(x), atol=1e-4)
    np.testing.assert_array_equal(x, before)


@pytest.mark.parametrize(("dims", "lengths"), [([37, 1000], "1000"), ([301, 1000], "1000"), ([1000, 301], "1000,301")])
def test_bits_do_not_depend_on_threads(monkeypatch, dims, lengths):
    program = explorer.compile(f"x = c64{dims} parameter(0)\ny = fft(x), fft_type=FFT, fft_length={{{lengths}}}")
    x, results = np.random.default_rng(0).standard_normal((*dims, 2), np.float32).view(np.complex64)[..., 0], set()
    for threads in (1, 2, 7):
        monkeypatch.setattr(fourier, "thread_count", lambda threads=threads: threads)
        results.add(program(x).tobytes())
    assert len(results) == 1
