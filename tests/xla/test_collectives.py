"""The collectives of five ways to split a training step, against what a person works out on paper."""

import inspect
from collections import Counter

import jax
import jax.numpy as jnp
import pytest
from jax import lax
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import explorer

N, OTHER = 4, 2
MESH = AbstractMesh((OTHER, N), ("other", "d"), (AxisType.Auto,) * 2)
BATCH, IN, HIDDEN, OUT = 256, 16, 32, 24
W1, W2 = 4 * IN * HIDDEN, 4 * HIDDEN * OUT  # bytes
RING = (N - 1) / N
MICROBATCHES, ROWS = 3, 8
TICKS = MICROBATCHES + N - 1


def on(*spec):
    return NamedSharding(MESH, P(*spec))


def array(shape, *spec, dtype="float32"):
    return jax.ShapeDtypeStruct(shape, dtype, sharding=on(*spec))


def weights(first=(), second=(), dtype="float32"):
    return {"w1": array((IN, HIDDEN), *first, dtype=dtype), "w2": array((HIDDEN, OUT), *second, dtype=dtype)}


def by_hand(function, *arguments, **options):
    """The gradient of a loss that is written for one device."""
    specs = jax.tree.map(lambda each: each.sharding.spec, arguments)
    step = jax.grad(jax.shard_map(function, mesh=MESH, in_specs=specs, out_specs=P()))
    return explorer.explore(step, *arguments, **options)


def automatic(function, params, *others):
    """The gradient of a loss that is written for the whole arrays, sharded as the weights are."""
    step = jax.jit(jax.grad(function), out_shardings=jax.tree.map(lambda each: each.sharding, params))
    return explorer.explore(step, params, *others)


def mlp(params, x):
    hidden = jnp.tanh(x @ params["w1"])
    return hidden @ params["w2"]


def loss(params, x):
    return jnp.sum(mlp(params, x) ** 2)


def line(function, words):
    lines, first = inspect.getsourcelines(function)
    return f"test_collectives.py:{first + next(k for k, text in enumerate(lines) if words in text)}"


def check(trace, inserted, by_kind):
    """Whether XLA combines collectives differs between its versions, so each kind's bytes in a run are compared."""
    rows, totals = trace.collectives(), Counter()
    for row in rows:
        assert (row.axes, row.group_size, row.inserted) == (["d"], N, inserted)
        assert all(part.source.startswith("test_collectives.py:") for part in row.parts)
        assert all(bool(part.cause) == inserted for part in row.parts)
        totals[row.kind] += row.bytes * row.count
    assert totals == by_kind
    assert trace.summary().communication == sum(by_kind.values())
    return rows


def parts(rows, kind):
    return {(part.role, part.argument): part for row in rows if row.kind == kind for part in row.parts}


def test_data_parallel():
    rows = check(automatic(loss, weights(), array((BATCH, IN), "d")), True, {"all-reduce": 2 * RING * (W1 + W2)})
    first, second = (parts(rows, "all-reduce")["gradients", f"params['{name}']"] for name in ("w1", "w2"))
    assert (first.bytes, first.source) == (2 * RING * W1, line(mlp, "w1"))
    assert (second.bytes, second.source) == (2 * RING * W2, line(mlp, "w2"))
    assert first.cause.summary == "A sum over a dimension that is split over `d` gives the gradient of params['w1']."
    assert not any(row.notes for row in rows)


def test_data_parallel_by_hand():
    trace = by_hand(lambda params, x: lax.psum(loss(params, x), "d"), weights(), array((BATCH, IN), "d"))
    rows = check(trace, False, {"all-reduce": 2 * RING * (W1 + W2)})
    assert set(parts(rows, "all-reduce")) == {("gradients", "params['w1']"), ("gradients", "params['w2']")}


