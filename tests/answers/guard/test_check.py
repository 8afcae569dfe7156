import math
import re
import runpy

import numpy as np
import pytest

import explorer
from explorer import HloError
from explorer.answers.findings.claim import Claim
from explorer.answers.findings.rules import RULES
from tests.answers.guard.programs import DOT, EXP, PRODUCT, SORT, TANH, chain, loop, trace
from tests.xla.profiles.built import Op, Run, gpu

pytestmark = pytest.mark.filterwarnings("error:.*no worse than before")
NO_FIGURES = dict.fromkeys(["kernels", "flops", "bytes", "peak", "communication"])


@pytest.fixture(params=["trace", "baseline"])
def old(request, tmp_path):
    """A program in each form that a check takes."""

    def old(made, **keywords):
        made = trace(made) if isinstance(made, str) else made
        if request.param == "trace":
            return made
        made.save_baseline(tmp_path / "old.json", **keywords)
        return tmp_path / "old.json"

    return old


@pytest.fixture
def sorts_are_found(monkeypatch):
    def every_sort(context):
        return [
            Claim(source=context.line(op), summary="A sort.", remedy="No.", evidence=[op], compile_seconds=9)
            for op in context.input.ops("sort")
        ]

    for kind in list(RULES):
        monkeypatch.delitem(RULES, kind)
    monkeypatch.setitem(RULES, "sort", every_sort)


def failure(new, old, **limits):
    with pytest.raises(AssertionError) as caught:
        (trace(new) if isinstance(new, str) else new).assert_no_worse_than(old, **limits)
    return str(caught.value)


def rows(text):
    return [line.split() for line in text.splitlines()]


def test_a_program_that_moved_or_shrank_passes_with_the_figures_of_its_summary(old):
    before, moved = old(chain(DOT, TANH, DOT)), trace(chain(DOT, TANH, DOT, first_line=50, folder="/ci/checkout"))
    found = moved.assert_no_worse_than(before, **dict.fromkeys(NO_FIGURES, 0))
    assert found.passes and not found.caveats
    assert {row.figure: row.new for row in found.figures} == {key: moved.summary()[key] for key in NO_FIGURES}
    assert all(row.old == row.new for row in found.figures)
    assert trace(chain(DOT, TANH)).assert_no_worse_than(before).passes


def test_the_line_that_grew_is_named_though_all_lines_moved(old):
    said = failure(chain(DOT, TANH, DOT, EXP, DOT, first_line=12, folder="/ci"), old(chain(DOT, TANH, DOT, EXP)))
    assert re.search(r"flops \+49.9%[^;]* \(model.py:16\)", said.splitlines()[0])
    assert [row for row in rows(said) if row[0] == "flops" and ":" in row[1]] == [
        ["flops", "model.py:16", "0", "FLOP", f"{PRODUCT / 1e6:.1f}", "MFLOP", "dot"]
    ]


def test_a_rewritten_line_has_what_stood_in_its_place(old):
    said = failure(chain(EXP, DOT, TANH, first_line=30), old(chain(EXP, "negate({0})", TANH)))
    assert ["flops", "model.py:31", "65.5", "kFLOP", "33.6", "MFLOP", "dot"] in rows(said)


def test_a_margin_is_a_share_that_may_be_reached(old):
    before, new, limits = old(chain(DOT, DOT)), trace(chain(DOT, DOT, DOT)), NO_FIGURES
    assert new.assert_no_worse_than(before, **limits | {"flops": 0.5}).passes
    assert new.assert_no_worse_than(before, **limits | {"flops": math.inf}).figures[1].outcome == "not checked"
    assert "flops +50%" in failure(new, before, **limits | {"flops": 0.49})


@pytest.mark.parametrize("margin", [-0.1, math.nan, "5%", True, [0.1]])
def test_a_bad_margin_is_refused(margin):
    with pytest.raises(HloError, match="the margin for peak must be"):
        trace(chain(TANH)).assert_no_worse_than("no such file.json", peak=margin)


