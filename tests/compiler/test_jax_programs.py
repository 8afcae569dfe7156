"""Programs as JAX writes them, before and after XLA's own passes, against JAX's results."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import explorer
from explorer.answers.agreement import compare_values

RANDOM = np.random.default_rng(0)


def floats(*dims):
    return RANDOM.standard_normal(dims, np.float32)


def with_nans(x):
    return np.where(x > 2, np.float32(np.nan), x)


def collatz(n):
    return lax.while_loop(
        lambda s: s[0] != 1, lambda s: (jnp.where(s[0] % 2, 3 * s[0] + 1, s[0] // 2), s[1] + 1), (n, 0)
    )


def recurrent(weights, inputs):
    return lax.scan(lambda h, x: (jnp.tanh(h @ weights + x), h.sum()), inputs[0], inputs)[1].sum()


PROGRAMS = {
    "first_nan": (lambda x: (x.argmax(), x.argmax(0), x.argmin(1)), with_nans(floats(300, 400))),
    "top_k": (lambda x: lax.top_k(x, 3), floats(5, 70)),
    "unique": (lambda x: jnp.unique(x, size=20, return_counts=True), RANDOM.integers(0, 15, 100, np.int32)),
    "quantile": (lambda x: jnp.quantile(x, 0.3, 1), floats(31, 40)),
    "padding_modes": (lambda x: [jnp.pad(x, 3, mode) for mode in ("edge", "reflect", "wrap")], floats(7, 9)),
    "batched_while": (jax.vmap(collatz), np.arange(1, 30, dtype=np.int32)),
    "gradient_of_scan": (jax.grad(recurrent), floats(8, 8) / 3, floats(10, 3, 8)),
    "hessian": (jax.hessian(lambda x: jnp.prod(jnp.sin(x)) + jnp.linalg.norm(x)), floats(7)),
    "permutation": (lambda seed: jax.random.permutation(jax.random.key(seed), 50), np.int32(3)),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_agrees_with_jax(name):
    function, *arguments = PROGRAMS[name]
    lowered = jax.jit(function).lower(*arguments)
    compiled = lowered.compile()
    wanted = tuple(map(np.asarray, jax.tree.leaves(compiled(*arguments))))
    for source, target in [(lowered, "cpu"), (lowered, "sim"), (compiled, "cpu"), (compiled, "interpreter")]:
        agreement = compare_values(tuple(jax.tree.leaves(explorer.compile(source, target)(*arguments))), wanted)
        assert agreement.agrees, f"{target}: {agreement.summary}"


def test_find_gives_my_line_and_not_the_librarys():
    optax = pytest.importorskip("optax")

    def loss(logits, labels):
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels)

    (found,) = explorer.explore(loss, floats(8, 64), np.arange(8)).find("op:exponential")
    assert found.source == f"test_jax_programs.py:{loss.__code__.co_firstlineno + 1}"


def test_each_call_of_a_jitted_helper_has_its_own_memory():
    def loss(w, x):
        a = jax.nn.silu(x @ w)
        b = jax.nn.silu(a @ w)
        c = jax.nn.silu(b @ w)
        return jax.nn.silu(c @ w).sum()

    memory = explorer.explore(jax.grad(loss), floats(256, 256), floats(1024, 256)).memory()
    assert max(memory.by_line.values()) < 0.4 * memory.peak


def test_edges_are_listed_past_the_limit_for_reasons():
    def deep(x, w):
        for _ in range(85):
            x = jax.nn.gelu(x @ w)
        return x

    assert len(explorer.explore(deep, floats(32, 32), floats(32, 32)).unfused()) > 100


def test_edges_without_reasons_are_the_same_edges_and_say_how_to_get_them(tmp_path):
    def normalised(x):
        return jax.nn.softmax(jnp.cumsum(x, 0) * jnp.sort(x))

    logged = explorer.explore(normalised, floats(8, 16)).unfused()
    trace = explorer.explore(normalised, floats(8, 16), xla_dump_fusion_visualization=False)
    trace.save(tmp_path / "t.json")
    for edges in (trace.unfused(), explorer.explore(tmp_path / "t.json").unfused()):
        assert [(x["producer"], x["consumer"], x["bytes"]) for x in edges] == [
            (x["producer"], x["consumer"], x["bytes"]) for x in logged
        ]
        unknown = [x["reason"] for x in edges if "a call to" not in x["reason"]]
        assert unknown and all("unknown" in x and "xla_dump_fusion_visualization=True" in x for x in unknown)
        assert not any(x["xla_reason"] for x in edges)


def test_no_pass_is_blamed_for_a_captured_array():
    """Newer jax passes it as a parameter, and older jax as a constant."""
    table = jnp.asarray(floats(200, 10, 10))
    trace = explorer.explore(lambda x: x * table, floats(200, 10, 10))
    (given,) = [op for op in trace.find("shape:[200,10,10]") if not op.operands and op.name != "x.1"]
    assert trace.find(given.name, stage="fusion")[0].op == given.op
    assert not [step for step in trace.history(given.name) if step["action"] == "replaced"]
