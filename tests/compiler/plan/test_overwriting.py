import numpy as np
import pytest

import explorer
from explorer.base.options import Options
from explorer.base.targets import Target
from explorer.compiler.compilation import ExplorerCompilation
from tests.programs import loop, module

PRODUCT = (
    "x = f32[259,8] parameter(0)",
    "p = dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}",
    "zero = f32[] constant(0)",
)
CENTRED = "s = reduce(p, zero), dimensions={1}, to_apply=add_f32", "b = f32[259,259] broadcast(s), dimensions={0}"


def overwritten(text, shape, target="cpu", **options):
    """Having checked the results, which are exact."""
    x = np.random.default_rng(0).integers(-2, 3, shape).astype(np.float32)
    np.testing.assert_equal(explorer.compile(text, target, **options)(x), explorer.compile(text, "interpreter")(x))
    plan = (
        ExplorerCompilation(explorer.load(text), [Target.parse(target)], Options(**options))
        .codegen(Target.parse(target))
        .buffers
    )
    return {made.name: given.name for made, given in plan.overwritten.items()}


@pytest.mark.parametrize("target", ["cpu", "sim"])
def test_a_row_kernel_writes_over_its_input(target):
    assert overwritten(module(*PRODUCT, *CENTRED, "y = subtract(p, b)"), (259, 8), target) == {"y": "p"}


def test_one_input_takes_one_output():
    text = module(*PRODUCT, *CENTRED, "y = subtract(p, b)", "z = multiply(p, b)", "r = tuple(y, z)")
    assert list(overwritten(text, (259, 8)).values()) == ["p"]


@pytest.mark.parametrize(
    "lines",
    [
        (*CENTRED, "y = subtract(p, b)", "r = tuple(y, p)"),
        (*CENTRED, "t = reverse(p), dimensions={1}", "y = subtract(t, b)"),
    ],
    ids=["needed later", "read elsewhere"],
)
def test_an_input_that_must_stay(lines):
    assert overwritten(module(*PRODUCT, *lines), (259, 8)) == {}


def test_a_loop_keeps_what_each_round_reads():
    first = "x = f32[70000] parameter(0)", "w = negate(x)"
    body = "y = abs(w)", "z = reverse(y), dimensions={0}", "a = negate(z)", "add(x, a), w"
    text = loop({"x": "f32[70000]", "w": "f32[70000]"}, *body, steps="s32[] constant(101)", first=first)
    assert overwritten(text, 70000, fusion=False) == {"a": "z"}


@pytest.mark.parametrize("target", ["cpu", "sim"])
def test_a_result_lends_its_place_until_it_is_written(target):
    text = module(
        *PRODUCT,
        "v = dot(p, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}",
        "r = dot(v, x), lhs_contracting_dims={1}, rhs_contracting_dims={1}",
    )
    overwritten(text, (259, 8), target)
    plan = (
        ExplorerCompilation(explorer.load(text), [Target.parse(target)], Options())
        .codegen(Target.parse(target))
        .buffers
    )
    assert {given.name: result.name for given, (result, _) in plan.lent.items()} == {"p": "r"}
    assert plan.arena_bytes < 259 * 259 * 4
