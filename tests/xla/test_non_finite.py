import numpy as np
import pytest

import explorer
from explorer.answers.running.checking import check
from explorer.answers.running.execution import run_and_time
from explorer.base.targets import CPU

jax = pytest.importorskip("jax")
jnp = jax.numpy


def test_a_nan_that_only_xla_makes_by_flushing():
    def entropy(logits):
        p = jax.nn.softmax(logits)
        return -(p * jnp.log(p)).sum()

    logits = np.float32([-45, 0, 50])
    assert np.isnan(jax.jit(entropy)(logits))
    trace = explorer.explore(entropy, logits)
    found = trace.first_nan()
    assert (found["inf"]["opcode"], found["nan"]["opcode"], found["notes"]) == ("log", "multiply", [])
    assert "jnp.log" in found["nan"]["code"] and "flushes" in found["nan"]["cause"]
    assert np.isneginf(trace.value(found["inf"]["name"])["array"][0])
    assert trace.first_departure()["departure"]["opcode"] == "log"
    compilation = trace._exploration.compilation
    assert "flushes subnormal" in check(compilation, run_and_time(compilation, CPU, [logits])).summary
    assert explorer.explore(entropy, logits, compiler="explorer").first_nan()["nan"] is None


@pytest.mark.parametrize(("dtype", "tiny"), [("float32", 1e-39), ("bfloat16", 1e-39), ("float16", 1e-6)])
def test_a_subnormal_argument_is_read_as_xla_reads_it(dtype, tiny):
    x = np.array([tiny, -1], jnp.dtype(dtype))
    found = explorer.explore(jnp.log, x).first_nan()
    assert bool(found["inf"]) == np.isinf(jax.jit(jnp.log)(x)[0])
    assert found["nan"]["cause"] == ""


def test_a_nan_of_xlas_rewrites_is_not_denied():
    x = np.linspace(0.1, 0.9, 16, dtype=np.float32)
    trace = explorer.explore(lambda x, y: jnp.sqrt(x * x - y * y), x, x)
    assert trace.first_departure()["departure"]["opcode"] == "subtract"
    found = trace.first_nan()
    assert found["nan"] is None and "NaN that the reference's does not" in found["notes"][0]


@pytest.mark.parametrize(
    "lookup",
    [
        lambda table, at: jnp.take(table, at, axis=0),
        lambda table, at: jnp.take_along_axis(table, at[:, None], 0),
        lambda table, at: table.at[at, at % 2].get(mode="fill"),
        lambda table, at: jax.vmap(lambda column: jnp.take(column, at), 1)(table),
        lambda table, at: jax.lax.map(lambda k: jnp.take(table, k, axis=0), at),
    ],
)
def test_an_index_out_of_range_is_what_makes_the_nan(lookup):
    trace = explorer.explore(lookup, np.ones((3, 2), "float32"), np.int32([1, 7]))
    nan = trace.first_nan()["nan"]
    assert "out of range" in nan["cause"] and "lambda table" in nan["code"]
    assert nan["operands"][0]["value"] == "7"
    assert trace.first_nan(np.ones((3, 2), "float32"), np.int32([1, 2]))["nan"] is None


def test_values_take_the_functions_own_arguments():
    trace = explorer.explore(lambda tree: jnp.log(tree["w"]), {"w": np.ones(3, "float32")})
    assert trace.first_nan({"w": -np.ones(3, "float32")})["nan"]


def test_a_real_argument_counts_after_one_that_has_only_a_shape(tmp_path):
    table = jax.ShapeDtypeStruct((3,), "float32")
    trace = explorer.explore(lambda table, at: jnp.take(table, at), table, np.int32([1, 7]))
    found = trace.first_nan()
    assert "out of range" in found["nan"]["cause"] and found["made_up"].startswith("table")
    assert trace.memory().peak and trace.profile()["median"]
    trace.save(tmp_path / "r.html")