def test_growth_from_zero_fails_whatever_the_margin(old):
    summed = "all-reduce({0}), replica_groups={{{{0,1}}}}, to_apply=sum"
    adder = "step, replica_count=2\nsum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = add(a, b) }"
    texts = (chain(TANH, op).replace("step", adder).replace("=11", '=11 op_name="psum"') for op in (EXP, summed))
    before, new = (trace(text, replicas=2) for text in texts)
    said = failure(new, old(before), **NO_FIGURES | {"communication": 100})
    assert "communication from 0 (model.py:11)" in said
    assert re.search(r"communication +model.py:11 +0 B +262 kB", said)  # 2 * (n - 1) / n of it


def test_a_figure_that_became_unknown_fails_and_one_that_was_is_told(old):
    said = failure(loop(None, TANH), old(loop(4, TANH)))
    assert "flops became unknown" in said and "Unknown (flops, bytes): " in said
    with pytest.warns(UserWarning, match=r"Not compared \(flops, bytes\)"):
        trace(loop(4, TANH)).assert_no_worse_than(old(loop(None, TANH)))


def test_one_step_of_a_loop_of_unknown_length_is_still_guarded(old):
    said = failure(loop(None, DOT, DOT), old(loop(None, DOT)))
    assert "Compared in part (flops, bytes)" in said
    assert ["flops,", "in", "part", "524", "kFLOP", "1.05", "MFLOP", "+100%", "2%", "GREW"] in rows(said)


def test_a_module_that_does_not_compile_is_refused_on_either_side(tmp_path):
    sound, broken = trace(chain(TANH)), trace(chain("add({0})"))
    with pytest.raises(HloError, match=r"^line 4: step does not compile"):
        broken.assert_no_worse_than(sound)
    with pytest.raises(HloError, match="for the old program, step does not compile"):
        sound.assert_no_worse_than(broken)
    with pytest.raises(HloError, match="does not compile"):
        broken.save_baseline(tmp_path / "never.json")
    assert not list(tmp_path.iterdir())


def test_another_setting_is_said_whether_it_passes_or_not(old):
    before = old(trace(chain(TANH), fast_math=True))
    with pytest.warns(UserWarning) as heard:
        trace(chain(TANH, size=8), target="cuda:sm_80").assert_no_worse_than(before)
    assert [each.filename for each in heard] == [__file__]
    assert str(heard[0].message).split(". ")[1:] == [
        "The target was cpu, and is now cuda:sm_80",
        "The options were fast_math=True, and are now none",
        "The arguments were f32[256,256], and are now f32[8,8].",
    ]
    assert "The arguments were f32[256,256], and are now f32[512,512]." in failure(chain(TANH, size=512), before)


def test_a_finding_is_new_only_on_a_line_that_did_not_have_it(old, sorts_are_found):
    before = old(chain(SORT, TANH, DOT))
    assert trace(chain(EXP, SORT, TANH, DOT, first_line=70)).assert_no_worse_than(before, **NO_FIGURES).passes
    twice = trace(chain(SORT, TANH, DOT, SORT, first_line=7))
    said = failure(twice, before, **NO_FIGURES)
    assert said.startswith("step is worse than before: the new finding sort (model.py:10).") and "A sort." in said
    for allow in ("all", "sort", ["sort"]):
        assert twice.assert_no_worse_than(before, allow=allow, **NO_FIGURES).passes
    with pytest.raises(HloError, match="Did you mean sort"):
        twice.assert_no_worse_than(before, allow=["sorts"])


