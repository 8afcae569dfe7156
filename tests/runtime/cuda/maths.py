"""Maths that both the simulator and a GPU must get right."""

import numpy as np

import explorer

APPROXIMATED = ("exponential", "log", "sine", "cosine", "rsqrt", "sqrt", "logistic", "tanh")


def each_of(opcodes, shape):
    lines = [f"x = {shape} parameter(0)", *(f"y{k} = {opcode}(x)" for k, opcode in enumerate(opcodes))]
    return "\n".join(
        [*lines, "q = divide(y0, x)", f"ROOT r = tuple({', '.join(f'y{k}' for k in range(len(opcodes)))}, q)"]
    )


def fast_math_is_close(target):
    x = np.concatenate([np.linspace(-3, 3, 1000), np.geomspace(1e-20, 1, 21), [np.inf, -np.inf, np.nan]]).astype("f4")
    text = each_of(APPROXIMATED, "f32[1024]")
    results = explorer.compile(text, target, fast_math=True)(x), explorer.compile(text, "interpreter")(x)
    for name, got, wanted in zip([*APPROXIMATED, "divide"], *results):
        # The manual bounds the absolute error of these three.
        np.testing.assert_allclose(got, wanted, 1e-5, 2e-6 * (name in ("log", "sine", "cosine")), err_msg=name)
