"""`what_if(mesh=...)` and the sweep, against the program written for each mesh and against hand calculations."""

import base64
import gc
import re
import weakref
from xml.etree import ElementTree

import jax
import numpy as np
import pytest
from jax.sharding import NamedSharding
from jax.sharding import PartitionSpec as P

import explorer
from explorer import HloError
from explorer.answers.meshes.sweep import _meshes
from explorer.api.trace import exploration_of
from explorer.record.partitioning import partitioning_of
from explorer.view import snapshot
from explorer.view.documents import documents_of
from tests.xla.meshes import programs
from tests.xla.meshes.programs import layer, mesh_of, shape

BATCH, WIDTH = 8192, 16384  # 1.6 GB in all, which nothing here may allocate


def gradient(data, model):
    mesh = mesh_of(data, model)
    x, w = shape(BATCH, WIDTH, on=mesh, spec=["data"]), shape(WIDTH, WIDTH, on=mesh, spec=[None, "model"])
    return jax.grad(lambda w, x: layer(x, w).sum()), w, x


def figures(trace):
    sent = [(each.kind, each.axes, each.group_size, each.bytes, each.source) for each in trace.collectives()]
    return sent, trace.memory().peak, trace.summary().flops


@pytest.fixture(scope="module")
def trace():
    return explorer.explore(*gradient(64, 8))


