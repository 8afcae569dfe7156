"""dot and convolution, compiled, against the interpreter.

Most inputs are small integers, whose sums are exact in any order: one wrong product then shows.
"""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import explorer
from explorer.answers.running.simulation import count
from explorer.base.dtypes import BY_NAME
from explorer.base.options import Options
from explorer.base.targets import SIM, Target
from explorer.compiler import machines, pipeline
from explorer.compiler.compilation import ExplorerCompilation
from explorer.compiler.llvm.native import host_machine
from explorer.runtime.cuda import toolkit


def dot(x, y, lhs, rhs, batch="", dtype="f32", result="", then=""):
    dims = f"lhs_contracting_dims={{{lhs}}}, rhs_contracting_dims={{{rhs}}}"
    dims += f", lhs_batch_dims={{{batch}}}, rhs_batch_dims={{{batch}}}" if batch else ""
    return program(x, y, dtype, f"{result} dot(x, y), {dims}", then)


def convolution(x, y, window, labels="b01f_01io->b01f", more="", dtype="f32", then=""):
    return program(x, y, dtype, f"convolution(x, y), window={{{window}}}, dim_labels={labels}{more}", then)


def program(x, y, dtype, line, then):
    return f"x = {dtype}[{x}] parameter(0)\ny = {dtype}[{y}] parameter(1)\nd = {line}\n{then}"


def arguments(text, **sizes):
    rng, arrays = np.random.default_rng(0), []
    for line in text.splitlines()[:2]:
        name, dims = line.split()[2].rstrip("]").split("[")
        real, imag = rng.integers(-3, 4, (2, *(int(sizes.get(dim, dim)) for dim in dims.split(","))))
        values = real > 2 if name == "pred" else real + 1j * imag if name[0] == "c" else real
        arrays.append(values.astype(BY_NAME[name].numpy))
    return arrays


def check(text, target="cpu", sizes=({},), **options):
    """Gives the summaries of the schedules."""
    compiled, reference = explorer.compile(text, target, **options), explorer.compile(text, "interpreter")
    for each in sizes:
        given = arguments(text, **each)
        np.testing.assert_equal(compiled(*given), reference(*given))
    return [kernel.schedules[target] for kernel in compiled.trace.kernels]


def compilation(text, target):
    return ExplorerCompilation(explorer.load(text), [Target.parse(target)], Options())


SAME, CHANNELS_FIRST = "size=3x3 pad=1_1x1_1", "bf01_oi01->bf01"
CASES = {  # each with what its schedule says on the CPU and on a GPU
    "matrices": (dot("37,45", "45,53", 1, 0), "register tiles", "shared tiles"),
    "both_transposed": (dot("45,48", "53,45", 0, 1), "register tiles", "shared tiles"),
    "deep": (dot("20,3001", "3001,24", 1, 0), "parts", "parts"),
    "batches": (dot("3,2,17,5,8", "3,2,8,19,5", "3,4", "4,2", "0,1"), "register tiles", "shared tiles"),
    "matrix_vector": (dot("41,203", "203", 1, 0), "inner products", "a warp"),
    "vector_matrix": (dot("203", "203,41", 0, 0), "streamed", "a sum for each"),
    "vectors": (dot("140001", "140001", 0, 0), "parts", "parts"),
    "few_rows": (dot("3,70", "70,131", 1, 0), "streamed", "shared tiles"),
    "few_columns": (dot("131,70", "3,70", 1, 1), "inner products", "shared tiles"),
    "same_padding": (convolution("2,7,9,19", "3,3,19,21", SAME), "register tiles", "shared tiles"),
    "few_channels": (convolution("1,15,14,3", "5,5,3,16", "size=5x5 stride=2x2 pad=2_2x-1_2"), "register", "shared"),
    "channels_first": (convolution("2,5,6,11", "13,5,3,3", SAME, CHANNELS_FIRST), "register tiles", "shared tiles"),
    "phases": (
        convolution("1,5,4,16", "3,4,16,9", "size=3x4 pad=1_2x2_3 lhs_dilate=2x3 rhs_reversal=1x0"),
        "register tiles",
        "",
    ),
    "ragged_phases": (convolution("2,5,4,16", "3,3,16,9", "size=3x3 pad=2_2x0_0 lhs_dilate=2x3"), "register tiles", ""),
    "ragged_phases_channels_first": (
        convolution("1,3,6,9", "10,3,3,2", "size=3x2 pad=1_1x-1_3 lhs_dilate=2x2", CHANNELS_FIRST),
        "register tiles",
        "",
    ),
    "read_in_place": (dot("5,19,24", "5,24,32", 2, 1, "0"), "register tiles", "shared tiles"),
    "read_in_bands": (dot("7,131", "131,160", 1, 0), "register tiles", "shared tiles"),
    "holes": (
        convolution("1,6,6,8", "2,3,8,9", "size=2x3 stride=1x2 pad=3_0x0_1 lhs_dilate=2x3 rhs_dilate=2x1"),
        "register tiles",
        "shared tiles",
    ),
    "groups": (convolution("2,6,6,12", "3,3,4,30", SAME, more=", feature_group_count=3"), "register", "shared"),
    "depthwise": (convolution("2,6,6,37", "3,3,1,37", SAME, more=", feature_group_count=37"), "a sum", "a sum"),
    "depthwise_channels_first": (
        convolution("1,4,6,37", "4,1,3,3", SAME, CHANNELS_FIRST, ", feature_group_count=4", "bf16"),
        "a sum for each",
        "a sum for each",
    ),
    "kernel_gradient": (
        convolution("3,6,6,16", "3,6,6,10", "size=6x6 pad=1_1x1_1", "f01b_i01o->01bf", ", batch_group_count=2"),
        "register tiles",
        "shared tiles",
    ),
}


