"""Six kinds of waste are found on their line, and not in the mended program or in one that only looks like it."""

import inspect

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import explorer
from tests.answers.findings.wastes import BF16, SOUND, WASTES, floats, mlp

pytestmark = pytest.mark.filterwarnings("error::explorer.answers.findings.review.RuleFailed")

COMPILERS = ["explorer", pytest.param("xla", marks=pytest.mark.slow)]


def of_kind(kind, trace):
    return [finding for finding in trace.findings() if finding.kind == kind]


def temporaries(trace):
    return [buffer for buffer in trace.memory().buffers if buffer.role == "temporary"]


def marked_line(make):
    lines, first = inspect.getsourcelines(make)
    return next(f"wastes.py:{first + n}" for n, line in enumerate(lines) if line.endswith("# here\n"))


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("name", WASTES)
def test_a_waste_is_found_on_its_line_until_it_is_mended(name, compiler):
    kind, make = WASTES[name]
    with jax.enable_x64(name.endswith("x64")):
        wasteful, mended, *arguments = make()
        before, after = (explorer.explore(each, *arguments, compiler=compiler) for each in (wasteful, mended))
    found = of_kind(kind, before)
    # Some compilers fuse some of these arrays away.
    is_there = kind != "large-temporary" or any(each.bytes > 4e6 for each in temporaries(before))
    assert [finding.source for finding in found] == [marked_line(make)] * is_there
    assert of_kind(kind, after) == []
    for saving in (finding.saving for finding in found if finding.saving.bytes):
        assert before.memory().peak - after.memory().peak >= saving.bytes / 2


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("name", SOUND)
def test_a_look_alike_is_not_found(name, compiler):
    kind, make = SOUND[name]
    assert of_kind(kind, explorer.explore(*make(), compiler=compiler)) == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ["numpy_scalar", "diagonal_matrix", "trace_of_a_product"])
def test_the_text_of_xlas_last_module_is_enough(name):
    kind, make = WASTES[name]
    wasteful, _, *arguments = make()
    [finding] = of_kind(kind, explorer.explore(jax.jit(wasteful).lower(*arguments).compile().as_text()))
    assert finding.source == marked_line(make)


def test_the_widening_of_xla_for_a_cpu_is_not_the_users():
    def model(x, w, scale):
        return mlp((x * scale).astype(x.dtype), w)

    lowered = jax.jit(model).lower(floats(512, 512, dtype=BF16), floats(512, 512, dtype=BF16), floats(512))
    assert of_kind("promotion", explorer.explore(lowered.compile().as_text())) == []


def test_promotion_names_the_argument_and_claims_no_time_on_a_cpu():
    arguments = floats(512, 512, dtype=BF16), floats(512, 512, dtype=BF16), floats(512)
    trace = explorer.explore(lambda x, w, gain: mlp(x * gain, w), *arguments, compiler="explorer")
    [finding] = of_kind("promotion", trace)
    assert finding.summary.startswith("The f32 argument `gain` widens a value from bf16")
    assert (finding.saving.seconds, finding.saving.bytes) == (None, None)


@pytest.mark.parametrize(("decay", "remedy"), [(0.9, "`lax.scan`"), (None, "`jax.vmap`")])
def test_vmap_is_the_remedy_only_if_no_op_needs_an_earlier_step(decay, remedy):
    def advantages(rewards):
        found = [rewards[0]]
        for reward in rewards:
            delta = jnp.tanh(reward) * reward
            found.append(delta + decay * found[-1] if decay else delta)
        return found

    [finding] = of_kind("unrolled", explorer.explore(advantages, floats(32, 4), compiler="explorer"))
    assert remedy in finding.remedy


@pytest.mark.slow
@pytest.mark.parametrize(
    ("function", "remedy"),
    [(lambda x: ((x[:, None] - x[None]) ** 2).sum(-1), "Expand the square"), (lambda x: (x @ x.T).sum(1), "Sum a")],
)
def test_needless_arithmetic_is_told_even_where_it_is_fused(function, remedy):
    [finding] = of_kind("large-temporary", explorer.explore(function, floats(2048, 32)))
    assert finding.remedy.startswith(remedy) and finding.saving.seconds


@pytest.mark.parametrize(
    ("name", "helps"), [("switch_between_experts", True), ("switch_between_library_functions", False)]
)
def test_a_loop_over_the_examples_is_no_remedy_for_elementwise_branches(name, helps):
    wasteful, _, *arguments = WASTES[name][1]()
    (finding,) = of_kind("both-branches", explorer.explore(wasteful, *arguments, compiler="explorer", target="cpu"))
    assert ("`lax.map`" in finding.remedy) == helps


def test_a_switch_is_found_in_a_text_with_no_names():
    kind, make = WASTES["switch_between_library_functions"]
    wasteful, _, *arguments = make()
    assert of_kind(kind, explorer.explore(jax.jit(wasteful).lower(*arguments).as_text(), compiler="explorer"))


def test_a_text_with_no_stacks_shows_its_repeats():
    def steps(x, w):
        for _ in range(50):
            x = jnp.tanh(x @ w)
        return x

    text = jax.jit(steps).lower(np.ones((4, 8), "float32"), np.ones((8, 8), "float32")).as_text()
    [finding] = of_kind("unrolled", explorer.explore(text, compiler="explorer"))
    assert finding.source is None and "about 49 times" in finding.summary  # the first step reads an argument
