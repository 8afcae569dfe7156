import itertools
import platform
import re

import numpy as np
import pytest

import explorer
from explorer import HloError
from explorer.base.errors import Source, Span
from explorer.base.options import CHOICES, PASSES, Options
from explorer.base.targets import CPU, Target
from explorer.compiler.llvm.native import why_foreign
from explorer.compiler.machines import machine_for
from explorer.jupyter import magic_line
from explorer.jupyter.variables import Variables
from explorer.view.tabs import what_if

SUM = "x = f32[64,256] parameter(0)\ny = multiply(x, x)\nz = add(y, x)"
ADD = "add { a = s32[] parameter(0)\n b = s32[] parameter(1)\n ROOT c = s32[] add(a, b) }\n"
# Work for each pass: a tuple through a call, an empty array, constants, twins, and an invariant in a loop.
TANGLE = """HloModule tangle
pair { p = s32[40] parameter(0)\n q = negate(p)\n inner = tuple(p, q)\n ROOT both = tuple(inner, q) }
test { s = (s32[], s32[40], s32[40]) parameter(0)\n i = get-tuple-element(s), index=0
  n = s32[] constant(3)\n ROOT more = compare(i, n), direction=LT }
step { s = (s32[], s32[40], s32[40]) parameter(0)\n i = get-tuple-element(s), index=0
  v = get-tuple-element(s), index=1\n w = get-tuple-element(s), index=2\n one = s32[] constant(1)
  wide = s32[40,40] broadcast(w), dimensions={0}
  ww = dot(wide, w), lhs_contracting_dims={1}, rhs_contracting_dims={0}
  u = add(v, ww)\n j = add(i, one)\n ROOT next = tuple(j, u, w) }
ENTRY main {
  x = s32[40] parameter(0)\n called = call(x), to_apply=pair\n inner = get-tuple-element(called), index=0
  minus = get-tuple-element(inner), index=1\n none = slice(minus), slice={[0:0]}\n nothing = negate(none)
  joined = concatenate(nothing, minus), dimensions={0}\n a = abs(joined)\n b = abs(joined)\n twice = add(a, b)
  one = s32[] constant(1)\n zero = subtract(one, one)\n start = tuple(zero, twice, x)
  loop = while(start), condition=test, body=step\n out = get-tuple-element(loop), index=1
  ROOT all = tuple(out, nothing, minus)
}"""
FREE = [name for name, needed in PASSES.items() if not needed]
IN_TANGLE = ["simplify", "fold", "cse", "hoist"]  # the others act on large arrays, and have tests of their own


def stage(trace, name):
    return next(stage for stage in trace.stages if stage.name == name).text


def reduction(shape, axis):
    head = f"x = s32[{shape[0]},{shape[1]}] parameter(0)\nzero = s32[] constant(0)"
    return f"{ADD}ENTRY main {{ {head}\nROOT r = reduce(x, zero), dimensions={{{axis}}}, to_apply=add }}"


@pytest.mark.parametrize(
    "off", [*(some for n in range(4) for some in itertools.combinations(IN_TANGLE, n)), FREE], ids="+".join
)
def test_any_passes_that_may_be_off_leave_the_result_alone(off):
    x = np.arange(-20, 20, dtype=np.int32)
    program = explorer.compile(TANGLE, disable_passes=off)
    for ours, theirs in zip(program(x), (2 * abs(x) + 3 * x * x.sum(), x[:0], -x), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    ran = {stage.name.partition(".")[0] for stage in program.trace.stages}
    assert ran.isdisjoint(off) and (off or ran >= set(IN_TANGLE))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"disable_passes": "inline"}, "inline cannot be switched off"),
        ({"disable_passes": ["simplfy"]}, "Did you mean simplify"),
        ({"disable_passes": "fusion"}, "fusion=False"),
        ({"disable_passes": True}, "a list of names"),
        ({"vector_width": 8}, "128, 256"),
        ({"block_size": 100}, "32, 64"),
        ({"target": "cpu:avx"}, "Did you mean 'cpu:avx2'"),
        ({"xla_cpu_enable_fast_math": True}, "not an option of our compiler"),
    ],
)
def test_a_wrong_option_is_refused(options, message):
    with pytest.raises(HloError, match=message):
        explorer.explore(SUM).what_if(**options)


