"""`profile` and `summary` of a profile's times, against figures that are worked out by hand."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import explorer
from explorer.api.trace import exploration_of
from explorer.cli import main
from explorer.record.accelerators import ACCELERATORS, accelerator_of, named, peak_of
from explorer.record.recorded_times import recorded_timing
from explorer.record.recording import ProfiledDevice
from tests.answers.recorded_step import OPS, SQUARE, STEP, at, on_gpus
from tests.sources.profiled import proto_of
from tests.view.test_leaks import output, report
from tests.views import documents_of
from tests.xla.profiles.built import A100, Op, Run, gpu, tpu
from tests.xla.profiles.recorded import LAYERS, STEPS, cpu_profile  # noqa: F401

PRODUCT, ARRAY = 2 * 1024**3, 4 * 1024**2  # operations, and the bytes of one in f32


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return on_gpus(tmp_path_factory.mktemp("profile") / "vault-17.xplane.pb")


@pytest.fixture(scope="module")
def trace(path):
    return explorer.explore(path)


def rows(trace):
    return {row.name: row for row in trace.profile().kernels}


def microseconds(found, key="seconds"):
    return {name: row[key] and round(row[key] * 1e6, 6) for name, row in found.items()}


def test_a_kernel_has_its_time_in_one_run_on_one_device_and_its_total(trace):
    found, profile = rows(trace), trace.profile()
    expected = {"exact": 200, "all-reduce-start": 60, "usual": 40, "tanh_fusion": 30, "narrow": 20}
    assert microseconds(found) == expected and list(found) == list(expected)
    assert microseconds(found, "total_seconds") == {name: 6 * time for name, time in expected.items()}
    assert [found[name].launches for name in ("tanh_fusion", "narrow")] == [3, 1]
    assert (found["tanh_fusion"].bytes, found["narrow"].flops) == (3 * 2 * ARRAY, PRODUCT)
    assert profile.seconds == pytest.approx([350e-6] * 3) and profile.median == pytest.approx(350e-6)
    assert (profile.target, profile.machine, profile.devices) == ("cuda:sm_80", "NVIDIA A100-SXM4-80GB", 2)
    assert str(profile).startswith("350 µs as the median, recorded on NVIDIA A100-SXM4-80GB, over 3 runs on 2 devices.")


def test_the_time_goes_to_lines_scopes_and_phases(trace):
    profile = trace.profile()
    lines = {"model.py:4": 240, "model.py:9": 60, "model.py:7": 30, "model.py:3": 20}
    assert microseconds(profile.by_line) == lines and rows(trace)["tanh_fusion"].source == "model.py:7"
    assert microseconds(profile.by_scope) == {"dense": 260, "no scope": 60, "layers": 30}
    assert [profile.by_phase[x] * 1e6 for x in ("forward", "backward", "other")] == pytest.approx([90, 200, 60])


def test_a_product_is_held_against_the_peak_of_its_own_type(trace):
    found = rows(trace)
    for name, kind, peak in [("narrow", "bf16", 312e12), ("usual", "tf32", 156e12), ("exact", "f32", 19.5e12)]:
        assert (found[name].arithmetic, found[name].bound) == (kind, "compute")
        assert found[name].share_of_peak == pytest.approx(PRODUCT / peak / found[name].seconds)
    assert found["tanh_fusion"].share_of_peak == pytest.approx(2 * ARRAY / A100["memory_bandwidth"] / 10e-6)
    assert found["tanh_fusion"].bound == "memory" and not trace.profile().peak.measured
    assert (found["all-reduce-start"].bound, found["all-reduce-start"].note) == ("communication", "it communicates")


def test_a_kernel_that_beats_the_peak_has_no_share(tmp_path):
    found = rows(explorer.explore(on_gpus(tmp_path / "a.xplane.pb", [Op("usual", 5), *[Op("tanh_fusion", 1)] * 3])))
    assert [(row.share_of_peak, row.bound) for row in found.values()] == [(None, None)] * 2
    assert "less work" in found["usual"].note and "cache" in found["tanh_fusion"].note


def test_a_product_on_a_gpu_that_no_table_has_is_not_called_memory_bound(tmp_path):
    found = rows(explorer.explore(on_gpus(tmp_path / "a.xplane.pb", device=A100 | {"gpu_device_name": "NVIDIA Z9"})))
    assert (found["narrow"].bound, found["narrow"].note) == (None, "the peak for bf16 is not known")
    assert found["tanh_fusion"].bound == "memory"


def test_a_tpu_counts_a_loop_once_and_puts_a_wait_on_the_line_of_its_start(tmp_path):
    ops = [
        Op("usual", 10, opcode="dot"),
        Op("exact", 60, opcode="dot"),
        Op("while.1", 34, inside=[Op("tanh_fusion", 10)] * 3),
        Op("all-reduce-start", 1),
        Op("all-reduce-done", 50),
    ]
    trace = explorer.explore(tpu([Run("jit_step", ops)], {1: proto_of(STEP)}).write(tmp_path / "a.xplane.pb"))
    found, profile = rows(trace), trace.profile()
    assert sum(row.seconds for row in found.values()) == pytest.approx(profile.median) == 155e-6
    assert (microseconds(found)["while.1"], found["while.1"].source) == (4, "model.py:6")
    assert microseconds(profile.by_line)["model.py:9"] == 51
    bounds = [found[name].bound for name in ("while.1", "exact", "all-reduce-start", "all-reduce-done")]
    assert bounds == [None, None, "communication", "communication"]
    assert found["usual"].arithmetic == "bf16" and "several passes" in found["exact"].note
    assert "The program runs on 2 devices, and the profile holds 1 of them." in profile.notes


def test_a_tpus_own_memory_is_no_traffic_of_its_main_memory(tmp_path):
    fast = f"f32{SQUARE[:-1]}:T(8,128)S(1)}}"
    text = f"""HloModule jit_f, is_scheduled=true
    ENTRY main {{
      x = f32{SQUARE} parameter(0)
      read = {fast} negate(x), {at(1, "neg")}
      within = {fast} abs(read)
      copy-start = (f32{SQUARE}, {fast}, u32[]) copy-start(within)
      ROOT copy-done = f32{SQUARE} copy-done(copy-start)
    }}"""
    ops = [Op("read", 4, opcode="negate"), Op("within", 1, opcode="abs"), Op("copy-start", 9), Op("copy-done", 9)]
    found = rows(explorer.explore(tpu([Run("jit_f", ops)], {1: proto_of(text)}).write(tmp_path / "a.xplane.pb")))
    assert found["read"].share_of_peak == pytest.approx(ARRAY / 1638e9 / 4e-6)
    assert [found[name].bound for name in ("within", "copy-start", "copy-done")] == [None] * 3


def test_devices_that_did_not_run_a_kernel_do_not_lower_its_time(tmp_path):
    first, second = [Op("fusion.1", 10), Op("fusion.2", 30)], [Op("fusion.1", 20)]
    runs = [Run("jit_f", ops, 100 * k, device) for k in range(2) for device, ops in enumerate((first, second))]
    trace = explorer.explore(tpu(runs).write(tmp_path / "a.xplane.pb"))
    assert microseconds(rows(trace)) == {"fusion.2": 30, "fusion.1": 15}
    assert trace.profile().seconds == pytest.approx([40e-6] * 2)


def test_a_run_that_stalled_counts_only_in_the_totals_and_is_named(tmp_path):
    runs = [Run("jit_f", [Op("fusion.1", 10), Op("fusion.2", time)], 1000 * k) for k, time in enumerate([500, 1, 3])]
    trace = explorer.explore(tpu(runs).write(tmp_path / "a.xplane.pb"))
    assert microseconds(rows(trace)) == {"fusion.1": 10, "fusion.2": 2}
    assert microseconds(rows(trace), "total_seconds")["fusion.2"] == 504 and len(trace.profile().seconds) == 3
    assert "1 of 3 runs took over twice the median, up to 510 µs" in str(trace.profile())
    assert "fusion.2 grew the most" in str(trace.profile())


def test_a_kernel_that_only_some_runs_launch_has_its_mean(tmp_path):
    runs = [Run("jit_f", [Op("fusion.1", 50), *[Op("fusion.2", 8)] * (k == 1)], 100 * k) for k in range(4)]
    seldom = rows(explorer.explore(tpu(runs).write(tmp_path / "a.xplane.pb")))["fusion.2"]
    assert seldom.seconds == pytest.approx(2e-6) and seldom.note == "0.25 launches on average"


def test_a_run_here_on_several_devices_has_the_time_of_one_and_the_total_of_all():
    profile = explorer.explore("x = f32[64] parameter(0)  y = tanh(x)", replicas=2, target="cpu").profile()
    assert profile.devices == 2 and profile.kernels[0].total_seconds == 2 * profile.kernels[0].seconds


@pytest.mark.slow
def test_a_collective_that_xla_runs_here_is_not_called_memory_bound():
    import jax

    if jax.device_count() < 2:
        pytest.skip("needs JAX_NUM_CPU_DEVICES=4")
    summed = jax.pmap(lambda x: jax.lax.psum(x * 2, "devices"), "devices", devices=jax.devices()[:2])
    profile = explorer.explore(summed, np.ones((2, 256), np.float32)).profile()
    (collective,) = (row for row in profile.kernels if row.flops is not None and "psum" in row.name)
    assert collective.bound == "communication"
    assert (collective.launches, collective.total_seconds) == (1, 2 * collective.seconds)


def with_cut_runs(path, is_cut):
    exploration = exploration_of(trace := explorer.explore(path))
    recording, program = exploration.recorded
    cut = replace(recording, runs=[run._replace(is_whole=not is_cut(run)) for run in recording.runs])
    exploration.measurements["timing"] = recorded_timing(cut, program, exploration.compilation.record)
    return trace


def test_a_cut_run_counts_only_in_the_totals(tmp_path):
    runs = [Run("jit_f", [Op("fusion.1", 10), Op("fusion.2", 30)]), Run("jit_f", [Op("fusion.1", 4)], 100)]
    trace = with_cut_runs(tpu(runs).write(tmp_path / "a.xplane.pb"), lambda run: run.number == 1)
    assert microseconds(rows(trace)) == {"fusion.2": 30, "fusion.1": 10} and len(trace.profile().seconds) == 1
    assert microseconds(rows(trace), "total_seconds")["fusion.1"] == 14


def test_with_no_whole_run_there_are_only_totals(path, tmp_path):
    with_cut_runs(path, lambda _: True).save(tmp_path / "cut.json")
    trace = explorer.explore(tmp_path / "cut.json")
    profile, exact = trace.profile(), rows(trace)["exact"]
    assert (profile.median, profile.seconds, exact.seconds, exact.share_of_peak) == (None, [], None, None)
    assert exact.total_seconds == pytest.approx(1200e-6) and "totals of all that it holds" in str(profile)
    assert trace.summary().seconds is None and "no whole run" in trace.summary().unknown["seconds"]
    assert "in no whole run" in report(trace, tmp_path)


def test_the_kernels_of_a_cuda_graph_are_told_apart_by_their_names(tmp_path):
    ops = [Op("command_buffer", op.duration, kernel=op.name) for op in OPS[2:-1]]
    found = rows(explorer.explore(on_gpus(tmp_path / "a.xplane.pb", ops)))
    assert microseconds(found) == {"exact": 200, "usual": 40, "tanh_fusion": 30}


def test_equal_fusions_of_a_cuda_graph_are_not_passed_off_as_one_slow_kernel(tmp_path):
    text = f"""HloModule jit_f, is_scheduled=true
    one {{ p = f32{SQUARE} parameter(0)  ROOT a = f32{SQUARE} tanh(p) }}
    two {{ q = f32{SQUARE} parameter(0)  ROOT b = f32{SQUARE} tanh(q) }}
    ENTRY main {{
      x = f32{SQUARE} parameter(0)
      fusion.1 = f32{SQUARE} fusion(x), kind=kLoop, calls=one
      ROOT fusion.2 = f32{SQUARE} fusion(fusion.1), kind=kLoop, calls=two
    }}"""
    profile = gpu([Run("jit_f", [Op("command_buffer", 10, kernel="fusion_1")] * 2)], {1: proto_of(text)})
    (row,) = explorer.explore(profile.write(tmp_path / "a.xplane.pb")).profile().kernels
    assert (row.launches, row.note) == (2, "with the equal fusions that share its kernel")
    assert row.share_of_peak == pytest.approx(2 * ARRAY / A100["memory_bandwidth"] / 10e-6)
    (dump := tmp_path / "module_0001.jit_f.sm_8.0_gpu_after_optimizations.txt").write_text(text)
    (same,) = explorer.explore(dump, times=profile.write(tmp_path / "b.trace.json")).profile().kernels
    assert (same.seconds, same.note) == (row.seconds, row.note)


def test_a_megacore_is_held_against_the_peak_of_the_whole_chip(tmp_path):
    half = {"peak_teraflops_per_second": 137.5, "peak_hbm_bw_gigabytes_per_second": 600.0, "has_megacore": 1}
    profile = tpu([Run("jit_f", [Op("fusion.1", 10)])], device=half | {"device_type_string": "TPU v4"})
    peak = explorer.explore(profile.write(tmp_path / "a.xplane.pb")).profile().peak
    assert (peak.products["bf16"], peak.bandwidth) == (275e12, 1200e9)


def test_with_no_hlo_the_events_give_the_lines_the_scopes_and_the_phases(tmp_path):
    ops = [
        Op("fusion.1", 10, scope="jit(f)/jvp(dense)/tanh", source="/home/ada/model.py:4"),
        Op("fusion.2", 30, scope="jit(f)/transpose(jvp(dense))/mul", source="/home/ada/model.py:4"),
        Op("copy.3", 5),
    ]
    trace = explorer.explore(tpu([Run("jit_f", ops)]).write(tmp_path / "a.trace.json.gz"))
    profile = trace.profile()
    assert microseconds(profile.by_line) == {"model.py:4": 40, "no line": 5}
    assert microseconds(profile.by_scope, "backward") == {"dense": 30, "no scope": 0}
    assert [row.source for row in profile.kernels] == ["model.py:4", "model.py:4", None] and profile.peak is None
    links = json.loads(documents_of(trace).read("ask/timing/{}"))["answer"]["links"]
    assert len(links["lines"]["model.py:4"]) == 2 and links["scopes"]["dense"] == links["lines"]["model.py:4"]
    assert trace.summary().kernels == 3 and "HLO" in trace.summary().unknown["flops"]


def test_with_no_lines_either_the_rows_are_ops(tmp_path):
    profile = explorer.explore(gpu([Run("jit_f", [Op("fusion.1", 10)])]).write(tmp_path / "a.xplane.pb")).profile()
    assert microseconds(profile.by_line) == {"fusion.1": 10} and profile.by_phase.forward is None


def test_the_summary_has_the_recorded_time_and_no_verdict(trace):
    summary = trace.summary()
    assert summary.seconds == pytest.approx(350e-6) and summary.verdict is None and summary.agrees is None
    assert "350 µs, recorded on NVIDIA A100-SXM4-80GB, over 3 runs on 2 devices" in " ".join(str(summary).split())


def test_the_heat_is_on_lines_whose_file_is_not_here(trace):
    heat, lines = json.loads(documents_of(trace).read("measured")), trace.stages[0].lines
    on_lines = {lines[int(n) - 1].place.number: text for n, (_, text) in heat["lines"].items()}
    assert on_lines == {3: "20 µs", 4: "240 µs", 7: "30 µs", 9: "60 µs"}
    assert [line.text for line in lines if line.place][:2] == ["dot_general", "dot_general"]


def test_a_module_whose_frames_lead_to_no_file_has_no_outline(tmp_path):
    text = "HloModule jit_f, is_scheduled=true ENTRY main { x = f32[8] parameter(0)  ROOT y = f32[8] negate(x) }"
    proto = proto_of(text.replace("(x)", '(x), metadata={op_name="jit(f)/neg" stack_frame_id=3}'))
    trace = explorer.explore(gpu([Run("jit_f", [Op("y", 5)])], {1: proto}).write(tmp_path / "a.xplane.pb"))
    assert trace.stages[0].name == "input" and microseconds(trace.profile().by_line) == {"y": 5}


def test_what_leaves_the_machine_has_the_times_and_neither_the_host_nor_a_path(trace, tmp_path):
    trace.save(tmp_path / "saved.json")
    saved = (tmp_path / "saved.json").read_text()
    assert json.loads(saved)["version"] == 3 and explorer.explore(tmp_path / "saved.json").profile() == trace.profile()
    for text in (report(trace, tmp_path), output(trace)):
        assert "over 3 runs on 2 devices" in text and "240 µs" in text
        assert not any(private in each for private in ("vault-17", "/home/ada") for each in (text, saved))


def test_the_recorded_times_that_a_release_saved_still_open():
    saved = explorer.explore(Path(__file__).parents[1] / "record/released/version-3.json")
    assert microseconds(rows(saved), "total_seconds") == {"dot.2": 400, "fusion.3": 160, "fusion.1": 80}
    assert saved.profile().recorded == "on NVIDIA A100-SXM4-80GB, over 4 runs on 2 devices"
    assert rows(saved)["dot.2"].arithmetic == "tf32" and saved.steps().typical.compute == pytest.approx(80e-6)


def test_the_command_prints_the_table_or_json(path, capsys):
    assert main(["profile", str(path)]) == 0
    assert "recorded on NVIDIA A100" in (text := capsys.readouterr().out) and "1.2 ms" in text
    assert main(["profile", str(path), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["kernels"][0]["total_seconds"] == pytest.approx(1200e-6)


def test_a_real_profile_of_a_cpu_has_its_runs_and_not_this_machines_peak(cpu_profile):  # noqa: F811
    profile = explorer.explore(cpu_profile.folder, module="jit_train_step").profile()
    assert len(profile.seconds) == STEPS and profile.peak is None and not any(row.bound for row in profile.kernels)
    assert {row.launches for row in profile.kernels if row.flops and row.flops > 10**6} == {LAYERS}
    assert profile.by_phase.backward > 0 and any(line.startswith("recorded.py:") for line in profile.by_line)


def test_a_profile_that_is_saved_with_its_source_has_the_code_in_place_of_the_outline(cpu_profile, tmp_path):  # noqa: F811
    trace = explorer.explore(cpu_profile.folder, module="jit_train_step")
    trace.save(tmp_path / "a.json", source=True)
    assert "jax.lax.scan" in explorer.explore(tmp_path / "a.json").stages[0].text
    assert "jax.lax.scan" not in trace.stages[0].text


@pytest.mark.slow
def test_a_run_here_leaves_the_recorded_times_as_they_are(cpu_profile, tmp_path):  # noqa: F811
    trace = explorer.explore(cpu_profile.function, *cpu_profile.arguments, times=cpu_profile.folder)
    recorded, heat = trace.profile(), documents_of(trace).read("measured")
    run = trace.run()
    assert trace.profile() == recorded and documents_of(trace).read("measured") == heat
    summary = trace.summary()
    assert (summary.seconds, summary.verdict) == (recorded.median, None) and run.verdict in summary.notes[-1]
    here = trace.profile(target="cpu")
    assert here.recorded is None and all(row.total_seconds == row.seconds for row in here.kernels)
    trace.save(tmp_path / "both.json")
    again = explorer.explore(tmp_path / "both.json")
    assert again.profile() == recorded
    assert json.loads(documents_of(again).read("run"))["last"]["median"] == here.median


@pytest.mark.parametrize(
    ("model", "target", "cores", "gib", "expected"),
    [
        ("NVIDIA H100 80GB HBM3", "cuda:sm_90", 132, 79.2, "NVIDIA H100 SXM"),
        ("NVIDIA A10G", "cuda:sm_86", 80, 22, None),
        ("NVIDIA L40S", "cuda:sm_89", 142, 44.5, "NVIDIA L40S"),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", "cuda:sm_80", 14, 4.75, None),
        ("NVIDIA H800", "cuda:sm_90", 132, 79.2, None),
        ("", "cuda:sm_80", 108, 39.4, "NVIDIA A100 40GB"),
        ("", "cuda:sm_89", 142, 44.5, None),  # an L40 or an L40S
        ("", "rocm:gfx942", 304, 192, "AMD Instinct MI300X"),
        ("", "rocm:gfx942", 304, 256, "AMD Instinct MI325X"),
        ("TPU v5 Lite", "tpu", None, None, "TPU v5e"),
        ("TPU v5", "tpu", None, None, "TPU v5p"),
        ("TPU v4 Lite", "tpu", None, None, None),
        ("", "tpu", None, None, None),
    ],
)
def test_a_device_is_known_by_its_name_or_else_by_its_size(model, target, cores, gib, expected):
    device = ProfiledDevice("", "", model, target, cores=cores, memory=gib and int(gib * 2**30))
    found = accelerator_of(device)
    assert (found and found.name) == expected and bool(peak_of(device)) == bool(expected)


def test_each_row_of_the_table_is_found_by_one_name_and_has_the_ratios_of_dense_rates():
    assert all(len(named(each.name)) <= 1 for each in ACCELERATORS)
    for each in ACCELERATORS:
        assert each.bf16 in (0, each.f16) or not each.f16
        assert not each.f8 or round(each.f8 / each.bf16, 1) in (1, 2)
        assert not each.tf32 or round(each.bf16 / each.tf32, 1) in (2, 4)
