"""Shardings in their three spellings, against hand calculations and against JAX's own tiles."""

import itertools

import numpy as np
import pytest
from jax.sharding import AbstractMesh, NamedSharding
from jax.sharding import PartitionSpec as P

import explorer
from explorer.hlo.devices import partition_count
from explorer.hlo.sharding import REPLICATED, Mesh, meshes_in, sharding_of, shardings_of

MESH = Mesh(("data", "model"), (4, 2))
XLAS = "mesh['data'=4,'model'=2]"
MESHES = (
    'mesh = #sdy.mesh<["data"=4, "model"=2]>, one = #sdy.mesh<[], device_ids=[3]>, '
    'turned = #sdy.mesh<["a"=2, "b"=4], device_ids=[7, 6, 5, 4, 3, 2, 1, 0]>'
)


def module_with(attribute, shape="f32[16,8]"):
    return explorer.load(
        f"HloModule m, frontend_attributes={{xla.sdy.meshes={{{MESHES}}}}}\n"
        f"ENTRY main {{\n  x = {shape} parameter(0), {attribute}\n}}"
    )


def shardy(text):
    quoted = f"#sdy.sharding<{text}>".replace('"', '\\"')
    return f'frontend_attributes={{xla.sdy.sharding="{quoted}"}}'


def read(text, shape="f32[16,8]"):
    module = module_with(f"sharding={text}" if text.startswith("{") else shardy(text), shape)
    return sharding_of(module.entry.root, module)


SPELLINGS = {
    'P("data", None)': [
        "{devices=[4,1,2]<=[8] last_tile_dim_replicate}",
        '{devices=[4,1,2]1,0,2,3,4,5,7,6 last_tile_dims={replicated} metadata={op_name="a}"}}',
        f"{{{XLAS}, [{{'data'}}, {{}}], replicated={{'model'}}}}",
        '@mesh, [{"data"}p1, {}], replicated={"model"}',
        'mesh<["data"=4, "model"=2]>, [{"data"}, {}]',
    ],
    'P(None, ("model", "data"))': [
        "{devices=[1,8]<=[4,2]T(1,0)}",
        "{devices=[1,8]0,2,4,6,1,3,5,7}",
        "{mesh['axis_0'=8], device_ids=([4,2]T(1,0)), [{}, {'axis_0'}]}",
        '@mesh, [{}, {"model", "data"}]',
    ],
    'P("model", None, unreduced={"data"})': [
        "{devices=[2,1,4]<=[4,2]T(1,0) last_tile_dims={unreduced}}",
        f"{{{XLAS}, [{{'model'}}, {{}}], unreduced={{'data'}}}}",
        '@mesh, [{"model"}, {}], unreduced={"data"}',
    ],
    '[{"data":(1)2}, {"data":(2)2, "model"}]': [
        "{devices=[2,4]<=[8]}",
        f"{{{XLAS}, [{{'data':(1)2}}, {{'data':(2)2, 'model'}}]}}",
        '@mesh, [{"data":(1)2}, {"data":(2)2, "model"}]',
    ],
    'P(None, "model")': [
        "{devices=[1,2,4]<=[4,2]T(1,0) last_tile_dims={manual}}",
        f"{{{XLAS}, [{{}}, {{'model'}}], manual={{'data'}}}}",
    ],
    "P()": ["{replicated}", f"{{{XLAS}, replicated}}", "{mesh[], replicated}", "@mesh, [{}, {}]"],
    "manual": ["{manual}", f"{{{XLAS}, manual}}"],
    "on device 3": ["{maximal device=3}", "{maximal_mesh[device_id=3]}", "@one, []"],
}


def test_the_spellings_of_one_sharding_are_equal_and_say_the_same():
    found = {spec: list(map(read, texts)) for spec, texts in SPELLINGS.items()}
    for spec, shardings in found.items():
        assert [each.spec(MESH) for each in shardings] == [spec] * len(shardings)
        assert len(set(shardings)) == 1
    assert len({shardings[0] for shardings in found.values()}) == len(found)


