"""The loops of different library calls have one op_name, "while", until XLA inlines them."""

import numpy as np
import pytest

import explorer

jax = pytest.importorskip("jax")


def test_each_loop_has_the_line_of_its_own_call():
    def calls(x, y):
        noise = jax.random.normal(jax.random.key(0), x.shape)
        first = jax.numpy.searchsorted(x[:, 0], x)
        second = jax.numpy.searchsorted(y[:, 0], y)
        return noise, first, second

    x, start = np.ones((256, 64), np.float32), calls.__code__.co_firstlineno
    loops = explorer.explore(calls, x, x, target="cpu").find("op:while", stage="fusion")
    lines = [loop.sources for loop in loops if "searchsorted" in loop.scope]
    assert sorted(lines) == [(f"test_lines_of_loops.py:{start + k}",) for k in (2, 3)]
