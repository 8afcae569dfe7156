"""Opening a profile, with its HLO and without."""

import json

import pytest

import explorer
from explorer import HloError
from explorer.answers.table import ANSWERS
from explorer.api.trace import exploration_of
from explorer.cli import main
from explorer.sources.readers import profile as reader
from tests.sources.profiled import OPS, STEP, microseconds, proto_of, runs
from tests.views import documents_of
from tests.xla.profiles.built import Op, gpu, tpu
from tests.xla.profiles.recorded import cpu_profile  # noqa: F401

INJECTED = {"fusion.1": 10, "dot.2": 50, "fusion.3": 20}


def notes(trace):
    return " ".join(exploration_of(trace).compilation.record.notes)


@pytest.fixture
def several(tmp_path):
    """Two programs called jit_step, of which 7 took longer in all though 1 takes longer a run, and a short one."""
    all_runs = [
        *runs(count=1),
        *runs([Op("fusion", 30)], 5, id=7, at=2000),
        *runs([Op("add", 1)], 1, "jit_init", 3, 9e3),
    ]
    return gpu(all_runs).write(tmp_path / "a.xplane.pb")


@pytest.fixture
def listed(tmp_path):
    return explorer.explore(tpu(runs()).write(tmp_path / "a.trace.json.gz"))


def test_the_longest_program_opens_and_its_namesakes_are_named(several):
    trace = explorer.explore(several)
    assert microseconds(trace) == {"fusion": 30}
    assert "jit_step(7), which took longest of 3 programs" in notes(trace) and "jit_step(1) with 80 µs" in notes(trace)


@pytest.mark.parametrize(
    ("module", "kernel"),
    [(1, "fusion.1"), ("1", "fusion.1"), ("jit_step(1)", "fusion.1"), ("jit_step", "fusion"), ("init", "add")],
)
def test_a_program_is_chosen_by_id_or_by_name(several, module, kernel):
    assert explorer.explore(several, module=module).kernels[0].name == kernel


@pytest.mark.parametrize(("module", "words"), [(2, "no program 2"), (True, "no program"), ("jit", "fits 3 programs")])
def test_a_choice_that_names_no_one_program_lists_them(several, module, words):
    with pytest.raises(HloError, match=rf"(?s){words}.*jit_step\(7\) +150 µs.*jit_init\(3\)"):
        explorer.explore(several, module=module)


def test_the_chooser_does_not_read_the_file_again(several):
    exploration = exploration_of(explorer.explore(several))
    several.unlink()
    back = exploration.chosen("jit_init(3)").chosen("jit_step(1)")
    assert [kernel.name for kernel in back.compilation.record.kernels] == list(INJECTED)


def test_with_its_hlo_the_whole_program_opens_and_our_compiler_gets_no_times(tmp_path):
    pytest.importorskip("jax")
    path = gpu(runs(), hlo={1: proto_of(STEP)}).write(tmp_path / "a.xplane.pb")
    trace = explorer.explore(path)
    assert repr(trace) == "<trace of jit_step for cuda:sm_80>" and microseconds(trace) == INJECTED
    assert {kernel.name: kernel.flops for kernel in trace.kernels}["dot.2"] == 2 * 8**3
    assert trace.memory().peak >= 2 * 256
    with pytest.raises(HloError, match="a profile holds no program"):
        trace.run()
    for ours in (exploration_of(trace).switched(), exploration_of(explorer.explore(path, compiler="explorer"))):
        assert ours.recorded is None and not ours.measurements


def test_hlo_that_cannot_be_read_leaves_the_kernels(tmp_path, monkeypatch):
    def without_jax(*_):
        raise HloError("reading a proto needs jax")

    monkeypatch.setattr(reader, "dump_of_proto", without_jax)
    trace = explorer.explore(gpu(runs(), hlo={1: b"\n\x03\n\x01f"}).write(tmp_path / "a.xplane.pb"))
    assert microseconds(trace) == INJECTED and "cannot be read: reading a proto needs jax" in notes(trace)


def test_without_hlo_kernels_lines_and_scopes_are_listed(listed):
    assert [(k.name, k.launches, k.flops, k.bytes) for k in listed.kernels] == [(x, 1, None, None) for x in INJECTED]
    assert not listed.stages and not listed.module.instructions and listed.module.name == "jit_step"
    profile = listed.profile()
    assert {scope: round(row.seconds * 1e6) for scope, row in profile.by_scope.items()} == {
        "dense": 50,
        "out": 20,
        "act": 10,
    }
    assert list(profile.by_line) == ["model.py:5", "model.py:6", "model.py:4"]
    summary = listed.summary()
    assert (summary.kernels, summary.flops, summary.peak) == (3, None, None)
    assert "does not hold the HLO" in summary.unknown["flops"] and "does not hold the HLO" in summary.unknown["peak"]


