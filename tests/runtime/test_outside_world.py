"""Feeds, custom calls and replicas, on each target."""

import ctypes

import numpy as np
import pytest

import explorer
from tests.programs import loop, module

pytestmark = pytest.mark.parametrize("target", ["interpreter", "cpu", "sim"])
X = np.arange(6, dtype=np.float32)

RUNNING_SUM = loop(
    {"total": "f32[6]"},
    "fed = (f32[6], token[]) infeed(after-all())",
    "item = get-tuple-element(fed), index=0",
    "order = get-tuple-element(fed), index=1",
    "sum = add(total, item)",
    "sent = token[] outfeed(sum, order), outfeed_shape=f32[6]",
    "sum",
)
CALL = module(
    "x = f32[6] parameter(0)",
    "rows = f32[2,3] reshape(negate(x))",
    'both = (f32[3], f32[6]) custom-call(rows, x), custom_call_target="f"',
    "ROOT y = get-tuple-element(both), index=0",
)


def test_feeds_inside_a_loop(target):
    seen = []
    _, total = explorer.compile(RUNNING_SUM, target)(X, infeed=(X * k for k in range(9)), outfeed=seen.append)
    np.testing.assert_array_equal(seen, [X * k for k in (1, 2, 4, 7, 11)])
    np.testing.assert_array_equal(total, seen[-1])


def test_an_infeed_that_ends_stops_the_loop(target):
    with pytest.raises(explorer.HloError, match="item 3, but the infeed has ended"):
        explorer.compile(RUNNING_SUM, target)(X, infeed=[X, X], outfeed=print)


def test_a_python_custom_call(target):
    program = explorer.compile(CALL, target, custom_calls={"f": lambda rows, x: (rows.sum(0), x)})
    np.testing.assert_array_equal(program(X), [-3, -5, -7])


def test_a_custom_call_that_raises_leaves_the_program_usable(target):
    program = explorer.compile(CALL, target, custom_calls={"f": lambda rows, x: (rows[int(x[0])], x)})
    with pytest.raises(explorer.HloError, match="raised IndexError"):
        program(X + 9)
    np.testing.assert_array_equal(program(X), -X[:3])


def test_a_custom_call_with_no_function(target):
    with pytest.raises(explorer.HloError, match="no function was given for the custom call 'f'"):
        explorer.compile(CALL, target)(X)


def test_a_c_custom_call(target):
    table = ctypes.POINTER(ctypes.POINTER(ctypes.c_float))

    @ctypes.CFUNCTYPE(None, table, table)
    def function(results, operands):
        for k in range(3):
            results[0][k] = operands[0][k + 3] * operands[1][k]

    np.testing.assert_array_equal(explorer.compile(CALL, target, custom_calls={"f": function})(X), [0, -4, -10])


def test_replicas(target):
    text = module(
        "x = f32[6] parameter(0)",
        "id = u32[] replica-id()",
        "total = all-reduce(x), replica_groups={{0,2},{1,3}}, to_apply=add_f32",
        "all = f32[12] all-gather(x), dimensions={0}, replica_groups={{1,0},{2,3}}",
        "moved = collective-permute(x), source_target_pairs={{0,1},{1,2},{2,0}}",
        "ROOT r = tuple(id, total, all, moved)",
    )
    x = np.arange(24, dtype=np.float32).reshape(4, 6)
    ids, total, gathered, moved = explorer.compile(text, target, replicas=4)(x)
    np.testing.assert_array_equal(ids, range(4))
    np.testing.assert_array_equal(total, [x[0] + x[2], x[1] + x[3]] * 2)
    np.testing.assert_array_equal(gathered, [[*x[1], *x[0]]] * 2 + [[*x[2], *x[3]]] * 2)
    np.testing.assert_array_equal(moved, [x[2], x[0], x[1], 0 * X])


@pytest.mark.parametrize(("distribution", "mean", "deviation"), [("uniform", 3.5, 3 / 12**0.5), ("normal", 2, 5)])
def test_random_numbers_are_fresh_and_well_spread(target, distribution, mean, deviation):
    draw = f"f32[40000] rng(f32[] constant(2), f32[] constant(5)), distribution=rng_{distribution}"
    program = explorer.compile(module(f"a = {draw}", f"b = {draw}", "ROOT both = tuple(a, b)"), target)
    draws = np.array([*program(), *program()])
    assert np.allclose(draws.mean(1), mean, atol=0.2) and np.allclose(draws.std(1), deviation, rtol=0.04)
    assert np.allclose(np.corrcoef(draws), np.eye(4), atol=0.04)