@pytest.mark.parametrize("target", ["cpu", "sim"])
@pytest.mark.parametrize("name", CASES)
def test_each_form_with_an_epilogue(name, target):
    text, on_cpu, on_gpu = CASES[name]
    (summary,) = check(f"{text}e = abs(d)\nROOT r = tuple(d, e)", target)
    assert (on_cpu if target == "cpu" else on_gpu) in summary


@pytest.mark.parametrize("target", ["cpu", "sim"])
@pytest.mark.parametrize(
    "types", ["f64 f64", "c64 c64", "c128 c128", "f16 f32", "bf16 bf16", "s8 s32", "u8 u8", "s64 s64", "pred pred"]
)
def test_types(types, target):
    dtype, result = types.split()
    check(dot("19,40", "35,40", 1, 1, dtype=dtype, result=f"{result}[19,35]"), target)
    check(dot("19,70", "70", 1, 0, dtype=dtype, result=f"{result}[19]"), target)


@pytest.mark.parametrize("target", ["cpu", "sim"])
def test_run_time_sizes(target):
    sizes = [{"m": 13, "k": 300, "n": 21}, {"m": 5, "k": 0, "n": 3}, {"m": 0, "k": 4, "n": 1}]
    for text in (dot("m,k", "k,n", 1, 0), dot("k,m", "n,k", 0, 1), dot("m,k", "k", 1, 0), dot("k", "k,n", 0, 0)):
        check(text, target, sizes)
    check(convolution("n,5,5,3", "3,3,3,8", SAME), target, sizes[1:])


@pytest.mark.parametrize(("vector_bytes", "registers"), [(16, 16), (16, 32), (64, 32)])
def test_other_vector_units(monkeypatch, vector_bytes, registers):
    machine = replace(host_machine(), vector_bytes=vector_bytes, vector_registers=registers)
    monkeypatch.setattr(pipeline, "machine_for", lambda *_: machine)
    for name in ("both_transposed", "few_rows", "few_columns", "channels_first"):
        check(CASES[name][0])


def test_sums_wait_between_blocks_of_the_depth():
    check(dot("700,301", "700,403", 0, 0))
    check(dot("101,1100", "1100,700", 1, 0))


def test_a_transpose_is_fused_into_a_factor():
    lines = "t = transpose(x), dimensions={1,0,2}\nr = f32[20,48] reshape(t)\n"
    text = dot("3,20,16", "48,20", 1, 0).replace("d =", lines + "d =").replace("dot(x", "dot(r")
    assert len(check(text)) == len(check(text, "sim")) == 1


