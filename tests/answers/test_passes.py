import re
from types import SimpleNamespace

import pytest

import explorer
from explorer import HloError
from explorer.record.changes.diff import diff
from explorer.record.record import PassRun
from explorer.record.stage import Stage
from explorer.xla.passes import pass_times, xla_passes
from tests.xla.test_dump import FIRST, LAST, MIDDLE

PROGRAM = """
x = f32[64,256] parameter(0)
there = f32[256,64] transpose(x), dimensions={1,0}
back = f32[64,256] transpose(there), dimensions={1,0}
dead = negate(x)
once = tanh(back)
twice = tanh(x)
ROOT y = add(once, twice)
"""


@pytest.fixture(scope="module")
def trace():
    return explorer.explore(PROGRAM, target="cpu", llvm_level=2)


@pytest.fixture(scope="module")
def kernel(trace):
    return trace.kernels[0].name


def story(trace, name):
    return [tuple(entry.values()) for entry in trace.history(name)]


def changed(text):
    return [line[0] + line[1:].strip() for line in text.splitlines() if line[0] in "+-"]


def test_the_timeline_hides_unchanged_passes_and_counts_instructions(trace):
    sizes = [(each["name"], each["instructions"], each["growth"]) for each in trace.passes()]
    assert sizes[:3] == [("dead-code", 6, -1), ("simplify", 4, -2), ("cse", 3, -1)]
    idle = [each for each in trace.passes(unchanged=True) if not each["stage"]]
    assert idle
    assert all(each["growth"] == 0 and each["seconds"] > 0 for each in idle)


def test_a_diff_has_only_what_the_pass_changed(trace):
    assert changed(trace.diff("dead-code")) == ["-dead = f32[64,256] negate(x)"]


def test_history_names_the_pass_and_the_rule(trace, kernel):
    assert story(trace, "%dead") == [("dead-code", "unused", "removed", ["dead"], [])]
    assert story(trace, "back")[0][:3] == ("simplify", "merge_transposes", "replaced")
    assert story(trace, "back")[-1][3:] == (["back"], ["x"])
    assert story(trace, "twice") == [
        ("cse", "cse", "replaced", ["twice"], ["once"]),
        ("fusion", "", "fused", ["once"], [kernel]),
    ]


def test_history_tells_which_rule_folded_an_op():
    text = "x = f32[4,8] parameter(0)\nc = f32[] constant(2)\nd = multiply(c, c)\nROOT y = tuple(x, d)"
    entry = explorer.explore(text, target="cpu").history("d")[0]
    assert (entry["stage"], entry["action"], entry["old"]) == ("fold", "replaced", ["d"])
    assert entry["rule"]


def test_llvms_passes_lead_from_the_emitted_ir_to_the_optimised_and_on_to_machine_code(trace, kernel):
    found = trace._record.llvm_passes["cpu"](kernel)
    stages = {stage.name: [line for line in stage.lines if line.kernel == kernel] for stage in trace.stages}
    back_end = next(run for run in found.runs if "Pre-ISel" in run.name)
    for version, name in [(0, "llvm"), (back_end.before, "llvm-optimised")]:
        rows = diff(found.text(version), stages[name], "llvm")
        assert len(rows) > 20
        assert {row.mark for row in rows} == {"same"}
    assert {"once", "y"} <= {o for line in found.text(-1) if line.lineage for o in line.lineage.origins}
    steps = trace.passes(kernel, unchanged=True)
    assert {"InstCombinePass", "Loop Strength Reduction", "Greedy Register Allocator"} <= {s["name"] for s in steps}
    assert all(step["seconds"] is not None for step in steps)
    assert trace._exploration.measurements["llvm_passes"] == [["cpu", kernel]]


def test_an_llvm_diff_agrees_with_its_growth(trace, kernel):
    step = next(step for step in trace.passes(kernel) if step["growth"])
    lines = [
        line for line in trace.diff(step["stage"], kernel).splitlines() if re.match("[+-]  (?!succ|liveins)", line)
    ]
    assert sum(1 if line[0] == "+" else -1 for line in lines) == step["growth"]


