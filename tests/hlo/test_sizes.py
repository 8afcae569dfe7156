import pytest

import explorer
from explorer import HloError
from explorer.base.symbolic import variables
from explorer.hlo.builder import Builder, make_module
from explorer.hlo.shapes import leaves
from explorer.hlo.sizes import bind_sizes, size_variables

SUM = "sum { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }\n"


def load(text):
    module = explorer.load(text)
    assert module.problems == []
    used = {
        v
        for c in module.computations
        for op in c.instructions
        for a in leaves(op.shape)
        for v in variables(sum(a.dims))
    }
    assert used <= set(size_variables(module))
    return module


def bind(module, *shapes):
    return {size.name: value for size, value in bind_sizes(module, shapes).items()}


@pytest.mark.parametrize(
    ("text", "shape"),
    [
        ("x = f32[?] parameter(0) y = f32[?] parameter(1) z = f32[?] add(x, y)", "f32[size0]"),
        ("x = f32[?] parameter(0) y = f32[n] parameter(1) z = add(x, y)", "f32[n]"),
        ("x = f32[?] parameter(0) y = f32[3] parameter(1) z = f32[?] add(x, y)", "f32[3]"),
        ("x = f32[n] parameter(0) y = f32[m] parameter(1) z = f32[?] concatenate(x, y), dimensions={0}", "f32[n + m]"),
        ("x = f32[n,6] parameter(0) y = f32[?,2] reshape(x)", "f32[n*3,2]"),
        ("x = f32[n] parameter(0) y = f32[?,4] reshape(x)", "f32[n // 4,4]"),
        ("x = f32[n,m] parameter(0) y = f32[m,?] reshape(x)", "f32[m,n]"),
        ("x = f32[n,m] parameter(0) y = f32[?] reshape(x)", "f32[n*m]"),
        ("x = f32[2*n,n+1] parameter(0) y = f32[?,?] transpose(x), dimensions={1,0}", "f32[n + 1,n*2]"),
        ("x = f32[?] parameter(0) y = f32[?] broadcast(f32[] constant(1)) z = add(y, x)", "f32[size0]"),
        ("x = f32[n] parameter(0) y = s32[n,n] iota(), iota_dimension=0", "s32[n,n]"),
        ("x = f32[n,4] parameter(0) y = slice(x), slice={[1:n], [0:2]}", "f32[n - 1,2]"),
        ("x = f32[n] parameter(0) y = pad(x, f32[] constant(0)), padding=1_1_1", "f32[n*2 + 1]"),
        (
            "x = f32[?,?] parameter(0) y = dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}",
            "f32[size0,size0]",
        ),
        (
            SUM + "x = f32[?,?] parameter(0) y = reduce(x, f32[] constant(0)), dimensions={0}, to_apply=sum",
            "f32[size1]",
        ),
        ("y = f32[<=8] broadcast(f32[] constant(1))", "f32[8]"),
        (
            "x = f32[n] parameter(0) k = get-dimension-size(x), dimensions={0} "
            "y = f32[<=9] set-dimension-size(f32[9] broadcast(f32[] constant(1)), k), dimensions={0}",
            "f32[n]",
        ),
    ],
)
def test_every_size_follows_from_the_parameters(text, shape):
    module = load(text)
    assert str(module.entry.root.shape) == shape
    assert str(load(str(module)).entry.root.shape) == shape


def test_sizes_print_as_written():
    text = str(load("x = f32[?,<=64,n] parameter(0) y = f32[3,?,?] parameter(1) z = f32[?,?,?] add(x, y)"))
    assert all(shape in text for shape in ("f32[?,<=64,n]", "f32[3,?,?]", "f32[?,?,?]"))


def test_sizes_reach_loop_bodies():
    module = load("""
        again { s = (f32[?]) parameter(0) ROOT no = pred[] constant(false) }
        step { s = (f32[?]) parameter(0) x = get-tuple-element(s), index=0 ROOT t = tuple(abs(x)) }
        x = f32[n] parameter(0)
        y = while(tuple(x)), condition=again, body=step""")
    assert {str(c.parameters[0].shape) for c in module.computations} == {"(f32[n])", "f32[n]"}


