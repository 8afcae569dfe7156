"""The simplifier against enumeration."""

import itertools
import operator
import random

import numpy as np
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from explorer.base.symbolic import (
    Var,
    bounds,
    delinearise,
    evaluate,
    linearise,
    maximum,
    minimum,
    provably_less,
    recombine,
    reshape_index,
)


def random_pair(chance, names, depth):
    """An expression, and the same as a plain function."""
    if not depth:
        var = chance.choice(names)
        return (var.expr, lambda at: at[var]) if chance.random() < 0.8 else (depth + 3, lambda at: 3)
    x, f = random_pair(chance, names, depth - 1)
    if chance.random() < 0.55:
        op = chance.choice([operator.mul, operator.floordiv, operator.mod, operator.sub])
        number = chance.choice([1, 2, 3, 4, 6, 8, 12])
        return op(x, number), lambda at: op(f(at), number)
    if chance.random() < 0.2:
        op, size = chance.choice([operator.floordiv, operator.mod, operator.mul]), names[0]
        return op(x, size.expr), lambda at: op(f(at), at[size])
    y, g = random_pair(chance, names, depth - 1)
    ours, plain = chance.choice([(operator.add,) * 2] * 3 + [(operator.sub,) * 2, (minimum, min), (maximum, max)])
    return ours(x, y), lambda at: plain(f(at), g(at))


@pytest.mark.parametrize("seed", range(8))
def test_simplified_expressions_keep_their_values_and_bounds(seed):
    chance, n = random.Random(seed), Var("n", 1, 4)
    names = [n, Var("i", below=n.expr), Var("j", -2, 3), Var("k", below=4)]
    points = [
        dict(zip(names, at))
        for at in itertools.product(range(1, 5), range(4), range(-2, 4), (0, 1, 3))
        if at[1] < at[0]
    ]
    for _ in range(40):
        (x, f), (y, g) = random_pair(chance, names, 4), random_pair(chance, names, 2)
        low, high = bounds(x)
        for at in chance.sample(points, 25):
            assert evaluate(x, at) == evaluate(recombine(x), at) == f(at)
            assert low <= f(at) <= high
            assert f(at) < g(at) or not provably_less(x, y)


def _applied(node, leaves, least, most):
    if not isinstance(node, tuple):
        return leaves.get(node, node)
    op, left, right = node
    op = {min: least, max: most}.get(op, op)
    return op(_applied(left, leaves, least, most), _applied(right, leaves, least, most))


def _larger(trees):
    positive = st.sampled_from([1, 2, 3, 4, 5, 6, 8, 12, 16, 24, "n"])
    return st.tuples(st.sampled_from([operator.floordiv, operator.mod, operator.mul]), trees, positive) | st.tuples(
        st.sampled_from([operator.add, operator.sub, operator.mul, min, max]), trees, trees
    )


@seed(0)
@settings(max_examples=300, database=None, deadline=None)
@given(
    st.recursive(st.sampled_from("ijn") | st.integers(-9, 9), _larger, max_leaves=7),
    st.integers(-9, 9),
    st.integers(0, 13),
)
def test_any_expression_at_every_point_of_its_ranges(tree, least, span):
    n = Var("n", 1, 4)
    i, j = Var("i", below=n.expr), Var("j", least, least + span)
    simplified = _applied(tree, {"n": n.expr, "i": i.expr, "j": j.expr}, minimum, maximum)
    (low, high), joined = bounds(simplified), recombine(simplified)
    for size, place, free in itertools.product(range(1, 5), range(4), range(least, least + span + 1)):
        if place < size:
            want, at = _applied(tree, {"n": size, "i": place, "j": free}, min, max), {n: size, i: place, j: free}
            assert low <= evaluate(simplified, at) == evaluate(joined, at) == want <= high


@seed(0)
@settings(max_examples=60, database=None, deadline=None)
@given(st.lists(st.sampled_from([1, 2, 2, 3, 4, 5]), min_size=1, max_size=4), st.randoms())
def test_an_index_through_reshapes_and_transposes_finds_its_element(factors, chance):
    def regrouped():
        dims = [1] * chance.randint(1, 4)
        for factor in factors:
            dims[chance.randrange(len(dims))] *= factor
        return dims

    array, steps = np.arange(np.prod(factors)), []
    for _ in range(3):
        dims = regrouped()
        order = chance.sample(range(len(dims)), len(dims))
        steps.append((array.shape, dims, order))
        array = array.reshape(dims).transpose(order)
    counters = [Var(f"i{d}", below=size) for d, size in enumerate(array.shape)]
    index = [counter.expr for counter in counters]
    for before, dims, order in reversed(steps):
        index = reshape_index(tuple(index[order.index(d)] for d in range(len(dims))), dims, before)
    for at in np.ndindex(array.shape):
        assert evaluate(index[0], dict(zip(counters, at))) == array[at]


def test_split_indices_join_again():
    n = Var("n").expr
    for dims in [(5, 3, 4), (n, 3, 4), (3, n, 4), (2, 1, 7, n)]:
        position = Var("i", below=dims[0] * dims[1] * dims[2] * (dims[3:] or [1])[0]).expr
        assert linearise(delinearise(position, dims), dims) == position


def test_reshapes_read_as_a_person_would_write_them():
    n = Var("n").expr
    row, lane, step = Var("row", below=n).expr, Var("lane", below=8).expr, Var("step", below=16).expr
    assert repr(reshape_index((row, step * 8 + lane), (n, 128), (n, 2, 64))) == "(row, step // 8, lane + (step % 8)*8)"
