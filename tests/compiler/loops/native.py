"""Run one loop function on this machine, with no HLO and no threads."""

import ctypes

import numpy as np

from explorer.base.options import Options
from explorer.compiler.cpu.threads import runtime_symbols
from explorer.compiler.llvm.compiler import Job, compile_all
from explorer.compiler.llvm.emit import emit
from explorer.compiler.llvm.native import Library, host_machine
from explorer.compiler.loops.builder import LoopBuilder
from explorer.compiler.loops.maths import expand
from explorer.compiler.loops.vectorise import vectorise
from tests.compiler.loops.verifier import verify


def native(function, options=None):
    """A callable that takes an array for each buffer and an int for each size."""
    machine = host_machine()
    verify(function)
    function = expand(vectorise(function), machine, options or Options())
    verify(function)
    text = emit(function, machine, lambda _: "f", entry=True).text
    library = Library(compile_all([Job.of(text, machine, "short", "object")])[0], runtime_symbols(), ["f.packed"])

    def call(*arguments):
        packed = np.array([x.ctypes.data if isinstance(x, np.ndarray) else x for x in arguments], np.uint64)
        ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(library.addresses["f.packed"])(packed.ctypes.data, 0)

    return call


def elementwise(compute, given, result, count, lanes=8, options=None):
    """A callable from arrays of `count` elements to the array of `compute(b, *values)`."""
    b = LoopBuilder("f")
    inputs = [b.buffer(f"x{k}", dtype, dtype.bytes, readonly=True) for k, dtype in enumerate(given)]
    out = b.buffer("out", result, result.bytes)
    with b.loop("i", -(-count // lanes)) as i, b.loop("lane", lanes, "vector") as lane:
        at = i.index * lanes + lane.index
        with b.when(b.less(at, count)):
            b.store(out, at, compute(b, *(b.load(x, at) for x in inputs)))
    call = native(b.finish(), options)

    def run(*arrays):
        answer = np.empty(count, result.numpy)
        call(*(np.ascontiguousarray(x, dtype.numpy) for x, dtype in zip(arrays, given, strict=True)), answer)
        return answer

    return run
