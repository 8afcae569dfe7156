"""Ranking, merging and thresholds, with rules that are written here, against hand calculations."""

import numpy as np
import pytest

import explorer
from explorer.answers.findings import review
from explorer.answers.findings.claim import CannotCheck, Claim
from explorer.record.measurements import StoredTiming

# Three kernels of 537, 268 and 268 MFLOP, which take 3.58, 1.79 and 1.79 ms at 150 GFLOP/s.
PRODUCTS = """x = f32[512,512] parameter(0)
w = f32[512,1024] parameter(1)
a = dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
b = dot(a, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
c = dot(b, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}"""
SMALL = 2 * 512**3 / 150e9


@pytest.fixture
def judged(monkeypatch):
    def findings(text=PRODUCTS, timing=None, **rules):
        monkeypatch.setattr(review, "RULES", rules)
        trace = explorer.explore(text, target="cpu")
        if timing:
            trace.findings()
            times = {kernel.name: timing[min(kernel.origins & set(timing))] for kernel in trace.kernels}
            trace._exploration.measurements["timing"] = StoredTiming(
                target="cpu", machine="", seconds=[sum(timing.values())], kernels=times, launches={}, sizes={},
                peak=None, method="", notes=[],
            )  # fmt: skip
        return trace.findings()

    return findings


def removing(*names, part=1.0):
    def rule(context):
        for op in (op for op in context.input.ops("dot") if op.name in names):
            yield Claim("model.py:1", f"{op.name} is wasted.", "Remove it.", [op], {op: part})

    return rule


def test_findings_are_ranked_by_their_share_until_times_say_otherwise(judged):
    rules = {"small": removing("a"), "large": removing("c"), "slight": removing("b", part=0.1)}
    large, small = found = judged(**rules)
    assert (large.kind, small.kind) == ("large", "small") and "estimated" in repr(found)
    assert small.saving.seconds == pytest.approx(SMALL, rel=0.01) and small.saving.is_estimated
    assert (large.saving.share, large.saving.bytes) == (pytest.approx(0.5, rel=0.01), None)
    found = judged(timing={"a": 0.7, "b": 0.1, "c": 0.2}, **rules)
    assert [(each.kind, round(each.saving.share, 6)) for each in found] == [("small", 0.7), ("large", 0.2)]


def test_one_cause_is_one_finding_and_one_waste_is_told_once(judged):
    (found,) = judged(some=removing("c"), all=removing("a", "b", "c"), again=removing("a", "b", "c"))
    assert (found.kind, found.count, found.summary, found.evidence[0]) == ("all", 3, "c is wasted.", "c")
    assert found.saving.seconds == pytest.approx(4 * SMALL, rel=0.01)


def test_a_tiny_program_has_nothing_to_save(judged):
    assert (
        repr(judged(PRODUCTS.replace("512", "16").replace("1024", "16"), all=removing("a", "c")))
        == "Nothing stands out."
    )


def test_memory_counts_only_where_the_peak_falls(judged):
    def freeing(name):
        def rule(context):
            (op,) = (op for op in context.input.ops("dot") if op.name == name)
            yield Claim(None, "", "", [op], smaller={buffer: buffer.bytes for buffer in context.buffers(op)})

        return rule

    # With the arguments' 3 MiB, the steps hold a, then a and b, then b and c: 4, 5 and 6 MiB.
    (found,) = judged(early=freeing("a"), late=freeing("c"))
    assert (found.kind, found.saving.bytes, found.saving.share_of) == ("late", 2**20, "memory")


def test_what_was_not_checked_is_said_and_a_bug_is_not_hidden(judged):
    def lacking(context):
        raise CannotCheck("there is no mesh")

    with pytest.warns(RuntimeWarning, match="broken failed: ZeroDivisionError"):
        found = judged(broken=lambda context: 1 / 0, lacking=lacking, sound=removing("c"))
    assert [each.kind for each in found] == ["sound"] and set(found.unchecked) == {"broken", "lacking"}
    assert "a bug in HLO Explorer (ZeroDivisionError): broken" in repr(found)
    words = "Nothing stands out in what could be checked.\nNot checked, because there is no mesh: lacking."
    assert repr(judged(lacking=lacking)) == words


def test_a_module_that_did_not_compile_gets_no_all_clear():
    found = explorer.explore("x = f32[4] parameter(0)\ny = f32[5] parameter(1)\nz = f32[4] add(x, y)").findings()
    assert not found and "did not compile" in repr(found) and "stands out" not in repr(found)
    assert set(found.unchecked) == set(review.RULES)


@pytest.mark.slow
def test_recompiles_have_their_measured_time_and_quote_no_static_value(tmp_path):
    jax = pytest.importorskip("jax")

    def scale(x, rate):
        return x * rate

    step = jax.jit(scale, static_argnums=1)
    with explorer.watch(tmp_path / "run") as run:
        for rate in (0.731, 0.732, 0.733):
            step(np.ones(4, "float32"), rate)
    (found,), rows = explorer.explore(run).findings(), explorer.programs(run)
    assert (found.kind, found.source, found.saving.is_estimated) == ("recompile", rows[1].source, False)
    assert found.saving.compile_seconds == rows[1].compile_seconds + rows[2].compile_seconds
    assert "2 more times" in found.summary and "`rate`" in found.summary and "0.73" not in repr(found)
    assert "as an array" in found.remedy


@pytest.mark.slow
def test_a_check_does_not_hang_on_what_else_a_job_compiled(tmp_path, monkeypatch):
    jax = pytest.importorskip("jax")
    monkeypatch.setattr("explorer.answers.findings.ranking.LEAST_COMPILE_SECONDS", 0)
    monkeypatch.setattr("explorer.answers.findings.ranking.LEAST_SHARE", 0)

    def step(x):
        return x @ x

    def job(name, *sizes):
        with explorer.watch(tmp_path / name) as run:
            jax.jit(lambda x: step(x)).lower(np.ones((4, 4), "float32")).compile()
            for size in sizes:
                jax.jit(step).lower(np.ones((size, size), "float32")).compile()
        return run

    calm, busy = job("calm", 2), job("busy", 3, 5, 6)
    before, after = (explorer.explore(run, module="jit__lambda") for run in (calm, busy))
    assert [each.kind for each in after.findings()] == ["recompile"] and after.assert_no_worse_than(before).passes
    assert "Elsewhere in this job" in repr(after.findings()) and "also compiled `step`." in repr(after.findings())
    own = explorer.explore(busy, module=explorer.programs(busy)[1].module)
    with pytest.raises(AssertionError, match="the new finding recompile"):
        own.assert_no_worse_than(explorer.explore(calm, module="jit_step"), flops=None, bytes=None, peak=None)


@pytest.mark.slow
def test_a_large_captured_array_is_found_and_an_argument_is_not():
    jax = pytest.importorskip("jax")
    weights, x = np.arange(2048 * 1536, dtype="float32").reshape(2048, -1), np.ones((2, 2048), "float32")
    lowered = jax.jit(lambda x: x @ weights).lower(x)
    findings = explorer.explore(lowered).findings()
    if "%arg1" in lowered.as_text():  # newer jax passes what a function captures as an argument
        assert not findings
        return
    (found,) = findings
    assert found.kind == "large-constant" and "f32[2048,1536]" in found.summary and "12.6 MB" in found.summary
    assert found.source.startswith("test_review.py:") and found.saving.share_of == "compile time"
    assert not explorer.explore(lambda x, weights: x @ weights, x, weights).findings()
