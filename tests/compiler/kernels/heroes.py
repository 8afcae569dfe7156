"""Checks one case on a target against the interpreter."""

import numpy as np
import pytest

import explorer
from explorer.base.dtypes import BY_NAME
from explorer.base.options import Options
from explorer.base.targets import Target
from explorer.compiler.compilation import ExplorerCompilation
from tests.cases.case import edge_values, random

TARGETS = pytest.mark.parametrize("target", ["cpu", "sim"])
EVERY_TYPE = ("pred", "s8", "u16", "s32", "u32", "s64", "u64", "f8e5m2", "f16", "bf16", "f32", "f64")


def check(case, target, expect=""):
    """`expect` is part of some kernel's schedule, so that a test is known to reach the code that it is for."""
    program = explorer.compile(case.text, target=target)
    case.check(program(*case.inputs), explorer.compile(case.text, target="interpreter")(*case.inputs))
    if expect:
        assert expect in " ".join(schedule.summary for schedule in schedules(case.text, target))


def check_sizes(text, target, *calls):
    """One compiled program, called with arrays of several sizes."""
    program, interpreter = (explorer.compile(text, target=name) for name in (target, "interpreter"))
    for arguments in calls:
        np.testing.assert_equal(program(*arguments), interpreter(*arguments))


def schedules(text, target):
    return (
        ExplorerCompilation(explorer.load(text), [Target.parse(target)], Options())
        .codegen(Target.parse(target))
        .schedules.values()
    )


def small(shape, low=-4, high=5):
    """Whole numbers of any type: they tie often, and their sums are exact in any order."""
    name, _, dims = shape.partition("[")

    def make(rng):
        parts = random(f"s32[{dims}", low, high)(rng), random(f"s32[{dims}", low, high)(rng)
        values = parts[0] + 1j * parts[1] if BY_NAME[name].is_complex else parts[0]
        return np.asarray(values > 0 if name == "pred" else values).astype(BY_NAME[name].numpy)

    return make


def with_edges(shape):
    """Random values, of which a third are zeros of both signs, NaNs of both signs, extremes and the like."""

    def make(rng):
        values, edges = random(shape)(rng), edge_values(shape.partition("[")[0])
        if BY_NAME[shape.partition("[")[0]].is_float:
            edges = np.concatenate([edges, -edges])
        return np.where(rng.random(values.shape) < 1 / 3, rng.choice(edges, values.shape), values)

    return make


def made(*makers):
    return [make(np.random.default_rng(k)) for k, make in enumerate(makers)]
