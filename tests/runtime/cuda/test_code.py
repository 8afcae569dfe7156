"""The stages from LLVM IR to SASS."""

import re

import llvmlite.binding as llvm
import numpy as np
import pytest
from scipy import stats

import explorer
from explorer import HloError
from explorer.answers.agreement import compare_values
from explorer.runtime.cuda import toolkit
from tests.runtime.cuda.maths import APPROXIMATED, each_of, fast_math_is_close
from tests.runtime.cuda.test_toolkit import needs_tools

SHARING = """
a = f64[256] parameter(0)
b = f64[128] parameter(1)
c = f32[64] parameter(2)
d = f32[32] parameter(3)
sin_a = sine(a)
pow_a = power(a, a)
cos_b = cosine(b)
pow_b = power(b, b)
sin_c = sine(c)
tan_c = tan(c)
cos_d = cosine(d)
ROOT r = tuple(sin_a, pow_a, cos_b, pow_b, sin_c, tan_c, cos_d)
"""


def stages_of(text, target="cuda:sm_90", **options):
    return {stage.name: stage for stage in explorer.compile(text, target, **options).trace.stages}


def instructions(stage):
    return [line for line in stage.lines if not line.noise and re.match(r" +[^ .{}]", line.text)]


@needs_tools
@pytest.mark.parametrize("options", [{}, {"llvm_level": 0}, {"llvm_level": 3}, {"math": "inline"}], ids=str)
def test_kernels_that_share_functions_and_tables_are_one_module(options):
    program = explorer.compile(SHARING, "sim", **options)
    stages = {stage.name: stage for stage in program.trace.stages}
    assert len(program.trace.kernels) >= 4
    for stage in stages.values():
        if stage.kind == "llvm":
            llvm.parse_assembly(stage.text).verify()
        if stage.kind in ("llvm", "ptx", "sass"):
            assert np.mean([bool(line.lineage) for line in instructions(stage)]) >= 0.9
    assert len(toolkit.assemble(stages["ptx"].text, "sm_90").kernels) == len(program.trace.kernels)
    arguments = [np.geomspace(1e-3, 1e20, n).astype(t) for n, t in ((256, "f8"), (128, "f8"), (64, "f4"), (32, "f4"))]
    assert compare_values(program(*arguments), explorer.compile(SHARING, "interpreter")(*arguments)).agrees


@needs_tools
def test_a_shared_function_leads_back_to_all_its_callers():
    stages = stages_of(SHARING)
    for name, head in (("llvm-linked", r"define .*@"), ("ptx", r"\.func .*")):
        stage = stages[name]
        (definition,) = re.finditer(rf"{head}__internal_accurate_pow\(.*\n(?s:.*?)\n}}\n", stage.text)
        first, last = (stage.text.count("\n", 0, place) for place in definition.span())
        assert {stage.origins(line) for line in range(first + 1, last)} - {frozenset()} == {
            frozenset({"pow_a", "pow_b"})
        }


@needs_tools
@pytest.mark.parametrize("dtype", ["f16", "bf16", "f32"])
def test_libdevice_is_called_and_linked(dtype):
    stages = stages_of(f"x = {dtype}[1024] parameter(0)\nt = tanh(x)\nROOT m = remainder(t, x)")
    assert list(stages)[-5:] == ["llvm", "llvm-linked", "llvm-optimised", "ptx", "sass"]
    assert "declare float @__nv_tanhf" in stages["llvm"].text and "@__nv_fmodf" in stages["llvm"].text
    assert re.search("define .* @__nv_tanhf", stages["llvm-linked"].text)
    assert "reflect" not in stages["llvm-linked"].text and "__nv_" not in stages["ptx"].text
    for name, word in (("llvm-linked", "ex2"), ("llvm-optimised", "ex2"), ("ptx", "ex2"), ("sass", "MUFU.EX2")):
        assert {line.lineage.origins for line in instructions(stages[name]) if word in line.text} == {frozenset("t")}


