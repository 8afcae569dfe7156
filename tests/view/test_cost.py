"""Why this way, and where does the time go? No test here asks anything to be fast."""

import json
from pathlib import Path

import numpy as np
import pytest

import explorer
from explorer.answers.running.profile import kernel_figures
from explorer.answers.running.sweep import _compiled_alike
from explorer.compiler.cpu.peak import cpu_peak
from explorer.record.measurements import Peak, bandwidth, floors
from tests.cost_programs import BLOCKED, FFT, MENDED, looping, tanh_of
from tests.views import documents_of

WORKLOADS = Path(__file__).parents[2] / "benchmarks" / "workloads"


def explored(text, *arguments, **options):
    return explorer.explore(text, *arguments, **{"target": "cpu", **options})


def test_a_transpose_before_a_reduction_leaves_an_edge_and_the_mended_program_none():
    (edge,) = explored(BLOCKED).unfused()
    assert (edge["producer"], edge["consumer"], edge["bytes"]) == ("fusion.1", "fusion.2", 2 * 4 * 512 * 256)
    assert edge["reason"].startswith("turned goes through memory: the reduction would read it across its rows")
    assert explored(MENDED).unfused() == []


def test_each_reader_of_a_value_has_its_own_reason():
    text = """x = f32[64,64] parameter(0)
    e = exponential(x)
    s = dot(e, e), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    r = slice(e), slice={[0:8], [0:64]}
    ROOT t = tuple(s, r)"""
    trace = explored(text)
    holder = {name: kernel.name for kernel in trace.kernels for name in kernel.origins}
    edges = {edge["consumer"]: edge for edge in trace.unfused()}
    assert edges[holder["s"]]["reason"].startswith("e goes through memory")
    assert edges[holder["r"]]["reason"].startswith(f"e is in memory anyway, for {holder['s']}")
    assert edges[holder["r"]]["bytes"] == 4 * (64 + 8) * 64  # a slice reads back only its part


def test_edges_lead_through_tuples_to_loops_and_to_the_host():
    assert {edge["reason"] for edge in explored(FFT).unfused()} == {
        "f is run by the host, and takes y from memory.",
        "f is run by the host, and leaves its result in memory.",
    }
    assert any(edge["producer"] == "loop" for edge in explored(looping("constant(3)")).unfused())


@pytest.mark.parametrize("name", ["cross_entropy_grad", "lstm", "attention"])
@pytest.mark.parametrize("fusion", [True, False])
def test_every_kernel_that_reads_another_has_an_edge_with_a_reason(name, fusion):
    trace = explored(WORKLOADS / f"{name}.hlo", fusion=fusion)
    fused = next(stage.module for stage in trace.stages if stage.name == "fusion")
    kernels = [op for computation in fused.computations for op in computation.instructions if op.opcode == "fusion"]
    read = [(x.operands[0] if x.opcode == "get-tuple-element" else x, op) for op in kernels for x in op.operands]
    direct = {(x.name, op.name) for x, op in read if x.opcode == "fusion"}
    edges = trace.unfused()
    assert direct and direct <= {(edge["producer"], edge["consumer"]) for edge in edges}
    assert all(edge["bytes"] > 0 and "barrier" not in edge["reason"] for edge in edges)


def test_widths_and_launch_sizes_are_those_of_the_code():
    trace = explored(tanh_of(1 << 20), target=["cpu", "cuda:sm_90"], vector_width=128, block_size=64)
    cpu, gpu = trace.launches()
    assert (cpu["lanes"], cpu["threads"]) == (4, None) and cpu["tasks"] > 1 and "vector_width" in cpu["reason"]
    assert gpu["threads"] == 64 and gpu["lanes"] == 4 and (1 << 20) % (gpu["tasks"] * 64 * 4) == 0
    (small,) = explored(tanh_of(64)).launches()
    assert small["tasks"] == 1 and "too little work" in small["reason"]
    (sized,) = explored(tanh_of("n")).launches()
    assert "n" in sized["tasks"]


def test_decisions_are_plain_data_and_mark_what_goes_by_way_of_the_host():
    trace = explored(FFT, target="cuda:sm_90")
    assert {"fusion", "schedule"} <= {decision["topic"] for decision in json.loads(json.dumps(trace.decisions()))}
    assert [decision.subject.name for decision in trace._record.decisions if decision.by_host] == ["f"]


def test_the_peak_has_a_bandwidth_for_each_size():
    peak = cpu_peak()
    sizes, rates = zip(*peak["copies"])
    assert peak["flops"] > 0 and rates[-1] > 0
    assert list(sizes) == sorted(sizes) and list(rates) == sorted(rates, reverse=True)


def test_a_floor_is_the_longer_of_arithmetic_and_a_copy_of_that_size():
    peak = Peak(flops=100.0, copies=[[10, 40.0], [1000, 10.0]])
    assert [bandwidth(peak, size) for size in (0, 100, 1e6)] == pytest.approx([40, 25, 10])
    assert (max(floors(peak, 1000, 10)), max(floors(peak, 1, 2000))) == (10, 200)


def test_a_share_of_the_peak_counts_every_launch():
    trace = explored(tanh_of(250))
    (kernel,) = trace.kernels
    timing = {
        "kernels": {"copy.x": 1.0, kernel.name: 12.0},
        "launches": {kernel.name: 3},
        "sizes": {},
        "peak": {"flops": 1e9, "copies": [[1, 1000.0]], "measured": True},
    }
    own, copy = kernel_figures(timing, trace._record)
    assert (own["bytes"], own["flops"], own["bound"]) == (6000, 3 * kernel.flops, "memory")
    assert own["share_of_peak"] == 0.5 and copy["share_of_peak"] is None


