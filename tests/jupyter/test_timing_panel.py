import re

import numpy as np
import pytest

import explorer
from explorer.answers.running import simulation
from explorer.answers.running.checking import check
from explorer.answers.running.execution import run_and_time
from explorer.base import units
from explorer.base.options import Options
from explorer.base.targets import CPU, INTERPRETER, parse_targets
from explorer.compiler.compilation import ExplorerCompilation
from explorer.runtime.cuda.discovery import why_no_gpu
from explorer.runtime.runs import Run
from tests.runs import kernel_times
from tests.runtime.cuda.stand_in import run_on_stand_in
from tests.views import documents_of, view_of

DOUBLE = "x = f32[4] parameter(0)\nROOT y = add(x, x)"


def compiled(text, targets=("cpu",), **options):
    return ExplorerCompilation(explorer.load(text), parse_targets(targets), Options(**options))


def run_panel(text, target):
    panel = view_of(explorer.explore(text, target=target)).panel
    panel.run()
    return panel


def test_a_wrong_result_is_not_ticked():
    x = np.ones(4, np.float32)
    assert check(compiled(DOUBLE), Run(CPU, [x], "", x * 2)).agrees is True
    assert check(compiled(DOUBLE), Run(CPU, [x], "", x * 3)).agrees is False


def test_made_up_arguments_differ_between_replicas():
    run = run_and_time(compiled(DOUBLE, replicas=2), INTERPRETER)
    assert run.result.shape == (2, 4) and not np.array_equal(*run.result)


@pytest.mark.parametrize(
    ("text", "target", "outcome"),
    [
        ("c = f32[64] constant({...})\ny = tanh(c)", "cpu", "on made-up data · ✓ agrees"),
        (
            "a = f32[] constant(0)\nb = f32[] constant(1)\ny = f32[8] rng(a, b), distribution=rng_uniform",
            "cpu",
            "not checked",
        ),
        (DOUBLE, "interpreter", "not checked"),
        (DOUBLE, "sim", "Simulated on made-up data · ✓ agrees"),
        ("c = f32[64] constant({...})\ny = tanh(c)", "sim", "Simulated on made-up data · ✓ agrees"),
    ],
)
def test_the_outcome_claims_no_more_than_was_done(text, target, outcome):
    panel = run_panel(text, target)
    assert outcome in panel.outcome and not panel.running


def test_the_simulator_is_never_timed():
    with pytest.raises(explorer.HloError, match="no times"):
        explorer.explore(DOUBLE, target="sim").profile()
    panel = run_panel(DOUBLE, "sim")
    assert not re.search(r"\d (ns|µs|ms|s)\b|measured", panel.outcome + panel.parts.summary.value)
    assert not panel.parts.plot.value and "float32[4]" in panel.parts.result.value


def test_replicas_run_on_the_simulator_though_they_cannot_be_counted():
    panel = view_of(explorer.explore(DOUBLE, target="sim", replicas=2)).panel
    panel.run()
    assert "✓ agrees" in panel.outcome


def test_too_much_work_for_the_simulator_is_refused_and_leaves_its_counters(monkeypatch):
    monkeypatch.setattr(simulation, "_MOST_EXECUTIONS", 3)
    trace = explorer.explore(DOUBLE, target="sim")
    view_of(trace).panel.run()
    assert "Run simulates at most 3" in view_of(trace).panel.outcome
    assert '"counts"' in documents_of(trace).read("simulated")


@pytest.mark.parametrize("target", ["cuda", "cuda:sm_80"])
def test_with_no_gpu_the_panel_says_what_is_missing_and_offers_the_simulator(target):
    if not (missing := why_no_gpu(Options())):
        pytest.skip("there is a GPU")
    panel = run_panel(DOUBLE, target)
    assert panel.outcome == f"Not run: {missing.cause}" and panel.parts.offer.layout.display != "none"
    panel.parts.offer.click()
    assert "✓ agrees" in panel.outcome and panel.parts.offer.layout.display == "none"


def test_each_kernel_is_timed_on_the_cpu_even_beside_a_call_of_python():
    x = np.ones(4096, np.float32)
    timing = kernel_times(explorer.explore("x = f32[4096] parameter(0)\ny = tanh(x)\nz = negate(y)", fusion=False), [x])
    assert timing.launches == {"fusion.1": 1, "fusion.2": 1} and min(timing.seconds.values()) > 0
    through_scipy = "x = c64[8] parameter(0)\ny = negate(x)\nz = c64[8] fft(y), fft_type=FFT, fft_length={8}"
    assert list(kernel_times(explorer.explore(through_scipy), [np.ones(8, np.complex64)]).seconds) == ["fusion.1"]


def test_on_a_gpu_each_kernel_stands_beside_the_cpu_and_apart_from_the_transfers():
    code = """
        import explorer
        from tests.views import view_of
        text = "x = f32[256] parameter(0)\\nc = f32[256] constant({...})\\ny = tanh(x)\\nz = add(y, c)"
        panel = view_of(explorer.explore(text, target="cuda", fusion=False)).panel
        panel.parts.cold.value = True
        panel.run()
        print(panel.outcome, panel.parts.summary.value, panel.parts.kernels.value)
    """
    shown = run_on_stand_in(code)
    rows = [re.findall(r">([^<]*)(?:<span.*?)?</td>", row) for row in re.findall("<tr>(.*?)</tr>", shown)[1:]]
    assert [row[0] for row in rows[2:]] == ["Whole program", "Upload", "Download"]
    for _name, launches, time, bandwidth, share, cpu in rows[:2]:
        assert launches == "1" and time.endswith("s") and bandwidth.endswith(" GB/s")
        assert "%" in share and cpu.endswith("s")
    for words in ("✓ agrees", "cold L2 cache and without transfers", "The peak, "):
        assert words in shown


def test_units():
    assert [units.duration(s) for s in (0.00099996, 0.00123, 1234.0)] == ["1 ms", "1.23 ms", "1230 s"]
    assert [units.flops(0), units.size(4_194_304)] == ["0 FLOP", "4.19 MB"]
    assert [units.bandwidth(rate) for rate in (3.3523e12, 12.34e9, 2e4)] == ["3,352 GB/s", "12.3 GB/s", "0.00002 GB/s"]