def test_another_mesh_gives_what_was_written_for_it(trace):
    other = trace.what_if(mesh={"data": 512})
    assert figures(other) == figures(explorer.explore(*gradient(512, 8))) != figures(trace)
    (reduced,) = other.collectives()
    assert (reduced.axes, reduced.bytes) == (["data"], 2 * 511 * (4 * WIDTH * WIDTH // 8) // 512)
    assert other.summary().devices == 4096
    # What XLA writes of its groups, and so all that is read, stays as long whatever their number.
    assert len(other.stages[-1].text) < 1.2 * len(trace.stages[-1].text)
    assert other.what_if(mesh=mesh_of(64, 8))._exploration is trace._exploration
    assert re.search(
        r"a: .*data=64, model=8.* sent\nb: .*data=512, model=8.* sent", repr(explorer.compare(trace, other))
    )


def test_a_report_keeps_the_modules_around_the_partitioner(trace, monkeypatch):
    monkeypatch.setattr(snapshot, "_MOST_INSTRUCTIONS_IN_PASSES", 0)
    stored = snapshot.Snapshot(documents_of(exploration_of(trace)))
    left_out, stages = stored.too_slow(), stored.record.stages
    kept = [stage for n, stage in enumerate(stages) if stage.is_lazy and f"text/{n}" not in left_out]
    assert left_out and kept == list(partitioning_of(stored.record))


def test_nothing_makes_the_global_arrays(trace):
    for run in trace.run, trace.profile:
        with pytest.raises(HloError, match="for 512 devices, and at most 256 can run"):
            run()
    with pytest.raises(HloError, match=r"their arguments would take 1\.61 GB on this machine"):
        trace.first_nan()


def test_a_sweep_has_a_row_for_each_mesh(trace):
    wanted = [{"data": 64}, {"data": 512, "model": 1}, {"data": 3}, {"data": 8192}, {"model": 8}]
    own, one_axis, uneven, too_many = points = trace.sweep(mesh=wanted)
    assert (own.peak, own.communication) == (trace.summary().peak, trace.summary().communication)
    assert one_axis.communication == 2 * 511 * 4 * WIDTH * WIDTH // 512 and one_axis.peak > own.peak
    assert [point.is_best for point in points] == [True, False, False, False]
    assert (
        "args[1] of shape (8192, 16384) has a dimension of 8192, which data=3 does not divide" in uneven.error
        and uneven.peak is None
    )
    assert "the limit is 4,096" in too_many.error
    assert re.search(r"data=64, model=8 +512 .* best", repr(points)) and "Nothing was run" in repr(points)
    plot = ElementTree.fromstring(base64.b64decode(re.search('base64,([^"]*)', points._repr_html_())[1]))
    best, other = ({key: float(each.get(key)) for key in ("cx", "cy")} for each in plot.findall("{*}circle"))
    assert best["cx"] < other["cx"] and best["cy"] > other["cy"]
    assert {"64×8", "512×1"} <= {each.text for each in plot.findall("{*}text")}


def test_a_number_stands_for_every_split():
    own = {"data": 2, "stage": 2, "model": 2}

    def sizes(*given):
        return [tuple(mesh.values()) for mesh in _meshes(own, *given)]

    assert sizes(4, None) == [(4, 1, 1), (2, 2, 1), (2, 1, 2), (1, 4, 1), (1, 2, 2), (1, 1, 4)]
    assert sizes([12, {"model": 5}], ["model", "data"]) == [(6, 2, 1), (3, 2, 2), (2, 2, 3), (1, 2, 6), (2, 2, 5)]
    for given, words in [((9, "data"), "with stage=2, model=2"), ((4096, None), "at most 64"), (([], None), "no mesh")]:
        with pytest.raises(HloError, match=words):
            sizes(*given)


def test_what_is_no_mesh_is_refused(trace, tmp_path):
    for mesh, words in [
        ({"modle": 4}, r"(?s)no axis 'modle'.*model"),
        ({"data": 0}, "whole number from 1"),
        ({"data": 2.0}, "whole number from 1"),
        ({"data": [2, 4]}, "list the meshes"),
        ((64, 8), "the size of each axis"),
        ({"data": 4096}, "32,768 devices"),
    ]:
        with pytest.raises(HloError, match=words):
            trace.what_if(mesh=mesh)
    ours = explorer.explore(*gradient(2, 2), compiler="explorer", target="cpu")
    text = explorer.explore("x = f32[8] parameter(0)\ny = negate(x)", target="interpreter")
    text.save(tmp_path / "saved.json")
    saved = explorer.explore(tmp_path / "saved.json")
    for source, words in (ours, "does not partition"), (text, "has no mesh"), (saved, "no program to compile"):
        for ask in source.what_if, source.sweep:
            with pytest.raises(HloError, match=words):
                ask(mesh={"data": 4})


@pytest.mark.slow
def test_a_real_mesh_grows_keeps_its_options_and_runs_on_its_arguments():
    mesh = jax.make_mesh((1, 1), ("data", "model"), devices=jax.devices()[:1])
    data = np.arange(48 * 16, dtype=np.float32).reshape(48, 16)
    x = jax.device_put(data, NamedSharding(mesh, P("data")))
    trace, alive = explorer.explore(programs.ring(mesh)[0], x, xla_cpu_enable_fast_math=False), weakref.ref(x)
    del x
    gc.collect()
    assert alive() is None
    grown = trace.what_if(mesh={"data": 4}).what_if(xla_backend_optimization_level=1)
    assert grown._record.options.keys() == {"xla_cpu_enable_fast_math", "xla_backend_optimization_level"}
    assert [each.kind for each in grown.collectives()].count("collective-permute") == 3
    parts = data.reshape(4, 12, 16)
    for _ in range(3):
        parts = parts + np.roll(parts, 1, 0)
    run = grown.run()
    assert run.agrees and not run.made_up
    np.testing.assert_allclose(np.reshape(run.result, (4, 12, 16)), parts / 12 + parts.mean(0), rtol=1e-6)


@pytest.mark.slow
def test_a_lowered_or_a_traced_takes_another_mesh():
    def traced(data, model):
        function, *args = programs.only_within(mesh_of(data, model))
        return jax.jit(function).trace(*args)

    written = explorer.explore(traced(4, 1))
    for stage in traced(1, 4), traced(2, 2).lower():  # JAX lowers the second for one device
        assert figures(explorer.explore(stage).what_if(mesh={"data": 4, "model": 1})) == figures(written)
    assert written.summary().devices == 4


@pytest.mark.xla_gpu
def test_a_mesh_and_an_absent_gpu_change_together(trace):
    written = explorer.explore(*gradient(32, 8), target="cuda:sm_90")
    assert figures(trace.what_if(mesh={"data": 32}, target="cuda:sm_90")) == figures(written)
    assert figures(written.what_if(mesh={"data": 64})) == figures(trace.what_if(target="cuda:sm_90"))