def test_fsdp_with_what_an_accelerator_would_send():
    """XLA:CPU sends bf16 as f32, and all-reduces the gradients, of which each device then keeps its slice."""
    trace = automatic(loss, weights(["d"], ["d"], "bfloat16"), array((BATCH, IN), "d", dtype="bfloat16"))
    rows = check(trace, True, {"all-gather": RING * (W1 + W2), "all-reduce": 2 * RING * (W1 + W2)})
    gathered = parts(rows, "all-gather")["weights", "params['w2']"]
    assert (gathered.cause.kind, gathered.cause.shardings) == ("reshard", ['P("d", None)', "P()"])
    (dot,) = (op for op in trace.module.instructions if op.name == gathered.cause.op)
    assert (dot.opcode, dot.dims, gathered.source) == ("dot", (BATCH, OUT), line(mlp, "w2"))
    assert 2 * RING * (W1 + W2) / 2 == 3840 and "send about 3.84 kB" in repr(rows)
    assert all("sends bf16" in row.notes[0] for row in rows)


def test_fsdp_by_hand():
    def local(params, x):
        whole = jax.tree.map(lambda w: lax.all_gather(w, "d", tiled=True), params)
        return lax.psum(loss(whole, x), "d")

    trace = by_hand(local, weights(["d"], ["d"]), array((BATCH, IN), "d"))
    rows = check(trace, False, {"all-gather": RING * (W1 + W2), "reduce-scatter": RING * (W1 + W2)})
    assert {row.source for row in rows} == {line(local, "all_gather")}


def test_tensor_parallel():
    trace = automatic(loss, weights([None, "d"], ["d"]), array((BATCH, IN)))
    (row,) = check(trace, True, {"all-reduce": 2 * RING * 4 * BATCH * OUT})
    assert (row.sends, row.source, row.cause.kind) == ("activations", line(mlp, "w2"), "sum")
    assert row.cause.shardings == ['P(None, "d")', 'P("d", None)']


def test_tensor_parallel_by_hand():
    def local(params, x):
        return jnp.sum(lax.psum(mlp(params, x), "d") ** 2)

    trace = by_hand(local, weights([None, "d"], ["d"]), array((BATCH, IN)))
    (row,) = check(trace, False, {"all-reduce": 2 * RING * 4 * BATCH * OUT})
    assert (row.sends, row.source) == ("activations", line(local, "psum"))


def check_pipeline(trace, inserted):
    """At each tick a stage hands on one microbatch, and in the backward pass its gradient."""
    rows = check(trace, inserted, {"collective-permute": 2 * TICKS * 4 * ROWS * IN})
    assert [(row.count, row.parts[0].role) for row in rows] == [(TICKS, "activations")] * 2


def test_pipeline():
    def staged(w, x):
        def tick(held, _):
            made = jnp.tanh(jnp.einsum("sri,sio->sro", held, w))
            return lax.pad(made, 0.0, [(1, -1, 0), (0, 0, 0), (0, 0, 0)]), None

        return jnp.sum(lax.scan(tick, x, length=TICKS)[0] ** 2)

    check_pipeline(automatic(staged, array((N, IN, IN), "d"), array((N, ROWS, IN), "d")), True)


def test_pipeline_by_hand():
    def stage(w, x):
        def tick(held, _):
            return lax.ppermute(jnp.tanh(held @ w[0]), "d", [(k, k + 1) for k in range(N - 1)]), None

        return lax.psum(jnp.sum(lax.scan(tick, x[0], length=TICKS)[0] ** 2), "d")

    check_pipeline(by_hand(stage, array((N, IN, IN), "d"), array((N, ROWS, IN), "d")), False)


# Tokens go to their experts and come back, and then the gradient of the result goes to the experts.
EXPERTS = array((N, IN, OUT), "d"), array((N, N, ROWS, IN), "d")
TO_AND_FROM_EXPERTS = {"all-to-all": RING * 4 * N * ROWS * (IN + 2 * OUT)}


def test_expert_parallel():
    def mixture(w, tokens):
        sent = lax.with_sharding_constraint(tokens, on(None, "d"))
        made = lax.with_sharding_constraint(jnp.einsum("geri,eio->gero", sent, w), on(None, "d"))
        back = lax.with_sharding_constraint(made, on("d"))
        return jnp.sum(lax.with_sharding_constraint(jnp.sin(back), on("d")))

    rows = check(automatic(mixture, *EXPERTS), True, TO_AND_FROM_EXPERTS)
    (dispatch,) = (row for row in rows if row.source == line(mixture, "sent ="))
    assert dispatch.cause.summary == (
        'with_sharding_constraint asks for the argument tokens as P(None, "d", None, None), '
        'not P("d", None, None, None).'
    )


