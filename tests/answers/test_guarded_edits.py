"""An edit that leaves its arrays, or leaves some of its result unwritten, gets no tick."""

import re

import numpy as np
import pytest

import explorer
from explorer import HloError
from explorer.runtime.cpu.guard_pages import Fenced
from tests.runtime.cuda.stand_in import run_on_stand_in

pytestmark = pytest.mark.slow

ROWS = """sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = add(a, b) }
ENTRY e { x = f32[7,512] parameter(0)  zero = f32[] constant(0)
  ROOT s = reduce(x, zero), dimensions={1}, to_apply=sum }"""
# Unfused, the first kernel reads an argument and a constant, and writes a temporary. The second writes the result.
CHAIN = "x = f32[5] parameter(0)  k = f32[5] constant({1,2,3,4,5})  t = multiply(x, k)  y = exponential(t)"


@pytest.fixture(scope="module")
def chain():
    return explorer.explore(CHAIN, target=["cpu", "sim"], fusion=False)


def touching(trace, array, element, access, target="cpu"):
    """The kernel that has the array, and its code with one more access."""
    kernel, pointer = trace.kernels[array == "y.out"], "ptr" if target == "cpu" else "ptr addrspace(1)"
    access = "store volatile float 0.0," if access == "write" else "%stray = load volatile float,"
    lines = f"%there = getelementptr float, {pointer} %{array}, i64 {element}\n  {access} {pointer} %there\n  ret void"
    return kernel, trace.kernel_code(kernel, target=target).replace("ret void", lines)


def test_one_row_too_many():
    trace = explorer.explore(ROWS, target="cpu")
    text = re.sub(r"icmp slt (i64 \S+ 7)\b", r"icmp sle \1", trace.kernel_code(trace.kernels[0]))
    with pytest.raises(HloError, match="past the end of the argument x"):
        trace.edit(trace.kernels[0], text)


def test_one_element_too_many_within_the_alignment(chain):
    with pytest.raises(HloError, match=r"past the end of the result y \(f32\[5\]\): at element 5, of 5"):
        chain.edit(*touching(chain, "y.out", 5, "write"))


@pytest.mark.parametrize(
    ("array", "element", "access", "message"),
    [
        ("y.out", -1, "read", "before the start of the result y"),
        ("y.out", -1, "write", "before the start of the result y"),
        ("t.out", 5, "read", "past the end of the temporary t"),
        ("k", 5, "read", "past the end of the constant k"),
        ("x", 5, "read", "past the end of the argument x"),
        ("k", -1, "read", "before the start of the constant k"),
        ("k", 0, "write", "changed the program's constants"),
    ],
)
def test_the_array_that_was_overrun_is_named(chain, array, element, access, message):
    with pytest.raises(HloError, match=message):
        chain.edit(*touching(chain, array, element, access))


@pytest.mark.parametrize(
    ("array", "element", "message"), [("t.out", 5, "at offset 20 of t"), ("x", 0, "arguments|ld.global.nc")]
)
def test_so_it_is_on_the_simulator(chain, array, element, message):
    with pytest.raises(HloError, match=message):
        chain.edit(*touching(chain, array, element, "write", "sim"), target="sim")


@pytest.mark.parametrize(
    ("target", "x"), [("cpu", np.float32(0)), ("cpu", np.int32(1)), ("sim", np.int32(1)), ("cpu", np.float32(np.nan))]
)
def test_what_memory_held_before_is_no_right_answer(target, x):
    """The right results are zeros, all ones or NaN, which fresh or filled memory may hold."""
    trace = explorer.explore(
        f"x = {x.dtype.name[0].replace('i', 's')}32[64] parameter(0)  y = negate(x)", np.full(64, x), target=target
    )
    text = re.sub(r"(?m)^ *store .*$", "", trace.kernel_code(trace.kernels[0]))
    assert trace.edit(trace.kernels[0], text).agrees is False


@pytest.mark.parametrize("target", ["cpu", "sim"])
def test_an_unchanged_kernel_agrees_among_loops_and_host_ops(target):
    text = """step { s = (s32[], f32[n,6]) parameter(0)  i = get-tuple-element(s), index=0  one = s32[] constant(1)
      v = get-tuple-element(s), index=1  j = add(i, one)  w = tanh(v)  ROOT t = tuple(j, w) }
    more { s = (s32[], f32[n,6]) parameter(0)  i = get-tuple-element(s), index=0  end = s32[] constant(30)
      ROOT c = compare(i, end), direction=LT }
    ENTRY e { x = f32[n,6] parameter(0)  zero = s32[] constant(0)  s = tuple(zero, x)
      l = while(s), condition=more, body=step  v = get-tuple-element(l), index=1
      f = fft(v), fft_type=RFFT, fft_length={6}  a = abs(f)  done = after-all()  ROOT r = tuple(a, done) }"""
    trace = explorer.explore(text, target=target)
    edit = trace.edit(trace.kernels[-1], trace.kernel_code(trace.kernels[-1]))
    assert edit.agrees and edit.same_bits and all(before == after for before, after in edit.counters.values())


def test_so_is_an_array_on_the_stack():
    text = "a = f32[33,70] parameter(0)  b = f32[70,45] parameter(1)"
    trace = explorer.explore(text + "  c = dot(a, b), lhs_contracting_dims={1}, rhs_contracting_dims={0}", target="cpu")
    code = trace.kernel_code(trace.kernels[0])
    with pytest.raises(HloError, match="past the end of the stack array %panels"):
        trace.edit(trace.kernels[0], re.sub(r"%panels = alloca \[\d+", "%panels = alloca [2000", code))


@pytest.mark.parametrize("at_end", [False, True])
def test_the_nearest_changed_byte_is_found(at_end):
    memory = Fenced(20, at_end, 16, 0xFF)
    memory.bytes[:] = 0
    assert memory.stray_write() is None
    np.lib.stride_tricks.as_strided(memory.bytes, (30,))[[22, 29]] = 0
    assert memory.stray_write() == 22


def test_on_a_gpu_a_write_beside_an_array_is_found():
    """The stand-in lives in one process, so here the worker's part runs in that."""
    code = """
        import re
        import numpy as np
        import pytest
        import explorer
        from explorer.answers.editing.messages import EditRequest
        from explorer.answers.editing.worker import Trial
        from explorer.base.options import Options
        from explorer.base.targets import CUDA

        module = "x = f32[64] parameter(0)  y = negate(x)"
        text = explorer.explore(module, target="cuda").kernel_code("fusion.1", "ptx")
        text = re.sub(r"(st\\.global\\S* +\\[%\\w+)\\]", r"\\1+16]", text)
        request = EditRequest(module, CUDA, Options(), "fusion.1", "ptx", text, [np.ones(64, "f4")], 10)
        with pytest.raises(explorer.HloError, match="wrote past the end of the result y"):
            list(Trial(request).run())
    """
    run_on_stand_in(code)
