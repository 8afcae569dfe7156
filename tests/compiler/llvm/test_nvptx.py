"""Where a GPU promises less than LLVM would assume, or has less room than a kernel might want."""

import re

import llvmlite.binding as llvm
import numpy as np
import pytest

import explorer
from explorer.base.dtypes import S32
from explorer.compiler.gpu.grids import each_thread
from explorer.compiler.llvm.compiler import Job, compile_all
from explorer.compiler.llvm.emit import emit
from explorer.compiler.llvm.libdevice import slices_for
from explorer.compiler.loops.builder import LoopBuilder
from explorer.compiler.machines import gpu_machine


def ptx_of(b, level="short"):
    machine = gpu_machine("sm_90")
    return compile_all([Job.of(emit(b.finish(), machine).text, machine, level, "text")])[0][1].decode()


def test_a_kernel_may_have_more_buffers_than_fit_in_4_kib():
    b = LoopBuilder("wide")
    buffers = [b.buffer(f"x{k}", S32) for k in range(600)]
    with each_thread(b, 1, 1):
        b.store(buffers[-1], 0, b.load(buffers[0], 0))
    assert explorer.simulate(ptx_of(b), *(np.int32([k + 7]) for k in range(600))).arrays[-1] == 7


def test_the_totals_of_a_wide_column_reduction_fit_in_shared_memory():
    count = range(14)
    text = "sums {\n" + "".join(f"x{k} = c128[] parameter({k})\n" for k in range(2 * len(count)))
    text += f"ROOT all = tuple({', '.join(f'add(x{k}, x{k + len(count)})' for k in count)})\n}}\n"
    text += "ENTRY main {\nzero = c128[] constant((0,0))\n" + "".join(
        f"x{k} = c128[96,32] parameter({k})\n" for k in count
    )
    operands = ", ".join([*(f"x{k}" for k in count), *["zero"] * len(count)])
    text += f"ROOT all = reduce({operands}), dimensions={{0}}, to_apply=sums\n}}"
    x = np.random.default_rng(0).integers(0, 9, (len(count), 96, 32)) * (1 + 2j)
    assert np.array_equal(explorer.compile(text, "sim")(*x), x.sum(axis=1))


@pytest.mark.parametrize("level", ["short", 3])
@pytest.mark.parametrize("space", ["global", "shared"])
def test_after_a_barrier_a_thread_sees_what_another_wrote(space, level):
    b = LoopBuilder("rotate")
    scratch, out = b.buffer("scratch", S32), b.buffer("out", S32)
    with each_thread(b, 1, 64) as (_, thread):
        row = scratch if space == "global" else b.alloc(S32, 65, "shared")
        b.store(row, thread + 1, b.const(-1, S32))
        b.barrier()
        b.store(row, thread, b.index(thread, S32))
        b.barrier()
        b.store(out, thread, b.load(row, thread + 1))
    run = explorer.simulate(ptx_of(b, level), np.zeros(65, np.int32), np.zeros(64, np.int32), block=64)
    assert run.arrays[1].tolist() == [*range(1, 64), -1]


@pytest.mark.parametrize("bits", [32, 64])
def test_only_the_sign_of_a_nan_is_changed(bits):
    """LLVM makes the integer `and` into `abs`, which the square needs anyway."""
    sign, nan = 1 << bits - 1, np.array([np.nan], f"f{bits // 8}").view(f"u{bits // 8}")
    given = np.concatenate([nan | 5, nan | sign | 6])
    text = f"""x = f{bits}[2] parameter(0)
    rest = u{bits}[2] broadcast(u{bits}[] constant({sign - 1})), dimensions={{}}
    masked = and(u{bits}[2] bitcast-convert(x), rest)
    ROOT all = tuple(negate(x), masked, multiply(abs(x), x))"""
    negated, masked, _ = explorer.compile(text, "sim")(given.view(f"f{bits // 8}"))
    assert (negated.view(given.dtype) == given ^ sign).all()
    assert (masked == given & sign - 1).all()


def test_a_setting_of_libdevice_that_is_not_known_is_off(tmp_path):
    answers = {"__CUDA_FTZ": 0, "__CUDA_PREC_SQRT": 1, "__CUDA_PREC_DIV": 1, "__CUDA_ARCH": 900}
    answers |= {"__CUDA_SLOPPY": 0, "FASTMATH": 0}
    text = "declare i32 @__nvvm_reflect(ptr)\ndefine void @__nv_ask(ptr %out) {\n"
    for name in answers:
        text += f"%{name} = call i32 @__nvvm_reflect(ptr @{name})\nstore volatile i32 %{name}, ptr %out\n"
    text += "ret void\n}\n" + "".join(
        f'@{name} = private constant [{len(name) + 1} x i8] c"{name}\\00"\n' for name in answers
    )
    (library := tmp_path / "libdevice.bc").write_bytes(llvm.parse_assembly(text).as_bitcode())
    [(answered,)] = slices_for(["declare void @__nv_ask(ptr)"], library, gpu_machine("sm_90"))
    assert list(map(int, re.findall(r"store volatile i32 (\d+)", answered))) == list(answers.values())


@pytest.mark.parametrize("op", ["add", "max", "swap_if"])
def test_atomics_hold_between_blocks(op):
    b = LoopBuilder("meet")
    x = b.buffer("x", S32)
    with each_thread(b, 1, 1):
        b.atomic(op, x, 0, *[b.const(1, S32), b.const(2, S32)][: 1 + (op == "swap_if")])
    (atomic,) = re.findall(r"\b(?:atom|red)\.\S+", ptx_of(b))
    assert not {"cta", "cluster"} & set(atomic.split("."))  # with no scope, it is the GPU's
