"""Every figure says whether it is for one device. The oracles are XLA's analyses and the program on one device."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import explorer
from explorer.answers.running.profile import take_profile
from explorer.api.trace import exploration_of
from explorer.base.targets import CUDA
from explorer.record.overlap import divide_time
from explorer.runtime.runs import KernelTimes
from explorer.system.processor import thread_count

EACH, WHOLE = "on each of 4 devices", "for the whole program"
X, W = np.ones((256, 64), np.float32), np.ones((64, 128), np.float32)
PRODUCT = 2 * 256 * 64 * 128


def layer(x, w):
    return jax.numpy.tanh(x @ w)


@pytest.fixture(scope="module")
def mesh():
    if jax.device_count() < 4:
        pytest.skip("needs JAX_NUM_CPU_DEVICES=4")
    return jax.make_mesh((4,), ("data",), (AxisType.Auto,), devices=jax.devices()[:4])


@pytest.fixture(scope="module")
def arguments(mesh):
    return [jax.device_put(array, NamedSharding(mesh, P("data"))) for array in (X, W)]


@pytest.fixture(scope="module")
def sharded(arguments):
    return explorer.explore(layer, *arguments)


@pytest.mark.slow
def test_the_input_is_the_whole_program_and_the_last_hlo_one_devices_part(sharded, arguments):
    (whole,), summary = sharded.find("op:dot"), sharded.summary()
    assert (whole.flops, whole.devices) == (PRODUCT, 1) and WHOLE in repr(sharded.find("op:dot"))
    local = sharded.find("op:dot", stage="fusion")
    assert [(op.flops, op.devices) for op in local] == [(PRODUCT // 4, 4)] and EACH in repr(local)
    compiled = jax.jit(layer).lower(*arguments).compile()
    planned = compiled.memory_analysis()
    held = sum(buffer.bytes for buffer in sharded.memory().buffers if buffer.role == "argument")
    assert held == planned.argument_size_in_bytes == (X.nbytes + W.nbytes) / 4
    assert summary.flops == (PRODUCT + 256 * 128) / 4 and summary.devices == sharded.memory().devices == 4
    assert {edge.devices for edge in sharded.unfused()} == {4}
    assert all(EACH in repr(answer) for answer in (summary, sharded.memory(), sharded.unfused()))


@pytest.mark.slow
def test_a_shard_maps_body_is_one_devices_in_an_input_that_is_the_whole_programs(mesh, arguments):
    mapped = jax.shard_map(layer, mesh=mesh, in_specs=(P("data"), P()), out_specs=P("data"))
    trace = explorer.explore(lambda x, w: jax.numpy.exp(mapped(x, w)), *arguments, compiler="explorer", target="cpu")
    assert [(op.flops, op.devices) for op in trace.find("op:dot")] == [(PRODUCT // 4, 4)]
    assert [(op.flops, op.devices) for op in trace.find("op:exponential")] == [(256 * 128, 1)]
    grid = jax.make_mesh((2, 2), ("data", "model"), (AxisType.Auto,) * 2, devices=list(mesh.devices.flat))
    partly = jax.shard_map(layer, mesh=grid, in_specs=(P("data"), P()), out_specs=P("data"), axis_names={"data"})
    shards = explorer.explore(jax.jit(partly), X, W, compiler="explorer", target="cpu").find("op:dot")
    assert [(op.flops, op.devices, op.is_shard) for op in shards] == [(PRODUCT // 2, None, True)]
    assert "for one shard" in repr(shards)
    assert trace.memory().devices == 1 and WHOLE in repr(trace.memory()) and WHOLE in repr(trace.summary())


def test_replicas_each_have_the_figures_and_an_exchange_adds_no_work():
    text = """x = f32[64] parameter(0)
    y = f32[64] all-reduce(x), to_apply={ a = f32[] parameter(0)  b = f32[] parameter(1)  c = add(a, b) }"""
    trace = explorer.explore(text, replicas=4, target="cpu")
    assert (trace.summary().flops, trace.summary().devices) == (3 * 64, 4)
    assert trace.memory().devices == trace.find("op:all-reduce")[0].devices == 4


@pytest.mark.slow
def test_a_comparison_says_what_each_sides_figures_are_for(sharded):
    alone = explorer.explore(layer, X, W)
    found = explorer.compare(alone, sharded)
    assert "devices" not in alone.memory() and "device" not in repr(alone.find("op:dot"))
    assert (found.memory().a.devices, found.memory().b.devices) == (None, 4)
    for shown in (found, found.kernels()):
        assert f"of a are {WHOLE}, and those of b {EACH}" in repr(shown)
    assert sum(row.a.flops for row in found.kernels()) == 4 * sum(row.b.flops for row in found.kernels())


@pytest.mark.slow
def test_cpu_devices_share_the_peak_and_a_collective_is_bound_by_communication(sharded):
    profile = sharded.profile()
    (gather,) = (row for row in profile.kernels if row.name.startswith("all-gather"))
    assert (gather.bound, gather.share_of_peak, gather.launches) == ("communication", None, 1)
    assert gather.total_seconds == 4 * gather.seconds and EACH in repr(profile) and WHOLE in repr(profile)
    whole, exposed = exploration_of(sharded).measurements["timing"]["under_way"][gather.name]
    assert gather.seconds <= exposed * (1 + 1e-9) <= whole * (1 + 2e-9)
    assert (profile.peak.shared_by or 1) == min(4, thread_count())


def test_the_kernels_of_cpu_devices_keep_their_measured_times():
    times = KernelTimes({"a": 1.0, "b": 0.5}, {"a": 1, "b": 1}, "", 1.6, has_overhead=True, sharing_cores=4)
    run = SimpleNamespace(made_up=(), median=1.0, seconds=[1.0], target=CUDA, device="", gpu=None)
    timing = take_profile(SimpleNamespace(kernel_times=lambda _: times), run)
    assert timing["kernels"] == times.seconds and "slower than the others, and took 1.6 s" in timing["notes"][0]


def test_events_that_overlap_divide_the_time_with_compute_first():
    # Two collectives, in 0-10 and 4-12; compute in 2-6 and 5-7; and a loop around all, in 0-15.
    start, duration = np.array([0, 4, 2, 5, 0]), np.array([10, 8, 4, 2, 15])
    found = divide_time(start, duration, np.array([1, 1, 0, 0, 2]))
    assert found.share.tolist() == [2 + 1.5, 1.5 + 2, 3.5, 1.5, 3] and found.share.sum() == 15
    assert found.exposed.tolist() == [5, 5, 4, 2, 3]
