"""Holds `trace.sharding` against what JAX says. It is a script, since it needs eight devices in its process."""

import sys
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import AxisType, Mesh, NamedSharding
from jax.sharding import PartitionSpec as P

import explorer

jax.config.update("jax_num_cpu_devices", 8)
DEVICES = np.array(jax.devices())[[3, 1, 2, 0, 7, 5, 6, 4]].reshape(4, 2)
SIZES = {"data": 4, "model": 2}
MESH = Mesh(DEVICES, tuple(SIZES))
X = np.ones((16, 8), np.float32)


def check(found, sharding, shape=X.shape, mesh=MESH):
    assert found.mesh == dict(mesh.shape), found
    assert NamedSharding(mesh, eval(found.spec)).is_equivalent_to(sharding, len(shape)), (found, sharding)
    assert found.global_shape == f"f32[{','.join(map(str, shape))}]"
    assert found.local_shape == f"f32[{','.join(map(str, sharding.shard_shape(shape)))}]"
    held = {device: [*zip(part.start, part.stop)] for part in found.parts for device in part.devices}
    indices = sharding.devices_indices_map(shape).items()
    assert held == {device.id: [k.indices(n)[:2] for k, n in zip(index, shape)] for device, index in indices}


def layers(x, weights, look=lambda y: None):
    """Its layers share their metadata, and differ in their shardings."""
    for w in weights:
        x = x @ w
        look(x)
    return x


def check_propagation():
    x = jax.device_put(X, NamedSharding(MESH, P("data")))
    weights = [jax.device_put(X[:8], NamedSharding(MESH, spec)) for spec in (P(), P(None, "model"), P("model"))]
    seen = {}

    def looking(x, weights):
        def look(y):
            number = len(seen)
            seen[number] = None
            jax.debug.inspect_array_sharding(y, callback=lambda sharding: seen.update({number: sharding}))

        return layers(x, weights, look)

    jax.jit(looking).lower(x, weights).compile()
    assert len({sharding.shard_shape(X.shape) for sharding in seen.values()}) > 1
    trace, compiled = explorer.explore(layers, x, weights), jax.jit(layers).lower(x, weights).compile()
    with tempfile.TemporaryDirectory() as folder:
        trace.save(path := Path(folder, "trace.json"))
        for each in (trace, explorer.explore(path)):
            for op, sharding in zip(each.find("op:dot"), seen.values(), strict=True):
                check(each.sharding(op.name), sharding)
    last = next(stage.module for stage in trace.stages if stage.name == "fusion")
    check(trace.sharding(last.entry.root.name, "fusion"), compiled.output_shardings)
    for each, module in ((trace, last), (of_compiled := explorer.explore(compiled), of_compiled.module)):
        for op, array in zip(module.entry.parameters, [x, *weights], strict=True):
            check(each.sharding(op.name, "fusion"), array.sharding, array.shape)


def check_explicit_axes():
    mesh = Mesh(DEVICES, tuple(SIZES), axis_types=(AxisType.Explicit,) * 2)
    x = jax.device_put(X, NamedSharding(mesh, P(("model", "data"))))
    with jax.set_mesh(mesh):
        trace = explorer.explore(lambda x: jnp.tanh(x.T), x)
        check(trace.sharding(trace.find("op:tanh")[0].name), x.T.sharding, X.T.shape, mesh)


def check_shard_map():
    """Only the shard_map knows the mesh."""
    trace = explorer.explore(jax.shard_map(jnp.tanh, mesh=MESH, in_specs=P("data"), out_specs=P("data")), X)
    found = trace.sharding(trace.find("op:tanh")[0].name)
    assert (found.spec, found.manual, found.mesh) == ("manual", ["data", "model"], SIZES), found
    assert (found.global_shape, found.local_shape) == (None, "f32[4,8]")
    check(trace.sharding(trace.module.entry.root.name), NamedSharding(MESH, P("data")))


def check_pmap():
    for name, mesh in (("batch", {"batch": 8}), (None, None)):
        trace = explorer.explore(jax.pmap(jnp.tanh, name), X[:8])
        found = trace.sharding(trace.module.entry.parameters[0].name)
        assert (found.mesh, found.spec) == (mesh, 'P("batch", None)' if name else "8×1 tiles"), found


def check_watched_run():
    """It has no passes but the partitioner, and no other record of the mesh under GSPMD."""
    x = jax.device_put(X, NamedSharding(MESH, P("model", "data")))
    with tempfile.TemporaryDirectory() as folder:
        with explorer.watch(folder, profile=False):
            y = jax.jit(lambda x: jnp.tanh(x) + 1)(x)
        trace = explorer.explore(folder)
        check(trace.sharding(trace.find("op:tanh")[0].name), y.sharding)


if __name__ == "__main__":
    jax.config.update("jax_use_shardy_partitioner", sys.argv[1] == "shardy")
    check_propagation()
    check_shard_map()
    check_watched_run()
    if sys.argv[1] == "shardy":
        check_explicit_axes()
        check_pmap()
