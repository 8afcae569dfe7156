import numpy as np
import pytest

import explorer


@pytest.mark.parametrize("dtype", ["f32", "f64"])
def test_constant_powers_agree_with_pow(dtype):
    exponents = [-2, 0.25, 1.5, -1.5, *([4, -3, 2.5, -0.75, 63] if dtype == "f32" else [])]
    kind, count = {"f32": np.float32, "f64": np.float64}[dtype], 20000
    bits = np.random.default_rng(0).bytes(count * np.dtype(kind).itemsize)
    x = np.frombuffer(bits, kind).copy()
    x[:6], x[6:9000] = [0, -0.0, np.inf, -np.inf, np.nan, -1], np.linspace(0.25, 4, 8994)
    lines = [
        f"e{k} = {dtype}[{count}] broadcast({dtype}[] constant({y})), dimensions={{}}" for k, y in enumerate(exponents)
    ]
    powers = ", ".join(f"power(x, e{k})" for k in range(len(exponents)))
    program = explorer.compile("\n".join([f"x = {dtype}[{count}] parameter(0)", *lines, f"ROOT r = tuple({powers})"]))
    assert "pow(" not in next(stage for stage in program.trace.stages if stage.name == "loops").text
    for y, ours in zip(exponents, program(x)):
        with np.errstate(all="ignore"):
            exact = np.power(x.astype(np.longdouble), np.longdouble(y))
            wanted = exact.astype(kind)
            is_near = np.abs(ours - exact) <= 2 * np.spacing(np.abs(wanted)).astype(np.longdouble)
        assert np.all(is_near | (ours == wanted) | (np.isnan(ours) & np.isnan(wanted))), y
        assert np.array_equal(np.signbit(ours[:4]), np.signbit(wanted[:4])), y
