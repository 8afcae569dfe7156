# ruff: noqa: E501
import itertools
import random
import re

import pytest

import explorer
from explorer.record.changes import alignment
from explorer.record.changes.diff import diff
from explorer.record.stage import Line


def changes(before, after, kind):
    old, new = ([Line(text) for text in side.splitlines()] for side in (before, after))
    return [
        f"-{old[row.before].text.strip()}" if row.mark == "removed" else f"+{new[row.after].text.strip()}"
        for row in diff(old, new, kind)
        if row.mark != "same"
    ]


def chain(opcodes):
    return "\n".join(f"%{k + 1} = {opcode} float %{k}, %{k}" for k, opcode in enumerate(opcodes))


@pytest.mark.parametrize(
    ("kind", "before", "after"),
    [
        (
            "hlo",
            'f {\n a = f32[] parameter(0)\n ROOT add = f32[] add(a, a), metadata={op_name="x}"}\n}',
            "%g {\n %p.1 = f32[] parameter(0)\n ROOT %q = f32[] add(%p.1, %p.1)\n}",
        ),
        (
            "llvm",
            "define void @f(i64 %n) #0 {\nentry:\n br label %go\ngo: ; preds = %entry\n %i = phi i64 [%n, %entry], [%j, %go]"
            "\n %j = add i64 %i, 1, !dbg !4\n}",
            "define void @g(i64 %0) #1 {\n1:\n br label %2\n2:\n %3 = phi i64 [%0, %1], [%4, %2]\n %4 = add i64 %3, 1\n}",
        ),
        ("ptx", "$L__BB0_1:\n add.s32 %r1, %r2, 1;\n @%p1 bra $L__BB0_1;", "$L__BB3_2:\n add.s32 %r7, %r5, 1;\n @%p2 bra $L__BB3_2;"),
        ("sass", " 0010  FADD R1, R2.reuse, R3 ;\n 0020  FMUL R4, R1, R1 ;", " 0a10  FADD R7, R0, R3 ;\n 0a20  FMUL R2, R7, R7 ;"),
        ("asm", ".LBB0_1:\n vaddps ymm0, ymm1, [rax]\n jne .LBB0_1", ".LBB2_7:\n vaddps ymm5, ymm2, [r10]\n jne .LBB2_7"),
        ("hlo", 'HloModule f, a=1\nFileNames\n1 "a.py"\nStackFrames\n1 {file_location_id=1}', "HloModule g, a=1"),
        ("hlo", "HloModule f, allow_spmd_sharding_propagation_to_output={true}", "HloModule f, allow_spmd_sharding_propagation_to_output={true,true}"),
        ("mlir", '#loc1 = loc("x")\nfunc.func @f(%arg0: tensor<f32> loc("x")) {\n %0 = stablehlo.abs %arg0 loc(#loc1)', "func.func @g(%a: tensor<f32>) {\n %7 = stablehlo.abs %a"),
        ("loops", "for i in 0..4:\n a: f32x4 = i + 1\n yield a", "for j in 0..4:\n b.1: f32x4 = j + 1\n yield b.1"),
    ],
)  # fmt: skip
def test_new_names_are_no_difference(kind, before, after):
    assert changes(before, after, kind) == []


@pytest.mark.parametrize(
    ("kind", "start", "before", "after"),
    [
        ("hlo", "a = f32[] parameter(0)\nb = f32[] parameter(1)\n", "c = f32[] subtract(a, b)", "c = f32[] subtract(b, a)"),
        ("hlo", "add = f32[] parameter(0)\nor = f32[] parameter(1)\n", "c = f32[] add(or, or)", "c = f32[] or(or, or)"),
        ("llvm", "", "%a = call float @llvm.sin(float 1.0)", "%a = call float @llvm.cos(float 1.0)"),
        ("llvm", "define float @__nv_sinf() {\n}\ndefine float @__nv_cosf() {\n}\n", "call float @__nv_sinf()", "call float @__nv_cosf()"),
        ("asm", "", "vaddps ymm0, ymm1, ymm2", "vaddps zmm0, zmm1, zmm2"),
        ("ptx", "mov.b32 %r1, 1;\nmov.b32 %r2, 2;\n", "st.b32 [%rd1], %r1;", "st.b32 [%rd1], %r2;"),
    ],
)  # fmt: skip
def test_other_operands_and_operations_are_one(kind, start, before, after):
    assert changes(start + before, start + after, kind) == [f"-{before}", f"+{after}"]


@pytest.mark.parametrize("length", [40, 12_000])
def test_an_inserted_instruction_marks_itself_and_its_reader(length):
    opcodes = random.Random(0).choices(["fadd", "fmul", "fsub"], k=length)
    edited = [*opcodes[:10], "fdiv", *opcodes[10:-10], "frem", *opcodes[-10:]]
    found = [line[0] + line.split()[2] for line in changes(chain(opcodes), chain(edited), "llvm")]
    first, second = opcodes[10], opcodes[-10]
    assert found == [f"-{first}", "+fdiv", f"+{first}", f"-{second}", "+frem", f"+{second}"]


def test_real_ptx_with_every_register_renumbered_is_the_same():
    trace = explorer.explore("x = f32[64,64] parameter(0)\nROOT y = tanh(x)", target="cuda:sm_90")
    text = next(stage.text for stage in trace.stages if stage.kind == "ptx")
    renumbered = re.sub(r"(%[a-z]+)(\d+)", lambda match: f"{match[1]}{int(match[2]) + 3}", text)
    assert renumbered != text
    assert changes(text, renumbered, "ptx") == []


def test_noise_has_no_rows():
    rows = diff([Line("!1 = !{}", noise=True), Line("ret void")], [Line("ret void"), Line("")], "llvm")
    assert rows == [("same", 1, 0)]


def test_the_alignment_is_a_longest_one():
    rng = random.Random(1)
    for _ in range(200):
        a, b = (rng.choices(range(4), k=rng.randrange(14)) for _ in "ab")
        lengths = [0] * (len(b) + 1)
        for item in a:
            above = list(lengths)
            for j, other in enumerate(b):
                lengths[j + 1] = above[j] + 1 if item == other else max(above[j + 1], lengths[j])
        pairs = alignment.align([(a, b)])
        assert len(pairs) == lengths[-1]
        assert all(a[i] == b[j] for i, j in pairs)
        assert all(p[0] < q[0] and p[1] < q[1] for p, q in itertools.pairwise(pairs))
