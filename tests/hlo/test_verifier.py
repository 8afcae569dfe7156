import re
from pathlib import Path

import pytest

import explorer
from explorer.base.dtypes import F32
from explorer.hlo.builder import Builder, make_module
from explorer.hlo.shapes import ArrayShape
from explorer.hlo.verifier import verify

EVERY_OP = Path(__file__).with_name("every_op.hlo").read_text()


def test_a_message_has_place_cause_caret_and_way_out():
    text = "x = f32[4,8] parameter(0)\nbias = f32[8] parameter(1)\n\nROOT y = f32[4,8] add(x, bias)"
    (problem,) = explorer.load(text, name="cell 3").problems
    assert str(problem).splitlines() == [
        "cell 3, line 4: add needs operands of one shape, but x is f32[4,8] and bias is f32[8]",
        "  ROOT y = f32[4,8] add(x, bias)",
        "                           ^^^^",
        "HLO does not broadcast by itself. Write: f32[4,8] broadcast(bias), dimensions={1}",
    ]


# Each case damages one instruction of the sample: its name, the old text, the new text, and what must be said.
DAMAGE = """
a1 | f32[4,6] | f32[4,7] | abs gives f32[4,6] here, but f32[4,7] is written
a1 | (x) | (x, x) | takes 1 operand, but has 2
a1 | (x) | (best) | needs an array
a4 | (x) | (k) | needs floating-point numbers
b1 | (x, x) | (x, k) | f32[4,6] convert(k)
clamped | zero | row | operands of one shape
v5 | 4,6,4 | 4,6 | gives u8[4,6,4]
v6 | =5 | =0 | at least 1
flag | LT | LT, type=FLOAT | cannot order s32
counted | =1 | =2 | names dimension 2
row | (7) | (8) | no parameter 7
row | (7) | (6) | two parameters numbered 6
noise | [5] | [4000000000,4000000000] | larger than 2^60
spread | {2,0} | {0,2} | cannot make dimension 0
spread | {2,0} | {2} | needs 2 numbers
flat | 24 | 25 | keeps the number of elements
cast | f32 | f64 | keeps the number of bytes
turned | {1,2,0} | {1,1,0} | twice
flipped | {1} | {-1} | names dimension -1
part | [1:3] | [3:5] | cannot take [3:5]
part | [1:3] | [-1:1] | cannot take [-1:1]
part | 5:3 | 5:0 | positive stride
joined | {1} | {0} | differ only in dimension 0
padded | -1_-1_1 | -9_-9_1 | cuts more
padded | -1_-1_1 | 4_4_-1 | negative interior
padded | zero | at | a scalar f32[]
block | sizes={2,3} | sizes={5,3} | cannot take a slice of {5,3}
block | at, at | at | a start for each dimension
block | at, at | zero, zero | an integer scalar
updated | block | joined | an update that fits
rows | {1,5} | {1,7} | cannot take slices
rows | {1,5} | {0,5} | slice size must be 1
rows | dim=2 | dim=1 | index vectors of length 6
rows | dim=2 | dim=3 | index_vector_dim from 0 to 2
rows | offset_dims={1} | offset_dims={3} | names dimension 3
rows | (x, k) | (x, x) | integers as indices
each | indices_batching_dims={0} | indices_batching_dims={1} | of equal sizes
added | (x, | (square, | windows fit into
added | window_dims={1} | window_dims={0} | updates with the sizes
added | =sum | =at_least | needs at_least to give f32[]
fewer | three | eight | cannot grow
regrouped | eight | three | keeps the number of elements
total | =sum | =larger | passes 2 arguments
best | zero, at | at, zero | a scalar f32[]
pooled | stride=2x1 | stride=0x1 | at least 1
unpooled | block | x | a value for each window
product | rhs_contracting_dims={0} | rhs_contracting_dims={1} | contracting dimensions of equal sizes
product | , lhs_contracting_dims={1}, rhs_contracting_dims={0} |  | For a matrix product
product | lhs_contracting_dims | lhs_contracting_dim | Did you mean lhs_contracting_dims?
filtered | size=3x2 | size=2x2 | the kernel's size, 3x2
filtered | count=2 | count=1 | a kernel with 4 input features
filtered | count=2 | count=0 | at least 1
called | (x) | (k) | whose parameter 0 is f32[4,6]
called | =halve | =halev | Did you mean halve?
looped | body=halve | body=never | needs never to give f32[4,6]
either | flag | at | branch_computations
chosen | (at, x) | (at, x, x) | an operand for each
place | =1 | =2 | cannot take element 2
signal | {6} | {8} | last dimensions of {5}
factor | square | x | square matrices
solved | left_side=true | left_side=false | 4 columns
normal | index=1 | index=0 | a value for each feature
bits | state | at | a state such as
sent | start | x | needs a token
gathered | [8,6] | [12,6] | gives f32[8,6]
gathered | {2,3} | {1,3} | each replica once
passed | {1,0} | {1,1} | once as a target
ordered | at_least | sum | to give pred[]
top | k=2 | k=7 | cannot take 7
"""


@pytest.mark.parametrize("case", DAMAGE.strip().splitlines())
def test_faults_are_found_on_their_line(case):
    name, old, new, message = (part.strip() for part in case.split("|"))
    line = re.search(rf" {name} = .*", EVERY_OP)[0]
    assert old in line
    number = EVERY_OP[: EVERY_OP.index(line)].count("\n") + 1
    text = EVERY_OP.replace(line, line.replace(old, new, 1))
    problems = explorer.load(text).problems
    assert any(problem.line == number and message in str(problem) for problem in problems), problems


def test_a_shape_before_an_operand_must_be_its_own():
    (problem,) = explorer.load("x = f32[4] parameter(0)  y = abs(f32[5] x)").problems
    assert problem.cause == "x is f32[4], but f32[5] is written here"


def test_mixed_precision_for_a_tpu_is_said_once():
    text = "x = f32[8]{0:T(8)} parameter(0)  y = bf16[8]{0:T(8)} copy(x)  z = bf16[8]{0:T(8)} abs(x)"
    (problem,) = explorer.load(text).problems
    assert "TPU" in problem.cause


def test_deep_calls_are_a_problem():
    calls = "".join(f"f{k + 1} {{ x = f32[] call(), to_apply=f{k} }}\n" for k in range(150))
    assert "nest more than 100" in explorer.load("f0 { x = f32[] constant(0) }\n" + calls).problems[0].cause


def test_an_operand_from_another_computation_is_found():
    stranger, b = Builder("other").parameter(ArrayShape(F32)), Builder("e")
    (problem,) = verify(make_module("m", b.finish(b.add("abs", stranger))))
    assert "does not come before" in problem.cause