def test_remarks_name_their_pass_and_op(trace):
    remark = next(each for each in trace.remarks() if each["pass"] == "LoopVectorizePass")
    assert "vectorized" in remark["message"]
    assert set(remark["origins"]) <= {"x", "once", "twice", "y", "back", "there"}
    assert remark["origins"]


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda t: t.history("tanh"), "no stage has an instruction named tanh"),
        (lambda t: t.diff("input"), "There are: dead-code"),
        (lambda t: t.passes("fusion.9"), "no kernel named fusion.9"),
        (lambda t: t.remarks(target="cuda"), "no LLVM IR for cuda"),
        (lambda t: t.diff("Licm", t.kernels[0].name), "no pass named Licm changed"),
    ],
)
def test_a_wrong_name_is_refused_with_the_right_ones(trace, ask, message):
    with pytest.raises(HloError, match=message):
        ask(trace)


def test_a_saved_trace_gives_the_same_answers(trace, kernel, tmp_path):
    trace.save(tmp_path / "trace.json")
    saved = explorer.explore(tmp_path / "trace.json")
    for ask in (lambda t: t.passes(), lambda t: t.passes(kernel), lambda t: t.history("twice"), lambda t: t.remarks()):
        assert ask(saved) == ask(trace)


def test_a_dump_has_a_timeline_and_a_history(tmp_path):
    doubled = FIRST.replace("  ROOT", "  abs.30 = f32[8,16]{1,0} abs(x.1)\n  ROOT")
    files = {
        "before_optimizations": doubled,
        "0001.simplify.after_rename.before_dce": MIDDLE.replace("  ROOT", "  abs.30 = f32[8,16]{1,0} abs(x.1)\n  ROOT"),
        "0002.simplify.after_dce.before_pipeline-end": MIDDLE,
        "cpu_after_optimizations": LAST,
    }
    for name, text in files.items():
        (tmp_path / f"module_0001.jit_f.{name}.txt").write_text(text)
    trace = explorer.explore(tmp_path)
    steps = [(each["name"], each["seconds"], each["growth"]) for each in trace.passes()]
    assert steps[:2] == [("rename", None, 0), ("dce", None, -1)]
    assert changed(trace.diff("rename")) == []
    assert story(trace, "abs.30") == [("dce", "", "removed", ["abs.30"], [])]
    assert [entry[2] for entry in story(trace, "neg.4")] == ["fused"]
    with pytest.raises(HloError, match="XLA does not show LLVM's single passes"):
        trace.remarks()


def test_xlas_profile_gives_every_pass_but_no_pipeline():
    spans = [
        ("outer (m)", 0, 100), ("RunInvariantCheckers", 0, 1), ("cse", 1, 4), ("cse", 5, 10),
        ("RunInvariantCheckers", 12, 2), ("Listener::Record", 15, 1), ("inner", 20, 30), ("inner (m)", 21, 28),
        ("dce", 22, 3), ("RunInvariantCheckers", 49, 1), ("Codegen", 100, 5),
    ]  # fmt: skip
    events = [SimpleNamespace(name=n, start_ns=s, duration_ns=d, end_ns=s + d) for n, s, d in spans]
    profile = SimpleNamespace(planes=[SimpleNamespace(lines=[SimpleNamespace(events=events)])])
    assert pass_times(profile) == [("cse", 4e-9, False), ("cse", 7e-9, True), ("dce", 3e-9, False)]


def test_a_stage_that_either_of_two_runs_may_have_made_gets_no_time():
    stages = [Stage(name, "hlo", None, list) for name in ("input", "cse", "dce", "fusion")]
    times = [("inline", 1.0, False), ("cse", 2.0, True), ("dce", 3.0, True), ("dce", 4.0, True)]
    assert [run for run in xla_passes(stages, times) if run.stage] == [
        PassRun("cse", "cse", 2.0),
        PassRun("dce", "dce", None),
        PassRun("finish", "fusion", None),
    ]
