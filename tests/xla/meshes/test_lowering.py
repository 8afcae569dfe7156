"""What is lowered for another mesh equals what is written for it. Nothing here is compiled."""

import functools

import jax
import pytest
from jax import lax
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

from explorer import HloError
from explorer.base.targets import CPU
from explorer.xla import functions, jaxlib_api
from explorer.xla.meshes.remeshing import MeshProgram
from explorer.xla.meshes.sizes import meshes_in, resized
from explorer.xla.signatures import FunctionCall
from tests.xla.meshes import programs
from tests.xla.meshes.programs import inputs, layer, mesh_of

OLD, NEW = {"data": 4, "model": 2}, {"data": 3, "model": 8}
MESH = mesh_of(**OLD)


def lowered(function, *args):
    return functions.lower(FunctionCall(function, args), None)


def program(function, *args):
    own = lowered(function, *args)
    (sizes,) = meshes_in(own.stage.as_text())
    return MeshProgram(own, sizes, functions.on_shapes(FunctionCall(function, args)), None)


def text(stage):
    """Newer jax repeats a mesh's sizes in an attribute that XLA does not read."""
    return [line.partition(" {stablehlo.mesh")[0] for line in stage.as_text().splitlines()]


def check_follows(way, old, new, kind):
    source = way(mesh_of(**old, kind=kind))
    before = (made := program(*source)).function.stage.as_text()
    assert jaxlib_api.partitions_of(before) == old["data"] * old["model"]
    function, notes = made.lowered_for(new, CPU)
    assert not notes and text(function.stage) == text(lowered(*way(mesh_of(**new, kind=kind))).stage)
    assert lowered(*source).stage.as_text() == before  # the user's function is as it was, and so are JAX's caches


@pytest.mark.parametrize(
    ("way", "kind"),
    [(way, AxisType.Auto) for way in programs.WAYS]
    + [(way, AxisType.Explicit) for way in (programs.on_shapes, programs.only_within, programs.ring)],
)
def test_each_way_of_writing_follows_the_mesh(way, kind):
    check_follows(way, OLD, NEW, kind)


@pytest.mark.slow
@pytest.mark.parametrize("way", programs.WITH_LIBRARIES)
def test_a_librarys_model_follows_the_mesh(way):
    check_follows(way, OLD, NEW, AxisType.Auto)


@pytest.mark.parametrize("way", [programs.on_shapes, programs.ring])
def test_an_axis_can_have_size_one(way):
    check_follows(way, {"data": 1, "model": 1}, NEW, AxisType.Auto)
    check_follows(way, OLD, {"data": 1, "model": 1}, AxisType.Auto)


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit], ids=str)
def test_real_devices_in_the_context_give_way(kind):
    def step():
        body = jax.shard_map(lambda x: lax.psum(x, "data") / lax.axis_size("data"), in_specs=P("data"), out_specs=P())
        return jax.jit(lambda x: body(x), in_shardings=P("data"))

    with jax.sharding.use_abstract_mesh(new := mesh_of(**NEW, kind=kind)):
        written = lowered(step(), inputs(new)[0])
    with jax.set_mesh(jax.make_mesh((1, 1), ("data", "model"), (kind, kind), devices=jax.devices()[:1])):
        made = program(step(), jax.device_put(jax.numpy.ones((48, 16)), P("data")))
        within = made.lowered_for(NEW, CPU)
        assert jax.sharding.get_mesh().size == 1
    for function, notes in within, made.lowered_for(NEW, CPU):
        assert not notes and text(function.stage) == text(written.stage)


def test_what_a_real_mesh_alone_has_is_refused_but_a_key_is_not():
    mesh = jax.make_mesh((1, 1), ("data", "model"), (AxisType.Auto,) * 2, devices=jax.devices()[:1])
    x = jax.device_put(jax.numpy.ones((48, 16)), NamedSharding(mesh, P("data")))
    for function in lambda x: x / mesh.devices.size, lambda x: x / jax.device_count(), lambda x: x / len(jax.devices()):
        with pytest.raises(HloError, match=r"the function (reads its mesh's|counts JAX's) devices"):
            program(function, x).lowered_for(NEW, CPU)
    assert not program(lambda x, key: x * jax.random.bernoulli(key), x, jax.random.key(0)).lowered_for(NEW, CPU).notes


def mean_by_global(x):
    return jax.shard_map(lambda x: lax.pmean(x, "data"), mesh=MESH, in_specs=P("data"), out_specs=P())(x)


def test_a_global_mesh_is_replaced_and_comes_back_after_a_failure():
    own, made = MESH, program(mean_by_global, programs.shape(48, 16))
    assert "tensor<16x16xf32>" in made.lowered_for(NEW, CPU).function.stage.as_text()
    with pytest.raises(HloError, match=r"(?s)for data=5, model=2, JAX cannot trace.*divi"):
        made.lowered_for({"data": 5, "model": 2}, CPU)
    assert MESH is own


