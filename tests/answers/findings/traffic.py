"""Programs that move data for nothing, each beside its mended form, and sound programs that look like them.

`PAIRS[name].make()` gives the wasteful program and the mended one, and `ALIKE[name].make()` a sound one. A program is a
function and then its arguments. The line that a finding must name ends in `# here`. Sharded arguments are arrays where
JAX has eight devices, and otherwise shapes on an abstract mesh.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import AbstractMesh, AxisType, Mesh, NamedSharding, PartitionSpec

from tests.answers.findings.wastes import Case, floats, ids

PAIRS: dict[str, Case] = {}
ALIKE: dict[str, Case] = {}
STEPS, ROWS = np.arange(40, dtype="int32"), (2048, 256)
DATA, MODEL, BOTH, WIDE = "data", "model", ("data", "model"), (512, 2048)


def _listed(table, kind):
    return lambda make: table.setdefault(make.__name__, Case(kind, make))


pair, alike = partial(_listed, PAIRS), partial(_listed, ALIKE)


def scans(steps, state, **options):
    return [(lambda state, step=step: lax.scan(step, state, STEPS, **options), state) for step in steps]


@pair("loop-copy")
def change_of_a_q_table():
    def wasteful(q, i):
        new = q.at[i].add(0.5)  # here
        return new, jnp.abs(new[i] * q[i]).max()

    def mended(q, i):
        new = q.at[i].add(0.5)
        return new, jnp.abs(new[i] * (new[i] - 0.5)).max()

    return scans([wasteful, mended], floats(*ROWS))


@pair("loop-copy")
def table_read_after_an_inner_loop():
    def step(reads_old, table, j):
        new = lax.fori_loop(0, 4, lambda i, table: table.at[4 * j + i].add(1.0), table)  # here
        return new, new[j] @ (table[4 * j] if reads_old else new[4 * j] - 1)

    return scans([partial(step, True), partial(step, False)], floats(*ROWS))


@pair("loop-copy")
def double_buffer():
    def step(state, i):
        front, back = state
        return (back.at[i].set(2 * front[i]), front), None  # here

    state = floats(*ROWS), floats(*ROWS)
    return *scans([step], state), *scans([step], state, unroll=2)


@pair("loop-copy")
def sliding_window():
    def wasteful(window, i):
        return jnp.concatenate([window[1:], window[-1:] + i]), None  # here

    def mended(ring, i):
        return ring.at[i].set(ring[i - 1] + i), None

    (shifted, window), (ring, _) = scans([wasteful, mended], floats(*ROWS))
    return (shifted, window), (lambda x: (jnp.roll(ring(x)[0], -len(STEPS), 0), None), window)


@pair("loop-copy")
def update_in_a_switch():
    def wasteful(table, i):
        ways = [lambda t: t.at[i].add(1.0), lambda t: t.at[i].set(t[i + 1]), lambda t: t]  # here
        return lax.switch(i % 3, ways, table), None

    def mended(table, i):
        ways = [lambda row, _: row + 1, lambda _, below: below, lambda row, _: row]
        return table.at[i].set(lax.switch(i % 3, ways, table[i], table[i + 1])), None

    return scans([wasteful, mended], floats(*ROWS))


@pair("loop-copy")
def cache_in_the_xs_of_a_scan_over_layers():
    def wasteful(cache, i):
        def layer(x, keys):
            keys = keys.at[i].set(x)  # here
            return jnp.tanh(x + keys[i - 1]), keys

        return lax.scan(layer, jnp.ones(256), cache)[::-1]

    def mended(cache, i):
        def layer(n, state):
            cache = state[0].at[n, i].set(state[1])
            return cache, jnp.tanh(state[1] + cache[n, i - 1])

        return lax.fori_loop(0, len(cache), layer, (cache, jnp.ones(256)))

    return scans([wasteful, mended], floats(4, 512, 256))


@pair("loop-copy")
def while_loop_under_vmap():
    def wasteful(table, n):
        return lax.while_loop(lambda s: s[1] < n, lambda s: (s[0].at[s[1]].add(1.0), s[1] + 1), (table, 0))[0]  # here

    def mended(table, n):
        return lax.fori_loop(0, 40, lambda i, table: table.at[i].add(jnp.where(i < n, 1.0, 0.0)), table)

    return [(jax.vmap(each), floats(4, 512, 256), STEPS[-4:]) for each in (wasteful, mended)]


@pair("loop-copy")
def caches_that_are_stacked_anew():
    def step(join, caches, i):
        x, new = jnp.ones(256), []
        for keys in caches:
            new.append(keys.at[i].set(x))  # here
            x = jnp.tanh(x + new[-1][i - 1])
        return join(new), x

    (stacked, caches), (listed, _) = scans([partial(step, jnp.stack), partial(step, list)], floats(3, 512, 256))
    return (lambda caches: stacked(caches)[1], caches), (lambda caches: listed(caches)[1], list(caches))


@pair("loop-copy")
def row_chosen_by_a_mask():
    def wasteful(table, i):
        return jnp.where((jnp.arange(len(table)) == i)[:, None], 1.0 * i, table), None  # here

    return scans([wasteful, lambda table, i: (table.at[i].set(1.0 * i), None)], floats(*ROWS))


@pair("loop-copy")
def row_added_through_a_one_hot():
    def wasteful(table, i):
        return table + jax.nn.one_hot(i, len(table))[:, None] * jnp.sin(1.0 * i), None  # here

    return scans([wasteful, lambda table, i: (table.at[i].add(jnp.sin(1.0 * i)), None)], floats(*ROWS))


@alike("loop-copy")
def states_that_are_updated_in_place_or_rewritten():
    def step(state, i):
        table, cache, field, best = state
        field = 0.5 * (jnp.roll(field, 1, 0) + jnp.roll(field, -1, 0))
        cache = lax.cond(i % 2 == 0, lambda cache: cache.at[i].set(1.0), lambda cache: cache, cache)
        best = jnp.where(field.sum() > 0, field, best)
        return (table.at[i].set(jnp.tanh(table[i - 1])), cache, field.at[0].set(0.0), best), None

    return scans([step], (floats(*ROWS),) * 4)[0]


@pair("layout-copy")
def weight_with_its_heads_first():
    def run(formula, w, h):
        def step(h, _):
            return jnp.tanh(jnp.einsum(formula, h, w).reshape(h.shape)), None  # here

        return lax.scan(step, h, length=10)[0]

    w, h = floats(16, 1024, 64) / 4, floats(2, 1024)
    return (partial(run, "bd,hdk->bhk"), w, h), (partial(run, "bd,dhk->bhk"), w.transpose(1, 0, 2).copy(), h)


@alike("layout-copy")
def transpose_that_is_the_result():
    return lambda x, w: (x.T, x @ w.T), floats(1024, 1024), floats(1024, 1024)


def on(*axes):
    if jax.device_count() < 8:
        return NamedSharding(AbstractMesh((2, 4), BOTH, (AxisType.Auto,) * 2), PartitionSpec(*axes))
    return NamedSharding(Mesh(np.reshape(jax.devices()[:8], (2, 4)), BOTH), PartitionSpec(*axes))


def spread(shape, *axes):
    x = floats(*shape) if isinstance(shape, tuple) else shape
    if jax.device_count() < 8:
        return jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=on(*axes))
    return jax.device_put(x, on(*axes))


def by_rows(function, *others):
    return [(function, spread(WIDE, *axes), *others) for axes in [(DATA, MODEL), (BOTH, None)]]


@pair("resharding")
def running_total():
    return by_rows(lambda x: jnp.cumsum(jax.nn.relu(x), axis=1))  # here


@pair("resharding")
def sorted_rows():
    return by_rows(lambda x: jnp.sort(x))  # here


@pair("resharding")
def softmax_of_split_rows():
    return by_rows(lambda x: jax.nn.softmax(x))  # here


@pair("resharding")
def permuted_columns():
    return by_rows(lambda x, order: x[:, order], spread(ids(2048, 2048)))  # here


@pair("resharding")
def flattened():
    return by_rows(lambda x: jnp.tanh(x.reshape(-1)))  # here


@pair("resharding")
def gated_halves():
    return by_rows(lambda x: jnp.multiply(*jnp.split(x, 2, axis=-1)))  # here


@pair("resharding")
def operands_that_disagree():
    def add(x, y):
        return x + y  # here

    return [(add, spread(WIDE, DATA, MODEL), spread(WIDE, *axes)) for axes in [(MODEL, DATA), (DATA, MODEL)]]


@pair("resharding")
def needless_constraint():
    def run(axes, x, w):
        h = lax.with_sharding_constraint(jnp.tanh(x @ w), on(*axes))  # here
        return (h @ w).sum(-1)

    return [(partial(run, axes), spread((4096, 128), BOTH), spread((128, 128))) for axes in [(), (BOTH,)]]


@pair("resharding")
def replicated_result():
    def double(x):
        return 2 * x  # here

    return [(jax.jit(double, out_shardings=on(*axes)), spread(WIDE, *BOTH)) for axes in [(), BOTH]]


@pair("resharding")
def two_sums_that_xla_combines():
    def normalised(x):
        return (x - x.mean(-1, keepdims=True)) / (x * x).mean(-1, keepdims=True)  # here

    return [(normalised, spread((32768, 32), *axes)) for axes in [(DATA, MODEL), (BOTH, None)]]


@pair("resharding")
def product_over_a_split_dimension():
    def project(x, w):
        return jnp.tanh(x @ w)  # here

    ways = [((DATA, MODEL), (MODEL,)), ((BOTH,), ())]
    return [(project, spread((2048, 128), *x), spread((128, 512), *w)) for x, w in ways]


@pair("resharding")
def attention_with_each_head_split():
    def attend(q, k, v):
        scores = jnp.einsum("bhqd,bhkd->bhqk", q, k)  # here
        return jax.nn.softmax(scores) @ v

    return [(attend, *[spread((8, 4, 256, 32), *axes)] * 3) for axes in [(DATA, None, None, MODEL), (BOTH,)]]


@pair("resharding")
def fused_projection():
    def wasteful(x, w):
        q, k, v = jnp.split(x @ w, 3, axis=-1)  # here
        return q * k + v

    def mended(x, w):
        q, k, v = jnp.einsum("bd,ndk->nbk", x, w)
        return q * k + v

    x, w = spread((1024, 32), DATA), floats(32, 1536)
    apart = np.stack(np.split(w, 3, axis=-1))
    return (wasteful, x, spread(w, None, MODEL)), (mended, x, spread(apart, None, None, MODEL))


@pair("resharding")
def constraint_in_the_second_of_two_blocks():
    def run(axes, weights, x):
        (up, down), x = weights[1], mlp(weights[:1], x)
        y = lax.with_sharding_constraint(jax.nn.relu(x @ up), on(*axes)) @ down  # here
        return y, jax.tree.map(lambda w: 0.9 * w, weights)  # one broadcast serves both blocks

    weights, x = 2 * layers((None, MODEL), (MODEL,)), spread((512, 128), DATA)
    return [(partial(run, axes), weights, x) for axes in [(DATA,), (DATA, MODEL)]]


def mlp(weights, x):
    for up, down in weights:
        x = x + jax.nn.relu(x @ up) @ down  # here
    return x


def layers(up, down):
    return [(spread((128, 2048), *up), spread((2048, 128), *down))]


@pair("resharding")
def second_weight_split_by_columns():
    return [(mlp, layers((None, MODEL), down), spread((512, 128), DATA)) for down in [(None, MODEL), (MODEL,)]]


def training(up, down, *batch):
    def step(weights, x):
        return jax.tree.map(jnp.subtract, weights, jax.grad(lambda w: (mlp(w, x) ** 2).mean())(weights))

    return step, layers(up, down), spread((256, 128), *batch)


@alike("resharding")
def fsdp_beside_an_idle_axis():
    return mlp, layers((DATA,), (DATA,)), spread((256, 128), DATA)


@alike("resharding")
def tensor_parallel_with_fsdp():
    return training((DATA, MODEL), (MODEL, DATA), DATA, MODEL)


@alike("resharding")
def tensor_parallel():
    return mlp, 2 * layers((None, MODEL), (MODEL,)), spread((4096, 128), DATA)


@alike("resharding")
def expert_parallel():
    def experts(x, routes, w):
        sent = lax.with_sharding_constraint(jnp.einsum("gsd,gsec->egcd", x, routes), on(BOTH))
        done = lax.with_sharding_constraint(jnp.einsum("egcd,edf->egcf", sent, w), on(None, BOTH))
        return jnp.einsum("egcd,gsec->gsd", done, routes)

    return experts, spread((8, 256, 256), BOTH), spread((8, 256, 8, 64), BOTH), spread((8, 256, 256), BOTH)


@alike("resharding")
def optimiser_state_that_is_split():
    def update(w, momentum):
        return w - momentum, 0.9 * momentum

    return jax.jit(update, out_shardings=(on(), on(BOTH))), spread(WIDE), spread(WIDE, BOTH)


@alike("resharding")
def ops_that_no_sharding_suits():
    def run(x):
        return x + x.T, jnp.roll(x, (100, 100), (0, 1)), x.mean(0)

    return run, spread((1024, 1024), DATA, MODEL)
