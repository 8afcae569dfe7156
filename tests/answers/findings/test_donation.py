"""The oracle is XLA's own plan for the function that `jax.jit` was told to donate."""

import json
import warnings

import numpy as np
import pytest

import explorer
from explorer.answers.findings.updates import UpdateKind, updates_in
from explorer.hlo import donation
from explorer.sources.loading import load
from explorer.xla.running import Loaded

jax = pytest.importorskip("jax")
jnp, lax = jax.numpy, jax.lax

SIZE = 4 << 20
TABLE, ROW = np.ones((1024, 1024), "float32"), np.ones(1024, "float32")
UPDATE = """HloModule update
ENTRY main {
  row = f32[1,1024] parameter(0)
  table = f32[1024,1024] parameter(1)
  zero = s32[] constant(0)
  ROOT new = f32[1024,1024] dynamic-update-slice(table, row, zero, zero)
}"""


def donations(trace):
    return [finding for finding in trace.findings() if finding.kind == "donation"]


def append(at, unused, cache, row):
    return cache.at[at].set(2 * row)


def test_a_cache_is_found_by_its_position_and_what_if_frees_it(tmp_path):
    cache = jnp.asarray(TABLE)
    trace = explorer.explore(jax.jit(append, static_argnums=0), 3, ROW, cache, ROW)
    (found,) = trace.findings()
    assert found.source == f"test_donation.py:{append.__code__.co_firstlineno + 1}" and "`cache`" in found.summary
    assert "`donate_argnums=2`" in found.remedy and found.saving.bytes == SIZE and found.saving.is_estimated
    assert json.loads(json.dumps(found)) == found
    mended = trace.what_if(**found.what_if)
    assert trace.memory().peak - mended.memory().peak == SIZE and repr(mended.findings()) == "Nothing stands out."
    assert mended.run().result[3, 0] == 2 and not cache.is_deleted() and cache[3, 0] == 1
    assert mended.what_if(donate_argnums=None)._exploration is trace._exploration
    for wrong, words in ((1, "no array argument at position 1"), (-1, "from 0"), ("cache", "a number")):
        with pytest.raises(explorer.HloError, match=words):
            trace.what_if(donate_argnums=wrong)
    trace.save(tmp_path / "trace.json")
    assert explorer.explore(tmp_path / "trace.json").findings() == [found]


def test_a_saved_trace_has_the_finding_though_it_keeps_the_rate_private(tmp_path):
    average = jax.jit(lambda mean, x, rate: (1 - rate) * mean + rate * x, static_argnums=2)
    (trace := explorer.explore(average, TABLE, TABLE, 0.0123)).save(saved := tmp_path / "trace.json")
    assert donations(trace) and trace.assert_no_worse_than(saved).passes


def test_our_compiler_says_that_it_cannot_tell():
    trace = explorer.explore(UPDATE, target="cpu")
    assert "does not use donations" in trace.findings().unchecked["donation"]
    with pytest.raises(explorer.HloError, match="does not use donations"):
        trace.what_if(donate_argnums=1)


def strongest(function, *arguments):
    module = load(jax.jit(function).lower(*arguments))
    return updates_in(module, 0, "transpose(" in str(module)).get(0, (UpdateKind.NONE,))[0]


@pytest.mark.parametrize(
    ("function", "change"),
    [
        (lambda x, w: jax.nn.relu(x @ w), UpdateKind.NONE),
        (lambda x, w: jax.grad(lambda x: (x @ w).sum() + 0.01 * (x * x).sum())(x), UpdateKind.NONE),
        (lambda x, w: 0.9 * x, UpdateKind.SCALED),
        (lambda x, w: jnp.clip(x - 0.1 * w, -1, 1) % 7, UpdateKind.STEPPED),
        (lambda x, w: x + 0.5 * jnp.tanh(x @ w), UpdateKind.BLENDED),
        (lambda x, w: x + w[0, 0] * jnp.tanh(x), UpdateKind.STEPPED),
        (lambda x, w: 0.99 * x + 0.01 * w, UpdateKind.STEPPED),
        (lambda x, w: x + jax.grad(lambda x: jnp.sin(x @ w).sum())(x), UpdateKind.STEPPED),
        (lambda x, w: lax.fori_loop(0, 4, lambda i, x: x.at[i].add(w[i]), x), UpdateKind.WRITTEN),
    ],
)
def test_an_update_is_told_from_an_activation(function, change):
    assert strongest(function, TABLE[:4, :4], TABLE[:4, :4]) == change


def test_donors_are_paired_as_jax_pairs_them():
    def crossed(a, b, c):
        return c + 1, b.sum(), b * 2, a + 1

    arguments = TABLE[:2, :2], TABLE[:2, :2], ROW
    plain, donating = (load(jax.jit(crossed, donate_argnums=given).lower(*arguments)) for given in ((), (0, 1, 2)))
    assert donation.aliases(donation.donating(plain, [0, 1, 2], False)) == donation.aliases(donating)
    assert donation.aliases(donating) == {0: 2, 1: 3, 2: 0} and not donation.aliases(
        donation.donating(donating, [], False)
    )


