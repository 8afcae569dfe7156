import tracemalloc

import numpy as np
import pytest

import explorer
from explorer.answers.values import walk
from explorer.answers.values.errors import find_errors
from explorer.answers.values.statistics import heat_map, statistics
from tests.answers.values.modules import MASKED, interpreted, loop, masked_arguments

DOUBLING = loop("f32[2]", "parameter(0)", "next = add(x, x)", 5)


def test_a_value_is_the_same_inside_a_fusion():
    trace = explorer.explore(MASKED, *masked_arguments(), target="cpu")
    plain, fused = trace.value("top"), trace.value("%top", stage="fusion")
    assert plain["array"].tolist() == fused["array"].tolist() == [0, 5, -np.inf, 15]
    assert (plain["where"], fused["where"], plain["made_up"]) == ("", "fusion.1", "")
    assert trace.value("fusion.1")["stage"] == "fusion"


def test_a_kernel_of_xla_with_an_array_that_the_function_closes_over():
    jnp = pytest.importorskip("jax.numpy")
    weights, x = np.arange(4096, dtype=np.float32), np.ones(4096, np.float32)
    trace = explorer.explore(lambda x: jnp.abs(x - weights), x)
    np.testing.assert_array_equal(trace.value(trace.kernels[-1].name, stage="fusion")["array"], abs(x - weights))


def test_each_iteration_has_its_value():
    trace = interpreted(DOUBLING, np.float32([1, 3]))
    second, last = trace.value("next", iteration=1), trace.value("next", iteration=-1)
    assert (second["array"].tolist(), second["where"], second["iterations"]) == ([4, 12], "iteration 1 of loop", 5)
    assert (last["array"].tolist(), last["iteration"]) == ([32, 96], 4)
    assert trace.value("next", [1, 0])["array"].tolist() == [2, 0]
    assert [each["shape"] for each in trace.value("loop")["statistics"]] == ["s32[]", "f32[2]"]


def test_made_up_values_say_so_and_repeat():
    trace = interpreted("x = f32[?] parameter(0)\nk = f32[2] constant({...})\ny = tuple(x, k)")
    found = trace.value("y")
    assert found["made_up"] == "x, the constants that the text leaves out"
    np.testing.assert_equal(found["array"], explorer.compile(trace.module)(found["array"][0], made_up_constants=True))


def test_an_op_that_cannot_run_spoils_only_what_follows_it():
    trace = interpreted('x = f32[] parameter(0)\nz = f32[] custom-call(x), custom_call_target="f"\ny = negate(x)', 2.0)
    assert trace.value("y")["array"] == -2
    with pytest.raises(explorer.HloError, match="no function was given"):
        trace.value("z")


@pytest.mark.parametrize(
    ("text", "name", "keywords", "message"),
    [
        (MASKED, "shiftd", {}, "Did you mean shifted"),
        (MASKED, "c", {}, "top applies it to single elements"),
        (MASKED, "top", {"stage": "fuson"}, "no HLO stage"),
        (DOUBLING, "next", {"iteration": 5}, "runs 5 times"),
        (loop("f32[]", "constant(0)", "next = negate(x)", 0), "next", {}, "never runs"),
        ("x = f32[1000000,1000000] parameter(0)", "x", {}, "needs .* of memory"),
    ],
)
def test_refusals(text, name, keywords, message):
    with pytest.raises(explorer.HloError, match=message):
        interpreted(text).value(name, **keywords)


@pytest.mark.parametrize("examine", [lambda t: t.value("v100"), lambda t: t.first_nan(), lambda t: t.errors()])
def test_intermediates_are_not_held(examine):
    x = np.ones(50_000, np.float32)
    trace = interpreted("v0 = f32[50000] parameter(0)\n" + "\n".join(f"v{k + 1} = sine(v{k})" for k in range(100)), x)
    tracemalloc.start()
    examine(trace)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30 * x.nbytes


def test_statistics_are_of_the_finite_elements():
    found = statistics(np.array([np.nan, -np.inf, 0, 1.5e308, -1.5e308]))
    assert [found[key] for key in ("nans", "infs", "zeros", "mean", "max")] == [1, 1, 1, 0, 1.5e308]
    assert np.isfinite(found["std"])
    assert sum(found["histogram"]["counts"]) == 3
    assert statistics(np.int8([1, 3, 3]))["histogram"] == {"from": [1, 2, 3], "counts": [1, 0, 2]}
    assert statistics(np.zeros(0))["min"] is None


def test_a_heat_map_of_a_large_array_loses_no_nan():
    array = np.ones((2, 500, 700), np.float32)
    array[1, 333, 444] = np.nan
    for axes, zoomed, place in [(None, False, [333, 444]), ([2, 1], False, [444, 333]), (None, True, [333, 444])]:
        cells = [cell for row in heat_map(array, axes, [1, 330, 440], zoomed)["cells"] for cell in row]
        assert [[cell.row, cell.column] for cell in cells if cell.element == "nan"] == [place]


def test_a_long_run_tells_its_progress(monkeypatch):
    monkeypatch.setattr(walk, "_SECONDS_BETWEEN_REPORTS", -1)
    told = []
    find_errors(interpreted(DOUBLING)._exploration, (), lambda *report: told.append(report))
    assert ("Running beside f64: iteration 4 of loop", 0.5) in told
