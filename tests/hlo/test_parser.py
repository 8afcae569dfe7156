import random
import re
from pathlib import Path

import numpy as np
import pytest

import explorer
from explorer import HloError
from explorer.base.dtypes import BY_NAME
from explorer.hlo.builder import Builder, make_module
from explorer.hlo.ir import module_lines
from explorer.hlo.metadata import Frame, frames, op_name
from explorer.xla.jaxlib_api import parse_hlo

SUM = "sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }"
EVERY_OP = Path(__file__).with_name("every_op.hlo").read_text()


def body(text):
    module = explorer.load(text)
    assert module.problems == []
    return [line.strip() for line, op in module_lines(module) if op in module.entry.instructions]


@pytest.mark.parametrize(
    "instructions",
    [
        "ROOT %x.1-a = bf16[8,128]{0,1:T(8,128)(2,1)S(1)} parameter(0) y = bf16[8,128] abs(bf16[8,128] %x.1-a)",
        "%nan = f32[] parameter(0) %ENTRY = f32[] abs(%nan) %manual = f32[] abs(%ENTRY) buffer.1 = f32[] abs(%nan)",
        "t = (f32[?,<=3], /*index=1*/(), token[]) parameter(0)",
        'x = f32[] parameter(0), metadata={op_name="a, metadata={\\"}"}, backend_config={"k":["}",\n1]}',
        'x = f32[6] parameter(0), sharding={devices=[3]2,1,0}\n , frontend_attributes={a="b"}',
        "x = f32[3] constant({-0, 1e-45, -inf}) y = f32[2] constant({-0.0, -nan(0x7)})",
        "x = (s8[1,0], (c128[], pred[2])) constant(({{}}, ((0.1, -2), {true, 0})))",
        "x = f32[6] parameter(0) y = f32[6] abs(x) z = f32[6] add(cosine(x), x), control-predecessors={y}",
        'x = u8[] custom-call(), custom_call_target="f", literal=s32[] 3, custom_call_has_side_effect=true',
        "x = f32[6] parameter(0) y = f32[3] reduce-scatter(x), replica_groups={{0,1}}, dimensions={0}, to_apply=sum",
    ],
)
def test_xla_reads_the_printed_text_as_the_original(instructions):
    text = f"HloModule m, num_partitions=3\n{SUM}\nENTRY e {{\n{instructions}\n}}"
    printed = str(explorer.load(text))
    assert parse_hlo(printed).to_string().split() == parse_hlo(text).to_string().replace("\n1]", " 1]").split()
    assert str(explorer.load(printed)) == printed


def test_bare_instructions_with_left_out_shapes_and_a_reducer():
    assert body(
        f"{SUM}\nx = f32[2,3] parameter(0)\ny = reduce(x, f32[] constant(0)), dimensions={{1}}, to_apply=sum"
    ) == [
        "x = f32[2,3] parameter(0)",
        "constant.anon = f32[] constant(0)",
        "ROOT y = f32[2] reduce(x, constant.anon), dimensions={1}, to_apply=sum",
    ]


def test_things_may_be_used_before_they_are_defined():
    module = explorer.load(f"ENTRY e {{ ROOT y = call(x, x), to_apply=sum  x = f32[] parameter(0) }} {SUM}")
    assert [c.name for c in module.computations] == ["sum", "e"]
    assert [op.name for op in module.entry.instructions] == ["x", "y"]
    assert module.problems == []


def test_old_spellings_mean_their_successors():
    assert body(f"""HloModule old:
        {SUM}
        ENTRY e () -> f32[1] {{
          x = f32[2]{{0}} constant(f32[2] {{1, 2}})
          t = (s32[], s32[1]) constant((s32[], s32[1]) (1, {{0}}))
          p = pred[2] greater-than-or-equal-to(x, x)
          r = f32[2] cross-replica-sum(x), to_apply=sum
          d = f32[1] dynamic-slice(x, s32[1] constant({{1}})), dynamic_slice_sizes={{1}}
        }}""")[:4] == [
        "x = f32[2]{0} constant({1, 2})",
        "t = (s32[], s32[1]) constant((1, {0}))",
        "p = pred[2] compare(x, x), direction=GE",
        "r = f32[2] all-reduce(x), to_apply=sum",
    ]