LARGE = dot("1029,515", "515,2050", 1, 0)


@pytest.mark.parametrize(
    "text",
    [LARGE, dot("4,512,520", "4,1030,512", 1, 2, "0", "f64"), dot("512,4100", "512,514", 0, 0, dtype="c64")],
    ids=["f32", "f64", "c64"],
)
def test_large_products_call_the_library(text):
    assert "BLAS" in check(text)[0]


def test_library_calls_can_be_switched_off():
    assert "register tiles" in check(LARGE, library_calls=False)[0]


def test_the_library_has_its_threads_back_after_a_call():
    compiled = explorer.compile(LARGE)
    with threadpool_limits(2, "blas"):
        before = threadpool_info()
        compiled(*arguments(LARGE))
        assert threadpool_info() == before


def test_bits_do_not_depend_on_threads():
    script = f"""
import hashlib, numpy as np, explorer
for text in {[LARGE, CASES["deep"][0], CASES["vectors"][0]]!r}:
    shapes = [op.dims for op in explorer.load(text).entry.parameters]
    result = explorer.compile(text)(*(np.random.default_rng(0).standard_normal(dims, np.float32) for dims in shapes))
    print(hashlib.sha256(result.tobytes()).hexdigest())
"""
    settings = ({"HLO_EXPLORER_THREADS": threads, "OPENBLAS_NUM_THREADS": threads} for threads in "13")
    one, three = (subprocess.check_output([sys.executable, "-c", script], env=os.environ | each) for each in settings)
    assert one == three


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
@pytest.mark.parametrize("sides", [("64,128", "128,32", 1, 0), ("128,32", "64,128", 0, 1)])
def test_gpu_tiles_are_coalesced_and_free_of_bank_conflicts(dtype, sides):
    text = dot(*sides, dtype=dtype)
    assert ("tensor cores" in check(text, "sim")[0]) == (dtype != "f32")
    total = count(compilation(text, "sim")).total
    assert (total.bank_conflicts, total.sector_efficiency) == (0, 1)


def test_a_kernel_is_read_in_vectors_across_its_taps():
    text = convolution("1,16,10,10", "32,16,3,3", "size=3x3", CHANNELS_FIRST)
    assert "masked.gather" not in compilation(text, "sim").codegen(SIM).code.stages["llvm"].text


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_the_largest_gpu_tiles(dtype):
    assert "128x128" in check(dot("n,24", "24,2048", 1, 0, dtype=dtype), "sim", [{"n": 131}])[0]


def test_tensor_cores_of_the_oldest_gpu(monkeypatch):
    monkeypatch.setattr(pipeline, "machine_for", lambda *_: machines.gpu_machine("sm_75"))
    assert "m16n8k8" in check(dot("40,72", "72,48", 1, 0, dtype="f16"), "sim")[0]


@pytest.mark.skipif(not toolkit.find_program("ptxas"), reason="ptxas is not installed")
@pytest.mark.parametrize(("dtype", "architecture"), [("f32", "sm_90"), ("bf16", "sm_80"), ("f16", "sm_75")])
def test_no_spills(dtype, architecture):
    target = f"cuda:{architecture}"
    text = convolution("8,56,56,64", "3,3,64,64", SAME, dtype=dtype)
    ptx = compilation(text, target).codegen(Target.parse(target)).code.stages["ptx"].text
    (kernel,) = toolkit.assemble(ptx, architecture).kernels.values()
    assert (kernel.spill_stores, kernel.stack) == (0, 0)


@pytest.mark.parametrize("target", ["cpu", "sim"])
def test_empty_and_degenerate_convolutions(target):
    check(convolution("2,5,5,0", "3,3,0,4", SAME), target)
    check(convolution("0,5,5,2", "3,3,2,4", SAME), target)
    check(convolution("9,0,30,2", "1,1,2,4", "size=1x1 pad=1_1x1_1"), target)
    check(convolution("20,30", "30,17", "", "bf_io->bf"), target)
    check(convolution("4,0,9", "2,9,9", "size=2 pad=2_3 lhs_dilate=2", "b0f_0io->b0f"), target)