@pytest.mark.parametrize("bits", CHOICES["vector_width"][1:])
def test_the_vector_width_is_that_of_the_loop(bits):
    x, program = np.ones((64, 256), np.float32), explorer.compile(SUM, vector_width=bits)
    assert set(re.findall(r"<(\d+) x float>", stage(program.trace, "llvm"))) == {str(bits // 32)}
    np.testing.assert_array_equal(program(x), 2 * x)


@pytest.mark.parametrize("threads", [32, 1024])
@pytest.mark.parametrize(("shape", "axis"), [((50, 3), 1), ((1100, 24), 1), ((2, 70001), 1), ((3000, 40), 0)])
def test_the_block_size_is_that_of_the_launch(threads, shape, axis):
    x = np.random.default_rng(0).integers(-9, 9, shape, np.int32)
    program = explorer.compile(reduction(shape, axis), "sim", block_size=threads)
    np.testing.assert_array_equal(program(x), x.sum(axis))
    assert threads // 2 < int(re.search(r"\.reqntid (\d+)", stage(program.trace, "ptx"))[1]) <= threads


@pytest.mark.parametrize(("target", "sign"), [("cpu:avx2", "ymm"), ("cpu:avx512", "zmm"), ("cpu:aarch64", ".4s")])
def test_a_named_cpu_compiles_anywhere_and_runs_where_it_can(target, sign):
    x, program = np.ones((64, 256), np.float32), explorer.compile(SUM, target)
    assert sign in stage(program.trace, "asm")
    if why_foreign(machine_for(Target.parse(target), Options())):
        with pytest.raises(HloError, match="cannot run"):
            program(x)
    else:
        np.testing.assert_array_equal(program(x), 2 * x)


def test_variants_build_on_each_other_and_share_one_original():
    trace = explorer.explore(SUM, target="cpu", llvm_level=1)
    unfused = trace.what_if(fusion=False)
    both = unfused.what_if(disable_passes="cse, fold", target=["cpu:avx2", "sim"])
    assert (len(trace.kernels), len(both.kernels)) == (1, 2)
    assert both._exploration.original is trace._exploration is unfused.what_if(fusion=True)._exploration
    line = what_if._flags(both._compilation)
    flags = magic_line.parse(Span(Source(line), 0, len(line)), Variables({}))
    again = explorer.explore(SUM, target=flags.targets, **flags.keywords)._compilation
    assert (again.options, again.record.targets) == (both._compilation.options, ["cpu:avx2", "sim"])


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the registers are x86's")
def test_xlas_switches_take_effect():
    jax = pytest.importorskip("jax")
    x = np.ones((64, 256), np.float32)
    trace = explorer.explore(lambda x: jax.numpy.tanh(x) * x + x, x)
    unfused = trace.what_if(xla_disable_hlo_passes=["fusion"])
    assert len(unfused.kernels) > len(trace.kernels)
    controls = unfused._compilation.controls()
    assert "fusion" in controls.disabled and controls.passes["fusion"] == ""
    assert unfused.what_if(xla_disable_hlo_passes=[])._exploration is trace._exploration
    old = trace.what_if(xla_cpu_max_isa="sse4_2")
    assert "xmm" in stage(old, "asm") and "ymm" not in stage(old, "asm")
    np.testing.assert_allclose(old._compilation.executable(CPU)(x), np.tanh(x) * x + x, 1e-6)
    with pytest.raises(HloError, match="XLA takes no edited kernels"):
        trace.kernel_code(trace.kernels[0])
    with pytest.raises(HloError, match="finished with a Compiled"):
        explorer.explore(jax.jit(jax.numpy.tanh).lower(x).compile()).what_if(xla_cpu_enable_fast_math=True)