def test_unknown_ops_and_attributes_print_back():
    line = "ROOT y = f32[2] frobnicate(x), how=[2]<=[2]T(0), with={a {b}}, to_apply=sum"
    module = explorer.load(f"{SUM} x = f32[2] parameter(0) {line}")
    assert line in str(module)
    assert [callee.name for callee in module.entry.root.called] == ["sum"]
    assert module.problems == []


def test_repeated_lines_read_as_they_do_alone():
    """Lines like an earlier one take a short cut, which blanks before the = rule out."""
    lines = EVERY_OP.splitlines()
    again = [re.sub(r"(\S+) =", r"\1.again =", line) for line in lines if " = " in line and line not in lines[:44]]
    tail = [
        f'{line.replace("ROOT ", "")}, metadata={{op_name="{k}"}}, sharding={{manual}}' for k, line in enumerate(again)
    ]
    text = "\n".join([*lines[:-1], *tail, *(line.replace(".again", ".more") for line in tail), "}"])
    assert str(explorer.load(text)) == str(explorer.load(text.replace(" = ", "  = ")))


def test_nested_values_take_no_short_cut():
    lines = "".join(f"{name} = ((f32[])) tuple((f32[]) tuple(x))\n" for name in "ab")
    assert body(f"e {{\nx = f32[] parameter(0)\n{lines}}}")[-1] == "ROOT b = ((f32[])) tuple(tuple.anon.1)"


def test_a_type_as_a_name_prints_so_that_xla_reads_it():
    text = str(explorer.load("token = f32[] parameter(0) s1 = abs(token)"))
    assert "s1_ = f32[] abs(token_)" in text
    assert parse_hlo(text).name == "main"


def test_an_attribute_on_the_next_line_is_not_missed():
    lines = body("e {\nx = f32[] parameter(0)\na = f32[] abs(x)\nb = f32[] abs(x)\n// why\n, sharding={manual}\n}")
    assert lines[-1] == "ROOT b = f32[] abs(x), sharding={manual}"


@pytest.mark.parametrize("name", ["f16", "bf16", "f8e4m3fn", "f8e5m2", "f32", "f64", "c64", "s8", "u64"])
def test_constants_keep_every_bit(name):
    dtype = BY_NAME[name]
    small = np.arange(1 << dtype.bits, dtype=f"u{dtype.bytes}") if dtype.bits <= 16 else None
    values = np.frombuffer(np.random.default_rng(0).bytes(80_000) if small is None else small.tobytes(), dtype.numpy)
    b = Builder("e")
    text = str(make_module("m", b.finish(b.constant(values.reshape(2, -1), dtype))))
    assert explorer.load(text).entry.root["literal"].tobytes() == values.tobytes()


def test_left_out_data_stays_left_out():
    module = explorer.load("c = f32[100] constant({...})")
    assert module.entry.root["literal"] is None
    assert "constant({...})" in str(module)


def test_stack_frames():
    module = explorer.load("""HloModule m
        FileNames 1 "caf\\303\\251.py"
        FunctionNames 1 "outer" 2 "inner"
        FileLocations 1 {file_name_id=1 function_name_id=1 line=9} 2 {file_name_id=1 function_name_id=2 line=3 column=4}
        StackFrames 1 {file_location_id=1 parent_frame_id=1} 2 {file_location_id=2 parent_frame_id=2}
        ENTRY e { x = f32[] parameter(0), metadata={op_name="jit(f)/x" stack_frame_id=2} }""")
    assert op_name(module.entry.root) == "jit(f)/x"
    assert frames(module, module.entry.root) == [Frame("café.py", "inner", 3, 4), Frame("café.py", "outer", 9)]
    assert frames(explorer.load(str(module)), module.entry.root) == frames(module, module.entry.root)
    assert not any("FileNames" in line or "metadata" in line for line, _ in module_lines(module, metadata=False))