@pytest.mark.parametrize(("bound", "launches"), [("constant(3)", 3), ("parameter(1)", None)])
def test_a_kernel_in_a_loop_has_rates_only_if_its_launches_are_known(bound, launches):
    arguments = (np.ones(512, np.float32), np.int32(3))[: 1 + (launches is None)]
    trace = explored(looping(bound), *arguments)
    name = next(kernel.name for kernel in trace.kernels if "next" in kernel.origins)
    (row,) = (row for row in trace.profile()["kernels"] if row["name"] == name)
    assert row["launches"] == launches and row["bytes"] == (launches and launches * 2 * 4 * 512)


def test_costs_follow_the_run_time_sizes_of_the_run():
    (row,) = explored(tanh_of("n"), np.ones(100, np.float32)).profile()["kernels"]
    assert row["bytes"] == 800


def test_a_saved_trace_keeps_its_measurements_and_its_answers(tmp_path):
    trace = explored(BLOCKED)
    profile = trace.profile()
    assert [row["seconds"] for row in profile["kernels"]] == sorted(
        trace._exploration.measurements["timing"]["kernels"].values()
    )[::-1]
    trace.save(tmp_path / "trace.json")
    saved = explorer.explore(tmp_path / "trace.json")
    assert (saved.profile(), saved.unfused(), saved.launches()) == (profile, trace.unfused(), trace.launches())
    assert len(json.loads(documents_of(saved).read("measured"))["ops"]) > len(trace.kernels)


def test_the_interpreter_has_a_time_but_no_kernels_and_the_simulator_neither():
    profile = explored(tanh_of(8), target="interpreter").profile()
    assert profile["median"] > 0 and profile["kernels"] == [] and "not timed" in profile["method"]
    with pytest.raises(explorer.HloError, match="no times"):
        explored(tanh_of(8), target="sim").profile()
    with pytest.raises(explorer.HloError, match="not made for 'cuda'"):
        explored(tanh_of(8)).profile("cuda")


def test_a_sweep_compiles_each_value_like_the_trace_and_keeps_a_failure_in_its_place():
    trace = explored(tanh_of(8), fusion=False)
    points = trace.sweep(lambda n: tanh_of(n if n != 32 else "-"), n=np.array([64, 16, 32, 16]))
    assert [point["value"] for point in json.loads(json.dumps(points))] == [16, 32, 64]
    assert "error" in points[1] and all(0 < p["low"] <= p["median"] <= p["high"] for p in points[::2])
    assert _compiled_alike(trace._compilation, tanh_of(4))[0].options.fusion is False


@pytest.mark.parametrize(
    ("make", "values", "cause"),
    [
        (None, {"m": [1]}, "no run-time size m"),
        (None, {"n": [1.5]}, "cannot be 1.5"),
        (tanh_of, {}, "one variable"),
        (tanh_of, {"n": 4}, "list of values"),
        (tanh_of, {"n": []}, "no values"),
        (tanh_of, {"n": [-1]}, "from 0 up"),
        (tanh_of, {"n": range(10**12)}, "at most 64"),
        ("text", {"n": [1]}, "with a function"),
    ],
)
def test_a_sweep_refuses_what_it_cannot_do(make, values, cause):
    with pytest.raises(explorer.HloError, match=cause):
        explored(tanh_of("n")).sweep(make, **values)


def test_xla_gives_the_same_answers():
    jnp = pytest.importorskip("jax.numpy")

    def call(n):
        return lambda x: jnp.sort(jnp.tanh(x) + 1), np.ones((4, n), np.float32)

    trace = explorer.explore(*call(256))
    assert trace.unfused() and any(launch["lanes"] and launch["tasks"] for launch in trace.launches())
    rows = trace.profile()["kernels"]
    assert {row["name"] for row in rows} == {kernel.name for kernel in trace.kernels}
    assert all(row["launches"] == 1 and row["bytes"] for row in rows)
    assert [point["runs"] > 0 for point in trace.sweep(call, n=[8])] == [True]


def test_an_edge_in_a_loop_is_ranked_by_all_its_steps():
    jax = pytest.importorskip("jax")

    def twice(x, w):
        return jax.numpy.tanh(x @ w) @ w

    def program(x, w, h):
        return twice(x, w), jax.lax.scan(lambda h, _: (twice(h, w), None), h, None, length=1000)[0]

    shapes = [jax.ShapeDtypeStruct(shape, "float32") for shape in [(64, 32), (32, 32), (16, 32)]]
    for compiler in ("explorer", "xla"):
        edges = explorer.explore(program, *shapes, compiler=compiler).unfused()
        assert (edges[0].bytes, edges[0].count) == (2 * 16 * 32 * 4, 1000) and "4.1 kB × 1,000" in repr(edges)
        assert (2 * 64 * 32 * 4, 1) in [(edge.bytes, edge.count) for edge in edges]


def test_an_edge_of_a_run_time_size_says_what_was_assumed():
    edges = explorer.explore("x = f32[n] parameter(0)  y = tanh(x)  z = negate(y)", fusion=False).unfused()
    assert edges[0].is_estimated and "8.19 kB if each size is 1,024" in repr(edges)
    bounded = explorer.explore("x = f32[<=8] parameter(0)  y = tanh(x)  z = negate(y)", fusion=False).unfused()
    assert bounded[0].assumed_sizes == [8] and "64 B if each size is 8 " in repr(bounded)


@pytest.mark.parametrize("name", ["unfused", "launches", "passes", "decisions"])
def test_no_rows_are_no_all_clear_where_nothing_compiled(name):
    rows = getattr(explorer.explore("x = f32[4] parameter(0)  y = f32[5] tanh(x)"), name)()
    assert rows == [] and repr(rows).startswith("The module did not compile: ")
