"""Feeds, custom calls and replicas, through the interpreter."""

import ctypes

import numpy as np
import pytest

from explorer import reference
from explorer.base.errors import HloError
from explorer.hlo.ops import OPS
from explorer.reference.host_io import HostIO
from explorer.reference.replicas import run_replicas
from explorer.sources.loading import load
from tests.cases.case import case, random

ECHO = """
t = token[] after-all()
item = (s32[2], token[]) infeed(t)
x = get-tuple-element(item), index=0
ROOT y = negate(x)
done = token[] outfeed(y, t)
"""
CALL = 'x = f32[2] parameter(0)\ny = (f32[2], s32[]) custom-call(x), custom_call_target="f"'
X = np.array([1, 2], np.float32)


def replicated(replicas, text, *stacked, **world):
    module = load(text)
    return run_replicas(replicas, lambda host_io, args: reference.evaluate(module, args, host_io), stacked, **world)


def collective(line):
    return replicated(4, case("c", line, x=random("s32[2]")).text, np.arange(8, dtype=np.int32).reshape(4, 2)).tolist()


def test_feeds():
    out = []
    reference.evaluate(load(ECHO), [], HostIO([[1, 2]], out.append))
    replicated(2, ECHO, infeed=[[[1, 2], [3, 4]]], outfeed=out.append)
    assert [x.tolist() for x in out] == [[-1, -2], [[-1, -2], [-3, -4]]]


@pytest.mark.parametrize(
    ("infeed", "message"),
    [
        (None, "none was given"),
        ([], "has ended"),
        ([X], r"must be s32\[2\], but is f32\[2\]"),
        ([[1, 2, 3]], r"must be s32\[2\]"),
        ([[1, 2**40]], "do not fit"),
    ],
)
def test_a_wrong_infeed(infeed, message):
    with pytest.raises(HloError, match=f"line 3: .*{message}"):
        reference.evaluate(load(ECHO), [], HostIO(infeed, print))


def _in_c(out, operands):
    ctypes.cast(out[0], ctypes.POINTER(ctypes.c_float))[1] = ctypes.cast(operands[0], ctypes.POINTER(ctypes.c_float))[0]
    ctypes.cast(out[1], ctypes.POINTER(ctypes.c_int32))[0] = 7


IN_C = ctypes.CFUNCTYPE(None, *[ctypes.POINTER(ctypes.c_void_p)] * 2)(_in_c)
ADDRESS = ctypes.cast(IN_C, ctypes.c_void_p).value
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCapsule_New", ctypes.pythonapi))


def in_place(x):
    x -= 1
    return x, 7


@pytest.mark.parametrize(
    "f", [in_place, IN_C, ADDRESS, _new_capsule(ADDRESS, None, None)], ids=lambda f: type(f).__name__
)
def test_custom_calls(f):
    y, n = reference.evaluate(load(CALL), [X], HostIO(custom_calls={"f": f}))
    assert (y.tolist(), n, X.tolist()) == ([0, 1], 7, [1, 2])


@pytest.mark.parametrize(
    ("calls", "message"),
    [({}, "no function"), ({"f": lambda x: 1 / 0}, "ZeroDivisionError"), ({"f": abs}, "must be"), ({"f": 0}, "null")],
)
def test_a_wrong_custom_call(calls, message):
    with pytest.raises(HloError, match=message):
        reference.evaluate(load(CALL), [X], HostIO(custom_calls=calls))


def test_collectives():
    pairs = "replica_groups={{3,0},{1,2}}"
    assert collective(f"s32[2] all-reduce(x), {pairs}, to_apply=add_s32") == [[6, 8]] * 4
    assert collective(f"s32[4] all-gather(x), {pairs}, dimensions={{0}}")[:2] == [[6, 7, 0, 1], [2, 3, 4, 5]]
    assert collective("s32[2] collective-permute(x), source_target_pairs={{3,0},{1,2}}") == [
        [6, 7],
        [0, 0],
        [2, 3],
        [0, 0],
    ]


@pytest.mark.skipif("all-to-all" not in OPS, reason="the op table has no rows for these yet")
def test_collectives_that_split():
    pairs = "replica_groups={{3,0},{1,2}}"
    assert collective(f"s32[1] reduce-scatter(x), {pairs}, dimensions={{0}}, to_apply=add_s32") == [[8], [6], [8], [6]]
    assert collective(f"s32[2] all-to-all(x), {pairs}, dimensions={{0}}") == [[7, 1], [2, 4], [3, 5], [6, 0]]


def test_groups_must_fit_the_run():
    with pytest.raises(HloError, match="written for 2 replicas, but the run has 4"):
        collective("s32[2] all-reduce(x), replica_groups={{0,1}}, to_apply=add_s32")
    with pytest.raises(HloError, match="do not fit a group of 4"):
        collective("s32[4] all-gather(x), dimensions={0}")


def test_a_replica_that_stops_leaves_nobody_waiting():
    def run(stop):
        return run_replicas(3, lambda host_io, _: stop() if host_io.replica == 1 else host_io.exchange(X)[0], [])

    with pytest.raises(ZeroDivisionError):
        run(lambda: 1 / 0)
    with pytest.raises(HloError, match="never reaches"):
        run(lambda: X)


def test_each_run_and_replica_has_its_own_seed():
    seeds = [run_replicas(2, lambda host_io, _: host_io.fresh_seed(), []) for _ in range(2)]
    assert len(np.unique(seeds)) == 8