@pytest.mark.parametrize(
    ("line", "marked", "message"),
    [
        ("y = tnah(x)", "tnah", "Did you mean tanh?"),
        ("y = tanh(xx)", "xx", "Did you mean x?"),
        ("y = float32[4] tanh(x)", "float32", "Did you mean f32?"),
        ("y = compare(x, x), direction=LESS", "LESS", "not one of LT"),
        ("y = compare(x, x)", "compare", "direction=LT"),
        ("y = reverse(x), dimension={0}", "reverse", "Check the spelling"),
        ("y = add(x, 1)", "1", "f32[] constant(2)"),
        ("größe = abs(x)", "öße", "HLO is ASCII"),
        ("tanh(x) y", "y", "needs a name: y = tanh(...)"),
        ("y = add(x x)", "x", "expected ',' or ')'"),
        ("y = reshape(x)", "reshape", "needs its shape written out"),
        ("y = constant(1)", "constant", "needs its shape written out"),
        ("y = f32[4] constant(1)", "1", "broadcast"),
        ("y = f32[2,1] constant({1, 2})", "{1, 2}", "braces do not fit"),
        ("y = u8[2] constant({1, 256})", "256", "0 to 255"),
        ("y = s32[] constant(1.5)", "1.5", "no whole number"),
        ("y = f16[] constant(1e5)", "1e5", "outside the range"),
        ("y = f32[4]{1} abs(x)", "{1}", "layout"),
        ("y = f32[-1] reshape(x)", "-1", "Write ?"),
        ("x = abs(x)", "x", "defined twice, first on line 1"),
        ("y = abs(y)", "y", "depends on itself"),
        ("root y = abs(x)", "y", "ROOT in capitals"),
        ("y = call(x), to_apply=f", "to_apply=f", "no computation is named f"),
        ("y = abs(x), sharding={devices=[2}", "[", "never closed"),
        ("y = f32[99999999999999999999] abs(x)", "99999999999999999999", "64 bits"),
    ],
)
def test_errors_name_place_cause_and_way_out(line, marked, message):
    with pytest.raises(HloError) as raised:
        explorer.load(f"x = f32[4] parameter(0)\n{line}", name="cell 3")
    span = raised.value.span
    assert str(raised.value).startswith("cell 3, line 2: ")
    assert span.source.text[span.start : span.end] == marked
    assert message in str(raised.value)


def test_recursion_is_refused():
    with pytest.raises(HloError, match="f calls itself"):
        explorer.load("f { x = f32[] call(), to_apply=g } g { y = f32[] call(), to_apply=f }")


def test_a_computation_dumped_without_its_callees_opens():
    module = explorer.load("f { x = f32[] parameter(0)  y = f32[] call(x), to_apply=%gone.1 }")
    assert [problem.cause for problem in module.problems] == ["no computation is named gone.1"]
    assert "to_apply=gone.1" in str(module)


def test_long_chains_in_either_order():
    lines = [f"x{k + 1} = f32[] abs(x{k})" for k in range(50_000)]
    for ordered in (lines, lines[::-1]):
        module = explorer.load("e {\nx0 = f32[] parameter(0)\n" + "\n".join(ordered) + "\n}")
        assert module.entry.instructions[-1].name == "x50000"


@pytest.mark.parametrize(
    "text",
    [
        "x = " + "(" * 5000,
        "x = " + "abs(" * 5000,
        "x = f32[" + "(" * 5000,
        "x = f32[] constant(" + "{" * 5000,
        "x = f32[] call(), to_apply={ " * 5000,
        "t0 = tuple()\n" + "".join(f"t{k + 1} = tuple(t{k}, t{k})\n" for k in range(60)),
        "x = f32[1000000000000,0] constant({})",
        "x = f32[] parameter(0) y = f32[] all-reduce(x), replica_groups=[1,99999999999]<=[99999999999]",
        "x = f32[" + "*".join(f"(a{k}+b{k})" for k in range(30)) + "] parameter(0)",
    ],
    ids=range(9),
)
def test_input_past_a_limit_is_refused(text):
    with pytest.raises(HloError):
        explorer.load(text)


@pytest.mark.parametrize("sized", [False, True])
def test_damaged_modules_give_only_hlo_errors(sized):
    tokens = re.findall(r"\w+|\s+|.", EVERY_OP.replace("[4,6]", "[?,6]") if sized else EVERY_OP)
    words = [*sorted(set(tokens)), "-1", "?", "<=", "n"]
    chance, opened = random.Random(0), 0
    for _ in range(100):
        damaged = list(tokens)
        k = chance.randrange(len(tokens))
        damaged[k] = chance.choice([word for word in words if word.isdigit() == tokens[k].isdigit()])
        try:
            module = explorer.load("".join(damaged))
        except HloError as error:
            assert str(error)
        else:
            opened += 1
            assert all(map(str, [module, *module.problems]))
    assert opened > 10