def test_expert_parallel_by_hand():
    def expert(w, tokens):
        made = lax.all_to_all(tokens[0], "d", 0, 0, tiled=True) @ w[0]
        return lax.psum(jnp.sum(jnp.sin(lax.all_to_all(made, "d", 0, 0, tiled=True))), "d")

    rows = check(by_hand(expert, *EXPERTS), False, TO_AND_FROM_EXPERTS)
    assert Counter(row.source for row in rows) == {line(expert, "made ="): 1, line(expert, "psum"): 2}


def test_a_scan_over_layers_with_remat_has_the_same_causes_in_both_passes():
    def layer(x, w):
        return lax.with_sharding_constraint(jnp.tanh(x @ w), on("d")), None

    def stacked(w, x):
        return jnp.sum(lax.scan(jax.checkpoint(layer), x, w)[0] ** 2)

    rows = automatic(stacked, array((3, IN, IN), None, "d"), array((BATCH, IN), "d")).collectives()
    found = [(row.count, row.source, row.cause.shardings) for row in rows if row.kind == "all-gather"]
    assert found == [(3, line(layer, "x @ w"), ['P("d", None)', "P()"])] * 2


def test_what_is_sent_is_named_for_what_it_is():
    def adapted(params, x, tokens):
        merged = params["w"] + params["a"] @ params["b"]
        product = lax.with_sharding_constraint(x @ merged, on("d"))
        return product, lax.with_sharding_constraint(jnp.maximum(tokens, 0), on())

    params = {"w": array((IN, OUT), "d"), "a": array((IN, 2), "d"), "b": array((2, OUT))}
    trace = explorer.explore(adapted, params, array((BATCH, IN), "d"), array((8,), "d", dtype="int32"))
    merged, ids = trace.collectives()
    assert merged.cause.summary.startswith("The dot needs the weights") and "since x is" in merged.cause.summary
    assert (ids.parts[0].role, ids.parts[0].argument) == (None, "tokens")


def test_a_jitted_helper_has_the_line_of_the_call_that_needed_it():
    def twice(x, w):
        first = jax.nn.relu(x @ w)
        second = jax.nn.relu(first @ w)
        return lax.with_sharding_constraint(second, on())

    (row,) = explorer.explore(twice, array((BATCH, IN), "d"), array((IN, IN))).collectives()
    assert row.source == line(twice, "second =")


def test_a_gradient_that_is_still_to_be_summed_is_not_that_of_the_weights():
    def scaled(params, x):
        return jnp.sum(jnp.tanh((x * params["scale"]) @ params["w"]))

    params = {"scale": array((IN,)), "w": array((IN, OUT), None, "d")}
    (row,) = automatic(scaled, params, array((BATCH, IN))).collectives()
    assert (row.bytes, row.sends) == (2 * RING * 4 * BATCH * IN, "the gradient of activations")


@pytest.mark.slow
def test_before_the_partitioner_only_what_is_written_is_listed():
    def local(params, x):
        return lax.psum(loss(params, x), "d")

    trace = by_hand(local, weights(), array((BATCH, IN), "d"), compiler="explorer", target="cpu")
    found = {(part.role, part.bytes) for row in trace.collectives() for part in row.parts}
    assert found == {("gradients", 2 * RING * W1), ("gradients", 2 * RING * W2)}
    assert "Only what is written" in repr(trace.collectives()) and trace.summary().communication is None


@pytest.mark.slow
def test_of_several_readers_of_an_array_each_collective_names_its_own():
    def readers(x):
        turned = x + lax.with_sharding_constraint(jnp.ones(x.shape), on(None, "d"))
        running = jnp.cumsum(x, axis=0)
        return lax.with_sharding_constraint(turned, on(None, "d")), running, jnp.sin(x)

    step = jax.jit(readers, out_shardings=(on(None, "d"), on("d"), on()))
    rows = explorer.explore(step, array((IN, ROWS), "d")).collectives()
    assert {(row.kind, row.source, row.cause.opcode, row.cause.shardings[1]) for row in rows} == {
        ("all-to-all", line(readers, "turned ="), "add", 'P(None, "d")'),
        ("all-gather", line(readers, "cumsum"), "reduce-window", "P()"),
        ("all-gather", line(readers, "jnp.sin"), "tuple", "P()"),
    }