@needs_tools
def test_a_slow_path_in_sass_leads_back_to_its_op():
    lines = stages_of("x = f32[64] parameter(0)\ny = f32[64] parameter(1)\nq = divide(x, y)\nROOT n = abs(q)")[
        "sass"
    ].lines
    start = next(k for k, line in enumerate(lines) if line.text.startswith("$__internal_"))
    assert {line.lineage.origins for line in lines[start:] if line.lineage} == {frozenset("q")}


@pytest.mark.parametrize("math", [pytest.param("libdevice", marks=needs_tools), "inline"])
def test_subnormals_are_kept(math):
    text = each_of(("exponential", "log", "rsqrt", "cbrt", "tanh", "sine", "logistic", "asin"), "f32[4]")
    x = np.array([1e-40, -1e-42, -95, -100], np.float32)
    for got, wanted in zip(explorer.compile(text, "sim", math=math)(x), explorer.compile(text, "interpreter")(x)):
        np.testing.assert_allclose(got, wanted, 1e-6, 2e-45)


def test_without_nvidias_files(monkeypatch):
    monkeypatch.setattr(toolkit, "find_libdevice", lambda: None)
    monkeypatch.setattr(toolkit, "find_program", lambda name: None)
    program = explorer.compile(SHARING, "cuda:sm_90")
    assert [stage.name for stage in program.trace.stages][-3:] == ["llvm", "llvm-optimised", "ptx"]
    assert not program._compilation.record.resources
    with pytest.raises(HloError, match=r'(?s)libdevice, which is not installed.*\[cuda\].*math="inline"'):
        explorer.compile(SHARING, "sim", math="libdevice")


def test_fast_math_is_the_hardwares_and_never_for_f64():
    fast_math_is_close("sim")
    ptx = stages_of(each_of(APPROXIMATED, "f32[1024]"), fast_math=True)["ptx"].text
    assert set(re.findall(r"(\w+)\.approx", ptx)) == {"ex2", "lg2", "sin", "cos", "rsqrt", "sqrt", "div"}
    assert "bra" not in stages_of("x = f32[1024] parameter(0)\nROOT t = tanh(x)", fast_math=True)["ptx"].text
    wide = each_of(APPROXIMATED, "f64[1024]")
    assert stages_of(wide, fast_math=True)["ptx"].text == stages_of(wide)["ptx"].text


def test_fast_min_max_ignores_nan():
    text, x = "x = f32[2] parameter(0)\ny = reverse(x), dimensions={0}\nROOT m = maximum(x, y)", [np.nan, 1]
    assert np.isnan(explorer.compile(text, "sim")(x)).all()
    assert (explorer.compile(text, "sim", fast_min_max=True)(x) == 1).all()


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@pytest.mark.parametrize("math", [pytest.param("libdevice", marks=needs_tools), "inline"])
def test_normal_random_numbers(math, dtype):
    text = f"m = {dtype}[] constant(3)\ns = {dtype}[] constant(2)\n"
    text += f"ROOT r = {dtype}[20000] rng(m, s), distribution=rng_normal"
    program = explorer.compile(text, "sim", math=math)
    assert stats.kstest(program(), stats.norm(3, 2).cdf).pvalue > 1e-9
    emitted = next(stage for stage in program.trace.stages if stage.name == "llvm").text
    assert (f"@__nv_erfcinv{'f' * (dtype == 'f32')}(" in emitted) == (math == "libdevice")


@needs_tools
@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_121"])
def test_resources_of_each_function(architecture):
    target = f"cuda:{architecture}"
    record = explorer.compile(SHARING, target)._compilation.record
    resources = record.resources[target]()
    assert [used.kernel for used in resources] == [kernel.name for kernel in record.kernels]
    assert all(8 <= used.registers <= 255 and 0 < used.occupancy <= 1 and not used.spill_loads for used in resources)
    assert {line.kernel for line in record.stages[-1].lines} == {kernel.name for kernel in record.kernels}


@needs_tools
def test_a_program_with_no_kernel():
    program = explorer.compile("ROOT x = f32[0] parameter(0)", "sim")
    assert program([]).shape == (0,) and program._compilation.record.resources["sim"]() == []
    assert [stage.text for stage in program.trace.stages[-2:]] == ["", ""]
