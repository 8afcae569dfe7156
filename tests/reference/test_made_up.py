"""Made-up data suit the ops that read them."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import explorer
from explorer.base.arrays import arrays_of
from explorer.reference.made_up import complete_arguments, made_up_arguments
from explorer.reference.made_up.flow import DataFlow
from explorer.runtime.values import conform
from tests.cases import CASES
from tests.fuzz.graph import STEPS
from tests.fuzz.modules import build

ROWS = "offset_dims={1}, collapsed_slice_dims={0}, start_index_map={0}, index_vector_dim=1, slice_sizes={1,3}"


def f32(*dims):
    return jax.ShapeDtypeStruct(dims, "float32")


def s32(*dims):
    return jax.ShapeDtypeStruct(dims, "int32")


def module_of(function, *shapes):
    return explorer.load(jax.jit(function, keep_unused=True).lower(*shapes).as_text("hlo"))


def run(module, seed=0):
    arguments = made_up_arguments(module, seed)
    return arguments, explorer.compile(module, "interpreter")(*arguments, made_up_constants=True)


def chain(x, *weights):
    for w in weights:
        x = x @ w
    return x


def residual(x, *weights):
    for w in weights:
        x = x + jax.nn.relu(x @ w)
    return jnp.exp(x)


def adam(p, g, m, v, step):
    m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
    return p - m / (1 - 0.9**step) / (jnp.sqrt(v / (1 - 0.999**step)) + 1e-8)


def scanned(x, weights):
    return jnp.exp(lax.scan(lambda x, w: (x @ w, None), x, weights)[0])


V, M = f32(64), f32(64, 64)
FUNCTIONS = {
    "entropy": (lambda p: (p * jnp.log(p)).sum(1), M),
    "cross entropy": (lambda p, y: y * jnp.log(p) + (1 - y) * jnp.log(1 - p), V, V),
    "log of a negation": (lambda x: jnp.log(-x), V),
    "log of a difference": (lambda x, y: jnp.log(x - y) + jnp.log(y), V, V),
    "log of a log": (lambda x: jnp.log(jnp.log(x)), V),
    "log of a relu": (lambda x: jnp.log(jax.nn.relu(x)), V),
    "log of a product of matrices": (lambda a, b: jnp.log(a @ b), M, M),
    "log of counts": (lambda n, x: x * jnp.log(n.astype("float32")), s32(64), V),
    "far from zero": (lambda x: jnp.sqrt(x - 1000), V),
    "circle": (lambda x: jnp.sqrt(1 - x * x), V),
    "discriminant": (lambda a, b, c: jnp.sqrt(b * b - 4 * a * c), V, V, V),
    "variance by moments": (lambda x: lax.rsqrt((x * x).mean(1) - x.mean(1) ** 2 + 1e-5), M),
    "stored variance": (lambda x, mean, variance: (x - mean) * lax.rsqrt(variance + 1e-5), M, V, V),
    "powers": (lambda x, y: x**y + y**1.5, V, V),
    "inverse functions": (lambda x, y, z: jnp.arccos(3 * x) + jnp.arctanh(y) + jnp.arccosh(z), V, V, V),
    "inverse erf": (lax.erf_inv, V),
    "cosine of an angle": (lambda u, v: jnp.arccos((u * v).sum(1)), M, M),
    "adam": (adam, V, V, V, V, s32()),
    "deep chain": (lambda *xs: jnp.exp(chain(*xs)), *[M] * 30),
    "deep chain alone": (chain, *[M] * 60),
    "one matrix many times": (lambda x, w: jnp.exp(chain(x, *[w] * 12)), M, M),
    "residual chain": (residual, *[M] * 40),
    "scanned chain": (scanned, M, f32(40, 64, 64)),
    "half precision": (lambda *xs: chain(*(x.astype("float16") for x in xs)), *[M] * 8),
    "gaussian kernel": (lambda x: jnp.exp(-(x * x).sum(1)), f32(8, 4096)),
    "sharp exponential": (lambda x: jnp.exp(200 * x), V),
    "high power": (lambda x: jnp.exp(x**8) * x, V),
    "power of a matrix": (lambda a: jnp.linalg.matrix_power(a, 64), M),
    "spectrum": (lambda x: jnp.exp(jnp.abs(jnp.fft.rfft(x))), f32(16384)),
    "angles": (lambda x, y: jnp.log(jnp.sin(x)) + jnp.sqrt(jnp.cos(y)), V, V),
    "long product": (lambda x: x.prod(1), f32(8, 4096)),
    "through a loop": (
        lambda x, y: lax.fori_loop(0, 3, lambda _, s: (s[1], s[1] + jnp.log(s[0]) ** 2), (x, y))[1],
        V,
        V,
    ),
    "through a branch": (lambda k, x, y: lax.cond(k, jnp.log, jnp.sqrt, x) + y, jax.ShapeDtypeStruct((), bool), V, V),
    "filled where out of range": (lambda x, k: jnp.take_along_axis(x, k, 1), f32(64, 3), s32(64, 1)),
    "integer quotient": (lambda a, b: a // b, s32(64), s32(64)),
    "shift": (lambda a, b: a >> b, s32(64), s32(64)),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_results_are_finite_and_varied(name):
    module = module_of(*FUNCTIONS[name])
    for seed in range(3):
        result = run(module, seed)[1].astype(float)
        assert np.isfinite(result).all()
        assert len(np.unique(result)) >= min(result.size, 16)


def test_data_that_no_op_restricts_have_both_signs():
    (x, y), _ = run(module_of(lambda x, y: jnp.log(jnp.exp(x).sum(1) + (y * y).sum(1)), M, M))
    assert all(0.4 < (each < 0).mean() < 0.6 and each.std() > 0.9 for each in (x, y))


def test_a_helper_asks_only_of_the_call_that_needs_it():
    double = jax.jit(lambda x: 2 * x)
    (x, y), _ = run(module_of(lambda x, y: jnp.log(double(x)) + double(y), V, V))
    assert x.min() > 0 > y.min()


@pytest.mark.parametrize("size", [1, 2, 5, 200])
def test_matrices_can_be_factored_and_solved_with(size):
    (a, t, b), (factor, x) = run(explorer.load(f"""
        a = f32[3,{size},{size}] parameter(0)  t = f32[{size},{size}] parameter(1)  b = f32[{size},4] parameter(2)
        l = cholesky(a), lower=true
        x = triangular-solve(t, b), left_side=true, lower=true, unit_diagonal=true
        y = tuple(l, x)"""))  # fmt: skip
    np.testing.assert_allclose(factor @ factor.swapaxes(1, 2), a, atol=1e-5)
    np.testing.assert_allclose((np.tril(t, -1) + np.eye(size)) @ x, b, atol=1e-5)


def test_lapack_gets_a_definite_matrix():
    (a,) = made_up_arguments(module_of(jnp.linalg.cholesky, M))
    assert np.isfinite(jnp.linalg.cholesky(a)).all()


@pytest.mark.parametrize("rows", [3, 1000])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, k: x[k],
        lambda x, k: jnp.take(x, k, 0),
        lambda x, k: x.at[k].add(1),
        lambda x, k: jax.nn.one_hot(k, len(x)) @ x,
        lambda x, k: lax.map(lambda i: lax.dynamic_index_in_dim(x, i), k),
    ],
)
def test_indices_fill_their_range(function, rows):
    _, k = made_up_arguments(module_of(function, f32(rows, 2), s32(500)))
    assert 0 <= k.min() <= 0.05 * rows and 0.95 * (rows - 1) <= k.max() < rows


def test_each_component_of_an_index_has_its_own_range():
    _, i, j = made_up_arguments(module_of(lambda x, i, j: x[i, j], f32(100, 3), s32(500), s32(500)))
    _, k = made_up_arguments(
        explorer.load("""x = f32[100,3] parameter(0)  k = s32[2000,2] parameter(1)
        y = gather(x, k), collapsed_slice_dims={0,1}, start_index_map={0,1}, index_vector_dim=1, slice_sizes={1,1}""")
    )
    assert (i.max(), j.max(), *k.max(0)) == (99, 2, 99, 2)


def test_promises_about_indices_are_kept():
    def update(x, k):
        return x.at[k].set(1, unique_indices=True, indices_are_sorted=True)

    _, k = made_up_arguments(module_of(update, V, s32(50)))
    assert (np.diff(k) > 0).all() and k.max() < 64


def test_divisors_are_not_zero():
    _, b, c = made_up_arguments(module_of(lambda a, b, c: a // b + a % (c - 3), *[s32(500)] * 3))
    assert b.min() > 0 and c.min() > 3


def counted(test, step, state):
    return lax.while_loop(lambda s: test(s[0]) & (s[1] < 1000), lambda s: (step(s[0]), s[1] + 1), (state, 0))[1]


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (lambda n: lax.fori_loop(0, n, lambda _, trips: trips + 1, 0), [s32()]),
        (lambda a, b: lax.fori_loop(a, b, lambda _, trips: trips + 1, 0), [s32(), s32()]),
        (lambda n: counted(lambda i: i > 0, lambda i: i - 1, n), [s32()]),
        (lambda n: counted(lambda i: i != 1, lambda i: i // 2, n), [s32()]),
        (lambda n, step: counted(lambda i: i < n, lambda i: i + step, 0), [s32(), s32()]),
        (lambda end, dt: counted(lambda t: t < end, lambda t: t + dt, 0.0), [f32(), f32()]),
        (lambda tolerance: counted(lambda error: error > tolerance, lambda error: error / 2, 1.0), [f32()]),
    ],
)
def test_loops_run_a_few_times(function, shapes):
    module = module_of(function, *shapes)
    assert all(2 <= run(module, seed)[1] <= 40 for seed in range(20))


def test_constants_that_are_left_out_suit_their_readers():
    _, (y, k) = run(explorer.load(f"""x = f32[5,3] constant({{...}})  k = s32[200] constant({{...}})
        g = gather(x, k), {ROWS}
        y = log(g)  r = tuple(y, k)"""))  # fmt: skip
    assert np.isfinite(y).all() and set(k) == set(range(5))


def test_tuples_and_fusions_are_followed():
    module = explorer.load("""f { p = f32[9] parameter(0)  ROOT r = rsqrt(p) }
        ENTRY e { t = (f32[9], (f32[9], f32[9])) parameter(0)  u = get-tuple-element(t), index=1
          x = get-tuple-element(u), index=1  ROOT y = f32[9] fusion(x), kind=kLoop, calls=f }""")
    assert [x.min() > 0 for x in arrays_of(tuple(made_up_arguments(module)))] == [False, False, True]


def test_nested_calls_do_not_multiply_the_work():
    depth = 50
    levels = [f"c{k} {{ x = f32[4] parameter(0)  y = call(x), to_apply=c{k - 1}  ROOT z = call(y), to_apply=c{k - 1} }}"
              for k in range(1, depth)]  # fmt: skip
    module = explorer.load("\n".join(["c0 { x = f32[4] parameter(0)  ROOT y = sqrt(x) }", *levels]))
    assert len(DataFlow(module, {}).nodes) < 20_000
    assert made_up_arguments(module)[0].min() > 0


def test_arguments_are_completed_to_the_sizes_given():
    module = explorer.load("a = f32[n] parameter(0)  b = f32[n] parameter(1)  c = f32[n,2] parameter(2)")
    given = np.ones(5, np.float32)
    a, b, c = complete_arguments(module, [None, given])
    assert b is given and (a.shape, c.shape) == ((5,), (5, 2))


def test_any_module_gets_arguments_that_fit():
    texts = [case.text for case in CASES] + [build(0, [(name, k) for k in range(3)]).text for name in STEPS]
    for module in map(explorer.load, texts):
        conform(module, made_up_arguments(module))
