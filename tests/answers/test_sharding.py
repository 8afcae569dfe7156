"""`trace.sharding`, and the stages on either side of the partitioner."""

import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import pytest
from jax.sharding import AbstractMesh, AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import explorer
from explorer import HloError
from explorer.record.partitioning import partitioning_of

MESH = AbstractMesh((2, 2), ("data", "model"), (AxisType.Auto,) * 2)
UNEVEN = "x = f32[5,2] parameter(0), sharding={devices=[4,1,2]<=[2,4]T(1,0) last_tile_dim_replicate}\ny = negate(x)"


def shaped(*spec):
    return jax.ShapeDtypeStruct((8, 8), jnp.float32, sharding=NamedSharding(MESH, P(*spec)))


def layers(x, weights):
    for w in weights:
        x = jnp.tanh(x @ w)
    return x


@pytest.fixture(scope="module")
def trace():
    """The first product cuts the columns, and the second sums over them."""
    return explorer.explore(layers, shaped("data"), [shaped(None, "model"), shaped("model")])


def specs(trace, query, stage):
    return [trace.sharding(op.name, stage).spec for op in trace.find(query, stage=stage)]


def test_layers_that_share_their_metadata_keep_their_own_shardings(trace):
    before, after = partitioning_of(trace._record)
    for stage in ("input", before.name, after.name):
        assert specs(trace, "op:tanh", stage) == ['P("data", "model")', 'P("data", None)']
    first = trace.sharding(trace.find("op:tanh")[0].name)
    assert (first.global_shape, first.local_shape, first.basis) == ("f32[8,8]", "f32[4,4]", "propagated")
    assert (first.mesh, first.axes) == ({"data": 2, "model": 2}, [["data"], ["model"]])
    assert first.parts[1] == {"start": [0, 4], "stop": [4, 8], "devices": [1]}


def test_a_partial_sum_has_no_sharding_and_its_all_reduce_has_the_products(trace):
    for stage in (partitioning_of(trace._record).after.name, "fusion"):
        assert specs(trace, "op:dot", stage) == ['P("data", "model")', None]
        assert "partial sum" in trace.sharding(trace.find("op:dot", stage=stage)[1].name, stage).note
        assert specs(trace, "op:all-reduce", stage) == ['P("data", None)']


def test_both_stages_lead_to_the_input_op_of_their_own_layer(trace):
    dots = [{op.name} for op in trace.find("op:dot")]
    before, after = (stage.module.entry.instructions for stage in partitioning_of(trace._record))
    for ops in (before, after):
        assert [op.lineage.origins for op in ops if op.opcode == "dot"] == dots
    assert [op.lineage.origins for op in after if op.opcode == "all-reduce"] == dots[1:]
    name = next(op.name for op in before if op.opcode == "dot")
    assert trace.sharding(name, "sharded").stage == partitioning_of(trace._record).before.name
    assert name in [op.name for op in trace.find(stage="sharded")]


def test_a_text_without_a_mesh_gives_the_tiling_and_uneven_parts():
    trace = explorer.explore(UNEVEN, compiler="explorer", target="interpreter")
    found = trace.sharding("x")
    assert (found.spec, found.mesh, found.axes) == ("4×1 tiles, each on 2 devices", None, None)
    assert (found.global_shape, found.local_shape) == ("f32[5,2]", "f32[2,2]") and "No mesh" in found.note
    rows = [(part.start[0], part.stop[0], part.devices) for part in found.parts]
    assert rows == [(0, 2, [0, 4]), (2, 4, [1, 5]), (4, 5, [2, 6]), (5, 5, [3, 7])]
    assert trace.sharding("y").spec is None and "partitioner" in trace.sharding("y").note


def test_what_is_not_there_is_refused():
    trace = explorer.explore("x = f32[4] parameter(0)", target="interpreter")
    assert trace.sharding("x").note == "The program is for one device."
    for arguments, words in [(["z"], "no instruction"), (["x", "sharded"], "no stage"), (["x", None, 1], "no array")]:
        with pytest.raises(HloError, match=words):
            trace.sharding(*arguments)


@pytest.mark.slow
@pytest.mark.parametrize("partitioner", ["shardy", "gspmd"])
def test_it_says_what_jax_says(partitioner):
    command = [sys.executable, Path(__file__).with_name("sharding_against_jax.py"), partitioner]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


FOLDED = {  # as XLA simplifies for a GPU, before it partitions
    "before_optimizations": """
        d = f32[8,8] dot(x, w), lhs_contracting_dims={0}, rhs_contracting_dims={0}, metadata={op_name="dot_general"}
        ROOT t = f32[8,8] transpose(d), dimensions={1,0}, metadata={op_name="transpose"}""",
    "0001.spmd.after_shardy-xla.before_spmd-partitioning": """
        ROOT e = f32[8,8] dot(w, x), lhs_contracting_dims={0}, rhs_contracting_dims={0},
            sharding={devices=[2,1]<=[2]}, metadata={op_name="transpose"}""",
    "0002.spmd.after_spmd-partitioning.before_pipeline-end": "ROOT f = f32[8,8] add(w, x)",
}


def test_a_dot_that_took_in_a_transpose_has_the_sharding_of_that(tmp_path):
    head = "HloModule m, num_partitions=2\nENTRY main {\n x = f32[8,8] parameter(0)\n w = f32[8,8] parameter(1)\n"
    for name, ops in FOLDED.items():
        (tmp_path / f"module_0001.m.{name}.txt").write_text(f"{head}{ops}\n}}\n")
    trace = explorer.explore(tmp_path)
    assert (trace.sharding("t").spec, trace.sharding("d").spec) == ("2×1 tiles", None)