def test_an_old_waste_that_a_cheaper_program_uncovers_is_not_new(old, monkeypatch, sorts_are_found):
    every_sort = RULES["sort"]
    monkeypatch.setitem(RULES, "sort", lambda context: [] if context.input.ops("dot") else every_sort(context))
    before = old(chain(SORT, DOT))
    assert not trace(chain(SORT, DOT)).findings() and trace(chain(SORT)).findings()
    assert trace(chain(SORT)).assert_no_worse_than(before).passes
    assert "the new finding sort" in failure(chain(SORT, size=512), before, **NO_FIGURES)
    assert "the new finding sort" in failure(chain(SORT), old(chain(TANH, DOT, DOT, DOT)), **NO_FIGURES)


def test_a_kind_that_the_old_program_was_not_searched_for_is_told_and_is_not_new(
    tmp_path, monkeypatch, sorts_are_found
):
    monkeypatch.setitem(RULES, "renamed", RULES["sort"])
    with monkeypatch.context() as earlier_release:
        earlier_release.delitem(RULES, "renamed")
        trace(chain(SORT)).save_baseline(tmp_path / "old.json")
    with pytest.warns(UserWarning, match=r"Not compared \(renamed\)"):
        trace(chain(SORT)).assert_no_worse_than(tmp_path / "old.json")


def test_times_count_only_if_asked_for_and_beyond_their_noise(old, tmp_path):
    def recorded(name, *times):
        runs = [Run("jit_f", [Op("fusion", 50), Op("dot", each)], at=1000 * k) for k, each in enumerate(times)]
        gpu(runs).write(path := tmp_path / f"{name}.xplane.pb")
        return explorer.explore(path)

    before = old(recorded("old", 100, 101, 102, 103, 104), time=True)
    slower, unsteady = recorded("slow", 200, 201, 202, 203, 204), recorded("unsteady", 80, 90, 150, 160, 170)
    with pytest.warns(UserWarning, match="does not hold the HLO"):
        assert "time" not in [row.figure for row in slower.assert_no_worse_than(before).figures]
        assert slower.assert_no_worse_than(before, time=0.7).figures[-1].outcome == "passes"
        assert unsteady.assert_no_worse_than(before, time=0.1).figures[-1].outcome == "within noise"
    assert "time +65.8% (dot)" in failure(slower, before, time=0.1)


def test_times_that_are_asked_for_must_be_there(tmp_path):
    (new := trace(chain(TANH, size=8))).save_baseline(tmp_path / "old.json")
    new.save(tmp_path / "trace.json")
    with pytest.raises(HloError, match="the baseline has no times"):
        new.assert_no_worse_than(tmp_path / "old.json", time=0.1)
    with pytest.raises(HloError, match="for the old program, a saved trace holds no program"):
        new.assert_no_worse_than(tmp_path / "trace.json", time=0.1)


def test_a_function_is_followed_through_edits_and_checkouts(tmp_path):
    """The three layers cost the same, so only their text tells which one is new."""
    pytest.importorskip("jax")

    def explored(folder, *lines):
        (tmp_path / folder).mkdir()
        (path := tmp_path / folder / "model.py").write_text("\n".join([*lines, "    return x"]))
        return explorer.explore(runpy.run_path(str(path))["step"], *[np.ones((64, 64), "float32")] * 4)

    head, (first, second, third) = "def step(x, a, b, c):", (f"    x = x @ {w}" for w in "abc")
    explored("home", head, first, third).save_baseline(saved := tmp_path / "a.json")
    explored("moved", "# A comment", "", head, first, "", third).save_baseline(tmp_path / "b.json")
    assert saved.read_bytes() == (tmp_path / "b.json").read_bytes()
    assert "x @" not in saved.read_text() and tmp_path.name not in saved.read_text()
    saved.write_text(saved.read_text().replace('"jax version": "', '"jax version": "0.1+'))
    said = failure(explored("grown", "", head, first, second, third), saved)
    assert "flops +50%" in said.splitlines()[0] and "The jax version was 0.1+" in said
    assert [row[1] for row in rows(said) if row[0] == "flops" and ":" in row[1]] == ["model.py:4"]