@pytest.mark.slow
def test_weights_and_their_momentum_are_one_finding():
    def step(batch, params, momentum):
        gradients = jax.grad(lambda p: (jnp.tanh(batch @ p["a"]) @ p["b"]).sum())(params)
        momentum = jax.tree.map(lambda m, g: 0.9 * m + g, momentum, gradients)
        return jax.tree.map(lambda p, m: p - 0.1 * m, params, momentum), momentum

    arguments = TABLE[:8], *[{"a": TABLE, "b": TABLE}] * 2
    trace = explorer.explore(step, *arguments)
    (found,) = donations(trace)
    assert found.summary.startswith("`params` and `momentum` (16.8 MB)") and "donate_argnums=(1, 2)" in found.remedy
    mended = explorer.explore(jax.jit(step, donate_argnums=(1, 2)), *arguments)
    assert trace.what_if(**found.what_if).memory().peak == mended.memory().peak and not donations(mended)
    assert trace.memory().peak - mended.memory().peak >= found.saving.bytes / 2 > SIZE


@pytest.mark.slow
def test_a_donation_that_xla_cannot_use_says_why():
    def step(narrow, growing, batch):
        return narrow - 0.1 * batch.mean(), jnp.concatenate([growing, batch[:1]])

    with warnings.catch_warnings(action="ignore"):
        trace = explorer.explore(
            jax.jit(step, donate_argnums=(0, 1, 2)), TABLE.astype("float16"), TABLE[:600], TABLE[:8]
        )
    summaries = " ".join(finding.summary for finding in donations(trace))
    assert "`growing` is donated" in summaries and "the result is f32[601,1024]" in summaries
    assert "`narrow` is donated" in summaries and "it is f16, and the result is f32" in summaries
    assert "batch" not in summaries


@pytest.mark.slow
def test_a_cache_that_a_scan_stacks_must_be_carried():
    def stacked(cache, x):
        return lax.scan(lambda x, layer: (x + 1, layer.at[3].set(x)), x, cache)

    def carried(cache, x):
        return lax.fori_loop(0, 8, lambda i, s: (s[0] + 1, s[1].at[i, 3].set(s[0])), (x, cache))

    arguments = TABLE.reshape(8, 128, 1024), ROW
    trace, mended = (explorer.explore(jax.jit(f, donate_argnums=0), *arguments) for f in (stacked, carried))
    (found,) = donations(trace)
    assert "carry" in found.remedy and found.what_if is None and not donations(mended)
    assert trace.memory().peak - mended.memory().peak >= found.saving.bytes / 2


@pytest.mark.slow
def test_a_text_a_compiled_and_a_function_that_calls_python():
    text = explorer.explore(UPDATE, compiler="xla")
    assert text.memory().peak - text.what_if(**donations(text)[0].what_if).memory().peak == SIZE
    compiled = jax.jit(append, static_argnums=0).lower(3, ROW, TABLE, ROW).compile()
    assert 'donate_argnames="cache"' in donations(explorer.explore(compiled))[0].remedy

    def logging(cache):
        jax.debug.callback(lambda: None, ordered=True)
        return cache.at[0].set(2)

    variant = explorer.explore(logging, cache := jnp.asarray(TABLE)).what_if(donate_argnames="cache")
    assert variant.memory().peak < 1.1 * SIZE and variant.run().result is not None and cache[0, 0] == 1


@pytest.mark.slow
def test_a_donation_stays_on_another_mesh():
    mesh = jax.sharding.AbstractMesh((2,), ("data",))
    cache = jax.ShapeDtypeStruct((1024, 8192), "float32", sharding=jax.NamedSharding(mesh, jax.P(None, "data")))
    trace = explorer.explore(lambda cache: cache.at[3].set(1), cache)
    (found,) = donations(trace)
    assert found.saving.bytes == 4 * SIZE and "on each of 2 devices" in repr(trace.findings())
    assert trace.what_if(**found.what_if).what_if(mesh={"data": 8}).memory().peak < 1.1 * SIZE


def test_a_timed_run_really_works_in_the_donated_buffer():
    step, places = jax.jit(lambda cache: cache.at[3].set(2), donate_argnums=0), []

    def call(buffers):
        before = buffers[0].unsafe_buffer_pointer()
        result = step(buffers[0]).block_until_ready()
        places.append(result.unsafe_buffer_pointer() == before)
        return [result]

    loaded = Loaded(lambda _, array: jax.device_put(array).block_until_ready(), call, 0)
    results = [loaded.run([TABLE[:8]]) for _ in range(32)]  # NumPy aligns only some arrays, so each is kept
    assert places == [True] * 32 and results[-1][0][3, 0] == 2
