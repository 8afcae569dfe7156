"""How often an unfused edge is crossed, against the launches that a profiled run saw."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import explorer

pytestmark = pytest.mark.slow
STEPS = 37


def loss(cell, xs):
    last, _ = jax.lax.scan(lambda h, x: (jax.vmap(cell)(x, h), None), jnp.zeros((8, 32)), xs)
    return (last**2).sum()


@pytest.mark.parametrize("is_sharded", [False, True])
def test_an_edge_is_crossed_as_often_as_xla_launches_its_producer(is_sharded):
    cell, xs = eqx.nn.GRUCell(16, 32, key=jax.random.key(0)), jnp.ones((STEPS, 8, 16))
    if is_sharded:
        xs = jax.device_put(xs, NamedSharding(Mesh(np.array(jax.devices()), ("d",)), PartitionSpec(None, "d")))
    trace = explorer.explore(jax.grad(loss), cell, xs)
    seen = {kernel.name: kernel.launches for kernel in trace.profile().kernels}
    pairs = {(edge.count, seen[edge.producer]) for edge in trace.unfused() if edge.producer in seen}
    assert pairs == {(1, 1), (STEPS, STEPS)}
