"""Text in, text out."""

import textwrap

import numpy as np
import pytest

import explorer
from explorer.base.options import Options
from explorer.compiler.pipeline import run_passes
from tests.hlo.text import instruction_text
from tests.programs import loop


def optimised(text, **options):
    module = explorer.load(textwrap.dedent(text))
    assert not module.problems
    return [module, *(outcome.module for _, outcome, _ in run_passes(module, Options(**options)))][-1]


def body(text, **options):
    instructions = optimised(text, **options).entry.instructions
    return [instruction_text(op).split(" = ")[1] for op in instructions if op.opcode != "parameter"]


def opcodes(text, **options):
    return [op.opcode for op in optimised(text, **options).entry.instructions if op.opcode != "parameter"]


def test_chains_of_reshapes_and_broadcasts_collapse():
    assert body("""
        x = f32[4] parameter(0)
        a = f32[4,1] reshape(x)
        b = f32[4,1] broadcast(a), dimensions={0,1}
        c = f32[4] reshape(b)
        ROOT d = f32[4,8] broadcast(c), dimensions={0}
    """) == ["f32[4,8] broadcast(x), dimensions={0}"]


def test_two_transposes_are_one():
    assert body("""
        x = f32[2,3,4] parameter(0)
        a = transpose(x), dimensions={1,2,0}
        ROOT b = transpose(a), dimensions={0,2,1}
    """) == ["f32[3,2,4] transpose(x), dimensions={1,0,2}"]


@pytest.mark.parametrize(
    ("op", "constant", "left"),
    [
        ("multiply", "1", []),
        ("subtract", "0", []),
        ("add", "-0", []),
        ("maximum", "-inf", []),
        ("add", "0", ["constant", "add"]),
        ("multiply", "0", ["constant", "multiply"]),
        ("divide", "4", ["constant", "multiply"]),
        ("divide", "3", ["constant", "divide"]),
    ],
)
def test_only_exact_identities_are_used(op, constant, left):
    assert opcodes(f"x = f32[] parameter(0)\nc = f32[] constant({constant})\nROOT y = {op}(x, c)") == left


def test_constants_fold_and_choose_a_side():
    assert opcodes("""
        x = f32[4] parameter(0)
        two = f32[4] broadcast(f32[] constant(2))
        positive = compare(multiply(two, two), two), direction=GT
        ROOT y = select(positive, negate(x), exponential(x))
    """) == ["negate"]


def test_equal_reductions_merge_although_their_computations_are_two():
    module = optimised("""
        f { a = f32[] parameter(0) b = f32[] parameter(1) ROOT r = add(a, b) }
        g { c = f32[] parameter(0) d = f32[] parameter(1) ROOT s = add(c, d) }
        ENTRY e {
          x = f32[9] parameter(0)
          zero = f32[] constant(0)
          p = reduce(x, zero), dimensions={0}, to_apply=f
          q = reduce(x, zero), dimensions={0}, to_apply=g
          ROOT y = multiply(p, q)
        }
    """)
    (merged,) = set(module.entry.root.operands)
    assert merged.lineage.origins == {"p", "q"}


def test_zeros_of_either_sign_stay_apart():
    assert opcodes("ROOT t = tuple(f32[] constant(0), f32[] constant(-0))") == ["constant", "constant", "tuple"]


def test_effects_are_neither_dropped_nor_merged():
    assert opcodes("""
        x = f32[] parameter(0)
        t = after-all()
        first = token[] outfeed(x, t), outfeed_shape=f32[]
        second = token[] outfeed(x, t), outfeed_shape=f32[]
        unused = negate(x)
        ROOT y = abs(x)
    """) == ["after-all", "outfeed", "outfeed", "abs"]


def test_an_inlined_instruction_descends_from_its_call_and_its_original():
    module = optimised("""
        f { a = f32[] parameter(0) ROOT inner = exponential(a) }
        ENTRY e { x = f32[] parameter(0) one = call(x), to_apply=f ROOT two = call(one), to_apply=f }
    """)
    assert [op.lineage.origins for op in module.entry.instructions[1:]] == [{"inner", "one"}, {"inner", "two"}]


def test_the_log_names_the_rule_and_what_was_deleted():
    module = explorer.load("x = f32[2,2] parameter(0)\nunused = abs(x)\nROOT same = f32[2,2] reshape(x)")
    log = [
        (name, r.rule, r.old.name, r.new and r.new.name)
        for name, (_, rs), _ in run_passes(module, Options())
        for r in rs
    ]
    assert log == [("dead-code", "unused", "unused", None), ("simplify", "drop_same_shape", "same", "x")]


def test_fast_math_alone_fuses_and_multiplies_by_reciprocals():
    text = """
        x = f32[8] parameter(0)
        d = f32[] parameter(1)
        ROOT y = add(divide(x, f32[8] broadcast(d)), x)
    """
    assert opcodes(text) == ["broadcast", "divide", "add"]
    assert opcodes(text, fast_math=True) == ["constant", "divide", "broadcast", "fma"]
    x = np.arange(8, dtype=np.float32)
    np.testing.assert_allclose(explorer.compile(text, fast_math=True)(x, 3), x / 3 + x, rtol=1e-6)


def test_calls_that_would_inline_to_billions_are_refused():
    levels = "".join(
        f"f{k + 1} {{ a = f32[] parameter(0) b = call(a), to_apply=f{k} ROOT r = call(b), to_apply=f{k} }}\n"
        for k in range(40)
    )
    with pytest.raises(explorer.HloError, match="over 1,000,000 instructions"):
        explorer.compile("f0 { a = f32[] parameter(0) ROOT r = sine(a) }\n" + levels)


def test_costly_work_that_never_changes_leaves_the_loop():
    text = loop(
        {"x": "f32[8]", "w": "f32[8]"},
        "total = reduce(exponential(w), f32[] constant(0)), dimensions={0}, to_apply=add_f32",
        "add(multiply(x, negate(w)), f32[8] broadcast(total)), w",
    )
    module = optimised(text)
    (step,) = [op["body"] for op in module.entry.instructions if op.opcode == "while"]
    inside = {op.opcode for op in step.instructions}
    assert {"negate", "broadcast"} <= inside and not {"reduce", "exponential"} & inside
    x = np.linspace(0, 1, 8, dtype=np.float32)
    np.testing.assert_allclose(explorer.compile(text)(x, x)[1], explorer.compile(text, "interpreter")(x, x)[1], 1e-6)
