"""Comparison and selection."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from explorer.base.dtypes import Array
from explorer.simulator.decoder import PRED, Decoder, Run, instruction, pack, unpack
from explorer.simulator.instructions.bits import BITS, LOGIC
from explorer.simulator.instructions.floating import HALVES
from explorer.simulator.instructions.integer import INTEGERS
from explorer.simulator.rounding import flush
from explorer.simulator.syntax import PtxType
from explorer.simulator.threads import Threads

_Tests = dict[str, Callable[[Array, Array], Array]]
_VALUES = (*BITS, *INTEGERS, "f32", "f64")
_EQUALITY: _Tests = {"eq": np.equal, "ne": np.not_equal}
_SIGNED: _Tests = {**_EQUALITY, "lt": np.less, "le": np.less_equal, "gt": np.greater, "ge": np.greater_equal}
_UNSIGNED: _Tests = {**_SIGNED, "lo": np.less, "ls": np.less_equal, "hi": np.greater, "hs": np.greater_equal}
_FLOAT: _Tests = {
    **_SIGNED,
    "ne": lambda a, b: (a < b) | (a > b),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "nan": lambda a, b: np.isnan(a) | np.isnan(b),
}


def _comparison(d: Decoder, type: PtxType, with_complement: bool = False) -> Callable[[Threads], list[Array]]:
    """Reads the sources, and gives one outcome for each packed element, or an outcome and its complement."""
    tests = _FLOAT if type.is_float else {"b": _EQUALITY, "s": _SIGNED, "u": _UNSIGNED}[type.name[0]]
    test, combine = tests[d.choice(*tests)], d.option(*LOGIC)
    flushes = type.is_float and d.flag("ftz")
    left, right, extra = d.read(type), d.read(type), d.read(PRED) if combine else None

    def compare(a: Array, b: Array) -> Array:
        return test(flush(a), flush(b)) if flushes else test(a, b)

    def outcomes(threads: Threads) -> list[Array]:
        a, b = left(threads), right(threads)
        if type.count > 1:
            results = list(map(compare, unpack(a, type.element), unpack(b, type.element)))
        else:
            result = compare(a, b)
            results = [result, ~result] if with_complement else [result]
        return [LOGIC[combine](result, extra(threads)) for result in results] if extra else results

    return outcomes


@instruction("setp")
def set_predicate(d: Decoder) -> Run:
    targets = [d.destination(PRED, operand) for operand in d.group(bracket="|")]
    outcomes = _comparison(d, d.type(*_VALUES, *HALVES), with_complement=len(targets) == 2)
    return lambda threads: threads.update(zip(targets, outcomes(threads)))


@instruction("set")
def set_value(d: Decoder) -> Run:
    result, type = d.type("u16", "s16", "u32", "s32", "f32", *HALVES), d.type(*_VALUES, *HALVES)
    if result.is_float and result.count != type.count:
        raise d.error(f"`set` cannot make .{result.name} from .{type.name}")
    target, outcomes = d.destination(result), _comparison(d, type)
    element = result.element if result.is_float else np.dtype(f"i{result.bytes // type.count}")

    def run(threads: Threads) -> None:
        ones = [outcome.astype(element) for outcome in outcomes(threads)]
        threads[target] = pack(ones if result.is_float else [-one for one in ones])

    return run


@instruction("selp")
def select(d: Decoder) -> Run:
    type = d.type(*_VALUES)
    return d.compute(lambda a, b, condition: np.where(condition, a, b), type, type, type, PRED)


@instruction("slct")
def select_by_sign(d: Decoder) -> Run:
    type, tested = d.type(*_VALUES), d.type("s32", "f32")
    flushes = tested.is_float and d.flag("ftz")
    return d.compute(lambda a, b, c: np.where((flush(c) if flushes else c) >= 0, a, b), type, type, type, tested)
