"""Runs a compiled program as it is, arena and all, between guard pages."""

import mmap
from unittest import mock

import numpy as np

import explorer
from explorer.base.options import Options
from explorer.base.symbolic import ceil_div, evaluate, variables
from explorer.base.targets import CPU
from explorer.compiler.compilation import ExplorerCompilation
from explorer.compiler.lower.host import RESULT_ALIGNMENT
from explorer.runtime.cpu.guard_pages import Fenced, protect
from explorer.runtime.cpu.memory import ALIGNMENT, Recycler

_GUARD = 16 * mmap.PAGESIZE
_POISON = 0xA5  # shows an element that was never written


def temporaries_of(plan):
    return [place for place in plan.allocations if place.home == "temporary" and place.bytes != 0]


def spread_out(plan):
    """Before it is lowered: each array of the arena gets pages of its own, and ends where a guard begins."""
    plan.arena_bytes = 0
    for place in temporaries_of(plan):
        end = plan.arena_bytes + ceil_div(place.bytes, mmap.PAGESIZE) * mmap.PAGESIZE
        place.offset, plan.arena_bytes = end - ceil_div(place.bytes, ALIGNMENT) * ALIGNMENT, end + _GUARD
    return temporaries_of(plan)


def _fence_each(arena, places, n):
    """Gives the slack around the arrays."""
    slack, free_from = [], 0
    for place in places:
        start, size = (evaluate(x, dict.fromkeys(variables(x), n)) for x in (place.offset, place.bytes))
        guard = ceil_div(start + size, mmap.PAGESIZE) * mmap.PAGESIZE
        protect(arena[guard : guard + _GUARD])
        slack += arena[free_from:start], arena[start + size : guard]
        free_from = guard + _GUARD
    return slack


def run_guarded(program, arguments, at_end, apart=(), n=None, **keywords):
    """Call a CPU program with guards around its arguments, its results and its arena.

    `apart` are the places that `spread_out` gave, and `n` is the run-time size.
    """
    slack, fenced = [], []

    def allocate(size, alignment):
        fenced.append(Fenced(size, at_end, alignment, _POISON))
        return fenced[-1].bytes

    def borrow(_, size):
        slack.extend(_fence_each(arena := allocate(size, ALIGNMENT), apart, n))
        return arena

    def take(_, dims, dtype, size):
        return allocate(size, RESULT_ALIGNMENT).view(dtype).reshape(dims)

    given = [Fenced(x.nbytes, at_end, 1, _POISON, x).bytes.view(x.dtype).reshape(x.shape) for x in arguments]
    with mock.patch.multiple(Recycler, take=take, borrow=borrow, give_back=lambda *_: None):
        results = program(*given, **keywords)
    is_intact = all((part == _POISON).all() for part in slack) and all(each.stray_write() is None for each in fenced)
    assert is_intact, "a store went beside its buffer"
    return results


def stray(array, offset):
    """To try the guards: touch one element of an argument, a result or the arena, or beside it."""

    def program(x):
        view = np.lib.stride_tricks.as_strided
        if array == "argument":
            return float(view(x, (2,), (4 * offset,))[1])
        result = Recycler().take((5,), x.dtype, 20) if array == "result" else Recycler().borrow(64).view(x.dtype)
        view(result, (2,), (4 * offset,))[1] = 1
        return 0

    try:
        return run_guarded(program, [np.arange(5, dtype=np.float32)], at_end=offset > 0)
    except AssertionError as error:
        return str(error)


def overrun_a_temporary():
    """To try the guards: the code takes the first array to lie 64 bytes further on than it does."""
    lines = ["x = f32[1024] parameter(0)", "a = negate(x)", "b = abs(a)", "ROOT c = negate(b)"]
    compilation = ExplorerCompilation(
        explorer.load("\n".join(lines)), [], Options(fusion=False, disable_passes=("simplify",))
    )
    places = spread_out(compilation.codegen(CPU).buffers)
    places[0].offset += 64
    program = compilation.executable(CPU)
    places[0].offset -= 64
    run_guarded(program, [np.ones(1024, "f")], True, places)
