"""Programs with a known waste, each beside its mended form, and sound programs that look like them.

`WASTES[name]` and `SOUND[name]` are a kind of finding and a function that makes the program. The line that a finding
must name ends in `# here`. A name that ends in `x64` needs `jax.enable_x64()`.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

BF16 = jnp.bfloat16


class Case(NamedTuple):
    kind: str
    make: Callable[[], tuple[Any, ...]]  # the wasteful function and the mended one, or the sound one; then arguments


WASTES: dict[str, Case] = {}
SOUND: dict[str, Case] = {}


def _listed(table, kind):
    return lambda make: table.setdefault(make.__name__, Case(kind, make))


waste, sound = partial(_listed, WASTES), partial(_listed, SOUND)


def floats(*shape, dtype="float32"):
    rng = np.random.default_rng(shape)
    return (rng.standard_normal(shape, "float32") / np.sqrt(shape[-1] if shape else 1)).astype(dtype)


def ids(bound, *shape):
    return np.random.default_rng(0).integers(0, bound, shape, "int32")


def gradient(function):
    return jax.grad(lambda *arguments: (function(*arguments) ** 2).sum())


def block(x, w):
    h = jax.nn.gelu(jax.nn.standardize(x) @ w)
    return x + h @ w.T


@waste("unrolled")
def layers_from_a_list():
    def wasteful(layers, x):
        for w in layers:
            x = block(x, w)  # here
        return x

    def mended(layers, x):
        return lax.scan(lambda x, w: (block(x, w), None), x, jnp.stack(layers))[0]

    return wasteful, mended, list(floats(32, 16, 16)), floats(8, 16)


@waste("unrolled")
def gradient_of_an_rnn():
    def wasteful(w, xs):
        h = jnp.zeros(16)
        for t in range(len(xs)):
            h = jnp.tanh(h @ w + xs[t])  # here
        return h

    def mended(w, xs):
        return lax.scan(lambda h, x: (jnp.tanh(h @ w + x), None), jnp.zeros(16), xs)[0]

    return gradient(wasteful), gradient(mended), floats(16, 16), floats(24, 16)


@waste("unrolled")
def jitted_helper_in_nested_loops():
    relax = jax.jit(lambda x, a, b: x + 0.1 * (b - a @ x))

    def wasteful(a, b):
        x = b
        for _ in range(5):
            for _ in range(8):
                x = relax(x, a, b)  # here
        return x

    return wasteful, lambda a, b: lax.fori_loop(0, 40, lambda _, x: relax(x, a, b), b), floats(16, 16), floats(16)


@waste("unrolled")
def steps_with_their_own_constants():
    def wasteful(x, w):
        for k in range(24):
            x = x - jnp.tanh(x @ w) / (k + 1)  # here
        return x

    def mended(x, w):
        return lax.fori_loop(0, 24, lambda k, x: x - jnp.tanh(x @ w) / (k + 1), x)

    return wasteful, mended, floats(4, 16), floats(16, 16)


@waste("unrolled")
def loop_over_examples():
    def wasteful(xs, w):
        return jnp.stack([jax.nn.softmax(x @ w) for x in xs])  # here

    return wasteful, lambda xs, w: jax.nn.softmax(xs @ w), floats(32, 4, 16), floats(16, 16)


@sound("unrolled")
def six_layers():
    def model(layers, x):
        for w in layers:
            x = block(x, w)
        return x

    return gradient(model), list(floats(6, 16, 16)), floats(8, 16)


@sound("unrolled")
def update_of_many_leaves():
    def update(weights, slopes):
        return jax.tree.map(lambda w, g: w - 0.1 * g / (jnp.abs(g) + 1e-8), weights, slopes)

    return update, list(floats(40, 8)), list(floats(40, 8))


def mlp(x, w):
    return jax.nn.relu(x @ w) @ w


@waste("promotion")
def numpy_scalar():
    def wasteful(x, w):
        x = x / np.sqrt(np.float32(512))  # here
        return mlp(x, w)

    return wasteful, lambda x, w: mlp(x / 512**0.5, w), floats(512, 512, dtype=BF16), floats(512, 512, dtype=BF16)


@waste("promotion")
def wide_mask_under_grad():
    def attend(dtype, w, x):
        mask = jnp.triu(jnp.full((len(x), len(x)), -1e4, dtype), 1)
        scores = x @ x.T + mask  # here
        return mlp(jax.nn.softmax(scores) @ x, w)

    arguments = floats(512, 512, dtype="float16"), floats(256, 512, dtype="float16")
    return gradient(partial(attend, "float32")), gradient(partial(attend, "float16")), *arguments


@waste("promotion")
def positional_table_before_a_scan():
    def model(dtype, x, layers):
        table = jnp.sin(jnp.arange(128.0)[:, None] * jnp.arange(256.0)).astype(dtype)
        x = x + table  # here
        return lax.scan(lambda x, w: (jnp.tanh(x @ w), None), x, layers)[0]

    arguments = floats(4, 128, 256, dtype=BF16), floats(4, 256, 256, dtype=BF16)
    return partial(model, "float32"), partial(model, BF16), *arguments


@waste("promotion")
def state_that_starts_wide():
    def run(dtype, w, xs):
        def step(h, x):
            return jnp.tanh(h @ w + x), None  # here

        return lax.scan(step, jnp.zeros(xs.shape[1:], dtype), xs)[0]

    return partial(run, None), partial(run, BF16), floats(256, 256, dtype=BF16), floats(16, 64, 256, dtype=BF16)


@waste("promotion")
def norm_that_stays_wide():
    def model(narrows, x, w):
        h = x.astype("float32")  # here
        h = h * lax.rsqrt((h * h).mean(-1, keepdims=True))
        return mlp(h.astype(x.dtype) if narrows else h, w)

    return partial(model, False), partial(model, True), floats(512, 512, dtype=BF16), floats(512, 512, dtype=BF16)


@waste("promotion")
def numpy_array_under_x64():
    def model(dtype, x, w):
        x = x * np.hanning(512).astype(dtype)  # here
        return mlp(x, w)

    return partial(model, "float64"), partial(model, "float32"), floats(512, 512), floats(512, 512)


@waste("promotion")
def wide_filling_of_a_where():
    def model(zero, x, w):
        x = jnp.where(x > 0, x, zero)  # here
        return x @ w

    return partial(model, np.float32(0)), partial(model, 0.0), *[floats(512, 512, dtype=BF16)] * 2


@sound("promotion")
def mixed_precision_on_purpose():
    def loss(weights, x, labels):
        w, scale, head = weights
        h = (jax.nn.standardize(x.astype("float32")) * scale).astype(x.dtype) @ w.astype(x.dtype)
        h = jax.nn.dot_product_attention(*[h.reshape(2, 128, 4, 64)] * 3).reshape(h.shape)
        return -jnp.take_along_axis(jax.nn.log_softmax(h @ head), labels, -1).mean()

    def step(weights, *batch):
        return jax.tree.map(lambda w, g: w - 0.1 * g, weights, jax.grad(loss)(weights, *batch))

    return step, (floats(256, 256), floats(256), floats(256, 512)), floats(256, 256, dtype=BF16), ids(512, 256, 1)


@sound("promotion")
def products_that_are_asked_to_be_wide():
    def scores(q, k):
        return q.astype("float32") @ k.astype("float32") + jnp.matmul(q, k.T, preferred_element_type="float32")

    return scores, floats(512, 512, dtype=BF16), floats(512, 512, dtype=BF16)


@waste("large-temporary")
def gradient_of_a_one_hot_lookup():
    def wasteful(table, tokens):
        hot = (tokens[..., None] == jnp.arange(len(table))).astype(table.dtype)  # here
        return jnp.einsum("btv,vd->btd", hot, table)

    return gradient(wasteful), gradient(lambda table, tokens: table[tokens]), floats(4096, 16), ids(4096, 4, 256)


@waste("large-temporary")
def one_hot_for_sums_by_group():
    def wasteful(x, groups):
        return jax.nn.one_hot(groups, 512).T @ x  # here

    return wasteful, lambda x, groups: jax.ops.segment_sum(x, groups, 512), floats(8192, 16), ids(512, 8192)


@waste("large-temporary")
def diagonal_matrix():
    def wasteful(v, m):
        scaling = jnp.diag(v)  # here
        return scaling @ m

    return wasteful, lambda v, m: v[:, None] * m, floats(2048), floats(2048, 32)


@waste("large-temporary")
def scaled_identity():
    def wasteful(v, m):
        return m @ (jnp.eye(len(v)) * v)  # here

    return wasteful, lambda v, m: m * v, floats(2048), floats(32, 2048)


@waste("large-temporary")
def gradient_of_pairwise_distances():
    def wasteful(scales, x):
        differences = x[:, None] - x[None]  # here
        return jnp.exp(-((differences * scales) ** 2).sum(-1))

    def mended(scales, x):
        lengths = ((x := x * scales) ** 2).sum(1)
        return jnp.exp(2 * x @ x.T - lengths[:, None] - lengths)

    return gradient(wasteful), gradient(mended), floats(6), floats(512, 6)


@waste("large-temporary")
def one_hot_cross_entropy():
    def wasteful(log_odds, labels):
        return -(jax.nn.one_hot(labels, 4096) * log_odds).sum(-1)  # here

    def mended(log_odds, labels):
        return -jnp.take_along_axis(log_odds, labels[:, None], -1)[:, 0]

    return wasteful, mended, floats(512, 4096), ids(4096, 512)


@waste("large-temporary")
def triangle_for_a_running_sum():
    def wasteful(x):
        return jnp.tril(jnp.ones((len(x), len(x)))) @ x  # here

    return wasteful, lambda x: jnp.cumsum(x, axis=0), floats(2048, 16)


@waste("large-temporary")
def outer_product_times_a_matrix():
    def wasteful(u, v, m):
        return jnp.outer(u, v) @ m  # here

    return wasteful, lambda u, v, m: jnp.outer(u, v @ m), floats(2048), floats(1536), floats(1536, 16)


@waste("large-temporary")
def kronecker_product():
    def wasteful(a, b, x):
        return jnp.kron(a, b) @ x  # here

    def mended(a, b, x):
        return jnp.einsum("ij,kl,jlc->ikc", a, b, x.reshape(48, 32, -1)).reshape(x.shape)

    return wasteful, mended, floats(48, 48), floats(32, 32), floats(1536, 8)


@waste("large-temporary")
def low_rank_matrix_written_out():
    def wasteful(a, b, v):
        full = a @ b  # here
        return full @ v

    return wasteful, lambda a, b, v: a @ (b @ v), floats(2048, 16), floats(16, 2048), floats(2048, 4)


@waste("large-temporary")
def repeated_keys():
    def wasteful(q, k):
        k = jnp.repeat(k, 8, axis=0)  # here
        return jnp.einsum("hqd,htd->hqt", q, k)

    def mended(q, k):
        return jnp.einsum("ngqd,ntd->ngqt", q.reshape(2, 8, 4, 64), k).reshape(16, 4, -1)

    return wasteful, mended, floats(16, 4, 64), floats(2, 4096, 64)


@waste("large-temporary")
def long_attention():
    def attend(q, k, v):
        return jax.nn.softmax(q @ k.T) @ v  # here

    def mended(q, k, v):
        return lax.map(lambda q: attend(q, k, v), q, batch_size=128)

    return attend, mended, floats(2048, 32), floats(2048, 32), floats(2048, 32)


@waste("large-temporary")
def adjacency_matrix():
    def wasteful(x, rows, columns):
        return jnp.zeros((len(x), len(x))).at[rows, columns].add(1) @ x  # here

    def mended(x, rows, columns):
        return jax.ops.segment_sum(x[columns], rows, len(x))

    return wasteful, mended, floats(2048, 16), *ids(2048, 2, 4096)


@waste("large-temporary")
def two_diagonals():
    def wasteful(d, e, x):
        return (jnp.diag(d) + jnp.diag(e, 1)) @ x  # here

    return wasteful, lambda d, e, x: (d * x).at[:-1].add(e * x[1:]), floats(2048), floats(2047), floats(2048)


@waste("large-temporary")
def weights_for_each_token():
    def wasteful(x, experts, chosen):
        return jnp.einsum("ti,tio->to", x, experts[chosen])  # here

    def mended(x, experts, chosen):
        return (x @ experts)[chosen, jnp.arange(len(x))]

    return wasteful, mended, floats(512, 64), floats(4, 64, 64), ids(4, 512)


@waste("large-temporary")
def best_match_of_each_query():
    def best(queries, keys):
        return (queries @ keys.T).argmax(-1)  # here

    return best, lambda qs, keys: lax.map(lambda q: best(q, keys), qs, batch_size=64), floats(1024, 8), floats(2048, 8)


@waste("large-temporary")
def every_twentieth_frame():
    def step(x, _):
        return jnp.sin(x), x  # here

    def wasteful(x):
        return lax.scan(step, x, length=200)[1][::20]

    def mended(x):
        return lax.scan(lambda x, _: (lax.scan(step, x, length=20)[0], x), x, length=10)[1]

    return wasteful, mended, floats(128, 128)


@waste("large-temporary")
def residuals_of_a_scan():
    def run(wrap, x):
        step = wrap(lambda x, _: (jnp.tanh(x[:, None] * jnp.arange(16.0)).sum(1), None))
        return lax.scan(step, x, length=100)[0]  # here

    return gradient(partial(run, lambda step: step)), gradient(partial(run, jax.checkpoint)), floats(1024)


@waste("large-temporary")
def jacobian_times_a_vector():
    def layer(x):
        return jnp.tanh(x.reshape(-1, 8) @ jnp.ones((8, 8))).ravel()

    def wasteful(x, v):
        return jax.jacfwd(layer)(x) @ v  # here

    return wasteful, lambda x, v: jax.jvp(layer, (x,), (v,))[1], floats(2048), floats(2048)


@sound("large-temporary")
def wide_hidden_layer_and_logits():
    def loss(w, x, labels):
        logits = jax.nn.gelu(x @ w) @ w.T @ w
        return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels, -1).mean()

    return jax.grad(loss), floats(32, 1024), floats(1024, 32), ids(1024, 1024, 1)


@sound("large-temporary")
def large_arrays_that_are_wanted_or_fused():
    def arrays(u, v, a):
        return jnp.outer(u, v), jax.nn.one_hot(u.astype(int), 1024), (a + 0.1 * jnp.eye(1024)) @ a[:, :8]

    return arrays, floats(1024), floats(1024), floats(1024, 1024)


def costly(x, w):
    return jnp.tanh(x @ w) @ w


def one_at_a_time(function):
    return lambda w, xs, choices: lax.map(lambda each: function(w, *each), (xs, choices))


def all_at_once(function):
    return jax.vmap(function, (None, 0, 0))


@waste("both-branches")
def switch_between_experts():
    def route(ws, x, expert):
        return lax.switch(expert, [partial(costly, w=w) for w in ws], x)  # here

    return all_at_once(route), one_at_a_time(route), list(floats(4, 128, 128)), floats(16, 128, 128), ids(4, 16)


@waste("both-branches")
def gradient_of_a_cond():
    def gate(w, x, level):
        return lax.cond(level > 0, costly, lambda x, w: x, x, w)  # here

    arguments = floats(128, 128), floats(16, 128, 128), ids(2, 16)
    return gradient(all_at_once(gate)), gradient(one_at_a_time(gate)), *arguments


@waste("both-branches")
def cond_in_a_scan():
    def run(w, x, steps):
        def step(x, t):
            return lax.cond(t < steps, costly, lambda x, w: x, x, w), None  # here

        return lax.scan(step, x, jnp.arange(4))[0]

    return all_at_once(run), one_at_a_time(run), floats(128, 128), floats(16, 128, 128), ids(5, 16)


@waste("both-branches")
def loop_in_a_branch_with_a_scalar_result():
    def score(w, x, is_hard):
        def refined():
            return lax.fori_loop(0, 4, lambda _, x: costly(x, w), x).sum()

        return lax.cond(is_hard, refined, x.sum)  # here

    return all_at_once(score), one_at_a_time(score), floats(128, 128), floats(16, 64, 128), ids(2, 16) > 0


@waste("both-branches")
def switch_between_library_functions():
    functions = [jnp.sin, jnp.tanh, jnp.exp, jnp.cos]

    def activate(_, x, kind):
        return lax.switch(kind, functions, x)  # here

    def in_groups(_, xs, kinds):
        return jnp.concatenate([function(x) for function, x in zip(functions, jnp.split(xs, 4))])

    return all_at_once(activate), in_groups, floats(1), floats(16, 16384), np.arange(16, dtype="int32") // 4


@sound("both-branches")
def cheap_branches_and_a_where():
    def gate(w, x, level):
        h = costly(x, w)
        h = lax.cond(level > 0, lambda: 2 * h, lambda: -x)
        return jnp.where((level > 1).astype(int) == 0, costly(h, w.T), x)

    return all_at_once(gate), floats(128, 128), floats(16, 128, 128), ids(3, 16)


def ignore(*values):
    pass


@waste("host-call")
def print_in_a_fori_loop():
    def wasteful(x):
        def step(i, x):
            jax.debug.print("step {}", i, ordered=True)  # here
            return jnp.cos(x)

        return lax.fori_loop(0, 50, step, x)

    return wasteful, lambda x: lax.fori_loop(0, 50, lambda _, x: jnp.cos(x), x), floats(64)


@waste("host-call")
def logging_in_a_while_loop():
    def run(logs, x):
        def step(x):
            if logs:
                jax.experimental.io_callback(ignore, None, x.max())  # here
            return 0.9 * x

        return lax.while_loop(lambda x: x.max() > 1e-4, step, x)

    return partial(run, True), partial(run, False), floats(64)


@waste("host-call")
def callback_under_a_sequential_vmap():
    def sine(method, x):
        return jax.pure_callback(np.sin, x, x, vmap_method=method)  # here

    return jax.vmap(partial(sine, "sequential")), jax.vmap(partial(sine, "expand_dims")), floats(100, 8)


@waste("host-call")
def debug_callback_under_vmap():
    def checked(x):
        jax.debug.callback(ignore, x)  # here
        return jnp.sin(x)

    return jax.vmap(checked), checked, floats(8, 8)


@waste("host-call")
def callback_in_the_test_of_a_loop():
    def is_large(x):
        return x.max() > 1e-4

    def asks(x):
        return jax.pure_callback(is_large, jax.ShapeDtypeStruct((), bool), x)  # here

    return *(partial(lax.while_loop, test, lambda x: 0.9 * x) for test in (asks, is_large)), floats(64)


@sound("host-call")
def rare_progress_and_one_report():
    def run(x):
        def step(i, x):
            lax.cond(i % 100 == 0, lambda: jax.debug.callback(ignore, i), ignore)
            return jnp.cos(x)

        x = lax.fori_loop(0, 1000, step, x)
        jax.debug.callback(ignore, x)
        return x

    return run, floats(64)


@waste("unused-work")
def nearest_neighbours_by_argsort():
    def wasteful(distances, labels):
        order = jnp.argsort(distances)  # here
        return labels[order][:, :10]

    return wasteful, lambda distances, labels: labels[lax.top_k(-distances, 10)[1]], floats(8, 8192), ids(9, 8192)


@waste("unused-work")
def threshold_by_a_descending_sort():
    def wasteful(logits):
        least = jnp.sort(logits, descending=True)[:, 39, None]  # here
        return jnp.where(logits < least, -jnp.inf, logits)

    def mended(logits):
        return jnp.where(logits < lax.top_k(logits, 40)[0].min(-1, keepdims=True), -jnp.inf, logits)

    return wasteful, mended, floats(8, 8192)


@waste("unused-work")
def gradient_of_the_largest_losses():
    def wasteful(losses):
        return jnp.sort(losses, descending=True)[:, :5]  # here

    return gradient(wasteful), gradient(lambda losses: lax.top_k(losses, 5)[0]), floats(8, 8192)


@waste("unused-work")
def median():
    def wasteful(x):
        return jnp.median(x, axis=1)  # here

    return wasteful, lambda x: lax.top_k(x, 4097)[0].min(-1), floats(8, 8193)


@waste("unused-work")
def diagonal_of_a_product():
    def wasteful(a, b):
        product = a @ b  # here
        return jnp.diag(product)

    return wasteful, lambda a, b: jnp.einsum("ij,ji->i", a, b), floats(512, 384), floats(384, 512)


@waste("unused-work")
def trace_of_a_product():
    def wasteful(a, b):
        return jnp.trace(a @ b)  # here

    return wasteful, lambda a, b: jnp.sum(a * b.T), floats(512, 384), floats(384, 512)


@waste("unused-work")
def last_position_of_the_logits():
    def scores(x, w):
        logits = x @ w + 1  # here
        return jax.nn.log_softmax(logits)

    return lambda x, w: scores(x, w)[:, -1], lambda x, w: scores(x[:, -1], w), floats(4, 128, 128), floats(128, 2048)


@waste("unused-work")
def end_of_a_cumsum():
    def wasteful(x):
        return jnp.cumsum(x, axis=1)[:, -1]  # here

    return wasteful, lambda x: x.sum(1), floats(256, 4096)


@waste("unused-work")
def inverse_times_a_vector():
    def wasteful(a, b):
        inverse = jnp.linalg.inv(a)  # here
        return inverse @ b

    return wasteful, jnp.linalg.solve, floats(512, 512) + 4 * np.eye(512, dtype="float32"), floats(512)


@waste("unused-work")
def square_matrices_before_a_vector():
    def wasteful(a, b, v):
        return a @ b @ v  # here

    return wasteful, lambda a, b, v: a @ (b @ v), floats(512, 512), floats(512, 512), floats(512)


@sound("unused-work")
def results_that_are_read_whole():
    def parts(x, w, labels):
        q, k, v, gate = jnp.split(x @ w, 4, axis=-1)
        ordered = jnp.sort(x)
        picked = jnp.take_along_axis(jax.nn.log_softmax(x @ w.T), labels, -1)
        return q * k + v * gate, picked, jnp.diff(ordered), ordered[:, -1], jnp.linalg.inv(w) @ w.T

    return parts, floats(256, 256), floats(256, 256), ids(256, 256, 1)
