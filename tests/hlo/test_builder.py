import pytest

import explorer
from explorer.base.dtypes import F32, S32
from explorer.hlo.builder import Builder, make_module
from explorer.hlo.shapes import ArrayShape
from explorer.hlo.verifier import verify
from explorer.xla.jaxlib_api import parse_hlo
from tests.hlo.text import instruction_text


def test_built_modules_are_valid_hlo():
    b = Builder("main")
    x = b.parameter(ArrayShape(F32, (2, 3)), name="1 odd name")
    mask = b.compare(b.convert(b.iota(S32, (3, 2), 0), F32), b.full(1, ArrayShape(F32, (3, 2))), "LT")
    y = b.select(mask, b.transpose(x, [1, 0]), b.reshape(x, [3, 2]))
    root = b.element(b.tuple(x, b.slice(b.concatenate([y, y], 0), [(1, 6, 2), (0, 2)])), 1)
    module = make_module("m", b.finish(root))
    assert root.shape == ArrayShape(F32, (3, 2))
    assert verify(module) == []
    assert parse_hlo(str(module)).name == "m"


def test_a_wrong_instruction_is_refused():
    b = Builder("main")
    with pytest.raises(explorer.HloError, match="keeps the number of elements"):
        b.reshape(b.parameter(ArrayShape(F32, (2, 3))), [5])


def test_deriving_records_lineage_and_a_copy_keeps_it():
    x, y = explorer.load('x = f32[4] parameter(0)\ny = abs(x), metadata={op_name="f"}').entry.instructions
    b = Builder("main")
    new_x = b.copy(x, ())
    with b.deriving("expand", y):
        negated = b.add("negate", new_x)
        larger = b.add("maximum", new_x, negated)
        again = b.add("maximum", larger, larger)
    assert new_x.lineage is x.lineage
    assert [op.name for op in b.instructions] == ["x", "y.negate", "y.maximum", "y.maximum.1"]
    assert (again.lineage.rule, again.lineage.origins, again.span) == ("expand", {"y"}, y.span)
    assert instruction_text(negated, metadata=True) == 'y.negate = f32[4] negate(x), metadata={op_name="f"}'
    assert b.add("abs", again).lineage.parents == ()


def test_a_new_computation_gives_way_in_a_clash_of_names():
    old = explorer.load("f { x = f32[] constant(1) }").entry
    inner = Builder("f")
    new = inner.finish(inner.constant(2, F32))
    b = Builder("main")
    module = make_module("m", b.finish(b.tuple(b.add("call", to_apply=new), b.add("fusion", calls=old))))
    assert [c.name for c in module.computations] == ["f.1", "f", "main"]
    assert parse_hlo(str(module)).name == "m"


def test_control_predecessors_that_are_gone_are_not_printed():
    text = "x = f32[] parameter(0)  a = abs(x)  b = negate(x), control-predecessors={a}"
    x, _, root = explorer.load(text).entry.instructions
    b = Builder("main")
    assert "control" not in str(make_module("m", b.finish(b.copy(root, [b.copy(x, ())]))))