def test_without_hlo_costs_are_those_that_the_events_tell(tmp_path):
    ops = [
        Op("negate.1", 5),
        Op("fusion", 5, stats={"flops": 700, "bytes_accessed": 64}),
        Op("while", 9, inside=[OPS[0]._replace(duration=2)] * 3),
    ]
    trace = explorer.explore(tpu(runs(ops)).write(tmp_path / "a.xplane.pb"))
    found = {k.name: (k.flops, k.bytes, k.launches, k.listed.shape) for k in trace.kernels}
    assert found == {
        "negate.1": (8, 2 * 4 * 128, 1, "f32[8]"),
        "fusion": (700, 64, 1, "f32[8]"),
        "fusion.1": (None, None, 3, "f32[8]"),
    }
    assert "XLA estimated" in trace.kernels[1].note


def test_the_kernels_of_a_cuda_graph_are_listed_one_by_one(tmp_path):
    ops = [Op("command_buffer", 5, kernel="loop_add_fusion"), Op("command_buffer", 7, kernel="gemm<float>")]
    trace = explorer.explore(gpu(runs(ops)).write(tmp_path / "a.xplane.pb"))
    assert microseconds(trace) == {"loop_add_fusion": 5, "gemm<float>": 7}


def test_without_hlo_every_other_answer_says_what_is_lacking(listed, tmp_path):
    listed.save(tmp_path / "saved.json")
    reopened = explorer.explore(tmp_path / "saved.json")
    assert reopened.profile() == listed.profile() and reopened.kernels[1].listed == listed.kernels[1].listed
    for trace in (listed, reopened):
        answered = {"summary", "findings", "profile", "steps", "collectives"}
        calls = [getattr(trace, name) for name in ANSWERS.keys() - answered]
        calls += [trace.what_if, lambda trace=trace: explorer.compile(trace.module), exploration_of(trace).switched]
        for call in calls:
            with pytest.raises(HloError, match=r"(?s)does not hold the HLO of jit_step.*times="):
                call()
    for path in (tmp_path / "saved.json", tmp_path / "a.trace.json.gz"):
        with pytest.raises(HloError, match="does not hold the HLO"):
            explorer.explore(path, compiler="explorer")


def test_without_hlo_the_view_opens_on_time_and_has_no_stage(listed):
    documents = documents_of(listed)
    overview = json.loads(documents.read("overview"))
    assert (overview["tab"], overview["stages"]) == ("Time", []) and "times=" in overview["lacksHlo"]
    assert [entry["lines"] for entry in overview["lineages"]] == [["model.py:4"], ["model.py:5"], ["model.py:6"]]
    assert all(documents.read(key) for key in documents.stored_answers())
    with pytest.raises(HloError, match="does not hold the HLO"):
        documents.read("ask/memory/{}")
    assert "There is no graph" in str(listed._repr_mimebundle_())


def test_a_trace_is_not_saved_over_its_profile(tmp_path):
    path = gpu(runs()).write(tmp_path / "a.trace.json")
    before = path.read_bytes()
    with pytest.raises(HloError, match=r"a\.trace\.json"):
        explorer.explore(path).save(path)
    assert path.read_bytes() == before


def test_commands_take_a_profile(several, capsys):
    assert main(["profile", str(several), "--module", "1", "--json"]) == 0
    assert [row["name"] for row in json.loads(capsys.readouterr().out)["kernels"]] == ["dot.2", "fusion.3", "fusion.1"]
    assert main(["show", str(several), "--list"]) == 0 and "fusion" in capsys.readouterr().out
    for command in ("show", "memory", "run"):
        assert main([command, str(several)]) == 2 and "does not hold the HLO" in capsys.readouterr().err


def test_both_files_of_a_real_profile_list_the_same_kernels(cpu_profile):  # noqa: F811
    whole, events = explorer.explore(cpu_profile.folder), explorer.explore(cpu_profile.json)
    assert whole.module.name == events.module.name == "jit_train_step" and whole.stages and not events.stages
    assert all(map(documents_of(events).read, documents_of(events).stored_answers()))
    counted = {k.name: k.launches for k in whole.kernels if "compare" not in k.name}  # a scan's test never runs
    assert counted == {k.name: k.launches for k in events.kernels}
