"""One compilation, any size."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import explorer
from tests.programs import loop, module

TEXT = module(
    "x = f32[n,6] parameter(0)",
    "y = f32[m,6] parameter(1)",
    "picks = s32[k] parameter(2)",
    "both = concatenate(x, y, f32[1,6] broadcast(f32[] constant(1))), dimensions={0}",
    "flat = f32[?] reshape(x)",
    "pairs = dot(x, y), lhs_contracting_dims={1}, rhs_contracting_dims={1}",
    "turned = transpose(pairs), dimensions={1,0}",
    "rows = reduce(pairs, f32[] constant(0)), dimensions={1}, to_apply=add_f32",
    "columns = reduce(pairs, f32[] constant(0)), dimensions={0}, to_apply=add_f32",
    "total = reduce(flat, f32[] constant(0)), dimensions={0}, to_apply=add_f32",
    "spread = f32[n,m] broadcast(rows), dimensions={0}",
    "picked = gather(both, picks), offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0},"
    " index_vector_dim=1, slice_sizes={1,6}",
    "size = get-dimension-size(both), dimensions={0}",
    "ROOT r = tuple(both, negate(flat), turned, columns, total, subtract(pairs, spread), picked, size)",
)


@pytest.mark.parametrize("target", ["interpreter", "cpu", "sim"])
def test_every_op_at_every_size(target):
    program, random = explorer.compile(TEXT, target), np.random.default_rng(0)
    for n, m, k in [(1, 1, 1), (0, 3, 2), (4, 0, 0), (33, 17, 5), (700, 129, 300), (1, 1, 1)]:
        x, y = (random.integers(-3, 4, (rows, 6)).astype(np.float32) for rows in (n, m))
        picks = random.integers(-5, 900, k, np.int32)
        both, pairs = np.concatenate([x, y, np.ones((1, 6))]), x @ y.T
        wanted = [both, -x.ravel(), pairs.T, pairs.sum(0), x.sum(), pairs - pairs.sum(1)[:, None]]
        wanted += [both[picks.clip(0, n + m)], n + m + 1]
        for ours, theirs in zip(program(x, y, picks), wanted, strict=True):
            assert ours.shape == np.shape(theirs)
            np.testing.assert_array_equal(ours, theirs)


def test_bounded_and_unnamed_sizes():
    program = explorer.compile(module("x = f32[<=64] parameter(0)", "y = f32[?] parameter(1)", "ROOT z = add(x, y)"))
    np.testing.assert_array_equal(program([1, 2, 3], [1, 1, 1]), [2, 3, 4])
    with pytest.raises(explorer.HloError, match="at most 64"):
        program([0] * 65, [0] * 65)
    with pytest.raises(explorer.HloError, match=r"parameter 1, y.*shape \[2\]"):
        program([1, 2, 3], [1, 1])


def test_a_loop_on_a_run_time_size():
    np.testing.assert_array_equal(explorer.compile(loop({"x": "f32[n]"}, "add(x, x)"))([1, 2, 3])[1], [32, 64, 96])


def test_the_stages_show_the_count_and_the_split_of_an_index():
    text = module(
        "x = f32[n,m] parameter(0)", "t = transpose(x), dimensions={1,0}", "ROOT y = negate(f32[?] reshape(t))"
    )
    (loops,) = [stage.text for stage in explorer.explore(text, target="cpu").stages if stage.name == "loops"]
    assert "n*m" in loops and "// n" in loops and "% n" in loops


def test_a_polymorphic_export():
    def f(x, w):
        return jax.nn.softmax(jnp.concatenate([x, x]) @ w).mean(0), x.reshape(-1, 2)[:, 0]

    (rows,) = jax.export.symbolic_shape("rows")
    shapes = jax.ShapeDtypeStruct((rows, 4), np.float32), jax.ShapeDtypeStruct((4, 20), np.float32)
    program, random = explorer.compile(jax.export.export(jax.jit(f))(*shapes)), np.random.default_rng(0)
    for count in (1, 77):
        x, w = random.standard_normal((count, 4), np.float32), random.standard_normal((4, 20), np.float32)
        for ours, theirs in zip(program(x, w), f(x, w), strict=True):
            np.testing.assert_allclose(ours, theirs, rtol=1e-4)
