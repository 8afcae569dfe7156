"""Sharded programs in the ways that people write them. Each takes a mesh, and gives a function and its arguments."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P


def mesh_of(data, model, kind=AxisType.Auto):
    return AbstractMesh((data, model), ("data", "model"), (kind, kind))


def shape(*dims, on=None, spec=()):
    return jax.ShapeDtypeStruct(dims, jnp.float32, sharding=on and NamedSharding(on, P(*spec)))


def constrained(x, sharding):
    mesh = getattr(sharding, "mesh", None) or jax.sharding.get_abstract_mesh()
    is_explicit = AxisType.Explicit in (mesh.axis_types or jax.typeof(x).sharding.mesh.axis_types)
    return (jax.sharding.reshard if is_explicit else lax.with_sharding_constraint)(x, sharding)


def layer(x, w):
    return jnp.tanh(x @ w)


def inputs(mesh):
    return shape(48, 16, on=mesh, spec=["data"]), shape(16, 24, on=mesh, spec=[None, "model"])


def on_shapes(mesh):
    return jax.grad(lambda x, w: jnp.sum(layer(x, w) ** 2), argnums=1), *inputs(mesh)


def on_the_jit(mesh):
    given = tuple(each.sharding for each in inputs(mesh))
    step = jax.jit(layer, in_shardings=given, out_shardings=NamedSharding(mesh, P()))
    return step, np.ones((48, 16), np.float32), jnp.ones((16, 24))


def on_an_inner_jit(mesh):
    inner = jax.jit(layer, out_shardings=NamedSharding(mesh, P("data")))
    return lambda x, w: inner(x, w) + 1, *inputs(mesh)


def only_within(mesh):
    rules = {"rows": (NamedSharding(mesh, P("data")),)}
    return lambda x, w: constrained(layer(x, w), rules["rows"][0]), shape(48, 16), shape(16, 24)


def with_bare_specs(mesh):
    return jax.jit(lambda x, w: constrained(layer(x, w), P("data")), out_shardings=P()), *inputs(mesh)


def reading_the_mesh(mesh):
    sizes = mesh.shape
    return lambda x, w: layer(x, w) * mesh.shape["model"] / sizes["data"], *inputs(mesh)


def ring(mesh):
    @jax.jit
    @functools.partial(jax.shard_map, mesh=mesh, in_specs=P("data"), out_specs=P("data"))
    def rotate(x):
        count = lax.axis_size("data")
        for _ in range(count - 1):
            x = x + lax.ppermute(x, "data", [(k, (k + 1) % count) for k in range(count)])
        return x / x.shape[0] + lax.pmean(x, "data")

    return rotate, inputs(mesh)[0]


def within_loops(mesh):
    """JAX caches the trace of each, and their operands do not tell which mesh they are for."""

    @jax.checkpoint
    def body(x, _):
        return x * mesh.shape["data"], None

    scaled = jax.jit(lambda: lax.scan(body, 1.0, length=3)[0])
    return lambda x, w: layer(x, w) * scaled(), *inputs(mesh)


@dataclasses.dataclass(frozen=True, slots=True)
class Config:
    mesh: AbstractMesh


def configured(config, x, w):
    return constrained(layer(x, w), NamedSharding(config.mesh, P("data")))


def as_static_argument(mesh):
    return jax.jit(configured, static_argnums=0), Config(mesh), *inputs(mesh)


def in_a_partial(mesh):
    return functools.partial(configured, Config(mesh)), *inputs(mesh)


def linen(mesh):
    nn = pytest.importorskip("flax.linen")

    class Block(nn.Module):
        mesh: AbstractMesh

        @nn.compact
        def __call__(self, x):
            return constrained(nn.Dense(24)(x), NamedSharding(self.mesh, P("data", "model")))

    return Block(mesh), inputs(mesh)[0]


def nnx_step(mesh):
    nnx, optax = pytest.importorskip("flax.nnx", exc_type=ImportError), pytest.importorskip("optax")

    class Model(nnx.Module):
        def __init__(self):
            self.w, self.rows = nnx.Param(jnp.ones((16, 24))), NamedSharding(mesh, P("data"))

    def make():
        return (model := Model()), nnx.Optimizer(model, optax.sgd(0.1), wrt=nnx.Param)

    @nnx.jit
    def step(model, optimizer, x):
        optimizer.update(model, nnx.grad(lambda m: constrained(layer(x, m.w[...]), m.rows).sum())(model))

    model, optimizer = nnx.eval_shape(make)
    model.w.set_value(inputs(mesh)[1])
    return step, model, optimizer, inputs(mesh)[0]


def equinox(mesh):
    eqx = pytest.importorskip("equinox")

    class Model(eqx.Module):
        w: jax.Array
        rows: NamedSharding = eqx.field(static=True)

    step = eqx.filter_jit(lambda model, x: constrained(layer(x, model.w), model.rows))
    return step, Model(jnp.ones((16, 24)), NamedSharding(mesh, P("data"))), inputs(mesh)[0]


WAYS = [on_shapes, on_the_jit, on_an_inner_jit, only_within, with_bare_specs, reading_the_mesh, ring, within_loops]
WAYS += [as_static_argument, in_a_partial]
WITH_LIBRARIES = [linen, nnx_step, equinox]