def test_jax_puts_the_tiles_where_we_do_and_gets_its_spec_back():
    sizes = {"x": 2, "y": 3, "z": 4}
    mesh, theirs = Mesh(tuple(sizes), tuple(sizes.values())), AbstractMesh(tuple(sizes.values()), tuple(sizes))
    for axes in (axes for count in (1, 2, 3) for axes in itertools.permutations(sizes, count)):
        for cut in range(len(axes) + 1):
            given = NamedSharding(theirs, P(axes[:cut] or None, axes[cut:] or None))
            tiles = given._to_xla_hlo_sharding(2)
            ours, shape = read(str(tiles), "f32[24,48]"), (24, 48)
            assert eval(ours.spec(mesh)) == given.spec
            assert ours.local_shape(explorer.load("x = f32[24,48] parameter(0)").entry.root.shape).dims == (
                given.shard_shape(shape)
            )
            grid = np.reshape(tiles.tile_assignment_devices(), tiles.tile_assignment_dimensions())
            assert ours.places(2, 24).tolist() == [np.argwhere(grid == d)[0, :2].tolist() for d in range(24)]


def test_without_a_mesh_that_fits_it_is_a_tiling():
    sharding = read("{devices=[4,1,2]0,1,2,3,4,6,5,7 last_tile_dim_replicate}")
    for mesh in (None, MESH, Mesh(("d",), (4,))):
        assert (sharding.partition_spec(mesh), sharding.spec(mesh)) == (None, "4×1 tiles, each on 2 devices")


def test_a_mesh_may_list_its_devices_and_a_dimension_may_be_open():
    sharding = read('@turned, [{"a"}, {?}]')
    assert sharding.places(2, 8)[:, 0].tolist() == [1, 1, 1, 1, 0, 0, 0, 0]
    assert sharding.spec(MESH) == 'P("a", P.UNCONSTRAINED)'
    assert sharding.mesh.axes_of([(7, 3), (6, 2), (5, 1), (4, 0)]) == ["a"]


def test_each_array_of_a_tuple_has_its_own():
    shape = "(f32[8], (f32[], f32[8]))"
    module = module_with("sharding={{devices=[8]<=[8]}, {unknown shard_as 1}, /*index=2*/{replicated}}", shape)
    assert shardings_of(module.entry.root, module) == (read("{devices=[8]<=[8]}", "f32[8]"), None, REPLICATED)
    module = module_with("sharding={replicated}", shape)
    assert shardings_of(module.entry.root, module) == (REPLICATED,) * 3


@pytest.mark.parametrize(
    "text",
    [
        "{devices=[2,2]<=[8]}",
        "{devices=[2,2]0,1,1,2}",
        "{devices=[2,0]<=[0]}",
        "{devices=[2,4]<=[4,2]T(0,0)}",
        "{devices=[8]<=[8]}",
        "{devices=[99999,99999]<=[99999,99999]}",
        "{sideways}",
        f"{{{XLAS}, [{{'data'}}, {{'data'}}]}}",
        f"{{{XLAS}, [{{'data':(2)4}}, {{}}]}}",
        '@mesh, [{"other"}, {}]',
        "@missing, [{}, {}]",
        '@mesh, [{"data"',
    ],
)
def test_what_is_malformed_or_does_not_fit_is_no_sharding(text):
    assert read(text) is None


def test_groups_are_named_by_the_axes_that_they_span():
    assert MESH.axes_of([(0, 1), (2, 3), (4, 5), (6, 7)]) == ["model"]
    assert MESH.axes_of([(0, 2, 4, 6), (1, 3, 5, 7)]) == ["data"]
    assert MESH.axes_of([range(8)]) == ["data", "model"]
    halves = [(0, 2), (1, 3), (4, 6), (5, 7)]
    assert (MESH.axes_of(halves), MESH.axes_crossed(halves)) == (None, ["data"])
    assert MESH.axes_of([(0, 8)]) is None


def test_names_that_xla_made_up_are_not_the_users():
    assert meshes_in(module_with("sharding={mesh['axis_0'=8], [{'axis_0'}, {}]}")) == []
    assert meshes_in(module_with(shardy('@mesh, [{"data"}, {}]'))) == [MESH]


def test_a_text_is_read_once_and_its_devices_are_not_listed():
    line = "x{} = f32[4096] negate(x), sharding={{devices=[4096]<=[64,64]T(1,0)}}\n"
    module = explorer.load("x = f32[4096] parameter(0)\n" + "".join(map(line.format, range(50))))
    (sharding,) = {id(each): each for op in module.instructions[1:] for each in shardings_of(op, module)}.values()
    assert partition_count(module) == 4096 and "devices" not in vars(sharding.mesh)