def test_a_computation_may_be_called_with_different_sizes():
    module = load("""
        twice { x = f32[k] parameter(0) ROOT y = f32[2*k] concatenate(x, x), dimensions={0} }
        a = f32[n] parameter(0)
        b = f32[m] parameter(1)
        aa = call(a), to_apply=twice
        bb = call(b), to_apply=twice
        cc = call(a), to_apply=twice
        ROOT all = tuple(aa, bb, cc)""")
    assert str(module.entry.root.shape) == "(f32[n*2], f32[m*2], f32[n*2])"
    assert sorted(c.name for c in module.computations) == ["main", "twice", "twice.1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = f32[?] parameter(0) y = f32[?] iota(), iota_dimension=0", "f32[n,128]"),
        ("x = f32[n] parameter(0) y = f32[?] iota(), iota_dimension=0", "such as n"),
        ("x = f32[n] parameter(0) y = f32[m] iota(), iota_dimension=0", "determines the size m"),
        ("x = f32[n] parameter(0) y = f32[?,?] reshape(x)", "no operand determines"),
        ("x = f32[n] parameter(0) y = f32[n+1] abs(x)", "f32[n + 1] is written"),
        ("x = f32[<=4] parameter(0) y = f32[8] abs(x)", "f32[8] is written"),
    ],
)
def test_problems(text, message):
    assert message in str(explorer.load(text).problems[0])


def test_binding():
    module = load("x = (f32[2*n+1,?], s32[]) parameter(0) y = f32[n+m,<=8] parameter(1)")
    assert [size.name for size in size_variables(module)] == ["n", "size0", "m", "size1"]
    assert bind(module, (7, 0), (), (5, 8)) == {"n": 3, "size0": 0, "m": 2, "size1": 8}
    assert bind(load("x = f32[2] parameter(0)"), (2,)) == {}


@pytest.mark.parametrize(
    ("text", "shapes", "message"),
    [
        ("x = f32[?,2] parameter(0)", [(3,)], "parameter 0, x, is f32[?,2], but the argument has the shape [3]"),
        ("x = f32[4] parameter(0)", [(3,)], "parameter 0, x, is f32[4]"),
        ("x = f32[4] parameter(0)", [], "hold 1 array"),
        ("x = f32[?,2] parameter(0)", [(3, 3)], "Dimension 1 must be 2"),
        ("x = f32[<=64] parameter(0)", [(65,)], "at most 64"),
        ("x = f32[?] parameter(0) y = f32[<=4] abs(x)", [(5,)], "at most 4"),
        ("x = f32[n] parameter(0) y = f32[<=4] concatenate(x, x), dimensions={0}", [(3,)], "n*2 <= 4"),
        ("x = f32[2*n] parameter(0)", [(5,)], "No whole n"),
        ("x = f32[n+m] parameter(0)", [(5,)], "do not tell"),
        ("x = f32[?] parameter(0) y = f32[?] parameter(1) z = add(x, y)", [(3,), (4,)], "since x has the shape [3]"),
        ("x = f32[?] parameter(0) y = f32[?,4] reshape(x)", [(6,)], "reshape y needs"),
        ("x = f32[n] parameter(0) y = slice(x), slice={[0:4]}", [(3,)], "slice y needs 4 <= n, but n is 3"),
        ("x = f32[n] parameter(0) y = f32[m] parameter(1) z = f32[?,m] reshape(x)", [(0,), (0,)], "1 <= m"),
        ("x = f32[n] parameter(0) y = topk(x), k=2", [(1,)], "2 <= n"),
        (
            "x = f32[n] parameter(0) y = gather(x, s32[2] constant({0, 1})), collapsed_slice_dims={0}, "
            "start_index_map={0}, index_vector_dim=1, slice_sizes={1}",
            [(0,)],
            "gather y needs 1 <= n",
        ),
    ],
)
def test_sizes_that_disagree_are_refused(text, shapes, message):
    with pytest.raises(HloError) as raised:
        bind_sizes(load(text), shapes)
    assert message in str(raised.value)


def test_conditions_outlive_a_pass():
    x = load("x = f32[n] parameter(0) y = slice(x), slice={[0:4]}").entry.parameters[0]
    b = Builder("main")
    with pytest.raises(HloError, match="4 <= n"):
        bind_sizes(make_module("m", b.finish(b.copy(x, ()))), [(3,)])


def test_a_size_that_data_decides_opens_but_cannot_run():
    module = explorer.load(
        "x = f32[4] parameter(0) k = s32[] parameter(1) y = f32[<=4] set-dimension-size(x, k), dimensions={0}"
    )
    assert module.problems == []
    with pytest.raises(HloError, match="the size of y depends on data"):
        size_variables(module)