def test_what_was_taken_from_the_old_mesh_is_refused_or_named():
    count = MESH.shape["data"]
    x, pairs, repeats = inputs(MESH)[0], [(0, 1), (1, 2), (2, 3), (3, 0)], 4

    def mapped(body):
        return program(jax.shard_map(body, mesh=MESH, in_specs=P("data"), out_specs=P("data")), x)

    with pytest.raises(HloError, match="reads count, which is 4 because of the old mesh"):
        mapped(lambda x: x / count).lowered_for(NEW, CPU)
    assert not mapped(lambda x: x / count).lowered_for({"data": 4, "model": 8}, CPU).notes
    with pytest.raises(HloError, match="ppermute over data still has its pairs for 4 devices"):
        mapped(lambda x: lax.ppermute(x, "data", pairs)).lowered_for({"data": 8, "model": 2}, CPU)
    assert "repeats = 4" in mapped(lambda x: x * repeats).lowered_for(NEW, CPU).notes[0]


def test_a_number_is_named_wherever_the_function_holds_it():
    rows = 48 // MESH.shape["data"]
    columns = 32 // MESH.shape["model"]
    x, grid, config = inputs(MESH)[0], (4, 2), {"dp": 4, "unread": 4}
    for source, named in [
        ((lambda x: x / rows / columns, x), "computed from the old mesh, and have not changed with it: rows."),
        ((lambda x: x / grid[0] / config["dp"], x), ": dp = 4, grid = (4, 2)."),
        ((functools.partial(lambda x, a, b=4: x / a / b, a=4), x), ": a = 4, b = 4."),
        ((jax.jit(lambda x, a: x / a, static_argnums=1), x, 4), ": an argument = 4."),
    ]:
        (note,) = program(*source).lowered_for({"data": 8, "model": 2}, CPU).notes
        assert note.endswith(named)


def test_a_users_cache_and_frozen_dict_follow_the_mesh_and_stay_as_they_were():
    class Frozen(dict):
        __setitem__ = None

    def way(mesh):
        rules, ways = Frozen(rows=NamedSharding(mesh, P("model"))), functools.cache(lambda axis: mesh.shape[axis])
        return lambda x: lax.with_sharding_constraint(x, rules["rows"]) / ways("data"), inputs(mesh)[0]

    check_follows(way, OLD, NEW, AxisType.Auto)


def test_an_interrupt_puts_the_mesh_back():
    def interrupted(x):
        if MESH.shape["data"] == 3:
            raise KeyboardInterrupt
        return x

    own = MESH
    with pytest.raises(KeyboardInterrupt):
        program(interrupted, inputs(MESH)[0]).lowered_for(NEW, CPU)
    assert MESH is own and jax.sharding.get_abstract_mesh().empty


def test_a_change_of_the_operands_alone_is_noticed_after_another_mesh_too():
    operands = (0, 1)
    made = program(lambda *xs: xs[operands[0]] - xs[operands[1]], *[inputs(MESH)[0]] * 2)
    assert not made.lowered_for(NEW, CPU).notes
    operands = (1, 0)
    assert "subtract %arg0, %arg1" in made.lowered_for(NEW, CPU).function.stage.as_text()


def test_a_function_that_has_changed_is_not_traced_for_the_mesh():
    def scaled(x, w):
        return layer(x, w) * scale

    scale = 1.5
    written = lowered(scaled, *inputs(mesh_of(**NEW)))
    made, mapped = program(scaled, *inputs(MESH)), program(lambda x: mean_by_global(x) * scale, inputs(MESH)[0])
    scale = 2.5
    function, (note,) = made.lowered_for(NEW, CPU)
    assert "does not trace again as it did" in note and text(function.stage) == text(written.stage)
    with pytest.raises(HloError, match="shard_map has fixed the size of data"):
        mapped.lowered_for(NEW, CPU)


def test_a_function_that_makes_its_own_mesh_gets_the_sizes_in_its_text():
    def own(x):
        return lax.with_sharding_constraint(x, NamedSharding(mesh_of(4, 2), P(None, "model")))

    function, (note,) = program(own, inputs(MESH)[0]).lowered_for(NEW, CPU)
    assert "makes its own mesh" in note and meshes_in(function.stage.as_text()) == [NEW]


def test_a_lowered_is_resized_outside_shard_maps():
    def staged(function, *args):
        stage = functions.staged(lowered(function, *args).stage, None)
        return MeshProgram(stage, meshes_in(stage.stage.as_text())[0], None, None)

    made = staged(*programs.on_shapes(MESH))
    assert text(made.lowered_for(NEW, CPU).function.stage) == text(lowered(*programs.on_shapes(mesh_of(**NEW))).stage)
    assert meshes_in(made.function.stage.as_text()) == [OLD]
    with pytest.raises(HloError, match=r"shape \(16, 24\) has a dimension of 24, which model=5 does not divide"):
        made.lowered_for({"data": 4, "model": 5}, CPU)
    with pytest.raises(HloError, match="shard_map has fixed the size of data"):
        staged(*programs.ring(MESH)).lowered_for(NEW, CPU)
    with pytest.raises(HloError, match="cannot grow from 1"):
        staged(*programs.ring(mesh_of(1, 1))).lowered_for(NEW, CPU)


def test_an_axis_may_have_any_name():
    mesh = jax.sharding.AbstractMesh((2,), ('größe "\\',), (AxisType.Auto,))
    stage = lowered(lambda x: -x, programs.shape(8, on=mesh, spec=mesh.axis_names)).stage
    assert meshes_in(resized(stage, {mesh.axis_names[0]: 4}).as_text()) == [{mesh.axis_names[0]: 4}]
